//! Deletes a queue: its definition is saved, it is unbound, its messages are saved, and then it goes.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::queue_observation::{
    QueueObservation, assess_consumers, create_publisher_risk, fetch_counts,
};
use super::removal::{bindings_of, collect_definitions};
use super::{check_accepted, stream_removal};
use crate::archive::journal::{Heading, Items, Operation, Step};
use crate::broker::QueueKind;
use crate::broker::amqp::Rejection;
use crate::broker::management::{Kind, Management, ManagementError, Object};
use crate::config::{Mode, Top};
use crate::display::counted;
use crate::ops::definitions::Definitions;
use crate::ops::peek::{Request, StreamStart};
use crate::ops::transfer::{self, ChangeError, Description, Log, Progress, Report, Shipper};
use crate::ops::{Notice, RiskKind, Session, journal_budget};

pub(super) const MORE_ARRIVED: &str = "more messages have arrived; stop its publishers first";
/// An older observation, as after a confirmation prompt, is repeated before the queue is unbound.
/// That of a classic queue always is, since it takes no wait.
const MAX_OBSERVATION_AGE: Duration = Duration::from_secs(2);
const REBIND_ATTEMPT_COUNT: usize = 3;
const REBIND_RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) async fn assess(
    session: &Session,
    queue: &Object,
    request: &mut Request,
    description: &mut Description,
) -> Result<QueueObservation, ChangeError> {
    let name = queue.name().parse().map_err(ChangeError::failed)?;
    *request = Request {
        queue: name,
        top: Top::All,
        stream_start: StreamStart::First,
        byte_budget: None,
        ..request.clone()
    };
    let journal = session.local.store.journal();
    journal.check_writable()?;
    let kind = queue.fields.text("type").to_owned().into();
    let observation = QueueObservation::observe(session, request, &kind).await?;
    description.notices.push(Notice::info(format!(
        "It is unbound, and its definition and its {} are saved first.",
        counted(observation.message_count, "message")
    )));
    description.risks.extend(observation.risks.iter().cloned());
    description.risks.extend(journal_budget::assess_size(&journal, observation.journal_bytes));
    description.passphrase = (observation.message_count > 0).then(|| queue.name().into());
    Ok(observation)
}

pub(super) async fn run(
    session: &Session,
    queue: &Object,
    mut observation: QueueObservation,
    mut request: Request,
    progress: &Progress,
    cancel: &CancellationToken,
) -> Result<Report, ChangeError> {
    let (api, journal) = (session.api()?, session.local.store.journal());
    let kind: QueueKind = queue.fields.text("type").to_owned().into();
    if kind == QueueKind::Classic || observation.time.elapsed() > MAX_OBSERVATION_AGE {
        observation = observe_again(session, &request, &kind, cancel).await?;
        check_accepted(
            &request,
            &journal_budget::assess_size(&journal, observation.journal_bytes),
        )?;
    }
    if observation.has_risk(RiskKind::Consumers) {
        request.mode = Mode::Shared;
    }
    // Not the plan's bindings: one that was added since must be saved too.
    let bindings = bindings_of(api, queue).await?;
    let saved = collect_definitions(api, queue, &bindings).await?;
    let threshold = journal_budget::find_threshold(&journal, &request.accepted_risks);
    let writer = journal.begin(Heading {
        definitions: Some(saved.document()),
        ..session.heading(Operation::Remove, request.queue.to_string())
    })?;
    writer.sync().await?;
    let header_bytes = writer.size();
    progress.start(observation.message_count);
    let mut unbound = Vec::new();
    let unbinding = async {
        for binding in &bindings {
            let answer = api.remove(binding).await;
            // After any failure but a refusal, it may be gone.
            let is_refused =
                matches!(answer, Err(ManagementError::Denied { .. } | ManagementError::Refused(_)));
            unbound.extend((!is_refused).then(|| binding.definition()));
            answer?;
        }
        Ok::<_, ChangeError>(())
    };
    let mut shipper =
        Shipper::new(vec![None], Log { writer, restores: false }, None, progress, cancel);
    let (shipper, count, emptied) = match unbinding.await {
        Err(error) => (shipper, 0, Err(error)),
        Ok(()) if kind == QueueKind::Stream => {
            let max_bytes = threshold.as_ref().map_or(u64::MAX, |threshold| threshold.bytes);
            let writer = &mut shipper.log.writer;
            let copied = stream_removal::copy(session, &request, writer, max_bytes, cancel).await;
            (shipper, *copied.as_ref().unwrap_or(&0), copied.map(drop))
        }
        Ok(()) => transfer::drain(session, &request, shipper, threshold.clone(), cancel).await,
    };
    let (mut report, mut writer, mut may_be_gone) = (shipper.report, shipper.log.writer, false);
    // The plan's size is an estimate from statistics, which a new queue lacks.
    let exceeded = threshold.filter(|threshold| writer.size() - header_bytes > threshold.bytes);
    let deleted = async {
        exceeded.as_ref().map_or(Ok(()), |over| Err(ChangeError::Risky(over.risk.clone())))?;
        emptied?;
        check_before_delete(session, &request, &kind, &observation, count, cancel).await?;
        let (channel, _inbox) = session.channel().await.map_err(ChangeError::failed)?;
        let answer = channel.delete_queue(&request.queue, kind == QueueKind::Classic).await;
        let refusals =
            [Rejection::ACCESS_REFUSED, Rejection::RESOURCE_LOCKED, Rejection::PRECONDITION_FAILED];
        may_be_gone =
            answer.as_ref().is_err_and(|error| !refusals.map(Some).contains(&error.code()));
        answer.map_err(ChangeError::failed)
    };
    let deleted = deleted.await;
    if kind == QueueKind::Stream && !may_be_gone {
        let (all, none) = ((0..count).collect(), Items::default());
        let (done, left) = if deleted.is_ok() { (all, none) } else { (none, all) };
        report.done = done.iter().count() as u64;
        report.more.extend(writer.note(Step::Settled { done, left }).err().map(Notice::failure));
    }
    let removed = counted(report.done, "message");
    report.summary = Some(match &deleted {
        Ok(()) => format!("Deleted {queue} and its {removed}."),
        Err(_) if may_be_gone => format!("The {queue} may have been deleted; it is saved."),
        Err(_) => format!("The {queue} was not deleted; qx saved and removed {removed}."),
    });
    report.journal_id = Some(writer.id());
    if let Err(error) = deleted {
        if unbound.is_empty() && !may_be_gone && report.done + report.uncertain == 0 {
            writer.discard();
            return Err(error.after(&report.more));
        }
        report.problem = Some(match error {
            ChangeError::Risky(risk) => {
                format!("{risk} (--accept-risk={} accepts that)", risk.kind)
            }
            error => error.to_string(),
        });
        if !unbound.is_empty() {
            const MISSED: &str = "It was unbound meanwhile, so what was published to its exchanges did not reach it.";
            match rebind(api, &saved, &unbound).await {
                Ok(()) => report.more.push(Notice::warning(format!("{MISSED} It is bound again."))),
                Err(ManagementError::NotFound) if may_be_gone => {}
                Err(error) => {
                    report.more.push(Notice::error(format!(
                        "{MISSED} It is still unbound, because {error}; `qx undo {}` rebinds it.",
                        writer.id()
                    )));
                    // The entry stays unfinished, so that the next run reports it as well.
                    return Ok(report);
                }
            }
        }
    }
    let outcome = report.outcome(count);
    report.more.extend(writer.finish(outcome).err().map(Notice::failure));
    if exceeded.is_none() {
        journal_budget::evict_entries(&journal, &request.accepted_risks);
    }
    Ok(report)
}

async fn rebind(
    api: &Management,
    saved: &Definitions,
    unbound: &[Object],
) -> Result<(), ManagementError> {
    let exchanges = saved.objects.iter().filter(|object| object.kind == Kind::Exchange);
    let (mut failure, mut attempt_count) = (None, 1);
    for object in exchanges.chain(unbound) {
        let mut result = api.create(object).await;
        while matches!(result, Err(ManagementError::Unreachable { .. })) {
            if attempt_count == REBIND_ATTEMPT_COUNT {
                return result;
            }
            attempt_count += 1;
            sleep(REBIND_RETRY_DELAY).await;
            result = api.create(object).await;
        }
        failure = failure.or(result.err());
    }
    failure.map_or(Ok(()), Err)
}

/// Fails on any risk that has not been accepted.
async fn observe_again(
    session: &Session,
    request: &Request,
    kind: &QueueKind,
    cancel: &CancellationToken,
) -> Result<QueueObservation, ChangeError> {
    let observed = cancel.run_until_cancelled(QueueObservation::observe(session, request, kind));
    let observation = observed.await.ok_or(ChangeError::failed("cancelled"))??;
    check_accepted(request, &observation.risks).map(|()| observation)
}

/// `observation` is from before the queue's `saved_count` messages were saved.
async fn check_before_delete(
    session: &Session,
    request: &Request,
    kind: &QueueKind,
    observation: &QueueObservation,
    saved_count: u64,
    cancel: &CancellationToken,
) -> Result<(), ChangeError> {
    let expected_count = observation.message_count;
    if *kind != QueueKind::Classic && saved_count > expected_count {
        check_accepted(request, &[create_publisher_risk(&request.queue)])?;
    }
    let needs_observation = match kind {
        QueueKind::Classic => true,
        QueueKind::Stream => observation.can_hide_messages,
        _ => observation.can_hide_messages || saved_count < expected_count,
    };
    if needs_observation {
        let current = observe_again(session, request, kind, cancel).await?;
        if *kind == QueueKind::Stream && current.offset_count > observation.offset_count {
            check_accepted(request, &[create_publisher_risk(&request.queue)])?;
        }
        if *kind == QueueKind::Stream && current.message_count > saved_count {
            return Err(ChangeError::failed(MORE_ARRIVED));
        }
    }
    let census = fetch_counts(session, request).await?;
    let risk = assess_consumers(&request.queue, census.consumers, 0);
    check_accepted(request, risk.as_slice())?;
    if census.ready > 0 && *kind != QueueKind::Stream {
        return Err(ChangeError::failed(MORE_ARRIVED));
    }
    Ok(())
}
