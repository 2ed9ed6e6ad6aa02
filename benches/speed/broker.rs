use std::time::Duration;

use rig::Terminal;
use serde_json::Value;

use crate::bench::{Bench, compare, median, order, report, run, timed};
use crate::frames::slowest_in_a_hundred;
use crate::tui::SIZE;

pub fn ten_thousand_queues(bench: &Bench) {
    let (mut client, broker) = (bench.vhost.client(), &bench.vhost.broker);
    for (n, queue) in (0..10_000).map(|n| (n, format!("service-{}.queue-{n}", n % 40))) {
        client.declare_transient(&queue);
        client.publish((n % 100 == 0).then(|| order(&queue, n, 100)));
    }
    // Until the broker has statistics for them all, and is idle again.
    std::thread::sleep(Duration::from_secs(20));
    let plain = || timed(|| drop(broker.api("GET", &["queues", &bench.vhost.name], &Value::Null)));
    compare(
        "10,000 queues: `queues`",
        "GET /api/queues",
        5,
        || timed(|| run(bench.qx("queues"))),
        plain,
    );
    let until = |text: &str| {
        let mut terminal = None;
        let time = timed(|| _ = terminal.insert(Terminal::run(&bench.qx(""), SIZE)).see(text));
        terminal.as_mut().unwrap().see("Queues 10,000").press("q").exit_code();
        time
    };
    report(
        "10,000 queues: TUI, first rows",
        median((0..5).map(|_| until("service-0")).collect()),
        "goal",
        Duration::from_millis(400),
    );
    compare(
        "10,000 queues: TUI, the full list",
        "GET /api/queues",
        5,
        || until("Queues 10,000"),
        plain,
    );
    let mut terminal = Terminal::run(&bench.qx(""), SIZE);
    terminal.see("Queues 10,000");
    let mut times = Vec::new();
    for typed in ["service-7.queue", "queue-4321", "s3q99"].repeat(5) {
        terminal.press("/");
        times.extend((1..=typed.len()).map(|end| {
            timed(|| {
                _ = terminal.press(&typed[end - 1..end]).see(&format!("Find: {}", &typed[..end]))
            })
        }));
        terminal.press("\x1b").see("Queues 10,000");
    }
    report(
        "10,000 queues: a key in the finder, 99th percentile",
        slowest_in_a_hundred(times),
        "goal",
        Duration::from_millis(16),
    );
    drop(terminal);
    report(
        "10,000 queues: `doctor`",
        timed(|| drop(bench.qx("doctor").output())),
        "goal",
        Duration::from_secs(15),
    );
}
