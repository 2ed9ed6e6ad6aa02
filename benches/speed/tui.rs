use std::time::Duration;

use rig::Terminal;

use crate::bench::{Bench, ROUND_TRIP, median, peak_megabytes, report, report_memory, timed};

pub const SIZE: (u16, u16) = (120, 40);

pub fn latency(bench: &Bench) {
    let link = bench.slow_link();
    let first_frame = || {
        let mut terminal = None;
        timed(|| {
            _ = terminal.insert(Terminal::run(&bench.qx_over(&link, ""), SIZE)).see("Show Top")
        })
    };
    report(
        "TUI: first frame",
        median((0..11).map(|_| first_frame()).collect()),
        "goal",
        Duration::from_millis(50),
    );

    for kind in ["classic", "quorum", "stream"] {
        bench.fill(kind, kind, 2000, 1 << 10);
        let first_rows = || {
            let mut terminal = Terminal::run(&bench.qx_over(&link, ""), SIZE);
            terminal.see(kind).press(&format!("/{kind}"));
            std::thread::sleep(10 * ROUND_TRIP);
            let time = timed(|| _ = terminal.press("\r").see("orderId"));
            terminal.see("as many as asked").press("q").exit_code();
            time
        };
        let time = median((0..5).map(|_| first_rows()).collect());
        report(
            &format!("50 ms link: Enter to first rows, {kind}"),
            time,
            "3 round trips",
            3 * ROUND_TRIP,
        );
    }
}

pub fn memory(bench: &Bench) {
    for (count, size) in [(100_000, 1 << 10), (300_000, 100), (200, 1 << 20)] {
        let queue = format!("q{size}");
        bench.fill(&queue, "classic", count, size);
        let payload: usize = (0..count)
            .map(|n| crate::bench::order("", n, size))
            .map(|draft| draft.body.len() + draft.encoded_properties().len())
            .sum();
        let mut terminal = Terminal::run(&bench.qx(&format!("browse {queue} -n all")), SIZE);
        let peak = peak_megabytes(terminal.see("to the end").pid()).unwrap();
        report_memory(
            &format!("TUI: peak memory, {count} x {size} B"),
            peak,
            "1.5 x payload + 30 MB",
            payload as f64 * 1.5 / 1e6 + 30.0,
        );
    }
}
