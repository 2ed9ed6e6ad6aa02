//! Receives a look's deliveries, and tells when no more will come.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::delivery_limit_guard::DeliveryLimitGuard;
use super::lanes::Lanes;
use super::reconcile::Requeue;
use super::redelivery::RedeliveryDetector;
use super::tally::{ReadEnd, Tally};
use super::{Hold, Orders, Stop, Total};
use crate::broker::QueueName;
use crate::broker::amqp::{AmqpError, Arrival, Census, Channel, Inbox};

/// After a gap this long, qx asks the queue whether it has more. Only its answer ends a look.
const ASK_AFTER: Duration = Duration::from_millis(20);
/// It also asks this often with no gap, since new messages may trickle in for counted ones that have gone.
const ASK_EVERY: Duration = Duration::from_millis(250);
/// A quorum queue that has been empty for this long is only passing new messages on.
const TRICKLING_AFTER: Duration = Duration::from_secs(1);
/// A queue that has messages, answers questions, and delivers nothing for this long never will.
const STALLED_AFTER: Duration = Duration::from_secs(5);

pub struct Reading<'a, 't> {
    pub lanes: &'a Lanes,
    /// The lane that is being filled, and the inboxes of those after it.
    lane: usize,
    inbox: Inbox,
    later_inboxes: std::vec::IntoIter<Inbox>,
    pub queue: &'a QueueName,
    /// From just before the look.
    pub census: Option<Census>,
    pub tally: &'a mut Tally<'t>,
    pub guard: Option<DeliveryLimitGuard>,
    pub redelivery_detector: Option<RedeliveryDetector>,
    /// Whether the queue has requeued what qx held, which voids the acks for it.
    pub was_requeued_by_broker: bool,
    /// The most that were unacked at once, and so how many acks that requeue can have voided.
    pub max_unacked_count: u64,
    pub has_expiration: bool,
    /// Set once the requeue has been counted.
    pub requeue: Option<Requeue>,
    pub last_was_redelivered: bool,
    pub empty_gets: u64,
    /// The ready count that the reply to the last get implied.
    pub last_ready_count: Option<u64>,
}

/// Why deliveries stopped coming.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lull {
    Filled,
    /// The queue has no more. Its answer can overtake its last deliveries, which a cancel's can't.
    Drained,
    /// No more are wanted, or none came.
    Stopped,
}

/// What to do with deliveries that are on their way when no more are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum InFlight {
    Abandon,
    /// A quorum queue takes those back unseen, out of order and with a delivery spent. In a cluster
    /// they can also trail the queue's answer, so it must have been quiet for this long.
    Await(Duration),
}

impl<'a, 't> Reading<'a, 't> {
    pub fn new(
        lanes: &'a Lanes,
        (inbox, later_inboxes): (Inbox, Vec<Inbox>),
        queue: &'a QueueName,
        census: Option<Census>,
        tally: &'a mut Tally<'t>,
    ) -> Self {
        tally.total = census.map_or(Total::Unknown, |census| Total::Exactly(census.ready));
        Self {
            lanes,
            lane: 0,
            inbox,
            later_inboxes: later_inboxes.into_iter(),
            queue,
            census,
            tally,
            guard: None,
            redelivery_detector: None,
            was_requeued_by_broker: false,
            max_unacked_count: 0,
            has_expiration: false,
            requeue: None,
            last_was_redelivered: false,
            empty_gets: 0,
            last_ready_count: None,
        }
    }

    pub fn channel(&self) -> &'a Channel {
        self.lanes.channel(self.lane)
    }

    /// How many more the channel takes. If it was full, that is now the next lane's.
    pub fn make_room(&mut self) -> u64 {
        if self.tally.taken >= self.lanes.end(self.lane)
            && let Some(next) = self.later_inboxes.next()
        {
            (self.lane, self.inbox) = (self.lane + 1, next);
        }
        self.lanes.end(self.lane) - self.tally.taken
    }

    pub fn into_inbox(self) -> (Inbox, &'a mut Tally<'t>) {
        (self.inbox, self.tally)
    }

    /// Receives from a running consumer until `goal` messages have been taken in all.
    pub async fn receive_until(
        &mut self,
        goal: u64,
        in_flight: InFlight,
    ) -> Result<Lull, AmqpError> {
        let mut last_progress = (self.tally.taken, Instant::now());
        let (mut questions, mut asked_at, mut drained_since) = (0, Instant::now(), None);
        loop {
            if self.tally.taken >= goal {
                return Ok(Lull::Filled);
            }
            if self.tally.stop.is_some() && in_flight == InFlight::Abandon {
                return Ok(Lull::Stopped);
            }
            let arrived = tokio::select! {
                biased;
                arrived = self.receive() => arrived.map(|()| true)?,
                () = sleep(ASK_AFTER * (questions + 1).min(10)) => false,
            };
            let mut drained = false;
            if !arrived || asked_at.elapsed() > ASK_EVERY {
                // Zero consumers, while qx is one, is a queue that was too busy to count.
                drained = self
                    .recount()
                    .await?
                    .is_some_and(|census| census.ready == 0 && census.consumers > 0);
                asked_at = Instant::now();
                drained_since = drained_since.or(Some(asked_at)).filter(|_| drained);
            }
            if self.tally.taken > last_progress.0 {
                (last_progress, questions) = ((self.tally.taken, Instant::now()), 0);
                let is_all_new = !self.last_was_redelivered
                    && drained_since.is_some_and(|since| asked_at - since > TRICKLING_AFTER);
                if drained
                    && self.tally.taken < goal
                    && (in_flight == InFlight::Abandon || is_all_new)
                {
                    return Ok(Lull::Drained);
                }
                continue;
            }
            questions += 1;
            let quiet_for = last_progress.1.elapsed();
            match in_flight {
                InFlight::Await(margin) if drained && quiet_for < margin => {}
                _ if drained => return Ok(Lull::Drained),
                _ if quiet_for > STALLED_AFTER && questions > 10 => {
                    self.tally.stop_for(Stop::Stalled);
                    return Ok(Lull::Stopped);
                }
                _ => {}
            }
        }
    }

    /// For when no consumer is running and `ready_count` messages are left in the queue. Returns
    /// once the orders have ended.
    pub async fn settle(
        &mut self,
        hold: &mut Hold<'_>,
        orders: Option<&mut Orders>,
        ready_count: Option<u64>,
    ) {
        let Some(orders) = orders else { return };
        if self.was_requeued_by_broker {
            return;
        }
        self.max_unacked_count = self.max_unacked_count.max(self.tally.taken - hold.removed_count);
        let end = ReadEnd {
            stop: self.tally.get_final_stop(),
            queue_count: ready_count.map(|ready| ready + self.tally.taken),
        };
        self.tally.taker.finish(&end);
        orders.carry_out(hold, self.census.is_some()).await;
        self.tally.acked_count = hold.removed_count;
    }

    /// Describes the requeue of all that `hold` has left, given the count just before it.
    pub fn begin_requeue(&self, hold: &Hold<'_>, before: Census, checks_acks: bool) -> Requeue {
        Requeue {
            ready_before: before.ready,
            counted_at: Instant::now(),
            requeued_count: self.tally.taken - hold.removed_count,
            min_lost_ack_count: (checks_acks && hold.last_ack_count > 0)
                .then_some(hold.last_ack_count),
            has_expiration: self.has_expiration,
            after: before,
        }
    }

    /// `None` if this login may not count; the round trip still flushes what is on its way.
    pub async fn recount(&mut self) -> Result<Option<Census>, AmqpError> {
        let (channel, queue) = (self.channel(), self.queue);
        match self.census {
            Some(_) => self.during(channel.census(queue)).await.map(Some),
            None => self.during(channel.round_trip()).await.map(|()| None),
        }
    }

    /// Keeps receiving while `call` waits for its reply, and takes all that came before it.
    pub async fn during<T>(
        &mut self,
        call: impl Future<Output = Result<T, AmqpError>>,
    ) -> Result<T, AmqpError> {
        let mut call = std::pin::pin!(call);
        loop {
            tokio::select! {
                biased;
                reply = &mut call => return self.take_waiting(None).and(reply),
                received = self.receive() => received?,
            }
        }
    }

    /// Waits for something to arrive, and takes all that has.
    pub async fn receive(&mut self) -> Result<(), AmqpError> {
        let first = self.inbox.next().await?;
        self.take_waiting(Some(first))
    }

    fn take_waiting(&mut self, first: Option<Arrival>) -> Result<(), AmqpError> {
        let mut result = Ok(());
        let inbox = &mut self.inbox;
        for arrival in first.into_iter().chain(std::iter::from_fn(|| inbox.next_waiting())) {
            match arrival {
                // Acks go by position, so counting this one could remove another in its place.
                Arrival::Delivery(delivery)
                    if self.lanes.tag(self.tally.taken + 1) != (self.lane, delivery.tag) =>
                {
                    result = Err(AmqpError::OutOfTurn)
                }
                Arrival::Delivery(delivery) => {
                    if let (Total::Unknown, Some(behind)) = (self.tally.total, delivery.behind) {
                        self.tally.total = Total::Exactly(behind + 1);
                    }
                    self.last_ready_count = delivery.behind;
                    let (position, message) = (self.tally.taken + 1, &delivery.message);
                    let detector = self.redelivery_detector.as_mut();
                    let earlier_position =
                        detector.and_then(|detector| detector.inspect(position, message));
                    if earlier_position.is_some() {
                        self.was_requeued_by_broker = true;
                        self.tally.stop_for(Stop::Failed(AmqpError::Requeued));
                    }
                    if let Some(guard) = &mut self.guard {
                        guard.inspect(position, message);
                        earlier_position.into_iter().for_each(|position| guard.supersede(position));
                    }
                    self.has_expiration |= message.properties().expiration.is_some();
                    self.last_was_redelivered = delivery.message.redelivered;
                    self.tally.take(delivery.message);
                }
                Arrival::Empty => {
                    self.empty_gets += 1;
                    self.last_ready_count = Some(0);
                }
                Arrival::Cancelled => result = Err(AmqpError::Cancelled),
                Arrival::Returned(_) | Arrival::Confirm { .. } => {}
            }
        }
        if let Some(guard) = &mut self.guard {
            guard.save();
        }
        self.tally.flush();
        result
    }
}
