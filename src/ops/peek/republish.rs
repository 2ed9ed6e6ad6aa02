//! Publishes a peek's messages to their own queue again, which resets their delivery count.

use std::io;

use super::Hold;
use super::delivery_limit_guard::{GuardReport, State, Tracked};
use crate::broker::QueueName;
use crate::message::Message;
use crate::ops::Session;
use crate::ops::send::{Dispatcher, Outlet, PublishError, Receipt, Target};

const MAX_BATCH_MESSAGES: usize = 2000;
const MAX_BATCH_BYTES: u64 = 4 << 20;

pub(super) struct Republisher<'a, 'h> {
    target: Target,
    dispatcher: Dispatcher<'a>,
    outlet: Outlet,
    /// `None` if the broker has already dropped the originals.
    hold: Option<&'a mut Hold<'h>>,
    report: &'a mut GuardReport,
}

impl<'a, 'h> Republisher<'a, 'h> {
    /// Updates each message's state, and records any failure in `report`.
    pub async fn run<'t>(
        session: &'a Session,
        queue: &QueueName,
        hold: Option<&'a mut Hold<'h>>,
        messages: impl Iterator<Item = (&'t mut Tracked, io::Result<Message>)>,
        report: &'a mut GuardReport,
    ) {
        let outlet = match session.publisher().await {
            Ok(publisher) => Outlet::new(publisher),
            Err(error) => return report.problem = Some(PublishError::from(error).to_string()),
        };
        let dispatcher = Dispatcher::new(session, queue.as_str(), false);
        let mut republisher =
            Self { target: Target::Queue(queue.clone()), dispatcher, outlet, hold, report };
        if let Err(error) = republisher.publish_all(messages).await {
            republisher.report.problem = Some(error.to_string());
        }
        republisher.dispatcher.finish().await;
        republisher.report.changes.append(&mut republisher.dispatcher.changes);
    }

    async fn publish_all<'t>(
        &mut self,
        messages: impl Iterator<Item = (&'t mut Tracked, io::Result<Message>)>,
    ) -> Result<(), PublishError> {
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        for (tracked, message) in messages {
            let message = message.map_err(|error| PublishError::Failed(error.to_string()))?;
            if batch.len() == MAX_BATCH_MESSAGES
                || batch_bytes + message.footprint() > MAX_BATCH_BYTES
            {
                self.publish_batch(std::mem::take(&mut batch)).await?;
                batch_bytes = 0;
            }
            batch_bytes += message.footprint();
            batch.push((tracked, message));
        }
        self.publish_batch(batch).await
    }

    /// Acks the originals of the copies that were confirmed.
    async fn publish_batch(
        &mut self,
        batch: Vec<(&mut Tracked, Message)>,
    ) -> Result<(), PublishError> {
        let outgoing: Vec<_> = batch.iter().map(|(_, message)| (&self.target, message)).collect();
        let addressed = self.dispatcher.address(&outgoing).await;
        let receipts = self.outlet.deliver(&addressed).await;
        let mut confirmed = Vec::new();
        for ((tracked, _), receipt) in batch.into_iter().zip(receipts) {
            match receipt {
                Receipt::Stored => confirmed.push(tracked),
                Receipt::Refused(cause) => self.report.problem = Some(cause.to_string()),
                Receipt::Unknown(_) | Receipt::QueueFailed => {
                    let cause = match receipt {
                        Receipt::Unknown(cause) => cause,
                        _ => "the queue became unavailable".into(),
                    };
                    if tracked.state == State::Queued {
                        tracked.state = State::Uncertain;
                    }
                    self.report.uncertain_count += 1;
                    self.report.problem = Some(cause);
                }
            }
        }
        let positions: Vec<_> = confirmed.iter().map(|tracked| tracked.position).collect();
        confirmed.into_iter().for_each(|tracked| tracked.state = State::Republished);
        if let Some(hold) = &mut self.hold
            && let Err(error) = hold.remove(&positions).await
        {
            self.report.uncertain_count += positions.len() as u64;
            return Err(error.into());
        }
        Ok(())
    }
}
