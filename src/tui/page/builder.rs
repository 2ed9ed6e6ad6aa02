//! Stores inked lines compactly, with every unsafe character already spelled out.

use super::Line;
use crate::display;
use crate::tui::theme::Ink;

/// Longer lines are continued on the next, so that laying one out takes no noticeable time.
const LONGEST_LINE: usize = 8 << 10;
const TAB_STOP: usize = 4;

#[derive(Default)]
pub struct Text {
    text: String,
    /// Where each change of ink starts.
    inks: Vec<(u32, Ink)>,
    lines: Vec<LineStart>,
    /// Each line's step of a jq path, run together.
    steps: String,
}

#[derive(Clone, Copy, Default)]
struct LineStart {
    at: u32,
    step_at: u32,
    depth: u8,
    role: Role,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Role {
    #[default]
    Plain,
    /// The rest of a line that was too long.
    Continues,
    /// The bracket or tag that ends a block.
    Closes,
}

impl Text {
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn start_of(&self, line: usize) -> usize {
        self.lines.get(line).map_or(self.text.len(), |line| line.at as usize)
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.lines.partition_point(|line| line.at as usize <= offset).saturating_sub(1)
    }

    pub fn depth(&self, line: usize) -> u8 {
        self.lines.get(line).map_or(0, |line| line.depth)
    }

    /// The last line of the block that `line` opens, if it opens one.
    pub fn block_end(&self, line: usize) -> Option<usize> {
        let (opener, rest) = self
            .lines
            .get(line..)?
            .split_first()
            .filter(|(opener, _)| opener.role == Role::Plain)?;
        let inside = rest
            .iter()
            .take_while(|next| next.depth > opener.depth || next.role == Role::Continues)
            .count();
        let closer =
            rest.get(inside).filter(|next| next.role == Role::Closes && next.depth == opener.depth);
        (inside > 0).then_some(line + inside + usize::from(closer.is_some()))
    }

    /// The jq path of the value that `line` is part of.
    pub fn path(&self, line: usize) -> String {
        let (mut steps, mut deepest) = (Vec::new(), i32::from(self.depth(line)));
        for index in (0..self.lines.len().min(line + 1)).rev() {
            let end =
                self.lines.get(index + 1).map_or(self.steps.len(), |next| next.step_at as usize);
            let (step, depth) = (
                &self.steps[self.lines[index].step_at as usize..end],
                i32::from(self.lines[index].depth),
            );
            if !step.is_empty() && depth <= deepest {
                steps.push(step);
                deepest = depth - 1;
            }
        }
        steps.into_iter().rev().collect()
    }

    pub fn is_continued(&self, line: usize) -> bool {
        self.lines.get(line + 1).is_some_and(|next| next.role == Role::Continues)
    }

    pub fn line(&self, index: usize) -> Line<'_> {
        let end_of_text = self.text.len() as u32;
        let Some(line) = self.lines.get(index) else {
            return Line { indent: 0, spans: Vec::new() };
        };
        let end = self.lines.get(index + 1).map_or(end_of_text, |next| next.at);
        let first = self.inks.partition_point(|(at, _)| *at <= line.at).saturating_sub(1);
        let spans =
            (first..self.inks.len()).take_while(|&index| self.inks[index].0 < end).map(|index| {
                let (start, ink) = self.inks[index];
                let stop = self.inks.get(index + 1).map_or(end_of_text, |next| next.0);
                (self.text[start.max(line.at) as usize..stop.min(end) as usize].into(), ink)
            });
        Line { indent: usize::from(line.depth) * 2, spans: spans.collect() }
    }
}

#[derive(Default)]
pub struct Builder(Text);

impl Builder {
    pub fn new_line(&mut self, depth: usize) {
        self.start(depth, Role::Plain);
    }

    /// A line with a value, which `step` leads to from the value of the block that it is in.
    pub fn new_value(&mut self, depth: usize, step: &str) {
        self.new_line(depth);
        self.0.steps.push_str(step);
    }

    pub fn new_closing_line(&mut self, depth: usize) {
        self.start(depth, Role::Closes);
    }

    fn start(&mut self, depth: usize, role: Role) {
        let (at, step_at) = (self.0.text.len() as u32, self.0.steps.len() as u32);
        self.0.lines.push(LineStart {
            at,
            step_at,
            depth: depth.try_into().unwrap_or(u8::MAX),
            role,
        });
    }

    /// Adds to the current line. Line breaks are spelled out like any other control character.
    pub fn push(&mut self, bytes: impl AsRef<[u8]>, ink: Ink) {
        for chunk in bytes.as_ref().utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some((at, c)) = rest.char_indices().find(|&(_, c)| display::is_unsafe(c)) {
                let end = at + c.len_utf8();
                self.push_safe(&rest[..at], ink);
                self.push_safe(&display::line(&rest[at..end]), Ink::Escape);
                rest = &rest[end..];
            }
            self.push_safe(rest, ink);
            self.push_safe(&display::line(chunk.invalid()), Ink::Escape);
        }
    }

    /// Adds text with its line breaks and tabs laid out. The first line continues the current one.
    pub fn push_lines(&mut self, text: &str, depth: usize, ink: Ink) {
        for (index, line) in text.lines().enumerate() {
            if index > 0 {
                self.new_line(depth);
            }
            let mut cells = line.split('\t').peekable();
            while let Some(cell) = cells.next() {
                self.push(cell, ink);
                if cells.peek().is_some() {
                    self.push_safe(&"    "[display::width(cell) % TAB_STOP..], ink);
                }
            }
        }
    }

    pub fn finish(self) -> Text {
        self.0
    }

    fn push_safe(&mut self, mut text: &str, ink: Ink) {
        if text.is_empty() || self.0.text.len() + text.len() > u32::MAX as usize {
            return;
        }
        if self.0.inks.last().is_none_or(|(_, last)| *last != ink) {
            self.0.inks.push((self.0.text.len() as u32, ink));
        }
        loop {
            let line = self.0.lines.last().copied().unwrap_or_default();
            let room = LONGEST_LINE.saturating_sub(self.0.text.len() - line.at as usize);
            let (now, later) = text.split_at(text.floor_char_boundary(room));
            self.0.text.push_str(now);
            if later.is_empty() {
                return;
            }
            self.start(line.depth.into(), Role::Continues);
            text = later;
        }
    }
}
