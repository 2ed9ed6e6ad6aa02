//! Which numbered messages the broker confirmed, and where each turned up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rig::{Client, Draft, Received, Vhost};

pub const PADDING: usize = 200;

#[derive(Clone, Default)]
pub struct Ledger {
    pub confirmed: Arc<Mutex<BTreeSet<u64>>>,
    pub consumed: Arc<Mutex<Vec<u64>>>,
}

/// A dead letter of queue `b`, as NServiceBus leaves it.
pub fn message(n: u64) -> Draft {
    Draft::new("a", format!(r#"{{"n":{n},"pad":"{}"}}"#, "x".repeat(PADDING)))
        .header("NServiceBus.FailedQ", "b")
}

pub fn number(message: &Received) -> u64 {
    serde_json::from_slice::<serde_json::Value>(&message.body).unwrap()["n"].as_u64().unwrap()
}

impl Ledger {
    pub fn publish(&self, client: &mut Client, numbers: std::ops::Range<u64>) {
        client.publish(numbers.clone().map(message));
        self.confirmed.lock().unwrap().extend(numbers);
    }

    /// Counts each number in these queues and among the consumed. Those on their way back get time to arrive.
    pub fn audit(&self, vhost: &Vhost, queues: &[&str], is_patient: bool) -> (Vec<u64>, u64) {
        let (mut client, mut found, deadline) =
            (vhost.client(), BTreeMap::<u64, u64>::new(), Instant::now() + Duration::from_secs(30));
        for pass in 0.. {
            let mut has_more = false;
            for queue in queues {
                let ready = client.counts(queue).0.min(2000) as u16;
                if ready > 0 {
                    has_more = true;
                    client.consume(queue, ready, false);
                    (0..ready)
                        .for_each(|_| *found.entry(number(&client.receive())).or_default() += 1);
                    client.cancel();
                }
            }
            self.consumed.lock().unwrap().drain(..).for_each(|n| *found.entry(n).or_default() += 1);
            let is_whole = self.confirmed.lock().unwrap().iter().all(|n| found.contains_key(n));
            if !has_more && pass > 2 && (is_whole || !is_patient || Instant::now() > deadline) {
                break;
            }
            sleep(Duration::from_millis(40));
        }
        let missing = self
            .confirmed
            .lock()
            .unwrap()
            .iter()
            .copied()
            .filter(|n| !found.contains_key(n))
            .collect();
        (missing, found.values().map(|copies| copies - 1).sum())
    }
}

/// How many messages qx has told its user may exist twice, or were consumed before an undo.
pub fn admitted_duplicates(said: &str) -> u64 {
    const ADMISSIONS: [&str; 4] =
        ["twice", "had gone from the queue", "bring back", "may have been deleted"];
    let admitted = |sentence: &str| {
        let at = ADMISSIONS.iter().find_map(|words| sentence.find(words))?;
        let numbers = |text: &str| {
            text.split(' ')
                .filter_map(|word| word.replace(',', "").parse().ok())
                .collect::<Vec<u64>>()
        };
        numbers(&sentence[..at]).pop().or_else(|| numbers(sentence).pop())
    };
    said.lines().flat_map(|line| line.split(". ")).filter_map(admitted).sum()
}
