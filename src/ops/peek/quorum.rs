//! Reads a quorum queue, where every return may count against a message, and order is fragile.

use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::timeout;

use super::hold::Taken;
use super::quorum_plan::{QuorumPlan, get_max_delivery_count};
use super::quorum_requeue::{MAX_ZERO_COUNTS, is_counted, requeue_all};
use super::reading::{InFlight, Lull, Reading};
use super::redelivery::RedeliveryDetector;
use super::{Hold, Look, Orders, Stop, Total, flow};
use crate::archive::LookNotes;
use crate::broker::amqp::{AmqpError, Census, Rejection, Subscription};
use crate::ops::Session;
use crate::ops::settings::Limit;

/// With more consumers than this on a channel, a 3.x queue takes their messages back in any order.
const ORDERED_BATCHES: u32 = 32;
/// For deliveries that the queue has counted as made, but a lagging replica has yet to send.
const REPLICA_LAG: Duration = Duration::from_millis(250);

/// `is_remote` is true if a link between nodes may lie between qx's channel and the leader.
pub async fn read(
    session: &Session,
    reading: &mut Reading<'_, '_>,
    mut orders: Option<&mut Orders>,
    plan: &QuorumPlan,
    look: &mut Look,
    is_remote: bool,
) -> Result<(), AmqpError> {
    let queue = reading.queue;
    let save_notes =
        |notes| _ = session.local.store.save_look_notes(session.identify(queue), notes);
    // Written first, because an abort or a kill counts as a delivery of all that was on its way.
    let aborted = LookNotes {
        highest_count: plan.notes.highest_count.saturating_add(1),
        was_aborted: true,
        ..plan.notes
    };
    save_notes(aborted);

    let mut hold = Hold::new(reading.lanes, queue, Taken::Quorum { is_remote });
    reading.redelivery_detector = is_remote.then(RedeliveryDetector::default);
    let mut batches = Batches {
        unread: reading.census.map_or(u64::MAX, |census| census.ready),
        ..Batches::default()
    };
    let checks_acks = orders.as_ref().is_none_or(|orders| !orders.expects_arrivals);
    let mut taken = batches.take(reading, &mut hold, orders.as_deref_mut(), plan.notes.depth).await;
    if orders.is_some() && taken.is_ok() {
        reading
            .settle(&mut hold, orders, batches.last_count.take().map(|census| census.ready))
            .await;
        if hold.removed_count < reading.tally.taken && !batches.reached_end {
            taken = batches.take(reading, &mut hold, None, plan.notes.depth).await;
        }
    }
    if reading.was_requeued_by_broker {
        taken = taken.and(Err(AmqpError::Requeued));
    }
    let acked_count = hold.removed_count;
    if let Some(guard) = &mut reading.guard {
        guard.republish_due(session, &mut hold).await;
    }
    if hold.removed_count > acked_count {
        batches.last_count = None;
    }
    let returned = reading.tally.taken - hold.removed_count;
    look.reordered = returned > 0 && taken == Ok(false);
    let requeued = requeue_all(session, reading, plan, &hold, &batches, checks_acks).await;
    if let Ok(outcome) = &requeued {
        look.reordered |= !outcome.is_in_order;
        look.discrepancy = outcome.discrepancy;
    }

    let refusal_codes =
        [Rejection::ACCESS_REFUSED, Rejection::NOT_FOUND, Rejection::RESOURCE_LOCKED].map(Some);
    if reading.tally.taken == 0
        && taken.as_ref().is_err_and(|error| refusal_codes.contains(&error.code()))
    {
        save_notes(plan.notes);
        return taken.map(drop);
    }
    let was_aborted = requeued.is_err() || taken.is_err();
    let cost = plan.rules.requeue_cost.max(was_aborted.into());
    let mut notes = LookNotes { depth: returned, highest_count: 0, stranded: 0, was_aborted };
    if let Some(guard) = &reading.guard {
        (notes.highest_count, notes.stranded) =
            (guard.get_highest_count(cost), guard.get_report().stranded_count);
    }
    if taken != Ok(true) {
        notes.depth = returned.max(plan.notes.depth.saturating_sub(hold.removed_count));
    }
    if was_aborted {
        notes.highest_count = notes.highest_count.max(aborted.highest_count);
    } else if !batches.has_taken_all_requeued(reading) {
        notes.highest_count = notes.highest_count.max(plan.notes.highest_count);
    }
    save_notes(notes);
    if let (Limit::At(limit), 1..) = (plan.rules.limit, reading.tally.taken) {
        look.delivery_count = Some((notes.highest_count, limit));
        look.looks_left = get_max_delivery_count(limit)
            .saturating_sub(notes.highest_count)
            .checked_div(plan.rules.requeue_cost);
    }
    taken.and(requeued).map(drop)
}

#[derive(Default)]
pub(super) struct Batches {
    /// The position after which each begins.
    starts: Vec<u64>,
    /// The queue's counts when the last batch ended, unless qx has acked or published since.
    pub last_count: Option<Census>,
    /// The lane of the last batch, and how many it has had.
    on_lane: (usize, u32),
    is_crowded: bool,
    unread: u64,
    recounted: bool,
    reached_end: bool,
}

impl Batches {
    /// Takes messages in batches that the queue can fill exactly, so that none is on its way at a
    /// cancel. Ends with no consumer running, and says whether the queue will keep its order.
    async fn take(
        &mut self,
        reading: &mut Reading<'_, '_>,
        hold: &mut Hold<'_>,
        mut orders: Option<&mut Orders>,
        last_depth: u64,
    ) -> Result<bool, AmqpError> {
        let queue = reading.queue;
        let alone = reading.census.is_none_or(|census| census.consumers == 0);
        let mut running = None;
        while !self.reached_end {
            let tally = &reading.tally;
            // Returned messages go behind those returned earlier, so order survives only if all of
            // those are taken: read on to the first that has never been delivered.
            let reads_on = alone
                && orders.is_none()
                && reading.last_was_redelivered
                && !tally.cancel.is_cancelled();
            let wanted = match tally.stop {
                None => tally.wanted(),
                Some(Stop::Top | Stop::Enough | Stop::Budget(_)) if reads_on => {
                    let likely_end = last_depth.max(tally.kept);
                    match tally.taken.checked_sub(likely_end + 1) {
                        None => likely_end + 1 - tally.taken,
                        Some(past) => 4 * (past + 1),
                    }
                }
                Some(_) => break,
            };
            if self.unread > 0 && tally.get_memory_capacity() == 0 {
                reading.tally.stop_for_broker_memory();
                break;
            }
            if self.unread == 0 && !self.starts.is_empty() {
                // The first count can be short. Counting only once more lets `all` end on a busy queue.
                if !std::mem::replace(&mut self.recounted, true) {
                    let mut census = reading.recount().await?;
                    for _ in 0..MAX_ZERO_COUNTS {
                        if census.is_some_and(|census| !is_counted(census)) {
                            census = reading.recount().await?;
                        }
                    }
                    self.unread = census.map_or(0, |census| census.ready);
                    reading.tally.total = Total::Exactly(
                        reading
                            .census
                            .map_or(0, |census| census.ready)
                            .max(reading.tally.taken + self.unread),
                    );
                }
                self.reached_end = self.unread == 0;
                continue;
            }

            let (start, most) = (tally.taken, wanted.min(self.unread.max(1)));
            // The first batch tells the messages' size.
            let flow = orders
                .as_deref_mut()
                .filter(|_| start > 0)
                .and_then(|orders| Some((orders.flow.take()?, orders)));
            let size = most
                .min(tally.batch_size())
                .min(tally.get_memory_capacity().max(1))
                .min(reading.make_room());
            let size = flow.as_ref().map_or(size, |(held, _)| size.min(*held));
            let prefetch = u16::try_from(size).unwrap_or(u16::MAX);
            let (channel, end) = (reading.channel(), start + u64::from(prefetch));
            self.count_one_on(reading.lanes.of(end));
            self.starts.push(start);
            let number = self.starts.len() as u32;
            let previous = running.replace((channel, number));
            let end_previous = async {
                if let Some((channel, previous)) = previous {
                    channel.cancel(previous).await
                } else {
                    Ok(())
                }
            };
            let start_next =
                channel.consume(queue, number, prefetch, Subscription::Queue { exclusive: false });
            reading.during(async { tokio::try_join!(biased; end_previous, start_next) }).await?;

            let in_flight =
                InFlight::Await(if self.unread > 0 { REPLICA_LAG } else { Duration::ZERO });
            let lull = match flow {
                Some((_, orders)) => {
                    flow::receive(reading, hold, orders, start..end, start + most, in_flight)
                        .await?
                }
                None => reading.receive_until(end, in_flight).await?,
            };
            self.unread = self.unread.saturating_sub(end.max(reading.tally.taken) - start);
            match lull {
                Lull::Filled => {}
                Lull::Drained => self.reached_end = true,
                Lull::Stopped => break,
            }
        }
        let mut was_joined = false;
        if let Some((channel, last)) = running {
            // Redeliveries that are still on their way must be inspected too.
            while reading.was_requeued_by_broker
                && let Ok(received) = timeout(REPLICA_LAG, reading.receive()).await
            {
                received?;
            }
            // A batch counts as a consumer while it holds messages. Any beyond them is another reader.
            let count = OptionFuture::from(reading.census.map(|_| channel.census(queue)));
            let taken_count = reading.tally.taken;
            let stop = async {
                tokio::try_join!(biased; async { count.await.transpose() }, channel.cancel(last))
            };
            let (count, ()) = reading.during(stop).await?;
            let earlier =
                self.list_holding(hold, self.starts.last().copied().unwrap_or(0)).count() as u64;
            was_joined = alone && count.is_some_and(|count| count.consumers > earlier + 1);
            self.last_count =
                count.filter(|count| is_counted(*count) && reading.tally.taken == taken_count);
        }
        Ok(self.has_taken_all_requeued(reading) && !was_joined && !self.is_crowded)
    }

    fn has_taken_all_requeued(&self, reading: &Reading<'_, '_>) -> bool {
        self.reached_end || self.unread == 0 || !reading.last_was_redelivered
    }

    /// The batches that still hold a message up to position `end`, and so count as consumers: the
    /// consumer number of each, and its first position.
    pub fn list_holding(&self, hold: &Hold<'_>, end: u64) -> impl Iterator<Item = (u32, u64)> {
        let next_starts = self.starts.iter().skip(1).copied().chain([u64::MAX]);
        (1..).zip(self.starts.iter().zip(next_starts)).filter_map(move |(number, (start, next))| {
            let is_holding =
                (start + 1..=end.min(next)).any(|position| !hold.has_removed(position));
            is_holding.then_some((number, start + 1))
        })
    }

    fn count_one_on(&mut self, lane: usize) {
        self.on_lane = (lane, if self.on_lane.0 == lane { self.on_lane.1 + 1 } else { 1 });
        self.is_crowded |= self.on_lane.1 > ORDERED_BATCHES;
    }
}
