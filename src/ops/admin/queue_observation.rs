//! Observes a queue for what deleting it would lose: unacked messages, messages that AMQP does not
//! deliver, and messages that are still being published.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::stream_removal;
use crate::archive::journal;
use crate::broker::amqp::Census;
use crate::broker::management::{Management, QueueStatistics, Record};
use crate::broker::{QueueKind, QueueName, Version};
use crate::display::counted;
use crate::ops::peek::{PeekError, Request, in_users_terms};
use crate::ops::settings::Settings;
use crate::ops::transfer::ChangeError;
use crate::ops::{Risk, RiskKind, Session};

/// The broker samples a quorum queue or a stream every 5 s.
pub(super) const SAMPLE_INTERVAL: Duration = Duration::from_millis(5500);
const STATISTICS_TIMEOUT: Duration = Duration::from_secs(25);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// In later versions a publisher can delay a message in any quorum queue.
const LAST_VERSION_WITHOUT_DELIVERY_TIME: Version = Version(4, 3);

pub(super) struct QueueObservation {
    /// The messages that can be saved.
    pub message_count: u64,
    /// For a stream, its offsets, delivered or not.
    pub offset_count: u64,
    /// An estimate, and 0 if unknown.
    pub journal_bytes: u64,
    /// Whether a message can arrive or stay without showing in `message_count`.
    pub can_hide_messages: bool,
    pub risks: Vec<Risk>,
    pub time: Instant,
}

impl QueueObservation {
    /// Takes 5 to 15 s, except for a classic queue, whose counts are live.
    pub async fn observe(
        session: &Session,
        request: &Request,
        kind: &QueueKind,
    ) -> Result<Self, ChangeError> {
        match kind {
            QueueKind::Classic => observe_classic(session, request).await,
            QueueKind::Stream => Box::pin(stream_removal::observe(session, request)).await,
            _ => observe_quorum(session, request).await,
        }
    }

    pub fn has_risk(&self, kind: RiskKind) -> bool {
        self.risks.iter().any(|risk| risk.kind == kind)
    }

    fn new(message_count: u64, statistics: Option<QueueStatistics>, risks: Vec<Risk>) -> Self {
        let average_bytes = statistics.and_then(|statistics| {
            statistics.ready_bytes.checked_div(statistics.ready_count + statistics.delayed_count)
        });
        let bytes = average_bytes.unwrap_or(0).saturating_mul(message_count);
        Self {
            message_count,
            offset_count: 0,
            journal_bytes: journal::size_of(bytes, message_count),
            can_hide_messages: false,
            risks,
            time: Instant::now(),
        }
    }
}

pub(super) async fn fetch_counts(
    session: &Session,
    request: &Request,
) -> Result<Census, ChangeError> {
    let census = session
        .census(&request.queue)
        .await
        .map_err(|error| in_users_terms(PeekError::Broker(error), session, request))?;
    census.ok_or(ChangeError::failed("this login may not count the queue"))
}

pub(super) fn assess_consumers(
    queue: &QueueName,
    consumer_count: u64,
    unacked_count: u64,
) -> Option<Risk> {
    let consumers = counted(consumer_count, "consumer");
    let text =
        format!("it has {consumers}, and the unacked messages that clients hold can't be saved");
    (consumer_count > 0 || unacked_count > 0).then(|| Risk::new(RiskKind::Consumers, queue, text))
}

pub(super) fn create_publisher_risk(queue: &QueueName) -> Risk {
    let text = "it has a live publisher, and a message that arrives between the last check and the delete would be confirmed and lost";
    Risk::new(RiskKind::Publishers, queue, text)
}

pub(super) fn create_hidden_risk(queue: &QueueName, cause: &str, text: String) -> Risk {
    Risk::new(RiskKind::HiddenMessages, format!("{queue}: {cause}"), text)
}

async fn observe_classic(
    session: &Session,
    request: &Request,
) -> Result<QueueObservation, ChangeError> {
    let (api, queue) = (session.api()?, &request.queue);
    let census = fetch_counts(session, request).await?;
    let (live, statistics) =
        tokio::join!(api.live_queue(queue.as_str()), api.fetch_queue_statistics(queue));
    let unacked_count = live?.count("messages_unacknowledged").unwrap_or(0);
    let risks = Vec::from_iter(assess_consumers(queue, census.consumers, unacked_count));
    Ok(QueueObservation::new(census.ready, statistics.ok().flatten(), risks))
}

async fn observe_quorum(
    session: &Session,
    request: &Request,
) -> Result<QueueObservation, ChangeError> {
    let (api, queue) = (session.api()?, &request.queue);
    let (details, policies) = tokio::join!(api.queue(queue), api.policies());
    let (details, policies) = (details?, policies.ok());
    let settings = Settings::of(queue.as_str(), &details, policies.as_ref());
    let can_hide_messages = !settings.are_all_known()
        || settings.texts("dead-letter-strategy").any(|(value, _)| value == "at-least-once")
        || settings.texts("delayed-retry-type").any(|(value, _)| value != "disabled")
        || session.version().is_none_or(|version| version > LAST_VERSION_WITHOUT_DELIVERY_TIME);

    let (mut census, mut has_grown) = (fetch_counts(session, request).await?, false);
    // The publish counter lags, so it decides only where the ready count could miss an arrival.
    let can_miss_arrivals = can_hide_messages
        || census.consumers > 0
        || ["message-ttl", "max-length", "max-length-bytes"]
            .iter()
            .any(|key| settings.lowest(key).is_some());
    // The hidden counts and the publish counter have their own collectors, and lag by two intervals.
    let min_duration = if can_miss_arrivals { 2 * SAMPLE_INTERVAL } else { Duration::ZERO };
    let mut sampler = StatisticsSampler::start(api, queue).await?;
    while !sampler.is_finished(min_duration) {
        sleep(POLL_INTERVAL).await;
        sampler.poll().await?;
        let previous = std::mem::replace(&mut census, fetch_counts(session, request).await?);
        has_grown |= census.ready > previous.ready;
    }
    // The broker updates the counts and the publish counter separately.
    sleep(POLL_INTERVAL).await;
    sampler.poll().await?;
    let statistics = match sampler.is_current() {
        true => api.fetch_queue_statistics(queue).await?,
        false => None,
    };
    let counts = statistics.unwrap_or_default();
    let mut risks = Vec::from_iter(assess_consumers(queue, census.consumers, counts.unacked_count));

    if has_grown || (can_miss_arrivals || !risks.is_empty()) && sampler.has_publishes {
        risks.push(create_publisher_risk(queue));
    }
    for (count, noun) in [
        (counts.pending_dead_letter_count, "pending dead letter"),
        (counts.delayed_count, "delayed message"),
    ] {
        let text = format!("it has {}, which qx cannot read or save", counted(count, noun));
        risks.extend((count > 0).then(|| create_hidden_risk(queue, noun, text)));
    }
    if statistics.is_none() {
        let text = "the broker has no current statistics for it, so it may have unacked messages, delayed messages or pending dead letters, which qx cannot save";
        risks.push(create_hidden_risk(queue, "no statistics", text.into()));
    }
    Ok(QueueObservation {
        can_hide_messages,
        ..QueueObservation::new(census.ready, statistics, risks)
    })
}

/// Waits for statistics that were sampled after its start. The first update may still carry an
/// earlier sample, so it takes two. A quorum queue's `reductions` differ in every sample.
struct StatisticsSampler<'a> {
    api: &'a Management,
    queue: &'a QueueName,
    previous: Record,
    update_count: u32,
    /// Whether the publish counter rose after the first interval, which shows earlier publishes.
    has_publishes: bool,
    start_time: Instant,
    deadline: Instant,
}

impl<'a> StatisticsSampler<'a> {
    async fn start(api: &'a Management, queue: &'a QueueName) -> Result<Self, ChangeError> {
        let previous = fetch_sample(api, queue).await?;
        let is_disabled = previous.count("reductions").is_none()
            && api
                .get::<Record>(&["overview"], "columns=disable_stats")
                .await
                .is_ok_and(|overview| overview.is("disable_stats"));
        let start_time = Instant::now();
        let deadline = start_time + if is_disabled { SAMPLE_INTERVAL } else { STATISTICS_TIMEOUT };
        Ok(Self {
            api,
            queue,
            previous,
            update_count: 0,
            has_publishes: false,
            start_time,
            deadline,
        })
    }

    async fn poll(&mut self) -> Result<(), ChangeError> {
        let sample = fetch_sample(self.api, self.queue).await?;
        let [publish_count, previous_publish_count] =
            [&sample, &self.previous].map(|sample| sample.count("message_stats.publish"));
        self.has_publishes |=
            self.start_time.elapsed() > SAMPLE_INTERVAL && publish_count > previous_publish_count;
        self.update_count +=
            u32::from(sample.count("reductions") != self.previous.count("reductions"));
        self.previous = sample;
        Ok(())
    }

    fn is_current(&self) -> bool {
        self.update_count >= 2
    }

    fn is_finished(&self, min_duration: Duration) -> bool {
        self.is_current() && self.start_time.elapsed() > min_duration
            || Instant::now() > self.deadline
    }
}

async fn fetch_sample(api: &Management, queue: &QueueName) -> Result<Record, ChangeError> {
    let path = ["queues", api.vhost(), queue.as_str()];
    Ok(api.get(&path, "columns=reductions,message_stats").await?)
}
