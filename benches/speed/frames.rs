//! How soon the TUI answers a key, and how little it does when there is none.

use std::time::{Duration, Instant};

use rig::Terminal;

use crate::bench::{Bench, about_process, report, report_amount, timed};
use crate::tui::SIZE;

const GOAL: Duration = Duration::from_millis(16);

pub fn slowest_in_a_hundred(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[(times.len() - 1) * 99 / 100]
}

/// Flips the mode, which shows in the toolbar whatever else is going on, for as long as `busy` shows.
fn keys_while(terminal: &mut Terminal, busy: &str) -> Vec<Duration> {
    let mut times = Vec::new();
    while terminal.text().contains(busy) {
        for shown in ["Mode: Shared", "Mode: Exclusive"] {
            std::thread::sleep(Duration::from_millis(3));
            while terminal.read(Duration::ZERO) {}
            times.push(timed(|| _ = terminal.press("x").see(shown)));
        }
    }
    times
}

pub fn while_busy(bench: &Bench) {
    bench.fill("a", "classic", 100_000, 1 << 10);
    bench.fill("b", "classic", 0, 0);
    let mut terminal = Terminal::run(&bench.qx("browse a -n all"), SIZE);
    let say = |during: &str, times: Vec<_>| {
        report(
            &format!(
                "TUI, 100000 x 1024 B: key to frame during {during}, 99th percentile of {}",
                times.len()
            ),
            slowest_in_a_hundred(times),
            "goal",
            GOAL,
        )
    };
    say("a load", keys_while(terminal.see("reading…"), "reading…"));
    terminal.press("/\x1b[200~.body | tojson | test(\"sku\")\x1b[201~\r").see("working…");
    say("a jq filter", keys_while(&mut terminal, "working…"));
    terminal.press("m").see("Move to").press("b\r").see("go on").answer_dialog("y").see("Working");
    // A move takes no key but Esc, so this is how soon the screen follows a resize.
    let mut times = Vec::new();
    while !terminal.text().contains("Moved") {
        for width in [SIZE.0 + 10, SIZE.0] {
            std::thread::sleep(Duration::from_millis(10));
            while terminal.read(Duration::ZERO) {}
            terminal.resize((width, SIZE.1));
            let is_redrawn = |terminal: &mut Terminal| {
                terminal.screen().cell(2, width - 1).is_some_and(|cell| cell.contents() == "╮")
            };
            times.push(timed(|| _ = terminal.wait_until("it is redrawn", is_redrawn)));
        }
    }
    say("a move", times);
}

pub fn while_idle(bench: &Bench) {
    const SECONDS: u64 = 20;
    bench.fill("q", "classic", 10_000, 1 << 10);
    let mut terminal = Terminal::run(&bench.qx("browse q -n all"), SIZE);
    let settle = |terminal: &mut Terminal| while terminal.read(Duration::from_millis(30)) {};
    settle(terminal.see("to the end").see("orderId"));
    let ticks = |pid| {
        about_process(pid, "stat").map_or(f64::NAN, |stat| {
            stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum()
        })
    };
    let (written, used, started) = (terminal.output.len(), ticks(terminal.pid()), Instant::now());
    while started.elapsed().as_secs() < SECONDS {
        terminal.read(Duration::from_millis(100));
    }
    report_amount(
        "TUI, idle on a message: output",
        (terminal.output.len() - written) as f64 / SECONDS as f64,
        "goal",
        200.0,
        "B/s",
    );
    report_amount(
        "TUI, idle on a message: share of a core",
        (ticks(terminal.pid()) - used) / SECONDS as f64,
        "goal",
        1.0,
        "%",
    );
    let mut step = || {
        let before = terminal.output.len();
        settle(terminal.press("j"));
        terminal.output.len() - before
    };
    report_amount(
        "TUI, 120x40: the most that a cursor move writes, scrolling included",
        (0..60).map(|_| step()).max().unwrap() as f64,
        "goal",
        2048.0,
        "B",
    );
}
