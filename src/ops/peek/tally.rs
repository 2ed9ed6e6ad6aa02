//! Counts what a look takes, hands over what the user asked for, and knows when that is enough.

use std::ops::ControlFlow;

use tokio_util::sync::CancellationToken;

use super::memory_budget::MemoryBudget;
use super::{Request, Stop, Total};
use crate::message::Message;
use crate::query::Placed;

/// Before any message's size is known.
const FIRST_BATCH: u64 = 256;
const BATCH_BYTES: u64 = 16 << 20;

/// Gets a look's messages.
pub trait Taker: Send {
    /// The messages are held while this runs, so it must not wait on anyone.
    fn take(&mut self, rows: Vec<Placed>) -> ControlFlow<Stop>;

    /// Runs once no more arrive, before the last orders are carried out.
    fn finish(&mut self, _end: &ReadEnd) {}
}

/// The state of a read when its last message has arrived.
#[derive(Clone, Debug)]
pub struct ReadEnd {
    pub stop: Stop,
    /// The messages taken and those still ready, which is the queue's initial count unless others
    /// have published or consumed since.
    pub queue_count: Option<u64>,
}

impl<F: FnMut(Vec<Placed>) -> ControlFlow<Stop> + Send> Taker for F {
    fn take(&mut self, rows: Vec<Placed>) -> ControlFlow<Stop> {
        self(rows)
    }
}

pub struct Tally<'a> {
    top: u64,
    budget: u64,
    memory_budget: &'a MemoryBudget,
    pub taker: &'a mut dyn Taker,
    unflushed: Vec<Placed>,
    kept_bytes: u64,
    taken_bytes: u64,
    pub cancel: &'a CancellationToken,
    /// Handed to the taker.
    pub kept: u64,
    /// Delivered by the broker, which can be more.
    pub taken: u64,
    /// Of those taken, how many were acked while the read went on.
    pub acked_count: u64,
    pub total: Total,
    /// Stream offsets in the range read that the broker did not deliver.
    pub skipped_count: u64,
    /// Why no more are kept.
    pub stop: Option<Stop>,
}

impl<'a> Tally<'a> {
    pub fn new(
        request: &Request,
        memory_budget: &'a MemoryBudget,
        taker: &'a mut dyn Taker,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self {
            top: request.top.limit(),
            budget: request.byte_budget.unwrap_or(u64::MAX),
            memory_budget,
            acked_count: 0,
            taker,
            unflushed: Vec::new(),
            kept_bytes: 0,
            taken_bytes: 0,
            cancel,
            kept: 0,
            taken: 0,
            total: Total::Unknown,
            skipped_count: 0,
            stop: None,
        }
    }

    pub fn take(&mut self, message: Message) {
        self.taken += 1;
        self.taken_bytes += message.footprint();
        if self.stop.is_some() {
            return;
        }
        if self.kept > 0 && self.kept_bytes + message.footprint() > self.budget {
            return self.stop_for(Stop::Budget(self.budget));
        }
        if self.taken - self.acked_count > self.get_max_unacked_count() {
            return self.stop_for_broker_memory();
        }
        self.kept += 1;
        self.kept_bytes += message.footprint();
        self.unflushed.push(Placed { position: self.kept, message });
        if self.kept == self.top {
            self.stop_for(Stop::Top);
        }
    }

    pub fn flush(&mut self) {
        if !self.unflushed.is_empty()
            && let ControlFlow::Break(reason) = self.taker.take(std::mem::take(&mut self.unflushed))
        {
            self.stop_for(reason);
        }
        if self.cancel.is_cancelled() {
            self.stop_for(Stop::Cancelled);
        }
    }

    /// The first reason stands.
    pub fn stop_for(&mut self, reason: Stop) {
        self.stop.get_or_insert(reason);
    }

    pub fn get_final_stop(&self) -> Stop {
        match &self.stop {
            Some(Stop::Top) if self.total == Total::Exactly(self.kept) => Stop::End,
            Some(stop) => stop.clone(),
            None => Stop::End,
        }
    }

    pub fn stop_for_broker_memory(&mut self) {
        self.stop_for(Stop::BrokerMemory(self.memory_budget.get_limit()));
    }

    pub fn get_max_unacked_count(&self) -> u64 {
        self.memory_budget.compute_capacity(self.taken_bytes.checked_div(self.taken))
    }

    /// How many more messages the broker memory budget allows.
    pub fn get_memory_capacity(&self) -> u64 {
        self.get_max_unacked_count().saturating_sub(self.taken - self.acked_count)
    }

    /// What the unacked messages cost the broker.
    pub fn compute_unacked_cost(&self) -> u64 {
        let message_cost =
            self.memory_budget.compute_message_cost(self.taken_bytes.checked_div(self.taken));
        (self.taken - self.acked_count) * message_cost
    }

    pub fn wanted(&self) -> u64 {
        if self.stop.is_some() { 0 } else { self.top - self.kept }
    }

    /// How many to ask for at once: enough to fill the link, few enough to stop soon after a
    /// cancel or at the budget.
    pub fn batch_size(&self) -> u64 {
        let Some(average) = self.taken_bytes.checked_div(self.taken) else { return FIRST_BATCH };
        let within_budget = match self.stop {
            None => self.budget.saturating_sub(self.kept_bytes) / average + 1,
            Some(_) => u64::MAX,
        };
        (BATCH_BYTES / average).max(self.taken).min(within_budget)
    }
}
