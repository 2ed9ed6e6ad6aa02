//! What a queue would do with the messages that are sent to it. A confirm doesn't tell: a full
//! queue confirms and evicts its oldest, and one with a TTL of 0 confirms and drops.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::occupancy::{Occupancy, OccupancyTracker};
use crate::broker::amqp::{AmqpError, Census, Rejection};
use crate::broker::management::Policy;
use crate::broker::{QueueKind, QueueName, Version};
use crate::display::count;
use crate::message::Message;
use crate::ops::Session;
use crate::ops::settings::Settings;

pub struct Intake {
    pub queue: QueueName,
    /// With those that have been admitted since.
    pub census: Option<Census>,
    /// `None` without the management API.
    pub rules: Option<Rules>,
    ready_bytes: u64,
    /// Delayed messages and pending dead letters, which count toward the limits but are not ready.
    /// `None` if there may be some and they can't be counted.
    hidden: Option<Occupancy>,
    /// Admitted messages that a delayed-message exchange has yet to route here.
    in_transit: Occupancy,
    /// Set if an underestimate of `hidden` would evict a message.
    tracker: Option<OccupancyTracker>,
    /// Once one message hasn't fitted, none may overtake it.
    is_full: bool,
}

pub struct Rules {
    pub kind: QueueKind,
    pub ttl_ms: Option<u64>,
    /// How long the queue itself lasts unused.
    pub expires_ms: Option<u64>,
    pub max_length: Option<u64>,
    max_bytes: Option<u64>,
    /// Whether `max_bytes` counts headers and properties as well as bodies.
    counts_metadata: bool,
    /// Whether overflow may be `drop-head`.
    may_evict: bool,
    /// Whether a requeue or a publisher can delay a message.
    may_delay: bool,
    /// The exchanges that it may dead-letter to by each message's own routing key.
    pub dead_letters_by_key: Vec<String>,
}

impl Rules {
    /// How the queue may lose or change what it has taken.
    pub fn caveats(&self, queue: &str) -> impl Iterator<Item = String> {
        let caveats = [
            (self.kind == QueueKind::Stream).then(|| {
                format!("{queue} is a stream, which drops headers that are tables or lists, such as x-death.")
            }),
            self.ttl_ms.map(|ms| format!("Messages expire from {queue} after {} ms.", count(ms))),
            self.expires_ms.map(|ms| {
                format!("{queue} is deleted, with its messages, once unused for {} ms.", count(ms))
            }),
        ];
        caveats.into_iter().flatten()
    }
}

impl Intake {
    pub async fn learn(
        session: &Session,
        queue: &QueueName,
        policies: Option<&[Vec<Policy>; 2]>,
    ) -> Result<Self, AmqpError> {
        let mut intake = Self::fetch_rules(session, queue, policies).await?;
        if intake.rules.as_ref().is_some_and(|rules| rules.max_bytes.is_some())
            && intake.ready() != Some(0)
        {
            intake.ready_bytes = intake.measure(session).await.unwrap_or(u64::MAX);
        }
        intake.sample_hidden(session).await;
        Ok(intake)
    }

    /// As [`Self::learn`], without the statistics that only the length limits need.
    pub(super) async fn fetch_rules(
        session: &Session,
        queue: &QueueName,
        policies: Option<&[Vec<Policy>; 2]>,
    ) -> Result<Self, AmqpError> {
        let details = async { session.management.as_ref().ok()?.queue(queue).await.ok() };
        let (census, details) = tokio::join!(session.census(queue), details);
        let census = match census {
            // Nobody else can read it, but anyone may send to it.
            Err(error) if error.code() == Some(Rejection::RESOURCE_LOCKED) => None,
            census => census?,
        };
        let rules = details.as_ref().and_then(|details| {
            let settings = Some(Settings::of(queue.as_str(), details, policies))
                .filter(Settings::are_all_known)?;
            let limit = |key| settings.lowest(key).filter(|_| details.kind != QueueKind::Stream);
            let has_own_key =
                settings.texts("dead-letter-routing-key").any(|(_, is_certain)| is_certain);
            let is_quorum_from = |first_version| {
                details.kind == QueueKind::Quorum
                    && session.version().is_none_or(|version| version >= first_version)
            };
            let rejects_overflow = settings.texts("overflow").any(|(_, is_certain)| is_certain)
                && settings.texts("overflow").all(|(value, _)| value == "reject-publish");
            Some(Rules {
                counts_metadata: is_quorum_from(Version(4, 3)),
                may_evict: !rejects_overflow,
                may_delay: is_quorum_from(Version(4, 4))
                    || is_quorum_from(Version(4, 3))
                        && (settings.may_delay("returned") || settings.may_delay("failed")),
                kind: details.kind.clone(),
                ttl_ms: limit("message-ttl"),
                expires_ms: limit("expires"),
                max_length: limit("max-length"),
                max_bytes: limit("max-length-bytes"),
                dead_letters_by_key: settings
                    .texts("dead-letter-exchange")
                    .filter(|_| !has_own_key)
                    .map(|(name, _)| name.into())
                    .collect(),
            })
        });
        Ok(Self {
            queue: queue.clone(),
            census,
            rules,
            ready_bytes: 0,
            hidden: Some(Occupancy::default()),
            in_transit: Occupancy::default(),
            tracker: None,
            is_full: false,
        })
    }

    /// Sets `hidden` from the latest statistics, and starts a tracker if their lag matters.
    async fn sample_hidden(&mut self, session: &Session) {
        let (Some(rules), Ok(management)) = (&self.rules, &session.management) else { return };
        if rules.kind != QueueKind::Quorum || !self.is_bounded() {
            return;
        }
        let statistics = management.fetch_queue_statistics(&self.queue).await.ok().flatten();
        let has_delayed = statistics.is_some_and(|statistics| statistics.delayed_count > 0);
        // At-least-once dead lettering requires reject-publish, so it never leads to an eviction.
        if rules.may_evict && (rules.may_delay || has_delayed) {
            self.tracker = Some(OccupancyTracker::new());
        }
        let Some(statistics) = statistics else { return };
        let delayed_bytes =
            if has_delayed { statistics.ready_bytes.saturating_sub(self.ready_bytes) } else { 0 };
        let dead_letters = Occupancy {
            count: statistics.pending_dead_letter_count,
            bytes: statistics.pending_dead_letter_bytes,
        };
        self.hidden = Some(
            dead_letters + Occupancy { count: statistics.delayed_count, bytes: delayed_bytes },
        );
    }

    /// Only the statistics have the size, so this waits until they have caught up with the count.
    /// The broker collects counts and sizes separately, so the size can be one interval older.
    async fn measure(&self, session: &Session) -> Option<u64> {
        const COLLECTION_INTERVAL: Duration = Duration::from_millis(5500);
        let (management, ready) = (session.management.as_ref().ok()?, self.ready()?);
        let may_evict = self.rules.as_ref().is_some_and(|rules| rules.may_evict);
        let (mut deadline, mut first_match_bytes) =
            (Instant::now() + 2 * COLLECTION_INTERVAL, None);
        loop {
            let sample = management.ready_size(&self.queue).await;
            if let Some((_, bytes)) = sample.filter(|(counted, _)| *counted == ready) {
                if !may_evict || first_match_bytes.is_some_and(|earlier| earlier != bytes) {
                    return Some(bytes);
                } else if first_match_bytes.replace(bytes).is_none() {
                    deadline = deadline.min(Instant::now() + COLLECTION_INTERVAL);
                }
            }
            if Instant::now() > deadline {
                let (counted, bytes) = sample.filter(|(counted, _)| *counted > 0)?;
                return Some(bytes.checked_mul(ready.max(counted))?.div_ceil(counted));
            }
            let delay = sleep(Duration::from_millis(250));
            session.local.shutdown.stopping().run_until_cancelled(delay).await?;
        }
    }

    pub fn ready(&self) -> Option<u64> {
        self.census.map(|census| census.ready)
    }

    pub fn is_bounded(&self) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.max_length.or(rules.max_bytes).is_some())
    }

    /// Others publish to it and consume from it too.
    pub async fn recount(&mut self, session: &Session) {
        let before = self.ready();
        self.census = session.census(&self.queue).await.ok().flatten();
        self.ready_bytes = match (before, self.ready()) {
            (_, Some(0)) => 0,
            (Some(before @ 1..), Some(now)) if now > before => {
                (self.ready_bytes / before).saturating_mul(now)
            }
            _ => self.ready_bytes,
        };
        if self.tracker.is_none() {
            self.sample_hidden(session).await;
        }
        let ready = self.get_ready_occupancy();
        if let Some(tracker) = &mut self.tracker {
            self.hidden = tracker.fetch_hidden(session, &self.queue, ready).await;
        }
    }

    fn get_ready_occupancy(&self) -> Occupancy {
        Occupancy { count: self.ready().unwrap_or(u64::MAX), bytes: self.ready_bytes }
    }

    /// Returns everything that counts toward the length limits.
    fn compute_occupancy(&self) -> Occupancy {
        let hidden = self.hidden.unwrap_or(Occupancy { count: u64::MAX, bytes: u64::MAX });
        self.get_ready_occupancy() + hidden + self.in_transit
    }

    /// Returns the bytes that `message` counts for in `max-length-bytes`.
    pub fn compute_stored_size(&self, message: &Message) -> u64 {
        let counts_metadata = self.rules.as_ref().is_some_and(|rules| rules.counts_metadata);
        let metadata_size = if counts_metadata { message.encoded_properties().len() } else { 0 };
        (message.body().len() + metadata_size) as u64
    }

    /// How many more messages of this size it can take; `None` for any number.
    pub fn room(&self, size: u64) -> Option<u64> {
        let (rules, used) = (self.rules.as_ref()?, self.compute_occupancy());
        let by_count = rules.max_length.map(|max| max.saturating_sub(used.count));
        let by_size = rules
            .max_bytes
            .map(|max| max.saturating_sub(used.bytes).checked_div(size).unwrap_or(u64::MAX));
        by_count.into_iter().chain(by_size).min()
    }

    pub fn can_grow_by(&self, bytes: u64) -> bool {
        let max = self.rules.as_ref().and_then(|rules| rules.max_bytes);
        bytes == 0
            || max.is_none_or(|max| self.compute_occupancy().bytes.saturating_add(bytes) <= max)
    }

    /// Why a message of this size would be lost there, or cost the queue another.
    pub fn objection(&mut self, size: u64) -> Option<String> {
        self.is_full |= self.room(size) == Some(0);
        match self.rules.as_ref()?.ttl_ms {
            Some(0) => Some(format!(
                "'{}' has a message TTL of 0, so it drops what no consumer takes at once",
                self.queue
            )),
            _ => self.is_full.then(|| match self.hidden {
                None => format!(
                    "'{}' may be full: its delayed messages could not be counted",
                    self.queue
                ),
                Some(Occupancy { count: 0, .. }) => format!("'{}' is full", self.queue),
                Some(hidden) => format!(
                    "'{}' is full, counting {} not ready (delayed, unacked or pending dead letters)",
                    self.queue,
                    count(hidden.count)
                ),
            }),
        }
    }

    /// Counts `message` as enqueued, and returns how many ready messages precede it.
    /// `is_delayed` says that an exchange holds it first, where no recount finds it.
    pub fn admit(&mut self, message: &Message, is_delayed: bool) -> u64 {
        let added = Occupancy { count: 1, bytes: self.compute_stored_size(message) };
        if is_delayed {
            self.in_transit = self.in_transit + added;
            return self.ready().unwrap_or(0) + self.in_transit.count - 1;
        }
        if let Some(tracker) = &mut self.tracker {
            tracker.record_admission(added);
        }
        self.ready_bytes = self.ready_bytes.saturating_add(added.bytes);
        self.census.as_mut().map_or(0, |census| {
            census.ready += 1;
            census.ready - 1
        })
    }
}
