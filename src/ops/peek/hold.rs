//! What may be done with a look's messages while it still holds them.

use futures_util::future::try_join_all;

use super::lanes::Lanes;
use super::quorum_requeue::wait_for_leader;
use crate::broker::QueueName;
use crate::broker::amqp::AmqpError;

/// How many to return at a time, this deep. Each return walks all that went back before it, and each
/// ack all that are still held before it; this balances the two.
fn stretch_at(position: u64) -> u64 {
    (8 * position.isqrt()).max(500)
}

/// How the messages came to be held.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Taken {
    Consumed,
    /// By gets, after which the broker takes a nack's messages back one at a time.
    Fetched,
    /// From a quorum queue, where acks that a close follows are often lost outside a transaction.
    Quorum {
        /// Whether a link between nodes may lie between the channel and the queue's leader.
        is_remote: bool,
    },
}

/// The messages that a look holds, by position. With a consumer running, each ack brings another.
pub struct Hold<'a> {
    lanes: &'a Lanes,
    queue: &'a QueueName,
    taken: Taken,
    /// For each lane.
    settled: Vec<Settled>,
    removed: Vec<bool>,
    pub(super) removed_count: u64,
    /// The size of the last batch of acks.
    pub(super) last_ack_count: u64,
    /// Whether any message was requeued between the acks.
    pub(super) has_requeued_any: bool,
}

struct Settled {
    in_transaction: bool,
    /// All of the lane's up to this position are removed.
    removed_through: u64,
    /// All of the lane's up to this position are removed or returned.
    returned_through: u64,
}

impl<'a> Hold<'a> {
    pub(super) fn new(lanes: &'a Lanes, queue: &'a QueueName, taken: Taken) -> Self {
        let settled = (0..lanes.channels().count()).map(|lane| lanes.start(lane)).map(|start| {
            Settled { in_transaction: false, removed_through: start, returned_through: start }
        });
        Self {
            lanes,
            queue,
            taken,
            settled: settled.collect(),
            removed: Vec::new(),
            removed_count: 0,
            last_ack_count: 0,
            has_requeued_any: false,
        }
    }

    /// Deletes these messages, given in order. After an error they may or may not be gone.
    pub async fn remove(&mut self, positions: &[u64]) -> Result<(), AmqpError> {
        let (lanes, Some(&first)) = (self.lanes, positions.first()) else { return Ok(()) };
        if self.taken == (Taken::Quorum { is_remote: true }) {
            // The channel commits an ack without the leader, so one sent during a partition is lost.
            wait_for_leader(lanes.channel(lanes.of(first)), self.queue).await?;
        }
        self.last_ack_count = positions.len() as u64;
        let parts: Vec<_> = positions
            .chunk_by(|a, b| lanes.of(*a) == lanes.of(*b))
            .map(|part| (lanes.of(part[0]), part))
            .collect();
        // Acked one by one, each would make a classic queue walk all that are held before it.
        let starting: Vec<_> = parts
            .iter()
            .filter(|(lane, part)| {
                matches!(self.taken, Taken::Quorum { .. }) || self.leading(*lane, part) < part.len()
            })
            .map(|(lane, _)| *lane)
            .filter(|&lane| !self.settled[lane].in_transaction)
            .collect();
        try_join_all(starting.iter().map(|&lane| lanes.channel(lane).start_transactions())).await?;
        starting.into_iter().for_each(|lane| self.settled[lane].in_transaction = true);
        parts.iter().for_each(|(lane, part)| self.ack(*lane, part));
        try_join_all(parts.iter().map(|(lane, _)| self.commit(*lane))).await.map(drop)
    }

    /// Whether no message is held before or among these.
    pub(super) fn is_at_the_head(&self, positions: &[u64]) -> bool {
        self.settled.len() == 1 && self.leading(0, positions) == positions.len()
    }

    /// How many of `positions` have no held message before them on their lane.
    fn leading(&self, lane: usize, positions: &[u64]) -> usize {
        let following = self.settled[lane].removed_through + 1..;
        positions.iter().zip(following).take_while(|(position, next)| *position == next).count()
    }

    fn ack(&mut self, lane: usize, positions: &[u64]) {
        let (lanes, channel) = (self.lanes, self.lanes.channel(lane));
        let (leading, scattered) = positions.split_at(self.leading(lane, positions));
        if let Some(&last) = leading.last() {
            self.settled[lane].removed_through = last;
            channel.ack_through(lanes.tag(last).1);
        }
        self.removed_count += positions.len() as u64;
        for &position in positions {
            self.removed.resize(self.removed.len().max(position as usize + 1), false);
            self.removed[position as usize] = true;
        }
        let stretch = stretch_at(scattered.last().copied().unwrap_or(0));
        for near in scattered.chunk_by(|a, b| a / stretch == b / stretch) {
            self.return_before(lane, near[0], stretch);
            channel.ack(near.iter().map(|&position| lanes.tag(position).1));
        }
    }

    /// For each ack the broker walks all that are held before it, so those that stay go back as the acks
    /// pass them. Only a classic queue keeps its order through that.
    fn return_before(&mut self, lane: usize, position: u64, stretch: u64) {
        let returned_through = self.settled[lane].returned_through;
        if self.taken == Taken::Consumed
            && let Some(last) = (returned_through + stretch / 2..position)
                .rfind(|&earlier| !self.has_removed(earlier))
        {
            self.lanes.channel(lane).requeue_through(self.lanes.tag(last).1);
            self.settled[lane].returned_through = last;
            self.has_requeued_any = true;
        }
    }

    /// Returns once the lane's channel has dealt with its acks and nacks.
    async fn commit(&self, lane: usize) -> Result<(), AmqpError> {
        let channel = self.lanes.channel(lane);
        if self.settled[lane].in_transaction {
            channel.commit().await
        } else {
            // Unlike any other round trip, a count also keeps a queue with `x-expires` alive.
            channel.census(self.queue).await.map(drop)
        }
    }

    /// A queue with `x-expires` and no consumer is deleted while unused, even with messages unacked.
    pub(super) async fn keep_queue_alive(&self) {
        _ = self.lanes.channel(0).census(self.queue).await;
    }

    /// Nacks all that are left on a lane, with requeue.
    pub(super) async fn return_rest(&self, lane: usize) -> Result<(), AmqpError> {
        let channel = self.lanes.channel(lane);
        channel.requeue_all();
        if self.settled[lane].in_transaction { channel.commit().await } else { Ok(()) }
    }

    /// Whether any of the first `taken` messages is still on that lane.
    pub(super) fn keeps_any(&self, lane: usize, taken: u64) -> bool {
        (self.settled[lane].removed_through + 1..=self.lanes.end(lane).min(taken))
            .any(|position| !self.has_removed(position))
    }

    pub fn has_removed(&self, position: u64) -> bool {
        self.removed.get(position as usize) == Some(&true)
    }
}
