//! Changes to a broker's objects: plan, and once that is confirmed, run.

mod closing;
pub mod compose;
mod consequences;
mod creation;
mod policy_displacement;
mod queue_observation;
mod queue_removal;
mod removal;
mod shovel;
mod shovel_count;
mod shovel_risks;
mod stream_removal;

use tokio_util::sync::CancellationToken;

pub use closing::find_connection;
pub(super) use consequences::assess_policy;

use super::peek::Request;
use super::transfer::{ChangeError, Description, Intent, Progress, Report};
use super::{Risk, Session};
use crate::archive::journal::{Heading, Operation};
use crate::broker::management::{ManagementError, Object};
use crate::ops::definitions::Definitions;

#[derive(Clone, Debug)]
pub enum Alteration {
    Create(Object),
    Remove(Object),
    Close { connection: String, reason: Option<String> },
}

pub struct Plan {
    pub description: Description,
    work: Work,
    /// How to read a queue's messages, and whether risks are accepted.
    pub(super) request: Request,
}

enum Work {
    /// With the reasons why others are left out.
    Create(Vec<Object>, Vec<String>),
    /// With what goes with it, if that can be saved.
    Remove(Object, Option<Definitions>),
    RemoveQueue(Object, queue_observation::QueueObservation),
    Close {
        connection: String,
        reason: String,
    },
    Shovel(Box<shovel::Shovel>),
}

impl Plan {
    pub async fn make(
        session: &Session,
        alteration: Alteration,
        mut request: Request,
    ) -> Result<Self, ChangeError> {
        session.local.allow_changes()?;
        let vhost = &session.endpoint.vhost;
        let (description, work) = match alteration {
            Alteration::Create(object) => creation::plan_one(session, object.within(vhost)).await?,
            Alteration::Remove(object) => {
                removal::plan(session, object.within(vhost), &mut request).await?
            }
            Alteration::Close { connection, reason } => {
                let reason = reason.unwrap_or_else(|| {
                    format!("Closed by {} with qx", session.endpoint.login.user)
                });
                closing::plan(session, &connection, reason).await?
            }
        };
        Ok(Self { description, work, request })
    }

    /// Adds what is missing, and never deletes.
    pub async fn importing(
        session: &Session,
        definitions: Definitions,
        request: Request,
    ) -> Result<Self, ChangeError> {
        session.local.allow_changes()?;
        let (description, work) = creation::plan_import(session, definitions).await?;
        Ok(Self { description, work, request })
    }

    pub async fn shovelling(session: &Session, intent: Intent) -> Result<Self, ChangeError> {
        let (request, (description, shovel)) =
            (intent.request.clone(), shovel::plan(session, intent).await?);
        Ok(Self { description, work: Work::Shovel(shovel.into()), request })
    }

    /// Stop it through `cancel`, never by dropping it.
    pub async fn run(
        self,
        session: &Session,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Report, ChangeError> {
        let _begun = self.description.begin(session, &self.request)?;
        let api = session.api()?;
        let report = match self.work {
            Work::Create(objects, left_out) => {
                creation::run(api, &objects, left_out, progress, cancel).await
            }
            Work::Remove(object, saved) => {
                removal::run(session, &object, saved, &self.request).await
            }
            Work::RemoveQueue(queue, observation) => {
                Box::pin(queue_removal::run(
                    session,
                    &queue,
                    observation,
                    self.request,
                    progress,
                    cancel,
                ))
                .await
            }
            Work::Shovel(shovel) => shovel.run(session, progress, cancel).await,
            Work::Close { connection, reason } => {
                api.close_connection(&connection, &reason).await?;
                Ok(Report::summed_up(1, format!("Closed the connection {connection}.")))
            }
        }?;
        if report.journal_id.is_none() && report.done > 0 {
            session.record_without_undo(
                Heading {
                    to: self.description.headline,
                    ..session.heading(Operation::Alter, String::new())
                },
                report.done,
            );
        }
        Ok(report)
    }
}

/// Fails with the first of `risks` that `request` has not accepted.
fn check_accepted(request: &Request, risks: &[Risk]) -> Result<(), ChangeError> {
    let unaccepted = request.accepted_risks.find_unaccepted(risks);
    unaccepted.map_or(Ok(()), |risk| Err(ChangeError::Risky(risk.clone())))
}

fn missing(object: &Object) -> impl Fn(ManagementError) -> ChangeError {
    move |error| match error {
        ManagementError::NotFound => {
            ChangeError::Failed(format!("for the {object}, something that it names doesn't exist"))
        }
        error => error.into(),
    }
}
