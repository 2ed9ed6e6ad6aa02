//! Lays one line out as rows on screen.

use regex::bytes::Regex;
use unicode_segmentation::UnicodeSegmentation;

use super::Line;
use crate::display;
use crate::tui::theme::Ink;

/// One row's text, with its indent.
pub type Row = (usize, Vec<(String, Ink)>);

/// At least one. With `scrolled_right`, the line is cut instead of wrapped.
pub fn lay_out(
    line: &Line<'_>,
    width: usize,
    scrolled_right: Option<usize>,
    highlight: Option<&Regex>,
) -> Vec<Row> {
    let whole: String =
        highlight.into_iter().flat_map(|_| &line.spans).map(|(text, _)| &**text).collect();
    let mut matches =
        highlight.into_iter().flat_map(|pattern| pattern.find_iter(whole.as_bytes())).peekable();
    let mut offset = 0;
    let cells = line
        .spans
        .iter()
        .flat_map(|(text, ink)| text.graphemes(true).map(move |cell| (cell, *ink)))
        .map(|(cell, ink)| {
            while matches.next_if(|found| found.end() <= offset).is_some() {}
            offset += cell.len();
            (
                cell,
                if matches.peek().is_some_and(|found| found.start() < offset) {
                    Ink::Match
                } else {
                    ink
                },
            )
        });
    if let Some(scrolled) = scrolled_right {
        let (mut row, mut column) =
            ((line.indent.saturating_sub(scrolled), Vec::new()), line.indent);
        for (cell, ink) in cells {
            if column > scrolled + width {
                break;
            } else if column >= scrolled {
                append(&mut row, cell, ink);
            }
            column += display::width(cell);
        }
        return vec![row];
    }

    let indent = line.indent.min(width / 2);
    let (mut rows, mut row, mut column) = (Vec::new(), (indent, Vec::new()), indent);
    for (cell, ink) in cells {
        let cell_width = display::width(cell);
        if column + cell_width > width && column > indent {
            rows.push(std::mem::replace(&mut row, (indent, Vec::new())));
            column = indent;
        }
        append(&mut row, cell, ink);
        column += cell_width;
    }
    rows.push(row);
    rows
}

fn append((_, spans): &mut Row, cell: &str, ink: Ink) {
    match spans.last_mut() {
        Some((text, last)) if *last == ink => text.push_str(cell),
        _ => spans.push((cell.into(), ink)),
    }
}
