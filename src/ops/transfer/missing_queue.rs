//! A destination queue that is created before the first message is sent to it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{ChangeError, Progress};
use crate::broker::QueueName;
use crate::ops::Session;
use crate::ops::admin::{self, Alteration, compose};
use crate::ops::peek::Request;
use crate::ops::send::Intake;

/// A quorum queue whose node crashes just after its declaration comes back without the messages
/// that it has confirmed, so a new queue gets none for this long.
pub(super) const NEW_QUEUE_DELAY: Duration = Duration::from_secs(1);

pub(super) struct MissingQueue {
    pub name: QueueName,
    creation: Box<admin::Plan>,
}

impl MissingQueue {
    pub async fn plan(
        session: &Session,
        name: QueueName,
        request: Request,
    ) -> Result<Self, ChangeError> {
        let queue = compose::queue(&name, "", true, false, &[]).map_err(ChangeError::Failed)?;
        let creation = admin::Plan::make(session, Alteration::Create(queue), request).await?;
        Ok(Self { name, creation: creation.into() })
    }

    /// Gives what the plan would have warned of, since only now do policies apply to it.
    pub async fn create(
        self,
        session: &Session,
        cancel: &CancellationToken,
    ) -> Result<Vec<String>, ChangeError> {
        self.creation.run(session, &Progress::default(), cancel).await?;
        tokio::time::sleep(NEW_QUEUE_DELAY).await;
        let policies = session.api()?.policies().await.ok();
        let intake = Intake::learn(session, &self.name, policies.as_ref()).await.ok();
        Ok(match intake.and_then(|intake| intake.rules) {
            Some(rules) => rules.caveats(self.name.as_str()).collect(),
            None => vec![format!("qx could not learn the limits of {}.", self.name)],
        })
    }
}
