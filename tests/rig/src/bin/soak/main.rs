//! Runs qx under faults, and checks a ledger of numbered messages after each. See `scripts/soak`.
//!
//!     soak QX SEED FAULTS [cluster]

mod fault;
mod ledger;
mod round;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};

use fault::Fault;
use rig::Broker;
use round::Round;

const LANES: usize = 4;

#[derive(Default)]
struct Tally {
    faults: BTreeMap<Fault, u64>,
    rounds: u64,
    messages: u64,
    duplicates: u64,
    breaches: u64,
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (qx, [seed, faults]) =
        (&arguments[0], [1, 2].map(|at| arguments[at].parse::<u64>().unwrap()));
    // The applications are unnamed threads, and end by a panic when their broker is killed.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        std::thread::current().name().into_iter().for_each(|_| report(panic))
    }));
    println!(
        "| Broker | Faults | Rounds | Messages | Duplicates | Breaches | Faults by kind |\n|---|--:|--:|--:|--:|--:|---|"
    );
    let (brokers, mut breaches) = (rig::brokers(), 0);
    for (index, broker) in (0..).zip(&brokers) {
        let seed = seed * 1_000_000 + index * 100_000;
        match arguments.get(3) {
            Some(_) => {
                broker.with_cluster(|nodes| breaches += soak(qx, &nodes, seed + 50_000, faults))
            }
            None => breaches += soak(qx, std::slice::from_ref(broker), seed, faults),
        }
    }
    if breaches == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Until so many faults have hit a qx that was still running, or the promise is broken.
fn soak(qx: &str, nodes: &[Broker], seed: u64, faults: u64) -> u64 {
    let (next, tally, whole_broker) =
        (AtomicU64::new(seed), Mutex::new(Tally::default()), RwLock::new(()));
    let lane = || {
        while tally
            .lock()
            .is_ok_and(|tally| tally.faults.values().sum::<u64>() < faults && tally.breaches == 0)
        {
            let round = Round::draw(next.fetch_add(1, Relaxed), nodes.len() > 1);
            let _turn = if round.fault.hits_everyone() {
                Err(whole_broker.write())
            } else {
                Ok(whole_broker.read())
            };
            let played = std::panic::catch_unwind(|| round.play(qx, nodes));
            let mut tally = tally.lock().unwrap();
            match played.unwrap_or(Err("the harness failed".into())) {
                Ok(outcome) => {
                    if outcome.is_stranded {
                        eprintln!("Stranded until a new leader, in {round:?}");
                    }
                    *tally.faults.entry(round.fault).or_default() += u64::from(outcome.was_hit);
                    (tally.messages, tally.duplicates) =
                        (tally.messages + outcome.messages, tally.duplicates + outcome.duplicates);
                }
                Err(breach) => {
                    eprintln!("BREACH in {round:?}: {breach}");
                    tally.breaches += 1;
                }
            }
            tally.rounds += 1;
        }
    };
    std::thread::scope(|scope| {
        (0..LANES).for_each(|_| {
            _ = std::thread::Builder::new().name("lane".into()).spawn_scoped(scope, lane)
        })
    });
    let Tally { faults, rounds, messages, duplicates, breaches } = tally.into_inner().unwrap();
    let kinds: Vec<_> = faults.iter().map(|(fault, count)| format!("{fault:?} {count}")).collect();
    let name = nodes[0].version() + if nodes.len() > 1 { ", three nodes" } else { "" };
    println!(
        "| {name} | {} | {rounds} | {messages} | {duplicates} | {breaches} | {} |",
        faults.values().sum::<u64>(),
        kinds.join(", ")
    );
    breaches
}
