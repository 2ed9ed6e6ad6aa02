//! A short network partition between qx's node and the node of its queue.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rig::{Broker, Client, Value, Vhost, each_broker, get_method, start_rewriting_proxy};

use crate::user::{Ran, create_proxied_user, list, number, numbered, quorum, sorted};

const DELIVER: (u8, u8) = (60, 60);
const CANCEL_OK: (u8, u8) = (60, 31);
const TX_SELECT_OK: (u8, u8) = (90, 11);
const COUNT: u64 = 3000;

/// Runs `line` on a queue whose node is `home`. The partition starts when qx is about to receive
/// its `nth` frame of `method`. Returns the numbers that `q` and `b` have afterwards.
fn run_with_partition(
    home: &Broker,
    node: &Broker,
    settings: &[(&str, Value)],
    line: &str,
    (method, nth): ((u8, u8), u64),
) -> (Ran, Vec<u64>) {
    let vhost: Vhost = node.new_vhost();
    let mut client = Client::connect(home.port, &vhost.name, "rig");
    ["q", "b"].into_iter().for_each(|queue| client.declare(queue, settings));
    client.publish((0..COUNT).map(|n| numbered("q", n)));
    let (isolated, frame_count) = (node.clone(), AtomicU64::new(0));
    let port = start_rewriting_proxy(node.port, move |_, frame| {
        if get_method(frame) == Some(method) && frame_count.fetch_add(1, Relaxed) + 1 == nth {
            isolated.start_partition(1000);
        }
    });
    let ran = create_proxied_user(&vhost, port).run(line);
    node.wait_until_connected();
    let mut numbers = Vec::new();
    for queue in ["q", "b"] {
        rig::eventually(&format!("nothing is unacked, after {}", ran.err), || {
            (client.counts(queue).1 == 0).then_some(())
        });
        let (count, mut consumer) =
            (client.counts(queue).0, Client::connect(home.port, &vhost.name, "rig"));
        consumer.consume_without_acks(queue);
        numbers.extend((0..count).map(|_| number(&consumer.receive())));
    }
    (ran, sorted(numbers))
}

#[track_caller]
fn assert_duplicates_are_reported(ran: &Ran, numbers: &[u64]) {
    assert_eq!(BTreeSet::from_iter(numbers).len() as u64, COUNT, "{}", ran.err);
    let uncertain_count =
        ran.rows().first().map_or(0, |report| report["uncertain"].as_u64().unwrap());
    assert!(
        numbers.len() as u64 - COUNT <= uncertain_count,
        "{} messages, after {}",
        numbers.len(),
        ran.err
    );
}

#[test]
fn it_leaves_no_repeated_line_no_unreported_duplicate_and_nothing_unacked() {
    each_broker(|vhost| {
        // A cluster that stores its metadata in Mnesia does not rejoin by itself.
        if !vhost.broker.is_at_least((4, 2)) {
            return;
        }
        vhost.broker.with_cluster(|[home, node, _]| {
            let (export, numbers) =
                run_with_partition(&home, &node, &quorum(None), "export q -", (DELIVER, 1000));
            let lines: Vec<_> = export.out.lines().collect();
            assert_eq!(
                BTreeSet::from_iter(export.rows().iter().map(|row| row["body"].to_string())).len(),
                lines.len()
            );
            assert_eq!(
                export.code,
                if lines.len() as u64 == COUNT && !export.err.contains("partition") {
                    0
                } else {
                    4
                },
                "{}",
                export.err
            );
            assert!(numbers == list(0..COUNT));

            let filtered = "move q --to b --where .body.n%2==0 --yes -o jsonl";
            for (settings, line, trigger) in [
                (quorum(None), "move q --to b --yes -o jsonl", (DELIVER, 1000)),
                (quorum(None), filtered, (CANCEL_OK, 2)),
                (quorum(None), filtered, (TX_SELECT_OK, 2)),
                (vec![], filtered, (CANCEL_OK, 1)),
            ] {
                let (ran, numbers) = run_with_partition(&home, &node, &settings, line, trigger);
                assert_duplicates_are_reported(&ran, &numbers);
            }
        });
    });
}
