//! Connects, and connects again when the connection is lost.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::broker::amqp::{AmqpError, ConnectError};
use crate::broker::management::ManagementError;
use crate::config::Endpoint;
use crate::ops::Session;
use crate::ops::doctor::Doctor;
use crate::ops::peek::PeekError;
use crate::tui::event::{BrokerInfo, Event, LookError, Ticket};

const LONGEST_PAUSE_SECONDS: u64 = 30;

fn info(session: &Session) -> BrokerInfo {
    BrokerInfo {
        version: session.broker_version().into(),
        node: session.endpoint.to_string(),
        management_problem: session.api().err().map(|error| error.to_string()),
    }
}

impl Shared {
    pub(super) async fn connect(&self, ticket: Ticket, endpoint: Endpoint) {
        let session = match Session::connect(endpoint, self.setup.local.clone(), None).await {
            Ok(session) => Arc::new(session),
            Err(error) => return self.send(Event::Connected(ticket, Err(error.to_string()))),
        };
        if self.session().is_some_and(|(newer, _)| newer > ticket) {
            return session.close().await;
        }
        let (retired, current) = (
            self.session
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .replace((ticket, session.clone())),
            self.latest_connection.replace(&self.stopping),
        );
        self.latest_tap.replace(&self.stopping);
        self.latest_look.replace(&self.stopping);
        self.send(Event::Connected(ticket, Ok(info(&session))));
        *self.doctor.lock().await = Doctor::default();
        if let Some((_, retired)) = retired {
            drop(self.looking.lock().await);
            retired.close().await;
        }
        current.run_until_cancelled(self.stay_connected()).await;
    }

    /// With pauses that double. It restores the connection, and never what was using it.
    async fn stay_connected(&self) {
        while let Some((_, session)) = self.session() {
            let cause = session.ended().await;
            // That was only how a cancelled look gave its messages back.
            if cause == AmqpError::Severed && self.reopen().await.is_ok() {
                continue;
            }
            let mut why = cause.to_string();
            for seconds in std::iter::successors(Some(1), |seconds| {
                Some((seconds * 2).min(LONGEST_PAUSE_SECONDS))
            }) {
                if self.is_connected() {
                    break;
                }
                self.send(Event::Disconnected(why.clone(), Some(seconds)));
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                match self.reopen().await {
                    Err(error) if error.is_about_the_login() => {
                        return self.send(Event::Disconnected(error.to_string(), None));
                    }
                    Err(error) => why = error.to_string(),
                    Ok(_) => break,
                }
            }
        }
    }

    fn is_connected(&self) -> bool {
        self.session().is_some_and(|(_, session)| session.is_open())
    }

    /// The session, opened again if it has been lost.
    async fn reopen(&self) -> Result<Option<Arc<Session>>, ConnectError> {
        let Some((ticket, lost)) = self.session() else { return Ok(None) };
        if lost.is_open() {
            return Ok(Some(lost));
        }
        let session = Arc::new(
            Session::connect(lost.endpoint.clone(), self.setup.local.clone(), None).await?,
        );
        let mut current = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, stale)) =
            current.as_mut().filter(|(own, stale)| *own == ticket && !stale.is_open())
        {
            self.send(Event::Reconnected(info(&session)));
            *stale = session;
        }
        Ok(current.as_ref().filter(|(own, _)| *own == ticket).map(|(_, session)| session.clone()))
    }

    /// For a key, which doesn't wait for the pause to end.
    pub(super) async fn live_session(
        &self,
        cancel: &CancellationToken,
    ) -> Result<Arc<Session>, LookError> {
        let reopened = cancel
            .run_until_cancelled(self.reopen())
            .await
            .ok_or(LookError::Peek(PeekError::Cancelled))?;
        reopened
            .map_err(|error| LookError::Other(error.to_string()))?
            .ok_or(LookError::Other("not connected to a broker".into()))
    }

    /// Connecting again fetches a new one. Before 4.0 the broker leaves the connection open.
    pub(super) async fn drop_if_its_token_expired(
        &self,
        session: &Session,
        error: Option<&ManagementError>,
    ) {
        if let (Some(ManagementError::Denied { .. }), false, Ok(_idle)) =
            (error, session.endpoint.profile.token_command.is_empty(), self.looking.try_lock())
        {
            session.close().await;
        }
    }
}
