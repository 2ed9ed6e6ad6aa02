//! What a change did, and the sentences in which both faces say so.

use std::collections::BTreeMap;

use crate::archive::journal::{Operation, Outcome};
use crate::display::{count, counted};
use crate::message::Message;
use crate::ops::Notice;

const MOST_NAMED: usize = 10;
const MOST_REASONS: usize = 20;

#[derive(Default)]
pub struct Report {
    /// For a change to something other than messages, what was done.
    pub(in crate::ops) summary: Option<String>,
    pub done: u64,
    /// The plan left these alone, by reason.
    pub skipped: BTreeMap<String, u64>,
    /// These could not be sent, and are where they were.
    pub failed: BTreeMap<String, u64>,
    /// These may now exist twice.
    pub uncertain: u64,
    /// These were no longer there.
    pub gone: u64,
    /// It stopped before these.
    pub not_reached: u64,
    pub came_back: Option<u64>,
    /// Why it stopped.
    pub problem: Option<String>,
    pub journal_id: Option<String>,
    /// Whether copies went to a stream, from which an undo cannot remove them.
    pub has_stream_copies: bool,
    /// Where those that were removed had been seen, if they had been.
    pub removed_positions: Vec<u64>,
    pub(in crate::ops) more: Vec<Notice>,
    /// Whether a look along the way went wrong.
    pub(in crate::ops) is_troubled: bool,
    /// Whether a staging queue is left, which the undo needs the journal entry for.
    pub(super) has_staged_messages: bool,
    /// Whether `came_back` is only the growth of the queue, which others can add to.
    pub(super) is_came_back_estimated: bool,
    named: usize,
}

pub(in crate::ops) fn count_reason(reasons: &mut BTreeMap<String, u64>, why: String, number: u64) {
    let why = if reasons.len() < MOST_REASONS || reasons.contains_key(&why) {
        why
    } else {
        "other reasons".into()
    };
    *reasons.entry(why).or_default() += number;
}

impl Report {
    pub(in crate::ops) fn summed_up(done: u64, summary: String) -> Self {
        Self { summary: Some(summary), ..Self::of_done(done) }
    }

    pub(super) fn of_done(done: u64) -> Self {
        Self { done, ..Self::default() }
    }

    pub(super) fn fail(&mut self, why: String, named: Option<&Message>) {
        if let Some(message) = named.filter(|_| self.named < MOST_NAMED) {
            self.named += 1;
            self.more.push(Notice::warning(format!(
                "Not sent, because {why}: {}",
                super::describe(message)
            )));
        }
        count_reason(&mut self.failed, why, 1);
    }

    pub fn failed_count(&self) -> u64 {
        self.failed.values().sum()
    }

    /// Leaving a message that the edit doesn't change is what was asked for.
    pub fn is_complete(&self) -> bool {
        let skipped = self.skipped.keys().any(|why| !why.ends_with("changes nothing"));
        !skipped
            && !self.is_troubled
            && self.problem.is_none()
            && self.failed_count() + self.uncertain + self.gone + self.not_reached == 0
    }

    pub(in crate::ops) fn outcome(&self, saved: u64) -> Outcome {
        let problem = self.problem.clone().or_else(|| self.failed.keys().next().cloned());
        Outcome { saved, done: self.done, uncertain: self.uncertain, problem, ..Outcome::default() }
    }

    pub fn counts(&self) -> [(&'static str, u64); 6] {
        [
            ("done", self.done),
            ("skipped", self.skipped.values().sum()),
            ("failed", self.failed_count()),
            ("uncertain", self.uncertain),
            ("gone", self.gone),
            ("not_reached", self.not_reached),
        ]
    }

    /// `operation` is `None` for an undo.
    pub fn notices(&self, operation: Option<Operation>) -> Vec<Notice> {
        let messages = |number| counted(number, "message");
        let others: String = self.counts()[1..]
            .iter()
            .filter(|(_, number)| *number > 0)
            .map(|(name, number)| format!(", {} {}", count(*number), name.replace('_', " ")))
            .collect();
        let headline = self.summary.clone().unwrap_or_else(|| {
            format!("{} {}{others}.", past_tense(operation), messages(self.done))
        });
        let mut notices = vec![if self.is_complete() {
            Notice::info(headline)
        } else {
            Notice::warning(headline)
        }];
        // An undo of a copy has nothing to restore, and says what it took back.
        if operation.is_none()
            && self.summary.is_none()
            && self.done == 0
            && others.is_empty()
            && !self.more.is_empty()
        {
            notices.clear();
        }
        notices.extend(
            self.problem.as_ref().map(|problem| Notice::error(format!("Stopped: {problem}."))),
        );
        let reasons = |what: &'static str, reasons: &BTreeMap<String, u64>| {
            reasons
                .iter()
                .map(|(why, number)| {
                    Notice::warning(format!("{} {what}: {why}.", messages(*number)))
                })
                .collect::<Vec<_>>()
        };
        notices.extend(
            [reasons("skipped", &self.skipped), reasons("not sent", &self.failed)].concat(),
        );
        if self.uncertain > 0 {
            let which = self
                .journal_id
                .as_ref()
                .filter(|_| operation.is_some_and(Operation::removes))
                .map(|id| format!(" `qx history {id} --uncertain` prints them."));
            notices.push(Notice::error(format!(
                "The broker did not answer for {}, which may now exist twice.{}",
                messages(self.uncertain),
                which.unwrap_or_default()
            )));
        }
        if self.gone > 0 {
            notices.push(Notice::warning(format!(
                "{} had gone from the queue meanwhile, or a consumer holds them.",
                messages(self.gone)
            )));
        }
        notices.extend(self.came_back.map(|number| match number {
            0 => Notice::info("None has come back so far."),
            _ if self.is_came_back_estimated => Notice::warning(format!(
                "Going by the queue's count, up to {} failed again and came back.",
                messages(number)
            )),
            _ => Notice::warning(format!("{} failed again and came back.", messages(number))),
        }));
        notices.extend(self.more.clone());
        notices
    }
}

fn past_tense(operation: Option<Operation>) -> &'static str {
    match operation {
        None => "Restored",
        Some(Operation::Copy) => "Copied",
        Some(Operation::Move) => "Moved",
        Some(Operation::Delete | Operation::Remove) => "Deleted",
        Some(Operation::Purge) => "Purged",
        Some(Operation::Alter) => "Changed",
        Some(Operation::Edit) => "Edited",
        Some(Operation::Replay) => "Replayed",
        Some(Operation::Import) => "Imported",
        Some(Operation::Publish) => "Published",
        Some(Operation::TakeBack) => "Took back",
        Some(Operation::Renew | Operation::Safeguard) => "Saved",
    }
}
