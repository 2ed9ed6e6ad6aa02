//! What the detail pane shows: a message as inked lines, built off the screen's thread.

mod body;
mod builder;
mod failure;
mod fields;
mod folds;
mod hex;
mod rows;
mod viewer;

use std::borrow::Cow;

use regex::bytes::Regex;
pub use viewer::Viewer;

use super::theme::Ink;
use crate::decode::Inspected;
use crate::display;
use builder::{Builder, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Body,
    Headers,
    Properties,
    Failure,
    Hex,
}

impl Tab {
    pub const ALL: [Self; 5] =
        [Self::Body, Self::Headers, Self::Properties, Self::Failure, Self::Hex];

    pub fn title(self) -> &'static str {
        match self {
            Self::Body => "Body",
            Self::Headers => "Headers",
            Self::Properties => "Properties",
            Self::Failure => "Failure",
            Self::Hex => "Hex",
        }
    }
}

#[derive(Default)]
pub struct Page {
    content: Content,
    /// What the content is, such as `json`.
    pub label: String,
    /// Why the body could not be decoded.
    pub problem: Option<String>,
}

enum Content {
    Text(Text),
    /// Made a line at a time, since it is five times the size of the body.
    Hex(Vec<u8>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Text(Text::default())
    }
}

pub struct Line<'a> {
    pub indent: usize,
    pub spans: Vec<(Cow<'a, str>, Ink)>,
}

impl Page {
    pub fn of(message: &Inspected<'_>, tab: Tab) -> Self {
        match tab {
            Tab::Body => body::page(message),
            Tab::Headers => Self::text(|out| fields::headers(out, message.headers())),
            Tab::Properties => Self::text(|out| fields::properties(out, message.message)),
            Tab::Failure => Self::text(|out| failure::write(out, message.failure())),
            Tab::Hex => Self::hex(message.message.body()),
        }
    }

    pub fn diff(messages: [Inspected<'_>; 2]) -> Self {
        let label = format!("- #{}  + #{}", messages[0].position, messages[1].position);
        let page = Self::text(|out| {
            let mut are_alike = true;
            for tab in [Tab::Body, Tab::Headers, Tab::Properties] {
                let [before, after] =
                    messages.each_ref().map(|message| Self::of(message, tab).plain_text());
                for (index, line) in display::diff(&before, &after).iter().enumerate() {
                    if index == 0 {
                        out.new_line(0);
                        out.push(tab.title(), Ink::Strong);
                    }
                    out.new_line(1);
                    out.push(line, Ink::of_diff(line));
                    are_alike = false;
                }
            }
            if are_alike {
                out.new_line(0);
                out.push("(no difference in body, headers or properties)", Ink::Muted);
            }
        });
        Self { label, ..page }
    }

    /// As it is shown, and so safe for a terminal.
    pub fn plain_text(&self) -> String {
        let (mut text, mut continues) = (String::new(), false);
        for index in 0..self.len() {
            let line = self.line(index);
            text.extend(std::iter::repeat_n(' ', if continues { 0 } else { line.indent }));
            text.extend(line.spans.into_iter().map(|(span, _)| span));
            continues = self.structure().is_some_and(|text| text.is_continued(index));
            text.extend((!continues).then_some('\n'));
        }
        text
    }

    fn text(write: impl FnOnce(&mut Builder)) -> Self {
        let mut builder = Builder::default();
        write(&mut builder);
        Self { content: Content::Text(builder.finish()), ..Self::default() }
    }

    fn hex(bytes: &[u8]) -> Self {
        Self { content: Content::Hex(bytes.into()), ..Self::default() }
    }

    fn structure(&self) -> Option<&Text> {
        match &self.content {
            Content::Text(text) => Some(text),
            Content::Hex(_) => None,
        }
    }

    fn len(&self) -> usize {
        match &self.content {
            Content::Text(text) => text.len(),
            Content::Hex(bytes) => hex::line_count(bytes),
        }
    }

    fn line(&self, index: usize) -> Line<'_> {
        match &self.content {
            Content::Text(text) => text.line(index),
            Content::Hex(bytes) => hex::line(bytes, index),
        }
    }

    /// The line of the first match at or after the start of `from`, or of the last before it.
    fn find(&self, pattern: &Regex, from: usize, forwards: bool) -> Option<usize> {
        let (bytes, start) = match &self.content {
            Content::Text(text) => (text.as_str().as_bytes(), text.start_of(from)),
            Content::Hex(bytes) => (&bytes[..], (from * hex::BYTES_PER_LINE).min(bytes.len())),
        };
        let found = if forwards {
            pattern.find_at(bytes, start)
        } else {
            pattern.find_iter(bytes).take_while(|found| found.start() < start).last()
        };
        let offset = found?.start();
        Some(self.structure().map_or(offset / hex::BYTES_PER_LINE, |text| text.line_at(offset)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::Lens;
    use crate::message::Message;

    fn paths(body: &str) -> Vec<String> {
        let message = Message::new(b"", b"", b"\0\0", body.as_bytes()).unwrap();
        let page = Page::of(&Lens::default().inspect(1, &message), Tab::Body);
        (0..page.len())
            .map(|line| page.structure().unwrap().path(line).replace(".body", ""))
            .collect()
    }

    #[test]
    fn every_line_knows_its_path() {
        assert_eq!(
            paths(r#"{"a":[[],{"b c":1}],"d":2}"#),
            ["", ".a", ".a[0]", ".a[1]", r#".a[1]["b c"]"#, ".a[1]", ".a", ".d", ""]
        );
        assert_eq!(paths("<a><b/><c>1</c><b/></a>"), [".a", ".a.b[0]", ".a.c", ".a.b[1]", ".a"]);
    }
}
