//! Cuts a stream into JSON objects, whether they are one a line, run together, or in an array.

use std::io::{self, BufRead};

use crate::decode::json::skip_in_string;

/// RabbitMQ's largest possible message, in base64.
const LONGEST_RECORD: usize = 700 << 20;

pub struct Records<R> {
    input: R,
    line: u64,
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R) -> Self {
        Self { input, line: 1 }
    }

    /// With the line that it starts on.
    pub fn next_record(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        let fault = |line: u64, problem: &str| {
            io::Error::new(io::ErrorKind::InvalidData, format!("line {line}: {problem}"))
        };
        let (mut record, mut first_line) = (Vec::new(), self.line);
        let (mut depth, mut in_string, mut is_escaped, mut previous) = (0usize, false, false, 0);
        loop {
            let chunk = self.input.fill_buf()?;
            if chunk.is_empty() {
                return if depth == 0 {
                    Ok(None)
                } else {
                    Err(fault(first_line, "it is cut short"))
                };
            }
            let (mut start, mut end, mut next) = (0, None, 0);
            loop {
                let is_plain = in_string && !is_escaped;
                let at = next + if is_plain { skip_in_string(&chunk[next..]) } else { 0 };
                let Some(&byte) = chunk.get(at) else { break };
                next = at + 1;
                match byte {
                    b'\n' if in_string => {
                        return Err(fault(
                            first_line,
                            "it is cut short, or has a line break inside a string",
                        ));
                    }
                    _ if is_escaped => is_escaped = false,
                    b'"' | b'\\' if in_string => {
                        (in_string, is_escaped) = (byte == b'\\', byte == b'\\')
                    }
                    _ if in_string => continue,
                    b'\n' => self.line += 1,
                    b'{' if depth == 0 => (depth, start, first_line) = (1, at, self.line),
                    // Tools indent what is nested, so this is the next message.
                    b'{' if previous == b'\n' => return Err(fault(first_line, "it is cut short")),
                    b'[' | b']' | b',' | b' ' | b'\t' | b'\r' if depth == 0 => {}
                    _ if depth == 0 => return Err(fault(self.line, "expected a JSON object")),
                    b'"' => in_string = true,
                    b'{' => depth += 1,
                    b'}' if depth == 1 => {
                        end = Some(at + 1);
                        break;
                    }
                    b'}' => depth -= 1,
                    _ => {}
                }
                previous = byte;
            }
            let used = end.unwrap_or(chunk.len());
            if depth > 0 {
                record.extend_from_slice(&chunk[start..used]);
            }
            self.input.consume(used);
            if record.len() > LONGEST_RECORD {
                return Err(fault(
                    first_line,
                    &format!("it is longer than {} MiB", LONGEST_RECORD >> 20),
                ));
            } else if end.is_some() {
                return Ok(Some((first_line, record)));
            }
        }
    }
}
