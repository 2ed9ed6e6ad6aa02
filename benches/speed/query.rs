use std::fs::File;
use std::process::Command;
use std::time::Duration;

use rig::Terminal;

use crate::bench::{Bench, compare, median, order, report, run, timed};
use crate::tui::SIZE;

const COUNT: u64 = 100_000;

pub fn from_the_shell(bench: &Bench) {
    let (port, mut client) = (bench.vhost.broker.port, bench.vhost.client());
    client.declare("dlq", &[]);
    client.publish((0..20_000).map(|n| {
        let error = format!(
            "{} for order {n}",
            ["Timed out after 3000 ms", "Out of stock", "Card declined"][n as usize % 3]
        );
        order("dlq", n, 1 << 10)
            .header("x-exception-message", error.as_str())
            .header("x-original-exchange", "shop")
    }));
    for line in [
        "peek dlq -n all --grep 18213",
        "peek dlq -n all --where .body.orderId==18213",
        "group dlq",
        "group dlq --by .body.status",
    ] {
        let qx = || bench.until_back("dlq", || run(bench.qx(line)));
        compare(&format!("`{line}`, 20000 x 1024 B"), "floor", 11, qx, || {
            bench.floor(port, "dlq", 20_000)
        });
    }
}

pub fn on_a_snapshot(bench: &Bench) {
    bench.fill("q", "classic", COUNT, 1 << 10);
    let dump = bench.home.path().join("dump.jsonl");
    assert!(
        bench
            .qx("peek q -n all -o jsonl")
            .stdout(File::create(&dump).unwrap())
            .output()
            .unwrap()
            .status
            .success()
    );
    let jq = |arguments: &[&str]| {
        let mut command = Command::new("jq");
        command.args(arguments).arg(&dump);
        timed(|| run(command))
    };
    let mut terminal = Terminal::run(&bench.qx("browse q -n all"), SIZE);
    terminal.see("to the end");
    std::thread::sleep(Duration::from_secs(2));

    let mut keystroke = |key: &str, answer: &str| {
        terminal.press("/").see("starts jq");
        let time = timed(|| _ = terminal.press(key).see(answer));
        terminal.press("\x1b").see_no(" match,");
        time
    };
    for (what, key, answer) in
        [("none match", "z", " 0 match,"), ("all match", "o", "100,000 match,")]
    {
        let time = median((0..11).map(|_| keystroke(key, answer)).collect());
        report(
            &format!("TUI, 100000 x 1024 B: a filter's first key, {what}"),
            time,
            "goal",
            Duration::from_millis(50),
        );
    }
    const CONDITION: &str = r#".body.total > 500 and .body.status == "paid""#;
    let pasted = format!("\x1b[200~{CONDITION}\x1b[201~");
    compare(
        "TUI, 100000 x 1024 B: jq filter",
        "jq",
        3,
        || keystroke(&pasted, " match,"),
        || jq(&["-c", &format!("select({CONDITION}) | .position")]),
    );
    let group = || {
        terminal.press("g").see("Group by").press(".body.status").see("as typed");
        let time = timed(|| _ = terminal.press("\r").see("33,334"));
        terminal.press("\x1b").see_no("33,334");
        time
    };
    compare("TUI, 100000 x 1024 B: grouping", "jq", 3, group, || {
        jq(&["-n", "reduce (inputs | .body.status) as $key ({}; .[$key] += 1)"])
    });
    let steps = (2..300).map(|n| timed(|| _ = terminal.press("j").see(&format!(" #{n} json"))));
    report(
        "TUI, 100000 x 1024 B: cursor key to frame",
        median(steps.collect()),
        "goal",
        Duration::from_millis(5),
    );

    bench.fill("large", "classic", 1, (16 << 20) - 100);
    let mut terminal = Terminal::run(&bench.qx("browse large"), SIZE);
    terminal.see("orderId").see("line 1 of").press("\rG").see("▸}");
    let steps = (0..100).map(|_| {
        let before = terminal.text();
        timed(|| {
            _ = terminal
                .press("\x1b[5~")
                .wait_until("it scrolls", |terminal| terminal.text() != before)
        })
    });
    report(
        "TUI, one 16 MiB body: page key to frame",
        median(steps.collect()),
        "goal",
        Duration::from_millis(5),
    );
}
