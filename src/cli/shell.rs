//! What every command starts from: the settings, a session, and looks that explain their refusal.

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::failure::{Failure, REFUSED, USAGE, tell};
use crate::broker::QueueName;
use crate::broker::management::{Management, ManagementError};
use crate::config::Top;
use crate::ops::peek::{Look, PeekError, Refusal, Request, Stop, describe_consumers};
use crate::ops::scan::{self, Feed, ScanError};
use crate::ops::{Lenses, LookOptions, Notice, RiskKind, Session, Setup};
use crate::query::{Filter, Selection};

pub struct Shell {
    pub setup: Setup,
    pub options: LookOptions,
    pub lenses: Lenses,
    session: OnceCell<Session>,
}

impl Shell {
    pub fn new(setup: Setup, options: LookOptions) -> Self {
        Self {
            lenses: Lenses::new(&setup, options.recipe.clone()),
            setup,
            options,
            session: OnceCell::new(),
        }
    }

    pub fn cancel(&self) -> &CancellationToken {
        self.setup.local.shutdown.stopping()
    }

    /// For work that holds no messages, and so can be dropped at a signal.
    pub async fn interruptibly<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        self.cancel().run_until_cancelled(work).await.ok_or(Failure::interrupted())
    }

    /// For work that waits on a pipe or a person, which would stop the connection's heartbeats.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        self.interruptibly(tokio::task::spawn_blocking(work)).await?.map_err(Failure::failed)
    }

    /// Naming the `queue` that will be read saves round trips.
    pub async fn session(&self, queue: Option<&QueueName>) -> Result<&Session, Failure> {
        let connect = async || {
            let session = self
                .interruptibly(Session::connect(
                    self.setup.endpoint.clone(),
                    self.setup.local.clone(),
                    queue,
                ))
                .await??;
            if let (Some(_), Err(error)) = (queue, &session.management)
                && *error != ManagementError::Off
            {
                tell(&Notice::warning(format!("Going on with AMQP alone: {error}.")));
            }
            Ok(session)
        };
        self.session.get_or_try_init(connect).await
    }

    pub async fn api(&self) -> Result<&Management, Failure> {
        Ok(self.session(None).await?.api()?)
    }

    /// Ignoring a selection would do more than was asked for.
    pub fn take_no_selection(&self, because: &str) -> Result<(), Failure> {
        if self.options.filter.is_empty() && self.options.top.is_none_or(|top| top == Top::All) {
            return Ok(());
        }
        Err(Failure::new(USAGE, format!("-n, --grep, --regex and --where don't apply: {because}")))
    }

    pub async fn disconnect(&self) {
        if let Some(session) = self.session.get() {
            session.close().await;
        }
    }

    pub fn request(&self, queue: QueueName, default_top: Top) -> Request {
        self.options.request(queue, default_top, &self.setup.config.preferences)
    }

    /// Looks, waits for `consume`, and says what the look did and what `filter` covered.
    pub async fn scan<R: Send + 'static>(
        &self,
        request: &Request,
        filter: &Filter,
        consume: impl FnOnce(Feed) -> Result<(R, Selection), ScanError> + Send + 'static,
    ) -> Result<(R, Look), Failure> {
        let lens = self.lenses.for_queue(request.queue.as_str())?;
        let session = self.session(Some(&request.queue)).await?;
        let scan = match scan::scan(session, request, lens, self.cancel(), consume).await {
            Ok(scan) => scan,
            Err(error) => return Err(self.explain(error, &request.queue).await),
        };
        let look = scan.look.clone();
        let finished = scan.finish(self.cancel()).await;
        print_peek_notices(&look, request);
        let (result, selection) = finished?;
        print_selection_notices(&look, request, &selection, filter);
        Ok((result, look))
    }

    pub async fn explain(&self, error: PeekError, queue: &QueueName) -> Failure {
        let PeekError::Refused(refusal) = error else { return Failure::failed(error) };
        let failure = Failure::new(REFUSED, format!("not reading '{queue}': {refusal}"));
        let consumers = async || match self.session.get() {
            Some(session) => describe_consumers(
                &self.interruptibly(session.consumers(queue)).await.unwrap_or_default(),
            ),
            None => Vec::new(),
        };
        match refusal {
            Refusal::Busy { .. } => {
                failure.and(consumers().await).and(["--shared reads beside other consumers."])
            }
            Refusal::SingleActive => failure.and(consumers().await),
            Refusal::Unsafe(risk) => failure.and([format!(
                "--accept-risk={} reads it anyway, and saves what might be dropped to the journal.",
                risk.kind
            )]),
            Refusal::NeedsRenewal(risk) => failure.and([
                "--renew republishes them with a delivery count of 0, which changes their order and restarts their TTL.".to_owned(),
                format!("--accept-risk={} spends the deliveries instead.", risk.kind),
            ]),
        }
    }
}

pub fn print_peek_notices(look: &Look, request: &Request) {
    look.notices().iter().for_each(tell);
    if let Stop::BrokerMemory(_) = look.stop {
        let kind = RiskKind::BrokerMemory;
        tell(&Notice::warning(format!(
            "--accept-risk={kind} reads the rest of {}, and can raise a memory alarm.",
            request.queue
        )));
    }
}

pub fn print_selection_notices(
    look: &Look,
    request: &Request,
    selection: &Selection,
    filter: &Filter,
) {
    scan::selection_notices(selection, filter).iter().for_each(tell);
    if !filter.is_empty() && look.left_some_unread() && request.top != Top::All {
        tell(&Notice::warning("The rest of the queue was not searched; -n all scans it."));
    }
}
