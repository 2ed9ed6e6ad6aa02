//! Hands a whole-queue move to the broker's shovel, and follows it.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::shovel_count::MoveCounter;
use super::shovel_risks;
use crate::broker::QueueName;
use crate::broker::amqp::Rejection;
use crate::broker::management::{Kind, ManagementError, Object, Record};
use crate::config::{Endpoint, Mode};
use crate::display::{line_within, without_passwords};
use crate::ops::peek::{PeekError, Refusal};
use crate::ops::send::Target;
use crate::ops::transfer::{self, ChangeError, Description, Intent, Progress, Report, Verb};
use crate::ops::{Notice, Session};

const STALLED_AFTER: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After this long without progress, the shovel's status is checked for a crash.
const STATUS_CHECK_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Shovel {
    parameter: Object,
    source: QueueName,
    destination: QueueName,
    /// An auto-delete fanout exchange that is bound only to `destination`. It keeps routing keys
    /// and ignores `CC`. It is deleted with `destination`, which stops the shovel: through the
    /// default exchange, the broker would confirm and drop every remaining message.
    exchange: String,
    elsewhere: Option<Session>,
    count: u64,
}

pub(super) async fn plan(
    session: &Session,
    intent: Intent,
) -> Result<(Description, Shovel), ChangeError> {
    let (api, source, mode) = (session.api()?, intent.request.queue.clone(), intent.request.mode);
    let Verb::Move(Target::Queue(destination)) = intent.verb.clone() else {
        return Err(ChangeError::Harmful(
            "a shovel drops what an exchange doesn't route, so name a queue with --to".into(),
        ));
    };
    if destination == source
        && intent.elsewhere.as_ref().is_none_or(|there| {
            (there.cluster(), &there.vhost) == (session.endpoint.cluster(), &session.endpoint.vhost)
        })
    {
        return Err(ChangeError::failed("a shovel can't move a queue into itself"));
    }
    let mut plan = transfer::Plan::make(session, intent, None).await?;
    let (details, census) =
        (api.queue(&source).await?, session.census(&source).await.map_err(ChangeError::failed)?);
    match (census.map_or(0, |census| census.consumers), plan.has_bounded_destination()) {
        (consumers @ 1.., _) if mode == Mode::Exclusive => {
            return Err(PeekError::Refused(Refusal::Busy { consumers }).into());
        }
        _ if details.auto_delete => {
            return Err(ChangeError::Harmful(format!(
                "'{source}' is auto-delete, and would go when the shovel does"
            )));
        }
        (_, true) => {
            return Err(ChangeError::Harmful(format!(
                "'{destination}' has a length limit, which a shovel doesn't mind; move without --shovel"
            )));
        }
        _ => {}
    }
    if let Err(ManagementError::NotFound | ManagementError::Unexpected { .. }) =
        api.list::<Record>(&["shovels", api.vhost()], "").await
    {
        return Err(ChangeError::failed(
            "the broker needs the plugins rabbitmq_shovel and rabbitmq_shovel_management",
        ));
    }
    let elsewhere = plan.take_destination();
    let (mut description, here) = (plan.description, &session.endpoint);
    description.headline += ", by a shovel";
    description
        .notices
        .push(Notice::warning("The broker does the work, so nothing is saved for undo."));
    description.risks.extend(shovel_risks::assess_source(session, &source, &details).await?);
    let destination_session = elsewhere.as_ref().unwrap_or(session);
    description
        .risks
        .extend(shovel_risks::assess_destination(destination_session, &destination).await);
    let there = elsewhere.as_ref().map_or(here, |session| &session.endpoint);
    if there.cluster() != here.cluster() {
        description.notices.push(Notice::warning(format!(
            "The broker must be able to reach {}, and keeps that login until the shovel ends.",
            there.address()
        )));
    }
    let id = crate::ops::unique_name();
    let (name, exchange) = (format!("qx-move-{id}"), format!("qx.to.{id}"));
    let value = json!({
        "src-uri": uri(here, here), "src-queue": source.as_str(), "src-delete-after": description.count,
        "dest-uri": uri(there, here), "dest-exchange": exchange, "ack-mode": "on-confirm",
        // No restart after a crash: each would spend a delivery of every prefetched message.
        "reconnect-delay": 0, "src-prefetch-count": shovel_risks::PREFETCH_COUNT,
    });
    let parameter = Object::new(
        Kind::Parameter,
        json!({"component": "shovel", "vhost": here.vhost, "name": name, "value": value}),
    );
    let count = description.count;
    Ok((description, Shovel { parameter, source, destination, exchange, elsewhere, count }))
}

/// On its own broker a shovel needs no login.
fn uri(endpoint: &Endpoint, here: &Endpoint) -> String {
    let [vhost, user, password] =
        [&endpoint.vhost, &endpoint.login.user, endpoint.login.password.expose_secret()]
            .map(|text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string());
    match endpoint.address() {
        _ if endpoint.cluster() == here.cluster() => format!("amqp:///{vhost}"),
        address => format!("{}://{user}:{password}@{address}/{vhost}", endpoint.scheme()),
    }
}

impl Shovel {
    pub(super) async fn run(
        self,
        session: &Session,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Report, ChangeError> {
        if self.count == 0 {
            return Ok(Report::summed_up(0, "The shovel moved 0 messages.".into()));
        }
        let (api, there) = (session.api()?, self.elsewhere.as_ref().unwrap_or(session));
        let counter =
            MoveCounter::start((session, &self.source), (there, &self.destination), self.count)
                .await?;
        self.declare_exchange(there).await?;
        progress.start(self.count);
        let problem = match api.create(&self.parameter).await {
            Ok(()) => self.wait_until_stopped(session, &counter, progress, cancel).await.err(),
            Err(error @ (ManagementError::Denied { .. } | ManagementError::Refused(_))) => {
                self.delete_exchange(there).await;
                return Err(error.into());
            }
            // The broker may have created it.
            Err(error) => Some(error.to_string()),
        };
        let removal_error = match problem {
            Some(_) => api.remove(&self.parameter).await.err(),
            None => None,
        };
        let removal_error = removal_error.filter(|error| *error != ManagementError::NotFound);
        let mut report = counter.create_report(&self.exchange, problem, cancel).await;
        match removal_error {
            None => self.delete_exchange(there).await,
            // Unbinding under a running shovel could drop a message that is being routed.
            Some(error) => report.more.push(Notice::error(format!(
                "The {} may still be running, and exchange {} is left for it: {error}.",
                self.parameter, self.exchange
            ))),
        }
        Ok(report)
    }

    async fn declare_exchange(&self, there: &Session) -> Result<(), ChangeError> {
        let declared = async {
            there.channel().await?.0.declare_funnel(&self.exchange, &self.destination, "").await
        };
        declared.await.map_err(|error| match error.code() {
            Some(Rejection::ACCESS_REFUSED) => ChangeError::Harmful(format!(
                "to keep routing keys, a shovel needs permission to declare and use exchanges named qx.to.*; move without --shovel ({error})"
            )),
            _ => ChangeError::failed(error),
        })
    }

    async fn delete_exchange(&self, there: &Session) {
        if let Ok((channel, _inbox)) = there.channel().await {
            _ = channel.unbind(&self.destination, &self.exchange, "", &Default::default()).await;
        }
    }

    /// Returns once the shovel no longer exists, which does not prove that it finished, or with
    /// the reason to delete it.
    async fn wait_until_stopped(
        &self,
        session: &Session,
        counter: &MoveCounter<'_>,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<(), String> {
        let api = session.api().map_err(|error| error.to_string())?;
        let (mut taken_count, mut last_progress) = (0, Instant::now());
        loop {
            cancel.run_until_cancelled(sleep(POLL_INTERVAL)).await.ok_or("cancelled")?;
            if api.find(&self.parameter).await.map_err(|error| error.to_string())?.is_none() {
                return Ok(());
            }
            let current_count = counter.fetch_taken_count().await?;
            if current_count > taken_count {
                progress.advance((current_count - taken_count) as usize);
                (taken_count, last_progress) = (current_count, Instant::now());
            } else if last_progress.elapsed() > STATUS_CHECK_DELAY {
                let status = self.fetch_status(session).await.unwrap_or_default();
                let (state, reason) =
                    (status.text("state"), without_passwords(status.text("reason")));
                if state == "terminated" {
                    return Err(format!("the shovel terminated ({})", line_within(&*reason, 300)));
                } else if last_progress.elapsed() > STALLED_AFTER
                    && !self.is_delivering(session).await
                {
                    let state = if state.is_empty() { "unknown" } else { state };
                    return Err(format!(
                        "the shovel has moved nothing for {} s (state: {state})",
                        STALLED_AFTER.as_secs()
                    ));
                }
            }
        }
    }

    /// Publishers can keep the queue from shrinking.
    async fn is_delivering(&self, session: &Session) -> bool {
        let Ok(api) = session.api() else { return false };
        api.get::<Record>(&["queues", api.vhost(), self.source.as_str()], "")
            .await
            .is_ok_and(|queue| queue.rate("ack") > Some(0.0))
    }

    async fn fetch_status(&self, session: &Session) -> Option<Record> {
        let api = session.api().ok()?;
        let shovels = api.list::<Record>(&["shovels", api.vhost()], "").await.ok()?;
        shovels.into_iter().find(|shovel| shovel.text("name") == self.parameter.name())
    }
}
