//! The two ways to read a classic queue. However they end, the queue keeps its order.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::hold::Taken;
use super::lanes::Lanes;
use super::plan::{Way, WhyGet};
use super::reading::{InFlight, Lull, Reading};
use super::reconcile::Requeue;
use super::{Hold, Look, Orders, Stop, Total, flow};
use crate::broker::QueueName;
use crate::broker::amqp::{AmqpError, Census, Channel, Subscription};
use crate::config::Mode;
use crate::ops::Session;

const GETS_IN_FLIGHT: u64 = 1024;
const MAIN_CONSUMER: u32 = 1;
const SENTINEL_CONSUMER: u32 = 2;

/// `is_remote` is true if the queue may be on another node than qx's connection.
pub async fn consume(
    session: &Session,
    reading: &mut Reading<'_, '_>,
    mut orders: Option<&mut Orders>,
    look: &mut Look,
    is_remote: bool,
) -> Result<(), AmqpError> {
    let (channel, queue) = (reading.channel(), reading.queue);
    // Messages that arrive during the look are left alone, so `all` ends on a busy queue.
    let goal = reading.tally.wanted().min(reading.census.map_or(0, |census| census.ready));
    if goal == 0 {
        return channel.close().await;
    }
    let (flow, capacity) =
        (orders.as_ref().and_then(|orders| orders.flow), reading.tally.get_memory_capacity());
    let batch = flow.unwrap_or(goal).min(goal).min(capacity);
    let prefetch = u16::try_from(batch).unwrap_or(0);
    let subscription = Subscription::Queue { exclusive: look.is_locked };
    match reading.during(channel.consume(queue, MAIN_CONSUMER, prefetch, subscription)).await {
        Err(error) if error.is_exclusive_use() && look.mode == Mode::Shared => {
            look.way = Way::Get(WhyGet::LockedByAnother);
            let (channel, inbox) = session.channel().await?;
            let lanes = Lanes::one(channel);
            let mut fallback =
                Reading::new(&lanes, (inbox, Vec::new()), queue, reading.census, reading.tally);
            return get(session, &mut fallback, orders).await;
        }
        started => started?,
    }
    let mut hold = Hold::new(reading.lanes, queue, Taken::Consumed);
    let received = match &mut orders {
        Some(orders) if flow.is_some() && batch < goal => {
            flow::receive(reading, &mut hold, orders, 0..batch, goal, InFlight::Abandon).await
        }
        _ => reading.receive_until(batch, InFlight::Abandon).await,
    };
    match received {
        Ok(Lull::Filled) if reading.tally.taken >= goal => {}
        Ok(Lull::Filled) if flow.is_some() => reading.tally.stop_for(Stop::Enough),
        Ok(Lull::Filled) => reading.tally.stop_for_broker_memory(),
        Ok(Lull::Drained | Lull::Stopped) => {}
        Err(error) => {
            reading.was_requeued_by_broker = is_remote && error == AmqpError::Cancelled;
            _ = channel.close().await;
            return Err(error);
        }
    }
    // The close of a channel that still has its consumer is answered only once all are back.
    if orders.is_none() && received != Ok(Lull::Drained) {
        let (before, closed, ()) = tokio::join!(biased; channel.census(queue), channel.close(), session.keep_a_channel_ready());
        closed?;
        let requeue = before.ok().map(|before| reading.begin_requeue(&hold, before, false));
        reading.requeue = count_after_requeue(session, reading.queue, requeue, 0).await;
        return Ok(());
    }
    if is_remote && let Some(orders) = orders {
        return settle_remote(session, reading, &mut hold, orders).await;
    }
    // Cancel first, or the requeued messages come straight back.
    let stop =
        async { tokio::try_join!(biased; channel.cancel(MAIN_CONSUMER), channel.census(queue)) };
    let ((), before) = reading.during(stop).await?;
    let checks_acks = orders.as_ref().is_some_and(|orders| !orders.expects_arrivals);
    reading.settle(&mut hold, orders, Some(before.ready)).await;
    // The shorter the time between the two counts, the less other clients can change them.
    let can_recount = hold.removed_count > 0 && !hold.has_requeued_any;
    let before = if can_recount { channel.census(queue).await? } else { before };
    let requeue = reading.begin_requeue(&hold, before, checks_acks && can_recount);
    hold.return_rest(0).await?;
    finish(session, reading, Some(requeue), hold.removed_count).await
}

/// If the link between two nodes drops, the queue requeues all that qx holds and ignores its acks.
/// Only a consumer is told, so one with a prefetch of 1 stays until the last ack.
async fn settle_remote(
    session: &Session,
    reading: &mut Reading<'_, '_>,
    hold: &mut Hold<'_>,
    orders: &mut Orders,
) -> Result<(), AmqpError> {
    let (channel, queue) = (reading.channel(), reading.queue);
    reading.tally.stop_for(Stop::End);
    let settle = async {
        let sentinel =
            channel.consume(queue, SENTINEL_CONSUMER, 1, Subscription::Queue { exclusive: false });
        let swap = async {
            tokio::try_join!(biased; channel.cancel(MAIN_CONSUMER), sentinel, channel.census(queue))
        };
        let ((), (), before) = reading.during(swap).await?;
        reading.during(channel.round_trip()).await?;
        let taken_count = reading.tally.taken;
        reading.settle(hold, Some(orders), Some(before.ready)).await;
        let requeue = Requeue {
            requeued_count: taken_count - hold.removed_count,
            ..reading.begin_requeue(hold, before, false)
        };
        // The count reaches the queue after the acks, so a cancel that they provoke comes before its reply.
        reading.during(channel.census(queue)).await?;
        reading.during(channel.cancel(SENTINEL_CONSUMER)).await?;
        Ok(requeue)
    };
    match settle.await {
        Ok(requeue) => {
            hold.return_rest(0).await?;
            finish(session, reading, Some(requeue), hold.removed_count).await
        }
        Err(error) => {
            reading.was_requeued_by_broker = true;
            _ = channel.close().await;
            Err(error)
        }
    }
}

async fn finish(
    session: &Session,
    reading: &mut Reading<'_, '_>,
    requeue: Option<Requeue>,
    removed_count: u64,
) -> Result<(), AmqpError> {
    let closing = try_join_all(reading.lanes.channels().map(Channel::close));
    tokio::join!(biased; closing, session.keep_a_channel_ready()).0?;
    reading.requeue = count_after_requeue(session, reading.queue, requeue, removed_count).await;
    Ok(())
}

/// A count overtakes the acks and requeues that the queue has yet to process, so whoever counted
/// next would find too few.
async fn count_after_requeue(
    session: &Session,
    queue: &QueueName,
    requeue: Option<Requeue>,
    removed_count: u64,
) -> Option<Requeue> {
    let requeue = requeue?;
    // Messages can also have expired, so a plain peek, with no acks to wait for, soon gives up.
    let max_attempts = if removed_count == 0 { 3 } else { 200 };
    let (mut ready, mut unchanged_count) = (0, 0);
    loop {
        let after = session.census(queue).await.ok()??;
        let is_pending = requeue.requeued_count > 0
            && after.consumers == 0
            && after.ready < requeue.get_expected_count();
        if !is_pending || unchanged_count == max_attempts {
            return Some(Requeue { after, ..requeue });
        }
        unchanged_count = if after.ready > ready { 0 } else { unchanged_count + 1 };
        ready = after.ready;
        sleep(Duration::from_millis(10)).await;
    }
}

pub async fn get(
    session: &Session,
    reading: &mut Reading<'_, '_>,
    orders: Option<&mut Orders>,
) -> Result<(), AmqpError> {
    let mut asked = 0;
    loop {
        let (room, tally) = (reading.make_room(), &mut *reading.tally);
        let answered = tally.taken + reading.empty_gets;
        let left = match tally.total {
            _ if reading.empty_gets > 0 => 0,
            Total::Exactly(total) => total.saturating_sub(tally.taken),
            _ => 1,
        };
        if left > 0 && tally.get_memory_capacity() == 0 {
            tally.stop_for_broker_memory();
        }
        let in_flight = asked - answered;
        let more = tally
            .wanted()
            .min(left)
            .min(tally.batch_size())
            .min(tally.get_memory_capacity())
            .min(GETS_IN_FLIGHT.min(room))
            .saturating_sub(in_flight);
        if in_flight + more == 0 {
            break;
        }
        reading.channel().get(reading.queue, more);
        asked += more;
        reading.receive().await?;
    }
    let mut hold = Hold::new(reading.lanes, reading.queue, Taken::Fetched);
    // Each get-ok has the number of ready messages behind it.
    let before = reading
        .census
        .zip(reading.last_ready_count)
        .map(|(census, ready)| Census { ready, ..census });
    let (counted_at, checks_acks) =
        (Instant::now(), orders.as_ref().is_some_and(|orders| !orders.expects_arrivals));
    reading.settle(&mut hold, orders, reading.last_ready_count).await;
    let requeue = before
        .map(|before| Requeue { counted_at, ..reading.begin_requeue(&hold, before, checks_acks) });
    if let Some(guard) = &mut reading.guard {
        guard.republish_due(session, &mut hold).await;
    }
    // After gets, a nack takes the broker ten times as long as a close.
    finish(session, reading, requeue, hold.removed_count).await
}
