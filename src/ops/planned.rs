//! Any change that has been planned, so that both faces confirm and run them all in one way.

use tokio_util::sync::CancellationToken;

use super::transfer::{self, ChangeError, Description, Progress, Report};
use super::undo::Undo;
use super::{Session, admin};
use crate::archive::journal::Operation;

pub enum Planned {
    Transfer(Box<transfer::Plan>),
    Undo(Box<Undo>),
    Alteration(Box<admin::Plan>),
}

impl Planned {
    pub fn description(&self) -> &Description {
        match self {
            Self::Transfer(plan) => &plan.description,
            Self::Undo(undo) => &undo.description,
            Self::Alteration(plan) => &plan.description,
        }
    }

    /// `None` unless it is a change to messages.
    pub fn operation(&self) -> Option<Operation> {
        if let Self::Transfer(plan) = self { Some(plan.verb().operation()) } else { None }
    }

    /// Accepts the risks that the description lists, and none that appear later.
    pub fn accept_described_risks(&mut self) {
        let risks = self.description().risks.clone();
        let request = match self {
            Self::Transfer(plan) => &mut plan.intent.request,
            Self::Undo(undo) => &mut undo.request,
            Self::Alteration(plan) => &mut plan.request,
        };
        risks.iter().for_each(|risk| request.accepted_risks.accept(risk));
    }

    /// Stop it through `cancel`, never by dropping it.
    pub async fn run(
        self,
        session: &Session,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Report, ChangeError> {
        match self {
            Self::Transfer(plan) => plan.run(session, progress, cancel).await,
            Self::Undo(undo) => undo.run(session, progress, cancel).await,
            Self::Alteration(plan) => plan.run(session, progress, cancel).await,
        }
    }
}
