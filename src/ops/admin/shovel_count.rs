//! Counts what a shovel moved at its destination, and reconciles that with its source.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::broker::amqp::Census;
use crate::broker::management::Record;
use crate::broker::{QueueKind, QueueName};
use crate::display::{count, counted};
use crate::ops::transfer::{ChangeError, Report};
use crate::ops::{Notice, Session};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Maximum wait for a stopped shovel's prefetched messages to be requeued.
const REQUEUE_TIMEOUT: Duration = Duration::from_secs(5);
/// Two intervals of the broker's statistics.
const STATISTICS_TIMEOUT: Duration = Duration::from_secs(11);

type QueueLocation<'a> = (&'a Session, &'a QueueName);

pub(super) struct MoveCounter<'a> {
    source: QueueLocation<'a>,
    destination: QueueLocation<'a>,
    /// Of the source and the destination.
    initial: [Census; 2],
    planned_count: u64,
}

async fn fetch_counts((session, queue): QueueLocation<'_>) -> Result<Census, String> {
    match session.census(queue).await {
        Ok(census) => census.ok_or_else(|| format!("this login may not count '{queue}'")),
        Err(error) => Err(format!("'{queue}' is deleted or unreachable ({error})")),
    }
}

impl<'a> MoveCounter<'a> {
    pub async fn start(
        source: QueueLocation<'a>,
        destination: QueueLocation<'a>,
        planned_count: u64,
    ) -> Result<Self, ChangeError> {
        let initial = tokio::try_join!(fetch_counts(source), fetch_counts(destination));
        let initial = initial.map_err(ChangeError::Failed)?.into();
        Ok(Self { source, destination, initial, planned_count })
    }

    /// Returns how many have left the source, prefetched ones included. Fails if a queue is gone.
    pub async fn fetch_taken_count(&self) -> Result<u64, String> {
        fetch_counts(self.destination).await?;
        let ready_count = fetch_counts(self.source).await?.ready;
        Ok(self.initial[0].ready.saturating_sub(ready_count).min(self.planned_count))
    }

    /// `problem` is why qx stopped the shovel, if it did. `exchange` is the one it published to.
    pub async fn create_report(
        &self,
        exchange: &str,
        problem: Option<String>,
        cancel: &CancellationToken,
    ) -> Report {
        let (planned_count, [source_before, destination_before]) =
            (self.planned_count, self.initial);
        let ((_, source_name), (_, destination_name)) = (self.source, self.destination);
        let source = self.wait_for_requeue().await;
        let destination = fetch_counts(self.destination).await;
        let removed_count =
            source.as_ref().ok().map(|source| source_before.ready.saturating_sub(source.ready));
        let destination = match destination {
            Ok(destination) => destination,
            Err(error) => {
                let mut report =
                    Report::summed_up(0, "The shovel's messages could not be counted.".into());
                let removed =
                    removed_count.map_or("messages".into(), |count| counted(count, "message"));
                report.more.push(Notice::error(format!(
                    "The {removed} that left '{source_name}' may be lost with '{destination_name}'."
                )));
                report.not_reached = planned_count.saturating_sub(removed_count.unwrap_or(0));
                report.problem = problem.or(Some(error));
                return report;
            }
        };
        let added_count = destination.ready.saturating_sub(destination_before.ready);
        let has_consumers = destination.consumers.max(destination_before.consumers) > 0;

        // Other clients change both queues' counts, but only the shovel publishes to its exchange.
        let routed_count = match removed_count == Some(added_count) && !has_consumers {
            true => None,
            false => self.wait_for_routed_count(exchange, cancel).await,
        };
        // A stream's count lags, and so did its initial one.
        let is_count_live = !has_consumers && !self.is_destination_a_stream().await;
        let arrived_count = match routed_count {
            Some(routed_count) if !is_count_live => routed_count,
            Some(routed_count) => routed_count.min(added_count),
            None => added_count,
        };
        let moved_count = arrived_count.min(planned_count);
        let moved = counted(moved_count, "message");
        let mut report = Report::summed_up(
            moved_count,
            match moved_count == planned_count {
                true => format!("The shovel moved {moved}."),
                false => format!("The shovel moved {moved} of {}.", count(planned_count)),
            },
        );
        report.not_reached = planned_count - moved_count;
        report.problem = problem.or(source.err()).or_else(|| {
            (moved_count < planned_count).then(|| {
                format!("the shovel ended or was deleted, and only {moved} could be counted in '{destination_name}'")
            })
        });
        let removed_count = removed_count.unwrap_or(moved_count);
        if removed_count > arrived_count && source_before.consumers == 0 {
            report.is_troubled = true;
            report.more.push(Notice::error(format!(
                "{} left '{source_name}' but could not be counted in '{destination_name}': consumed, expired, or dropped at a delivery limit.",
                counted(removed_count - arrived_count, "message")
            )));
        } else if removed_count < moved_count {
            // Without the exchange's count, another publisher could account for the arrivals.
            report.is_troubled |= routed_count.is_none();
            report.more.push(Notice::warning(format!(
                "'{source_name}' has {} more than expected: published meanwhile, or now in both queues.",
                counted(moved_count - removed_count, "message")
            )));
        }
        report
    }

    /// Returns the source's counts once the shovel's consumer is gone and they are stable.
    async fn wait_for_requeue(&self) -> Result<Census, String> {
        let deadline = Instant::now() + REQUEUE_TIMEOUT;
        let mut previous = fetch_counts(self.source).await?;
        loop {
            sleep(POLL_INTERVAL).await;
            let current = fetch_counts(self.source).await?;
            let is_stable = current == previous && current.consumers <= self.initial[0].consumers;
            if is_stable || Instant::now() > deadline {
                return Ok(current);
            }
            previous = current;
        }
    }

    /// Returns how many messages `exchange` routed to the destination; `None` without statistics.
    async fn wait_for_routed_count(
        &self,
        exchange: &str,
        cancel: &CancellationToken,
    ) -> Option<u64> {
        let (api, deadline) = (self.destination.0.api().ok()?, Instant::now() + STATISTICS_TIMEOUT);
        loop {
            let path = ["exchanges", api.vhost(), exchange];
            let record: Record = api.get(&path, "columns=message_stats").await.ok()?;
            let routed_count = record.count("message_stats.publish_out");
            if routed_count >= Some(self.planned_count) || Instant::now() > deadline {
                return routed_count;
            }
            cancel.run_until_cancelled(sleep(POLL_INTERVAL)).await?;
        }
    }

    async fn is_destination_a_stream(&self) -> bool {
        let (session, queue) = self.destination;
        let Ok(api) = session.api() else { return false };
        api.queue(queue).await.is_ok_and(|details| details.kind == QueueKind::Stream)
    }
}
