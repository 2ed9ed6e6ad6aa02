//! Times qx beside its baselines, in one run. Start it with `scripts/bench`.

mod bench;
mod broker;
mod frames;
mod peek;
mod query;
mod transfer;
mod tui;

use bench::Bench;

type Group = (&'static str, fn(&Bench));

fn main() {
    let groups: &[Group] = &[
        ("peek", peek::on_loopback),
        ("link", peek::over_a_slow_link),
        ("tui", tui::latency),
        ("memory", tui::memory),
        ("query", query::from_the_shell),
        ("snapshot", query::on_a_snapshot),
        ("transfer", transfer::against_the_shovel),
        ("scattered", transfer::scattered),
        ("broker", broker::ten_thousand_queues),
        ("frames", frames::while_busy),
        ("idle", frames::while_idle),
        ("million", transfer::a_million),
        ("commands", transfer::every_command),
    ];
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let broker = rig::brokers().pop().unwrap();
    println!(
        "RabbitMQ {}\n\n| What | qx | Baseline | | Ratio |\n|---|--:|---|--:|--:|",
        broker.version()
    );
    for (_, run) in
        groups.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|one| one == name))
    {
        run(&Bench::on(&broker));
    }
}
