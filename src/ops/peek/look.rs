//! What a peek did.

use super::delivery_limit_guard::GuardReport;
use super::facts::Facts;
use super::hidden_counts::HiddenCounts;
use super::memory_budget::MemoryLimit;
use super::plan::Way;
use super::reconcile::Discrepancy;
use super::tally::Tally;
use super::{Request, StreamStart};
use crate::broker::QueueKind;
use crate::broker::amqp::AmqpError;
use crate::config::Mode;
use crate::display::count;

#[derive(Clone, Debug, PartialEq)]
pub struct Look {
    pub mode: Mode,
    pub read: u64,
    /// The ready messages that the queue had.
    pub total: Total,
    pub stop: Stop,
    /// Stream offsets in the range read that the broker did not deliver.
    pub skipped_count: u64,
    /// How many more peeks fit in half of a quorum queue's delivery limit, if they count against it.
    pub looks_left: Option<u64>,
    /// How many of the last acks the queue may have ignored.
    pub voided_ack_count: u64,
    pub(super) way: Way,
    /// Can be more than `read`.
    pub(super) taken_count: u64,
    /// The highest delivery count that a message is left with, and the limit.
    pub(super) delivery_count: Option<(u64, u64)>,
    pub(super) hidden: HiddenCounts,
    pub(super) guard_report: Option<GuardReport>,
    pub(super) discrepancy: Option<Discrepancy>,
    pub(super) reordered: bool,
    pub(super) is_locked: bool,
    /// The product and version, on a session's first peek at a broker that qx has no rules for.
    pub(super) unrecognized_broker: Option<String>,
    pub(super) consumers: Option<u64>,
    pub(super) stream_start_ignored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Total {
    Exactly(u64),
    About(u64),
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    Top,
    End,
    Cancelled,
    /// Whoever took the messages wanted no more.
    Enough,
    Budget(u64),
    /// More unacked messages would take the broker too near its memory watermark.
    BrokerMemory(MemoryLimit),
    /// The queue has messages, but delivers them to someone else or to nobody.
    Stalled,
    Failed(AmqpError),
}

impl Look {
    pub(super) fn new(request: &Request, way: Way, facts: &Facts, hidden: HiddenCounts) -> Self {
        Self {
            mode: request.mode,
            read: 0,
            skipped_count: 0,
            total: Total::Unknown,
            stop: Stop::End,
            looks_left: None,
            stream_start_ignored: way != Way::Stream && request.stream_start != StreamStart::First,
            way,
            voided_ack_count: 0,
            taken_count: 0,
            delivery_count: None,
            hidden,
            guard_report: None,
            discrepancy: None,
            is_locked: request.mode == Mode::Exclusive && request.locks_queue,
            unrecognized_broker: None,
            reordered: false,
            consumers: facts.census.map(|census| census.consumers),
        }
    }

    pub(super) fn conclude(&mut self, mut tally: Tally<'_>) {
        tally.flush();
        self.read = tally.kept;
        self.skipped_count = tally.skipped_count;
        self.taken_count = tally.taken;
        self.stop = tally.get_final_stop();
        self.total = match tally.total {
            Total::Exactly(total) => Total::Exactly(total.max(self.read)),

            Total::About(total) => Total::About(total.max(self.read)),
            Total::Unknown => Total::Unknown,
        };
    }

    pub fn kind(&self) -> QueueKind {
        match self.way {
            Way::Consume | Way::Get(_) => QueueKind::Classic,
            Way::Quorum(_) => QueueKind::Quorum,
            Way::Stream => QueueKind::Stream,
        }
    }

    /// `read 100 of 20,000, 7 unacked elsewhere`.
    pub fn coverage(&self) -> String {
        let mut coverage = self.describe_read_count();
        for (number, state) in self.list_hidden_counts() {
            coverage += &format!(", {} {state}", count(number));
        }
        coverage
    }

    pub(super) fn describe_read_count(&self) -> String {
        let read = count(self.read);
        match self.total {
            Total::Exactly(total) => format!("read {read} of {}", count(total)),
            Total::About(total) => format!("read {read} of about {}", count(total)),
            Total::Unknown => format!("read {read}"),
        }
    }

    pub(super) fn list_hidden_counts(&self) -> impl Iterator<Item = (u64, &'static str)> {
        let counts = [
            (self.hidden.unacked.unwrap_or(0), "unacked elsewhere"),
            (self.hidden.delayed, "delayed"),
            (self.hidden.pending_dead_letters, "awaiting dead-lettering"),
            (self.skipped_count, "skipped by the broker"),
        ];
        counts.into_iter().filter(|(number, _)| *number > 0)
    }

    /// Whether the queue has messages that AMQP 0-9-1 delivers to no client.
    pub fn has_undeliverable_messages(&self) -> bool {
        self.hidden.delayed + self.hidden.pending_dead_letters + self.skipped_count > 0
    }

    /// Whether all that was asked for was done, with every message as safe as before.
    pub fn is_complete(&self) -> bool {
        self.is_sound() && !matches!(self.stop, Stop::BrokerMemory(_))
    }

    /// Whether the messages that were read can be relied on, and the queue is as expected.
    pub fn is_sound(&self) -> bool {
        !matches!(self.stop, Stop::Stalled | Stop::Failed(_))
            && self.discrepancy.is_none()
            && self.voided_ack_count == 0
            && !self.guard_report.as_ref().is_some_and(GuardReport::has_problem)
    }

    /// For when the work on its messages stopped short, so that it claims to cover no more.
    pub fn was_used_up_to(&mut self, count: u64) {
        if count < self.read {
            self.read = count;
            if matches!(self.stop, Stop::End | Stop::Top) {
                self.stop = Stop::Enough;
            }
        }
    }

    /// Whether the queue had more than the look read.
    pub fn left_some_unread(&self) -> bool {
        self.stop != Stop::End
    }

    /// Whether it left the queue other than it found it.
    pub fn changed_queue(&self) -> bool {
        self.reordered || self.guard_report.is_some() || self.discrepancy.is_some()
    }
}
