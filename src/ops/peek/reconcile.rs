//! Compares a queue's counts with what a peek did to it. The rules about the broker are only
//! predictions.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::facts::{Facts, QueueFacts};
use crate::broker::QueueName;
use crate::broker::amqp::Census;
use crate::ops::Session;
use crate::ops::settings::{Limit, Settings};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a count must stand still to show that no other client is at work.
const QUIET_TIME: Duration = Duration::from_millis(400);
/// Only the statistics show a client that polls with `basic.get`, and they lag.
const STATISTICS_TIMEOUT: Duration = Duration::from_secs(6);

/// What a peek did between two counts of the ready messages.
#[derive(Clone, Copy, Debug)]
pub struct Requeue {
    pub ready_before: u64,
    pub counted_at: Instant,
    pub requeued_count: u64,
    /// Acks are lost a batch at a time, so a smaller surplus has another cause. `None` if no
    /// surplus can be qx's doing, or if qx's own copies can arrive.
    pub min_lost_ack_count: Option<u64>,
    /// Whether any message that was taken has an `expiration`.
    pub has_expiration: bool,
    pub after: Census,
}

/// A difference that consumers, publishers and TTL do not explain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Discrepancy {
    Shortfall(u64),
    Surplus(u64),
    /// The queue still counts consumers of the channels that qx has closed.
    StillUnacked,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Exact,
    /// The counts differ, or could not be compared, for a reason that need not be qx's doing.
    Explained,
    /// The delivery limit was lowered to this value during the peek.
    LimitLowered(u64),
    Unexplained(Discrepancy),
}

impl Requeue {
    pub fn get_expected_count(&self) -> u64 {
        self.ready_before + self.requeued_count
    }
}

pub async fn reconcile(
    session: &Session,
    queue: &QueueName,
    facts: &Facts,
    requeue: &Requeue,
) -> Verdict {
    let expected = requeue.get_expected_count();
    if requeue.after.ready == expected {
        return Verdict::Exact;
    }
    if let Some(limit) = fetch_lowered_limit(session, queue, facts).await {
        return Verdict::LimitLowered(limit);
    }
    let verdict = if requeue.after.ready < expected {
        check_shortfall(session, queue, facts, requeue).await
    } else {
        check_surplus(session, queue, requeue).await
    };
    verdict.unwrap_or(Verdict::Explained)
}

async fn fetch_lowered_limit(session: &Session, queue: &QueueName, facts: &Facts) -> Option<u64> {
    let (QueueFacts::Quorum(quorum), Ok(api)) = (&facts.queue, session.api()) else { return None };
    let (details, policies) = tokio::join!(api.queue(queue), api.policies());
    let (details, policies) = (details.ok()?, policies.ok());
    let current =
        Settings::of(queue.as_str(), &details, policies.as_ref()).delivery_limit(quorum.version);
    match (quorum.limit, current) {
        (Limit::At(planned), Limit::At(current)) if current >= planned => None,
        (_, Limit::At(current)) => Some(current),
        _ => None,
    }
}

/// `None` if the shortfall has an ordinary cause.
async fn check_shortfall(
    session: &Session,
    queue: &QueueName,
    facts: &Facts,
    requeue: &Requeue,
) -> Option<Verdict> {
    let has_consumers = facts.census?.consumers > 0 || requeue.after.consumers > 0;
    if has_consumers
        || requeue.has_expiration
        || requeue.requeued_count == 0
        || may_discard(session, queue, facts).await
    {
        return None;
    }
    let api = session.api().ok().filter(|_| facts.is_recognized_broker);
    let timeout = if api.is_some() { STATISTICS_TIMEOUT } else { QUIET_TIME };
    let (mut ready, mut unchanged_since) = (requeue.after.ready, Instant::now());
    let deadline = Instant::now() + 2 * STATISTICS_TIMEOUT;
    while unchanged_since.elapsed() < timeout {
        sleep(POLL_INTERVAL).await;
        if let Some(api) = api {
            let statistics = api.fetch_queue_statistics(queue).await.ok()?;
            if statistics.is_some_and(|statistics| statistics.get_rate > 0.0) {
                return None;
            }
        }
        let counts = session.census(queue).await.ok()??;
        if counts.ready == requeue.get_expected_count() {
            return Some(Verdict::Exact);
        } else if counts.ready < ready
            || counts.ready > requeue.get_expected_count()
            || counts.consumers > 0
            || Instant::now() > deadline
        {
            return None;
        } else if counts.ready > ready {
            (ready, unchanged_since) = (counts.ready, Instant::now());
        }
    }
    // A quorum queue without a majority answers with zeros.
    if let Some(api) = api
        && api
            .queue(queue)
            .await
            .ok()?
            .state
            .is_some_and(|state| state == "down" || state == "minority")
    {
        return None;
    }
    Some(Verdict::Unexplained(Discrepancy::Shortfall(requeue.get_expected_count() - ready)))
}

/// Whether the queue's own settings can remove a message that was requeued.
async fn may_discard(session: &Session, queue: &QueueName, facts: &Facts) -> bool {
    let (Some(details), Ok(api)) = (&facts.details, session.api()) else {
        // Where a delivery limit is possible, that is the likelier cause.
        return facts.is_recognized_broker && matches!(facts.queue, QueueFacts::Classic(_));
    };
    let policies = api.policies().await.ok();
    let settings = Settings::of(queue.as_str(), details, policies.as_ref());
    ["message-ttl", "max-length", "max-length-bytes"]
        .iter()
        .any(|key| settings.lowest(key).is_some())
}

/// `None` if publishers explain the surplus.
async fn check_surplus(session: &Session, queue: &QueueName, requeue: &Requeue) -> Option<Verdict> {
    let surplus = requeue.after.ready - requeue.get_expected_count();
    if surplus < requeue.min_lost_ack_count? {
        return None;
    }
    // Publishers explain it if the queue goes on growing at a comparable rate.
    let elapsed = requeue.counted_at.elapsed();
    sleep(QUIET_TIME).await;
    let growth = session.census(queue).await.ok()??.ready.saturating_sub(requeue.after.ready);
    let statistics = async { session.api().ok()?.fetch_queue_statistics(queue).await.ok()? }.await;
    let rate = (growth as f64 / QUIET_TIME.as_secs_f64())
        .max(statistics.map_or(0.0, |statistics| statistics.publish_rate));
    let is_explained = rate > 0.0 && surplus as f64 <= 2.0 * rate * elapsed.as_secs_f64() + 2.0;
    (!is_explained).then_some(Verdict::Unexplained(Discrepancy::Surplus(surplus)))
}
