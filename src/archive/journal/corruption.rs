//! Determines how many messages a run of corrupt lines held, so that later items keep their numbers.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use super::format::Line;

const MIN_MESSAGE_LINE_BYTES: u64 = 64;

pub(super) struct CorruptRun {
    pub line_count: u64,
    pub message_count: u64,
}

/// `offset` is that of the first corrupt line, and `first_item` the number of messages before it.
/// The next message's `item` field decides, or else the outcome's `saved`, or else what is left of
/// the lines.
pub(super) fn count_lost_messages(
    path: &Path,
    offset: u64,
    first_item: u64,
) -> io::Result<CorruptRun> {
    let mut lines = BufReader::new(File::open(path)?);
    lines.seek(SeekFrom::Start(offset))?;
    let (mut line_count, mut byte_count, mut estimate) = (0, 0, 0);
    let (mut line, mut has_run_ended) = (Vec::new(), false);
    let (mut later_message_count, mut exact_count) = (0, None);
    while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        let parsed = serde_json::from_slice(&line);
        has_run_ended |= parsed.is_ok();
        match parsed {
            Err(_) if has_run_ended => break,
            Err(_) => {
                line_count += 1;
                byte_count += line.len() as u64;
                estimate += estimate_message_count(&line);
            }
            Ok(Line::Message(saved)) => match saved.item {
                Some(item) => {
                    exact_count = item.checked_sub(first_item);
                    break;
                }
                None => later_message_count += 1,
            },
            Ok(Line::Outcome(outcome)) => {
                exact_count = outcome.saved.checked_sub(first_item + later_message_count);
                break;
            }
            Ok(Line::Step(_)) => {}
        }
        line.clear();
    }
    let max_count = line_count + byte_count / MIN_MESSAGE_LINE_BYTES;
    let message_count = exact_count.filter(|count| *count <= max_count).unwrap_or(estimate);
    Ok(CorruptRun { line_count, message_count })
}

fn estimate_message_count(line: &[u8]) -> u64 {
    let count_matches = |text: &str| memchr::memmem::find_iter(line, text).count() as u64;
    match count_matches(r#"{"message":"#).max(count_matches(r#""redelivered":"#)) {
        // Base64 has no `[`, and the steps list their items in arrays.
        0 if count_matches(r#""step""#) + count_matches(r#""outcome""#) + count_matches("[[")
            > 0 =>
        {
            0
        }
        count => count.max(1),
    }
}
