//! The cells of the rows near the cursor. Making them means decoding, so another thread does it.

use std::collections::HashMap;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::display;
use crate::query::{Collection, Context, Halt, Summary, View};

const WIDEST_CELL: usize = 240;
const MOST_KEPT: usize = 4000;

#[derive(Clone, Default)]
pub struct Cells {
    pub summary: Summary,
    /// Of the user's columns.
    pub values: Vec<String>,
}

#[derive(Default)]
pub struct Summaries {
    by_index: HashMap<u32, Cells>,
    /// Goes up whenever those made so far stop being right.
    edition: u64,
    is_waiting: bool,
}

pub struct SummaryJob {
    edition: u64,
    messages: Arc<Collection>,
    indexes: Vec<u32>,
    view: View,
}

pub struct Summarised {
    edition: u64,
    cells: Vec<(u32, Cells)>,
    /// With the name of the column that caused it.
    pub halt: Option<(String, Halt)>,
}

impl Summaries {
    pub fn get(&self, index: u32) -> Option<&Cells> {
        self.by_index.get(&index)
    }

    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    pub fn forget(&mut self) {
        self.by_index.clear();
        self.edition += 1;
    }

    /// One job at a time, so that holding a key down queues no work.
    pub fn ask(
        &mut self,
        wanted: impl Iterator<Item = u32>,
        messages: &Arc<Collection>,
        view: &View,
    ) -> Option<SummaryJob> {
        if self.is_waiting {
            return None;
        }
        if self.by_index.len() > MOST_KEPT {
            self.by_index.clear();
        }
        let indexes: Vec<_> = wanted.filter(|index| !self.by_index.contains_key(index)).collect();
        self.is_waiting = !indexes.is_empty();
        self.is_waiting.then(|| SummaryJob {
            edition: self.edition,
            messages: messages.clone(),
            indexes,
            view: view.clone(),
        })
    }

    pub fn receive(&mut self, done: Summarised) {
        self.is_waiting = false;
        if done.edition == self.edition {
            self.by_index.extend(done.cells);
        }
    }
}

impl SummaryJob {
    /// Hands over what it has after a frame's time, so that slow rows appear one by one.
    pub fn run(self) -> Summarised {
        let (cancel, started) = (CancellationToken::new(), std::time::Instant::now());
        let (mut context, mut done) = (
            Context::new(&cancel),
            Summarised { edition: self.edition, cells: Vec::new(), halt: None },
        );
        for index in self.indexes {
            let message = self.messages.inspect(index);
            let values =
                self.view.columns.iter().map(|column| match column.value(&message, &mut context) {
                    Ok(value) => display::line_within(&*value.text(), WIDEST_CELL),
                    Err(halt) => done.halt.insert((column.name.clone(), halt)).1.to_string(),
                });
            let cells = Cells {
                values: values.collect(),
                summary: Summary::of(&message, &self.view.filter, WIDEST_CELL),
            };
            done.cells.push((index, cells));
            if started.elapsed().as_millis() > 30 {
                break;
            }
        }
        done
    }
}
