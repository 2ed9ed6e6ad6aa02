use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout};

use super::Local;
use super::send::Publisher;
use crate::archive::journal::{ClusterIdentity, Heading, Operation, Outcome};
use crate::broker::amqp::{AmqpError, Census, Channel, ConnectError, Connection, Inbox, Rejection};
use crate::broker::management::{Consumer, Management, ManagementError, QueueSummary};
use crate::broker::{QueueKind, QueueName, Version};
use crate::config::Endpoint;

/// A connection to one vhost, with what makes its next look fast.
pub struct Session {
    pub endpoint: Endpoint,
    pub(super) amqp: Connection,
    /// Present only if it was seen to serve the same cluster as `amqp`.
    pub management: Result<Management, ManagementError>,
    pub local: Local,
    /// The node that `amqp` is connected to, if the management API listed it.
    pub(super) node: Option<String>,
    /// `internal_cluster_id`, if this login may read it.
    cluster_id: Option<String>,
    pub(super) peek_state: super::peek::SharedPeekState,
    round_trip: Duration,
    /// Looks under way whose messages the socket's closing would put at risk.
    pub(super) guarded_looks: tokio::sync::RwLock<()>,
    spare_channel: Mutex<Option<(Channel, Inbox)>>,
    publisher: tokio::sync::Mutex<Option<Arc<Publisher>>>,
    /// Only says what to ask early; a look gets its facts afresh.
    likely_quorum: Mutex<HashSet<String>>,
}

impl Session {
    /// Naming the `first_queue` to be read saves round trips.
    pub async fn connect(
        endpoint: Endpoint,
        mut local: Local,
        first_queue: Option<&QueueName>,
    ) -> Result<Self, ConnectError> {
        /// A node that is slower than this has the next one tried beside it.
        const HEAD_START: Duration = Duration::from_millis(1500);
        local.read_only |= endpoint.profile.read_only;
        let (access, shutdown) = (local.access.clone(), local.shutdown.clone());
        let prepared =
            tokio::task::spawn_blocking(move || access.prepare(endpoint, &shutdown)).await;
        let endpoint = prepared.map_err(|error| ConnectError::Secret(error.to_string()))??;
        let (mut untried, mut attempts, mut failures) =
            (endpoint.nodes().collect::<Vec<_>>().into_iter(), FuturesUnordered::new(), Vec::new());
        loop {
            attempts.extend(
                untried.next().map(|node| Self::connect_to(node, local.clone(), first_queue)),
            );
            let error = match timeout(HEAD_START, attempts.next()).await {
                Ok(Some(Ok(session))) => {
                    if let Err(ManagementError::Denied { .. }) = session.management {
                        local.access.forget_api_password(&endpoint);
                    }
                    tracing::info!(
                        "connected to {} in vhost {}",
                        session.endpoint,
                        session.endpoint.vhost
                    );
                    return Ok(session);
                }
                Ok(Some(Err(error))) => local.access.note_failure(&endpoint, error).await,
                Ok(None) => return Err(ConnectError::AllFailed(failures)),
                Err(_) => continue,
            };
            if error.is_about_the_login() || endpoint.others.is_empty() {
                return Err(error);
            }
            failures.push(error);
        }
    }

    async fn connect_to(
        endpoint: Endpoint,
        local: Local,
        first_queue: Option<&QueueName>,
    ) -> Result<Self, ConnectError> {
        let management = Management::new(&endpoint);
        let baseline = async {
            management.as_ref().map_err(Clone::clone)?.baseline(&endpoint.login.user).await
        };
        let first_kind =
            async { Some(management.as_ref().ok()?.queue(first_queue?).await.ok()?.kind) };
        let reading = async {
            let (amqp, baseline) = Connection::open_after(&endpoint, "qx", baseline).await?;
            let confirmed = async {
                let management = management.clone()?;
                let baseline = baseline?;
                let (node, cluster_id) = tokio::join!(
                    management.confirm_serves(&amqp, baseline),
                    management.fetch_cluster_id()
                );
                node.map(|node| (management, node, cluster_id))
            };
            let timed_channel = async {
                let asked = Instant::now();
                amqp.channel().await.map(|spare| (spare, asked.elapsed()))
            };
            let (management, opened) = tokio::join!(confirmed, timed_channel);
            Ok((amqp, management, opened.map_err(ConnectError::Other)?))
        };
        // The API's answer shows that the password is right, so a wrong one isn't tried twice.
        let publishing = async {
            let kind = first_kind.await;
            let is_quorum = kind == Some(QueueKind::Quorum);
            let is_needed = is_quorum || kind.is_some() && local.expects_to_publish;
            let publisher = OptionFuture::from(is_needed.then(|| Publisher::open(&endpoint))).await;
            Ok((first_queue.filter(|_| is_quorum), publisher.and_then(Result::ok).map(Arc::new)))
        };
        let ((amqp, management, (spare, round_trip)), (first_quorum, publisher)) =
            tokio::try_join!(reading, publishing)?;
        let (management, node, cluster_id) = match management {
            Ok((management, node, cluster_id)) => (Ok(management), node, cluster_id),
            Err(error) => (Err(error), None, None),
        };
        Ok(Self {
            node,
            cluster_id,
            peek_state: Default::default(),
            endpoint,
            amqp,
            management,
            local,
            round_trip,
            guarded_looks: Default::default(),
            spare_channel: Mutex::new(Some(spare)),
            publisher: publisher.into(),
            likely_quorum: Mutex::new(first_quorum.iter().map(ToString::to_string).collect()),
        })
    }

    pub fn is_open(&self) -> bool {
        self.amqp.is_open()
    }

    /// Resolves, with the cause, once the connection has ended.
    pub async fn ended(&self) -> AmqpError {
        self.amqp.ended().await
    }

    pub fn broker_version(&self) -> &str {
        &self.amqp.server.version
    }

    pub(super) fn version(&self) -> Option<Version> {
        Version::parse(self.broker_version())
    }

    pub fn api(&self) -> Result<&Management, ManagementError> {
        self.management.as_ref().map_err(Clone::clone)
    }

    pub async fn queues(
        &self,
        early: impl Fn(Vec<QueueSummary>),
    ) -> Result<Vec<QueueSummary>, ManagementError> {
        let queues = self.api()?.queues(early).await?;
        let quorum = queues.iter().filter(|queue| queue.kind == Some(QueueKind::Quorum));
        *lock(&self.likely_quorum) = quorum.map(|queue| queue.name.clone()).collect();
        Ok(queues)
    }

    /// Who consumes from `queue`. A new consumer takes the broker's statistics up to 5 s to show.
    pub async fn consumers(&self, queue: &QueueName) -> Vec<Consumer> {
        let Ok(management) = &self.management else { return Vec::new() };
        let deadline = Instant::now() + Duration::from_secs(7);
        loop {
            let Some(consumers) = management.consumers(queue).await else { return Vec::new() };
            let complete =
                !consumers.is_empty() && consumers.iter().all(|one| one.connection.is_some());
            if complete || Instant::now() > deadline {
                return consumers;
            }
            sleep(Duration::from_millis(300)).await;
        }
    }

    /// Opens now what the next look would have to wait for.
    pub async fn warm_up(&self) {
        self.keep_a_channel_ready().await;
        if !lock(&self.likely_quorum).is_empty() && self.publisher.lock().await.is_none() {
            _ = self.publisher().await;
        }
    }

    pub(super) async fn keep_a_channel_ready(&self) {
        if lock(&self.spare_channel).is_none() {
            let spare = self.amqp.channel().await.ok();
            *lock(&self.spare_channel) = spare;
        }
    }

    pub async fn close(&self) {
        let publisher = self.publisher.try_lock().ok().and_then(|mut publisher| publisher.take());
        let close_publisher = async {
            if let Some(publisher) = publisher {
                publisher.close().await;
            }
        };
        tokio::join!(self.amqp.close(), close_publisher);
    }

    pub(super) async fn channel(&self) -> Result<(Channel, Inbox), AmqpError> {
        let spare = lock(&self.spare_channel).take();
        match spare {
            Some(spare) => Ok(spare),
            None => self.amqp.channel().await,
        }
    }

    /// `None` on the few versions where counting needs a permission that this login lacks.
    pub(super) async fn census(&self, queue: &QueueName) -> Result<Option<Census>, AmqpError> {
        let (channel, inbox) = self.channel().await?;
        match channel.census(queue).await {
            Err(error) if error.code() == Some(Rejection::ACCESS_REFUSED) => Ok(None),
            counted => {
                counted.inspect(|_| *lock(&self.spare_channel) = Some((channel, inbox))).map(Some)
            }
        }
    }

    pub(super) async fn publisher(&self) -> Result<Arc<Publisher>, ConnectError> {
        let mut slot = self.publisher.lock().await;
        match slot.as_ref().filter(|publisher| publisher.is_open()) {
            Some(publisher) => Ok(publisher.clone()),
            None => Ok(slot.insert(Arc::new(Publisher::open(&self.endpoint).await?)).clone()),
        }
    }

    /// How many messages to handle at a time. A broker works fastest on few, but on a slow link each
    /// step has to be worth its round trips.
    pub(super) fn batch_within(&self, range: RangeInclusive<u64>) -> u64 {
        const MICROS_A_MESSAGE: u64 = 8;
        (self.round_trip.as_micros() as u64 / MICROS_A_MESSAGE).clamp(*range.start(), *range.end())
    }

    pub(super) fn is_likely_quorum(&self, queue: &QueueName) -> bool {
        lock(&self.likely_quorum).contains(queue.as_str())
    }

    pub(super) fn get_cluster_identity(&self) -> ClusterIdentity {
        ClusterIdentity {
            id: self.cluster_id.clone(),
            name: self.amqp.server.cluster_name.clone(),
            node: self.node.clone().filter(|node| !node.is_empty()),
        }
    }

    pub(super) fn heading(&self, operation: Operation, queue: String) -> Heading {
        let (broker, vhost) = (self.endpoint.cluster(), self.endpoint.vhost.clone());
        Heading {
            operation,
            started: jiff::Timestamp::now(),
            broker,
            vhost,
            queue,
            to: String::new(),
            elsewhere: None,
            definitions: None,
            cluster: Some(self.get_cluster_identity()),
            destination_cluster: None,
        }
    }

    /// The journal header of a change that sends messages to `destination`.
    pub(super) fn create_transfer_heading(
        &self,
        operation: Operation,
        queue: String,
        destination: &Self,
    ) -> Heading {
        let locate = |session: &Self| [session.endpoint.cluster(), session.endpoint.vhost.clone()];
        let elsewhere = Some(locate(destination)).filter(|location| *location != locate(self));
        let destination_cluster = elsewhere.as_ref().map(|_| destination.get_cluster_identity());
        Heading { elsewhere, destination_cluster, ..self.heading(operation, queue) }
    }

    /// If the journal can be written, so that an undo doesn't reach past it to an earlier change.
    pub(super) fn record_without_undo(&self, heading: Heading, done: u64) {
        let outcome = Outcome { done, problem: Some("no undo".into()), ..Outcome::default() };
        _ = self.local.store.journal().begin(heading).and_then(|writer| writer.finish(outcome));
    }

    /// Tells a queue from its namesakes on other brokers.
    pub(super) fn identify<'a>(&'a self, queue: &'a QueueName) -> [&'a str; 3] {
        [&self.amqp.server.cluster_name, &self.endpoint.vhost, queue.as_str()]
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
