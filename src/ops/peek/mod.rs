//! Reads a queue's first messages and gives them back. `docs/safety.md` explains each way.

mod classic;
mod delivery_limit_guard;
mod facts;
mod flow;
mod hidden_counts;
mod hold;
mod lanes;
mod look;
mod memory_budget;
mod notices;
mod orders;
mod plan;
mod quorum;
mod quorum_plan;
mod quorum_requeue;
mod reading;
mod reconcile;
mod redelivery;
mod refusal;
mod republish;
mod stream;
mod stream_start;
mod tally;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use look::{Look, Stop, Total};
pub use orders::{Orders, Remover};
pub use refusal::{Refusal, describe_consumers};
pub use stream_start::StreamStart;
pub use tally::{ReadEnd, Taker};

use super::{AcceptedRisks, Session};
use crate::broker::QueueName;
use crate::broker::amqp::{AmqpError, Rejection};
use crate::config::{Mode, Top};

use delivery_limit_guard::DeliveryLimitGuard;
use facts::Facts;
use hidden_counts::HiddenCounts;
use hold::Hold;
use lanes::Lanes;
use memory_budget::{MemoryBudget, MemoryState};
use plan::{Way, WhyGet};
use quorum_plan::DeliveryRules;
use reading::Reading;
use reconcile::{Discrepancy, Verdict};
use tally::Tally;

/// After a cancel, how long a look may take to end politely if closing the socket does no harm.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub queue: QueueName,
    pub top: Top,
    pub mode: Mode,
    pub stream_start: StreamStart,
    /// Stop before the messages handed over take more memory than this.
    pub byte_budget: Option<u64>,
    pub accepted_risks: AcceptedRisks,
    /// Consent to republish the messages that a requeue would leave with less than half of their
    /// delivery limit.
    pub may_renew: bool,
    /// If false, exclusive mode checks for consumers but does not lock them out.
    pub locks_queue: bool,
    /// How many more reads of the same messages must fit in their retry budget afterwards.
    pub reserved_deliveries: u64,
    /// Whether to wait for current counts of the messages that AMQP does not deliver.
    pub awaits_statistics: bool,
}

/// What the peeks of one session share.
#[derive(Default)]
pub struct SharedPeekState {
    memory: MemoryState,
    has_reported_unrecognized_broker: AtomicBool,
}

/// A look that took no message.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PeekError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("there is no queue '{queue}' in vhost '{vhost}'")]
    NoQueue { queue: QueueName, vhost: String },
    #[error("'{0}' is another connection's exclusive queue, which nobody else can read")]
    Locked(QueueName),
    #[error("user '{user}' has no permission to read '{queue}'")]
    NotPermitted { queue: QueueName, user: String },
    #[error("qx doesn't know how to read a queue of type '{0}' safely")]
    Unsupported(String),
    #[error("'{0}' is a stream, from which nothing can be removed; it can be copied or exported")]
    StreamIsCopyOnly(QueueName),
    #[error("cancelled before any message was taken")]
    Cancelled,
    #[error(transparent)]
    Broker(#[from] AmqpError),
}

/// Looks at a queue. When this returns, nothing is held. Stop it through `cancel`, never by
/// dropping it: a quorum queue may drop messages that are given back without care.
pub async fn peek(
    session: &Session,
    request: &Request,
    taker: &mut dyn Taker,
    cancel: &CancellationToken,
) -> Result<Look, PeekError> {
    take(session, request, taker, None, cancel).await
}

/// A look that removes what the `orders` name.
pub(super) async fn take(
    session: &Session,
    request: &Request,
    taker: &mut dyn Taker,
    orders: Option<&mut Orders>,
    cancel: &CancellationToken,
) -> Result<Look, PeekError> {
    let look = plan_and_read(session, request, taker, orders, cancel).await;
    look.map_err(|error| in_users_terms(error, session, request))
}

async fn plan_and_read(
    session: &Session,
    request: &Request,
    taker: &mut dyn Taker,
    mut orders: Option<&mut Orders>,
    cancel: &CancellationToken,
) -> Result<Look, PeekError> {
    let mut _large_peek_permit = None;
    let prepare = async {
        loop {
            let (facts, channel, inbox) = facts::gather(session, request).await?;
            let budget = MemoryBudget::new(session, &facts, request).await;
            let depth =
                facts.census.map_or(u64::MAX, |census| census.ready).min(request.top.limit());
            if _large_peek_permit.is_none() && budget.is_large_peek(depth) {
                let permits = &session.peek_state.memory.large_peek;
                _large_peek_permit = permits.try_lock().ok();
                if _large_peek_permit.is_none() {
                    // The facts will be stale by the time that the other peek ends.
                    _large_peek_permit = Some(permits.lock().await);
                    continue;
                }
            }
            let hidden = HiddenCounts::fetch(session, &request.queue, &facts).await;
            return Ok::<_, PeekError>((facts, channel, inbox, budget, hidden));
        }
    };
    let (facts, channel, inbox, memory_budget, hidden) =
        cancel.run_until_cancelled(prepare).await.ok_or(PeekError::Cancelled)??;
    let removes_all = orders.as_ref().is_some_and(|orders| orders.removes_all);
    let mut look = Look::new(request, plan::plan(&facts, request, removes_all)?, &facts, hidden);
    if !facts.is_recognized_broker
        && !session.peek_state.has_reported_unrecognized_broker.swap(true, Ordering::Relaxed)
    {
        let server = &session.amqp.server;
        look.unrecognized_broker = Some(format!("{} {}", server.product, server.version));
    }
    let only_looks = orders.is_none();
    // A flow keeps reading from the head, where newer messages must not be able to get.
    if let Some(orders) = &mut orders {
        orders.flow.take_if(|_| request.mode == Mode::Shared || facts.has_priorities());
    }
    if !only_looks && look.way == Way::Stream {
        return Err(PeekError::StreamIsCopyOnly(request.queue.clone()));
    }
    let (lanes, later_inboxes) = match (&look.way, facts.census) {
        (Way::Get(_) | Way::Quorum(_), Some(census)) => {
            let depth =
                census.ready.min(request.top.limit()).min(memory_budget.compute_capacity(None));
            // Removing half of the messages makes the broker's walk longest.
            let removed_count =
                orders.as_ref().map_or(0, |orders| orders.most.unwrap_or(depth / 2));
            Lanes::open(session, channel, depth, removed_count).await?
        }
        _ => (Lanes::one(channel), Vec::new()),
    };
    let mut tally = Tally::new(request, &memory_budget, taker, cancel);
    let safe_to_sever = only_looks && !look.way.needs_guard();
    let _guard = if safe_to_sever { None } else { Some(session.guarded_looks.read().await) };
    let _postponed = session.local.shutdown.postpone();

    let read = async {
        let mut reading =
            Reading::new(&lanes, (inbox, later_inboxes), &request.queue, facts.census, &mut tally);
        let rules = match &look.way {
            Way::Quorum(plan) => Some(plan.rules),
            Way::Get(WhyGet::UnrecognizedBroker) => Some(DeliveryRules::UNRECOGNIZED),
            _ => None,
        };
        reading.guard =
            rules.map(|rules| DeliveryLimitGuard::new(session, &request.queue, rules, removes_all));
        let is_remote = facts.is_remote(session);
        let result = match look.way.clone() {
            Way::Consume => {
                classic::consume(session, &mut reading, orders, &mut look, is_remote).await
            }
            Way::Get(_) => classic::get(session, &mut reading, orders).await,
            Way::Quorum(plan) => {
                quorum::read(session, &mut reading, orders, &plan, &mut look, is_remote).await
            }
            Way::Stream => return stream::read(session, reading, request.stream_start).await,
        };
        verify_outcome(session, &facts, &mut reading, &mut look).await;
        result
    };
    let overdue = async {
        cancel.cancelled().await;
        tokio::time::sleep(GRACE).await;
        drop(session.guarded_looks.write().await);
    };
    let result = tokio::select! {
        result = read => result,
        never = memory_budget.monitor(session, &facts) => match never {},
        () = overdue, if safe_to_sever => {
            session.amqp.sever();
            Ok(())
        }
    };
    match result {
        Err(error) if tally.taken == 0 => return Err(error.into()),
        Err(error) => tally.stop = Some(Stop::Failed(error)),
        Ok(()) => {}
    }
    look.conclude(tally);
    if request.awaits_statistics {
        cancel.run_until_cancelled(look.hidden.refresh(session, &request.queue, &facts)).await;
    }
    Ok(look)
}

/// Reconciles the queue's counts with the requeue, and restores what the requeue dropped.
async fn verify_outcome(
    session: &Session,
    facts: &Facts,
    reading: &mut Reading<'_, '_>,
    look: &mut Look,
) {
    session
        .peek_state
        .memory
        .record_cost(reading.queue, reading.tally.compute_unacked_cost())
        .await;
    if reading.was_requeued_by_broker {
        look.voided_ack_count = reading.tally.acked_count.min(reading.max_unacked_count);
    }
    let verdict = match &reading.requeue {
        Some(requeue) => reconcile::reconcile(session, reading.queue, facts, requeue).await,
        None => Verdict::Explained,
    };
    let mut is_attributed = false;
    if let Some(mut guard) = reading.guard.take() {
        is_attributed = guard.restore_dropped(session, verdict).await;
        look.guard_report = guard.finish(verdict == Verdict::Exact);
    }
    match verdict {
        Verdict::Unexplained(discrepancy) if !is_attributed => look.discrepancy = Some(discrepancy),
        _ => {}
    }
    if let Some(Discrepancy::Surplus(count)) = look.discrepancy {
        look.voided_ack_count = count.min(reading.tally.acked_count);
    }
}

pub(super) fn in_users_terms(error: PeekError, session: &Session, request: &Request) -> PeekError {
    let PeekError::Broker(cause) = &error else { return error };
    let (queue, endpoint) = (request.queue.clone(), &session.endpoint);
    match cause.code() {
        _ if cause.is_exclusive_use() => Refusal::Busy { consumers: 1 }.into(),
        // The code also stands for a queue whose node is down, which the broker's own words explain.
        Some(Rejection::NOT_FOUND) if cause.to_string().contains("no queue") => {
            PeekError::NoQueue { queue, vhost: endpoint.vhost.clone() }
        }
        Some(Rejection::RESOURCE_LOCKED) => PeekError::Locked(queue),
        Some(Rejection::ACCESS_REFUSED) => {
            PeekError::NotPermitted { queue, user: endpoint.login.user.clone() }
        }
        _ => error,
    }
}
