use std::collections::BTreeMap;

use super::builder::Text;

/// The blocks that are folded, by their first line, with their last. None is inside another.
#[derive(Default)]
pub struct Folds(BTreeMap<usize, usize>);

impl Folds {
    /// The last line that `line` stands for.
    pub fn end_of(&self, line: usize) -> usize {
        self.0.get(&line).copied().unwrap_or(line)
    }

    /// The line that stands for `line` on screen.
    pub fn shown_for(&self, line: usize) -> usize {
        self.0
            .range(..line)
            .next_back()
            .filter(|(_, end)| **end >= line)
            .map_or(line, |(start, _)| *start)
    }

    pub fn reveal(&mut self, line: usize) {
        self.0.remove(&self.shown_for(line));
    }

    /// Unfolds `line`, or folds the block that it opens or is in.
    pub fn toggle(&mut self, text: &Text, line: usize) {
        if self.0.remove(&line).is_some() {
            return;
        }
        let openers = (0..=line).rev().filter(|&above| text.depth(above) <= text.depth(line));
        let mut blocks = openers.filter_map(|start| Some((start, text.block_end(start)?)));
        if let Some((start, end)) = blocks.find(|(_, end)| *end >= line) {
            self.0.retain(|inner, _| !(start..=end).contains(inner));
            self.0.insert(start, end);
        }
    }

    /// Unfolds everything, or folds all below the top level.
    pub fn toggle_all(&mut self, text: &Text) {
        if !self.0.is_empty() {
            return self.0.clear();
        }
        let has_one_root = text.block_end(0).is_some_and(|end| end + 1 == text.len());
        let tops = (0..text.len()).filter(|&line| text.depth(line) == u8::from(has_one_root));
        self.0 = tops.filter_map(|line| Some((line, text.block_end(line)?))).collect();
    }
}
