//! Requeues a quorum queue's messages, and waits until the queue counts them again.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Hold;
use super::quorum::Batches;
use super::quorum_plan::{QuorumPlan, RequeueMethod};
use super::reading::Reading;
use super::reconcile::{Discrepancy, Requeue};
use crate::broker::QueueName;
use crate::broker::amqp::{AmqpError, Census, Channel, Subscription};
use crate::ops::Session;

const REQUEUE_TIMEOUT: Duration = Duration::from_secs(10);
const LEADER_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// How often to ask again a queue that answers with zeros.
pub const MAX_ZERO_COUNTS: u32 = 20;

pub struct RequeueOutcome {
    /// Whether each channel's messages were seen to be back before the next channel's were sent.
    pub is_in_order: bool,
    pub discrepancy: Option<Discrepancy>,
}

/// Channel by channel, since the queue puts messages back in the order that it hears of them.
pub async fn requeue_all(
    session: &Session,
    reading: &mut Reading<'_, '_>,
    plan: &QuorumPlan,
    hold: &Hold<'_>,
    batches: &Batches,
    checks_acks: bool,
) -> Result<RequeueOutcome, AmqpError> {
    let (lanes, queue, taken_count) = (reading.lanes, reading.queue, reading.tally.taken);
    let (last_lane, is_remote) = (lanes.of(taken_count), reading.redelivery_detector.is_some());
    let holding: Vec<_> = batches.list_holding(hold, taken_count).collect();
    let release = async |lane| {
        let channel = lanes.channel(lane);
        let batch = holding.iter().find(|(_, position)| lanes.of(*position) == lane);
        match (plan.requeue_method, batch) {
            (RequeueMethod::Nack, Some(_)) => {
                hold.return_rest(lane).await?;
                channel.round_trip().await?;
            }
            // After a partition the leader no longer monitors a channel whose consumers are all
            // cancelled, and would never see it close. Subscribing again under the tag of one that
            // holds messages renews the monitor, and grants no credit.
            (RequeueMethod::Close, Some((number, _))) if is_remote => {
                channel
                    .consume(queue, *number, 1, Subscription::Queue { exclusive: false })
                    .await?;
                channel.cancel(*number).await?;
            }
            _ => {}
        }
        channel.close().await
    };
    let Some(initial) = reading.census.filter(|_| taken_count > 0) else {
        for lane in 0..=last_lane {
            release(lane).await?;
        }
        return Ok(RequeueOutcome { is_in_order: last_lane == 0, discrepancy: None });
    };

    // A batch whose acks the queue has yet to apply would seem to be a channel's requeue.
    let max_consumers = if initial.consumers == 0 { holding.len() as u64 } else { u64::MAX };
    let observer = lanes.channel(last_lane);
    let mut counts = match batches.last_count {
        Some(counts) if last_lane == 0 && !is_remote => Some(counts),
        _ => {
            if is_remote && !holding.is_empty() {
                wait_for_leader(observer, queue).await?;
            }
            let is_settled = |now: Census| {
                now.consumers <= max_consumers && (is_counted(now) || holding.is_empty())
            };
            wait_until(queue, observer, is_settled).await.ok()
        }
    };
    let before = counts.map(|counts| reading.begin_requeue(hold, counts, checks_acks));
    let mut is_in_order = true;
    for lane in (0..last_lane).filter(|&lane| hold.keeps_any(lane, taken_count)) {
        release(lane).await?;
        if let Some(previous) = counts {
            let is_back = |now: Census| is_counted(now) && now.consumers < previous.consumers;
            counts = wait_until(queue, observer, is_back).await.ok();
        }
        is_in_order &= counts.is_some();
    }
    let (released, observer) = tokio::join!(release(last_lane), session.amqp.channel());
    released?;

    // A peek that began before they are back would start in the middle.
    let mut discrepancy = None;
    if let Ok((observer, _inbox)) = observer {
        let cancel = reading.tally.cancel;
        let is_back = |now: Census| {
            now.consumers <= initial.consumers && (is_counted(now) || holding.is_empty())
        };
        let (Ok(Some(after)) | Err(Some(after))) =
            wait_until(queue, &observer, |now| is_back(now) || cancel.is_cancelled())
                .await
                .map(Some)
        else {
            return Ok(RequeueOutcome { is_in_order, discrepancy });
        };
        if after.consumers <= initial.consumers {
            let dropped_count = reading.guard.as_ref().map_or(0, |guard| guard.count_dropped());
            let is_countable = !plan.delays_requeued && !reading.was_requeued_by_broker;
            reading.requeue = before.filter(|_| is_countable).map(|before| Requeue {
                requeued_count: before.requeued_count.saturating_sub(dropped_count),
                after,
                ..before
            });
        } else if is_remote && !cancel.is_cancelled() && has_own_consumers(session, queue).await {
            discrepancy = Some(Discrepancy::StillUnacked);
        }
    }
    Ok(RequeueOutcome { is_in_order, discrepancy })
}

/// Whether the consumers that the queue still counts can be qx's own. Without statistics they can.
async fn has_own_consumers(session: &Session, queue: &QueueName) -> bool {
    let Ok(api) = session.api() else { return true };
    api.consumers(queue).await.into_iter().flatten().all(|consumer| consumer.tag.starts_with("qx-"))
}

/// A queue that is too busy to count, or whose leader is out of reach, answers with zeros.
pub fn is_counted(census: Census) -> bool {
    census.ready > 0 || census.consumers > 0
}

/// For a channel that holds messages, so that the true counts cannot both be zero.
pub async fn wait_for_leader(channel: &Channel, queue: &QueueName) -> Result<(), AmqpError> {
    let deadline = Instant::now() + LEADER_TIMEOUT;
    while !is_counted(channel.census(queue).await?) {
        if Instant::now() > deadline {
            return Err(AmqpError::Silent);
        }
        sleep(10 * POLL_INTERVAL).await;
    }
    Ok(())
}

/// The queue takes messages back a moment after a close, and counts their consumers until then.
/// The error has the last counts, if there were any.
async fn wait_until(
    queue: &QueueName,
    observer: &Channel,
    condition: impl Fn(Census) -> bool,
) -> Result<Census, Option<Census>> {
    let (deadline, mut zero_count) = (Instant::now() + REQUEUE_TIMEOUT, 0);
    loop {
        let counts = observer.census(queue).await.map_err(|_| None)?;
        zero_count += u32::from(!is_counted(counts));
        if condition(counts) {
            return Ok(counts);
        } else if zero_count > MAX_ZERO_COUNTS || Instant::now() > deadline {
            return Err(Some(counts));
        }
        sleep(POLL_INTERVAL).await;
    }
}
