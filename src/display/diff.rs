use std::time::Duration;

use similar::{ChangeTag, TextDiff};

/// The lines that differ, each after `-` or `+`, and those near them, each after a space.
pub fn diff(before: &str, after: &str) -> Vec<String> {
    const CONTEXT_LINES: usize = 2;
    // Past the time limit the diff is still right, but not the shortest.
    let diff = TextDiff::configure().timeout(Duration::from_millis(500)).diff_lines(before, after);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        if !lines.is_empty() {
            lines.push("  …".into());
        }
        for change in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            lines.push(format!("{sign} {}", change.value().trim_end_matches('\n')));
        }
    }
    lines
}
