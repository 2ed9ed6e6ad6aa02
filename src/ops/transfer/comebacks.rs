//! Counts the replayed messages that failed again at once.

use std::ops::ControlFlow;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Report;
use crate::broker::QueueName;
use crate::config::Top;
use crate::encode::replay::REPLAYS;
use crate::ops::peek::{self, ReadEnd, Request};
use crate::ops::send::Target;
use crate::ops::{AcceptedRisks, Session};
use crate::query::Placed;

const TIMEOUT: Duration = Duration::from_secs(2);
const QUIET_TIME: Duration = Duration::from_millis(400);
const MAX_ORIGIN_COUNT: usize = 100;

pub(super) struct ComebackCounter {
    request: Request,
    origins: Vec<QueueName>,
    initial_count: u64,
}

impl ComebackCounter {
    /// `end` is that of a read whose messages are still unacked. `None` if this login may not count the queue.
    pub async fn start(
        session: &Session,
        request: &Request,
        targets: &[Option<Target>],
        end: Option<ReadEnd>,
    ) -> Option<Self> {
        let initial_count = match end {
            Some(end) => end.queue_count?,
            None => session.census(&request.queue).await.ok()??.ready,
        };
        let origins = targets.iter().filter_map(|target| match target {
            Some(Target::Queue(queue)) => Some(queue.clone()),
            _ => None,
        });
        // Consent to the change does not extend to this read.
        let request = Request {
            top: Top::All,
            byte_budget: None,
            accepted_risks: AcceptedRisks::default(),
            may_renew: false,
            locks_queue: false,
            reserved_deliveries: 0,
            ..request.clone()
        };
        Some(Self { request, origins: origins.take(MAX_ORIGIN_COUNT).collect(), initial_count })
    }

    pub async fn count(self, session: &Session, report: &mut Report, cancel: &CancellationToken) {
        if report.done == 0 || cancel.is_cancelled() {
            return;
        }
        let remaining_count = self.initial_count.saturating_sub(report.done);
        let Some(ready_count) = self.wait_for_arrivals(session, cancel).await else { return };
        let growth = ready_count.saturating_sub(remaining_count);
        // Reading behind the messages that stayed would take each of those a second time.
        let exact_count = match (growth, remaining_count) {
            (0, _) => Some(0),
            (_, 0) => self.count_by_reading(session, report, cancel).await,
            _ => None,
        };
        report.is_came_back_estimated = exact_count.is_none();
        report.came_back = Some(exact_count.unwrap_or(growth).min(report.done));
    }

    /// Gives the origins' consumers a moment, and returns the queue's ready count.
    async fn wait_for_arrivals(
        &self,
        session: &Session,
        cancel: &CancellationToken,
    ) -> Option<u64> {
        let counts = join_all(self.origins.iter().map(|queue| session.census(queue))).await;
        let is_consumed = counts.into_iter().flatten().flatten().any(|counts| counts.consumers > 0);
        let fetch_ready_count =
            async || Some(session.census(&self.request.queue).await.ok()??.ready);
        let (deadline, mut ready_count) = (Instant::now() + TIMEOUT, fetch_ready_count().await?);
        while is_consumed && ready_count < self.initial_count && Instant::now() < deadline {
            cancel.run_until_cancelled(sleep(QUIET_TIME)).await?;
            let previous_count = std::mem::replace(&mut ready_count, fetch_ready_count().await?);
            if previous_count == ready_count {
                break;
            }
        }
        Some(ready_count)
    }

    async fn count_by_reading(
        &self,
        session: &Session,
        report: &mut Report,
        cancel: &CancellationToken,
    ) -> Option<u64> {
        let (mut replayed_count, header) = (0, memchr::memmem::Finder::new(REPLAYS));
        // A framework may wrap the header up in another header, or in the body.
        let mut count = |rows: Vec<Placed>| {
            let is_replayed = |row: &&Placed| {
                [row.message.encoded_properties(), row.message.body()]
                    .iter()
                    .any(|bytes| header.find(bytes).is_some())
            };
            replayed_count += rows.iter().filter(is_replayed).count() as u64;
            ControlFlow::Continue(())
        };
        let look = peek::peek(session, &self.request, &mut count, cancel).await.ok()?;
        report.more.extend(look.side_effects());
        report.is_troubled |= !look.is_sound();
        (!look.left_some_unread()).then_some(replayed_count)
    }
}
