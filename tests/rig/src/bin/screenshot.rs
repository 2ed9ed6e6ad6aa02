//! Runs the demo, finds the failures of one kind in its dead letters, and prints the screen as SVG.

use std::process::Command;
use std::time::Duration;

use rig::Terminal;
use vt100::{Cell, Color};

const SIZE: (u16, u16) = (124, 32);
const CELL: (f64, f64) = (8.4, 18.0);
const PALETTE: [&str; 8] =
    ["#1b1d23", "#f07178", "#a5d67b", "#ffe680", "#6cb0f0", "#c792ea", "#5fd0dc", "#d5d8de"];

/// Its colour, its background's, and whether it is bold.
fn look(cell: &Cell) -> (&'static str, &'static str, bool) {
    let colour = |colour, default| {
        if let Color::Idx(index) = colour { PALETTE[usize::from(index % 8)] } else { default }
    };
    let (ink, paper) = (
        colour(cell.fgcolor(), if cell.dim() { "#80858f" } else { PALETTE[7] }),
        colour(cell.bgcolor(), PALETTE[0]),
    );
    if cell.inverse() { (paper, ink, cell.bold()) } else { (ink, paper, cell.bold()) }
}

fn main() {
    let mut demo = Command::new(std::fs::canonicalize(std::env::args().nth(1).unwrap()).unwrap());
    let mut terminal = Terminal::run(demo.env_remove("NO_COLOR"), SIZE);
    // Starting the broker can take longer than any wait on the screen.
    (0..3000).find(|_| {
        terminal.read(Duration::from_millis(100));
        terminal.text().contains("orders.dlq")
    });
    terminal
        .press("5")
        .see("Doctor (2)")
        .press("1/orders.dlq\r")
        .see("read 100 of")
        .press("/stock\r")
        .see("match")
        .press("a")
        .see("read 20,000 of 20,000")
        .press("j");
    while terminal.read(Duration::from_millis(300)) {}

    let (width, height) = (f64::from(SIZE.0) * CELL.0 + 24.0, f64::from(SIZE.1) * CELL.1 + 24.0);
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="-12 -12 {width:.0} {height:.0}" font-family="Menlo,'DejaVu Sans Mono',Consolas,monospace" font-size="14" style="white-space:pre">"#
    );
    println!(
        r#"<rect x="-12" y="-12" width="{width:.0}" height="{height:.0}" rx="8" fill="{}"/>"#,
        PALETTE[0]
    );
    for row in 0..SIZE.1 {
        let cells: Vec<_> = (0..SIZE.0)
            .filter_map(|column| Some((column, terminal.screen().cell(row, column)?)))
            .collect();
        for run in cells.chunk_by(|(_, a), (_, b)| look(a) == look(b)) {
            let ((ink, paper, is_bold), x, y, width) = (
                look(run[0].1),
                f64::from(run[0].0) * CELL.0,
                f64::from(row) * CELL.1,
                run.len() as f64 * CELL.0,
            );
            if paper != PALETTE[0] {
                println!(
                    r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{}" fill="{paper}"/>"#,
                    CELL.1
                );
            }
            let text: String = run
                .iter()
                .filter(|(_, cell)| !cell.is_wide_continuation())
                .map(|(_, cell)| if cell.has_contents() { cell.contents() } else { " " })
                .collect();
            if !text.trim().is_empty() {
                let (text, weight) = (
                    text.replace('&', "&amp;").replace('<', "&lt;").replace(' ', "\u{a0}"),
                    if is_bold { r#" font-weight="bold""# } else { "" },
                );
                println!(
                    r#"<text x="{x:.1}" y="{}" textLength="{width:.1}" fill="{ink}"{weight}>{text}</text>"#,
                    y + 14.0
                );
            }
        }
    }
    println!("</svg>");
    terminal.press("q").exit_code();
}
