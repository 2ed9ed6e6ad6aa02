//! Publishes with confirms, and learns the fate of each message.

use std::sync::Arc;

use futures_util::TryFutureExt;

use super::confirms::Confirms;
use super::{Addressed, PublishError, Publisher};
use crate::broker::amqp::{AmqpError, Arrival, Channel, Inbox, Rejection};

/// No broker's size limit is set below this.
const SURELY_SMALL: usize = 32 << 10;

/// What became of one message.
#[derive(Clone, Debug, PartialEq)]
pub enum Receipt {
    /// Confirmed, and not returned: the original may go.
    Stored,
    /// It surely didn't arrive.
    Refused(Refusal),
    /// It may have arrived, or may yet.
    Unknown(String),
    /// The broker nacked it because its queue failed or became unreachable, possibly after storing it.
    QueueFailed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    OfMessage(String),
    /// The next message for the same place would fare no better.
    #[error("{0}")]
    OfDestination(String),
    #[error("there is no queue '{queue}' in vhost '{vhost}'")]
    NoQueue { queue: String, vhost: String },
}

pub struct Outlet {
    publisher: Arc<Publisher>,
    confirming: Option<Confirming>,
    largest_accepted: usize,
    /// Why nothing more can be published.
    pub failure: Option<PublishError>,
}

struct Confirming {
    channel: Channel,
    inbox: Inbox,
    confirms: Confirms,
}

/// Messages that have been handed to the outlet, with `None` for each that awaits the broker's answer.
pub struct Flight(Vec<Option<Receipt>>);

impl Flight {
    pub fn landed(receipts: Vec<Receipt>) -> Self {
        Self(receipts.into_iter().map(Some).collect())
    }

    pub fn into_receipts(self) -> Vec<Receipt> {
        self.0.into_iter().flatten().collect()
    }
}

impl Outlet {
    pub fn new(publisher: Arc<Publisher>) -> Self {
        Self { publisher, confirming: None, largest_accepted: SURELY_SMALL, failure: None }
    }

    /// A receipt for each, whether or not it could be addressed. No flight may be under way.
    ///
    /// A message that is too large closes the channel, which leaves those before it in doubt. So
    /// one that is the largest yet goes alone.
    pub async fn deliver(&mut self, mut addressed: &[Result<Addressed, Refusal>]) -> Vec<Receipt> {
        let mut receipts = Vec::with_capacity(addressed.len());
        while !addressed.is_empty() {
            let proven = addressed.iter().take_while(|copy| self.is_proven(copy)).count();
            let (run, rest) = addressed.split_at(proven.max(1));
            if run.iter().any(Result::is_ok) {
                self.open().await;
            }
            let mut flight = self.launch(run);
            self.land_as(&mut flight, run.len() == 1).await;
            receipts.extend(flight.into_receipts());
            if let ([Ok(copy)], Some(Receipt::Stored)) = (run, receipts.last()) {
                self.largest_accepted = self.largest_accepted.max(copy.message.body().len());
            }
            addressed = rest;
        }
        receipts
    }

    /// Whether these can be launched at once, even behind another flight. One on its own is better
    /// delivered, since a refusal that closes the channel is then known to be its own.
    pub fn is_clear_for(&self, addressed: &[Result<Addressed, Refusal>]) -> bool {
        self.is_open() && addressed.len() > 1 && addressed.iter().all(|copy| self.is_proven(copy))
    }

    /// Publishes them without waiting. Flights must be landed in the order that they were launched.
    pub fn launch(&mut self, addressed: &[Result<Addressed, Refusal>]) -> Flight {
        let mut leaving = Vec::with_capacity(addressed.len());
        let refusals = addressed.iter().map(|copy| match (copy, &self.failure, &self.confirming) {
            (Err(refusal), ..) => Some(refusal.clone()),
            (_, Some(failure), _) => Some(Refusal::OfDestination(failure.to_string())),
            (Ok(copy), _, Some(open)) if open.channel.can_publish(&copy.message) => {
                leaving.push(copy);
                None
            }
            _ => Some(Refusal::OfMessage("its headers are too large to publish".into())),
        });
        let flight = Flight(refusals.map(|refusal| refusal.map(Receipt::Refused)).collect());
        if let Some(Confirming { channel, confirms, .. }) = &mut self.confirming {
            channel.publish(leaving.iter().map(|copy| &copy.message));
            for copy in leaving {
                confirms.expect(copy.message.clone(), copy.return_meaning, copy.is_unbounded);
            }
        }
        flight
    }

    /// Gives each a receipt. Safe to race against other futures.
    pub async fn land(&mut self, flight: &mut Flight) {
        self.land_as(flight, false).await;
    }

    async fn land_as(&mut self, flight: &mut Flight, is_alone: bool) {
        let mut awaited: Vec<_> = flight.0.iter_mut().filter(|own| own.is_none()).collect();
        let (count @ 1.., Some(confirming)) = (awaited.len(), &mut self.confirming) else { return };
        let mut closed_by = None;
        let failure = match &self.failure {
            Some(failure) => Some(failure.clone()),
            None => {
                let answered = confirming.await_answers(count);
                let answered = answered.inspect_err(|error| closed_by = Some(error.clone()));
                self.publisher.unless_blocked(answered).await.err()
            }
        };
        let unanswered = failure.map(|failure| match closed_by {
            Some(AmqpError::Rejected(Rejection { code: Rejection::PRECONDITION_FAILED, text }))
                if is_alone =>
            {
                Receipt::Refused(Refusal::OfMessage(format!("the broker said: {text}")))
            }
            _ => Receipt::Unknown(self.failure.insert(failure).to_string()),
        });
        let receipts = confirming.confirms.take(count);
        for (own, receipt) in awaited.iter_mut().zip(receipts) {
            **own = receipt.or_else(|| unanswered.clone());
        }
    }

    fn is_proven(&self, copy: &Result<Addressed, Refusal>) -> bool {
        copy.iter().all(|copy| copy.message.body().len() <= self.largest_accepted)
    }

    fn is_open(&self) -> bool {
        self.failure.is_none()
            && self.confirming.as_ref().is_some_and(|open| open.channel.is_open())
    }

    /// Leaves it open, or with a failure.
    pub async fn open(&mut self) {
        if self.failure.is_some() || self.is_open() {
            return;
        }
        let open = async {
            let (channel, inbox) = self.publisher.connection.channel().await?;
            channel.start_confirms().await?;
            Ok(Confirming { channel, inbox, confirms: Confirms::default() })
        };
        match self.publisher.unless_blocked(open).await {
            Ok(confirming) => self.confirming = Some(confirming),
            Err(failure) => self.failure = Some(failure),
        }
    }
}

impl Confirming {
    async fn await_answers(&mut self, count: usize) -> Result<(), AmqpError> {
        while !self.confirms.has_answered(count) {
            match self.inbox.next().await? {
                Arrival::Returned(returned) => self.confirms.note_return(&returned),
                Arrival::Confirm { tag, multiple, accepted } => {
                    self.confirms.confirm(tag, multiple, accepted)
                }
                _ => {}
            }
        }
        Ok(())
    }
}
