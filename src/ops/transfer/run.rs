//! Carries a plan out.

use std::io;

use futures_util::stream;
use tokio_util::sync::CancellationToken;

use super::arrival_guard::ArrivalGuard;
use super::claim::{Claim, Rewrite};
use super::comebacks::ComebackCounter;
use super::picker::{Pick, SizeLimit};
use super::single_read::HeldMessages;
use super::{ChangeError, Log, Parcel, Plan, Progress, Report, Shipper, Verb};
use crate::archive::journal::Heading;
use crate::ops::journal_budget::{self, JournalThreshold};
use crate::ops::peek::{self, Request};
use crate::ops::send::Target;
use crate::ops::{Notice, Session};
use crate::query::Placed;

impl Plan {
    /// An error means that nothing was changed. Stop it through `cancel`, never by dropping it.
    pub async fn run(
        self,
        session: &Session,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Report, ChangeError> {
        self.run_with(session, None, progress, cancel).await
    }

    /// With `held`, it removes those messages instead of reading the queue.
    pub(super) async fn run_with(
        mut self,
        session: &Session,
        held: Option<HeldMessages<'_>>,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Report, ChangeError> {
        let elsewhere = self.elsewhere.take();
        let end = held.as_ref().map(|held| held.rows.end.clone());
        let comebacks = match self.intent.verb.sends_to_origin() && elsewhere.is_none() {
            true => ComebackCounter::start(session, &self.intent.request, &self.targets, end).await,
            false => None,
        };
        let destination = elsewhere.as_ref().unwrap_or(session);
        let mut report = self.create_and_run(session, destination, held, progress, cancel).await;
        if let Some(session) = elsewhere {
            session.close().await;
        }
        if let (Ok(report), Some(comebacks)) = (&mut report, comebacks) {
            comebacks.count(session, report, cancel).await;
        }
        report
    }

    async fn create_and_run(
        mut self,
        source: &Session,
        destination: &Session,
        held: Option<HeldMessages<'_>>,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Report, ChangeError> {
        let _begun = self.description.begin(source, &self.intent.request)?;
        let mut created = None;
        if let Some(missing) = self.missing.take().filter(|_| self.description.count > 0) {
            let said = created.insert(format!("Created the queue {}.", missing.name));
            let caveats = Box::pin(missing.create(destination, cancel)).await?;
            if !caveats.is_empty() {
                let summary =
                    format!("{said} Nothing was sent; to send them despite this, plan it again.");
                let mut report = Report::summed_up(0, summary);
                report.not_reached = self.description.count;
                report.more.extend(caveats.into_iter().map(Notice::warning));
                return Ok(report);
            }
        }
        let report = Box::pin(self.run_between(source, destination, held, progress, cancel)).await;
        let mut report = report
            .map_err(|error| error.after(created.as_ref().map(Notice::warning).as_slice()))?;
        report.more.extend(created.map(Notice::info));
        Ok(report)
    }

    async fn run_between(
        self,
        source: &Session,
        destination: &Session,
        held: Option<HeldMessages<'_>>,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Result<Report, ChangeError> {
        destination.local.allow_changes()?;
        let heading = self.heading(source, destination);
        let has_stream_copies = self.has_stream_destination;
        let Self { description, intent, mut survey, is_blind, targets, .. } = self;
        let request = Request { byte_budget: None, ..intent.request.clone() };
        if matches!(intent.verb, Verb::Purge { for_good: true }) {
            return purge_for_good(source, &request, heading).await;
        }
        let journal = source.local.store.journal();
        let journal_threshold = if is_blind {
            journal_budget::find_threshold(&journal, &request.accepted_risks)
        } else {
            None
        };
        if !is_blind {
            progress.finalize_plan();
        }
        let mut shipper = Shipper::new(
            targets,
            Log { writer: journal.begin(heading)?, restores: false },
            intent.rate,
            progress,
            cancel,
        );
        shipper.report.skipped = std::mem::take(&mut survey.skipped);
        progress.start(description.count);
        let fetch_source_settings = async {
            let Some(api) = source.api().ok().filter(|_| is_blind) else { return (None, None) };
            let (details, policies) = tokio::join!(api.queue(&request.queue), api.policies());
            (details.ok(), policies.ok())
        };
        let (mut outcome, (details, policies)) = tokio::join!(
            shipper.connect(destination, request.queue.as_str()),
            fetch_source_settings
        );
        let mut saved = 0;
        match survey.spool {
            _ if outcome.is_err() => {}
            Some(spool) => {
                _ = shipper.ship(stream::iter(parcels(spool.rows(), &intent.verb)), None).await
            }
            None => {
                let rewrite = match intent.verb {
                    Verb::Replay { .. } => Rewrite::Revive(survey.lens),
                    Verb::Edit { .. } => Rewrite::Replace(Box::new(move |seen_at| {
                        survey
                            .edited
                            .remove(&seen_at)
                            .ok_or_else(|| io::Error::other("an edit is missing"))
                    })),
                    _ => Rewrite::Nothing,
                };
                let pick = if is_blind {
                    Pick::First { wanted: survey.count, left: Default::default() }
                } else {
                    Pick::Marked(survey.marks)
                };
                let size_limit = journal_threshold
                    .map(|threshold| SizeLimit { threshold, expected: Some(survey.count) });
                let mut claim = Claim::new(shipper, pick, rewrite);
                claim.size_limit = size_limit;
                claim.arrival_guard = is_blind.then(|| {
                    ArrivalGuard::new(
                        &request,
                        details.as_ref(),
                        policies.as_ref(),
                        survey.ready_count,
                        intent.rate.is_some(),
                    )
                });
                outcome = claim.take_from(source, &request, held, cancel).await;
                (shipper, saved) = (claim.shipper, claim.saved);
            }
        }
        shipper.disconnect(&description.notices).await;

        let (mut report, writer) = (shipper.report, shipper.log.writer);
        report.not_reached = description
            .count
            .saturating_sub(report.done + report.failed_count() + report.uncertain + report.gone);
        if report.done + report.uncertain == 0 && !report.has_staged_messages {
            writer.discard();
            return outcome.map_err(|error| error.after(&report.more)).map(|()| report);
        }
        // The look's account of a lost connection says more than the shipper's.
        let failure = outcome.err().map(|error| error.to_string());
        report.problem =
            if source.is_open() { report.problem.or(failure) } else { failure.or(report.problem) };
        if saved > 0 && report.done > 0 && !source.is_open() {
            let done = crate::display::counted(report.done, "message");
            report.more.push(Notice::warning(format!(
                "If the broker crashed, it may bring back some of the {done} that it had removed."
            )));
        }
        report.has_stream_copies = has_stream_copies;
        report.journal_id = Some(writer.id());
        if let Err(error) = writer.finish(report.outcome(saved)) {
            report.more.push(Notice::failure(ChangeError::Journal(error)));
        }
        journal_budget::evict_entries(&journal, &request.accepted_risks);
        Ok(report)
    }

    fn heading(&self, source: &Session, destination: &Session) -> Heading {
        let intent = &self.intent;
        let to = if intent.verb.sends_to_origin() {
            Some("origin".into())
        } else {
            intent.verb.target().map(Target::to_string)
        };
        let queue = if matches!(intent.verb, Verb::Import(_) | Verb::Publish { .. }) {
            String::new()
        } else {
            intent.request.queue.to_string()
        };
        let heading = source.create_transfer_heading(intent.verb.operation(), queue, destination);
        Heading { to: to.unwrap_or_default(), ..heading }
    }
}

fn parcels(
    rows: impl Iterator<Item = io::Result<Placed>> + Send,
    verb: &Verb,
) -> impl Iterator<Item = io::Result<Parcel>> + Send {
    let times = if let Verb::Publish { times, .. } = verb { *times } else { 1 };
    let repeated = rows.flat_map(move |row| {
        let (row, error) = row.map_or_else(|error| (None, Some(error)), |row| (Some(row), None));
        row.into_iter()
            .flat_map(move |row| std::iter::repeat_n(row.message, times as usize))
            .map(Ok)
            .chain(error.map(Err))
    });
    repeated.zip(0..).map(|(message, item)| {
        Ok(Parcel { item, held_at: 0, seen_at: None, destination: 0, message: message? })
    })
}

async fn purge_for_good(
    session: &Session,
    request: &Request,
    heading: Heading,
) -> Result<Report, ChangeError> {
    let purged = async { session.channel().await?.0.purge(&request.queue).await }.await;
    let report = Report::of_done(
        purged.map_err(|error| peek::in_users_terms(error.into(), session, request))?,
    );
    session.record_without_undo(heading, report.done);
    Ok(report)
}

/// Takes a queue's messages into the shipper's journal entry until it is empty, and counts them.
pub(in crate::ops) async fn drain<'a>(
    session: &'a Session,
    request: &Request,
    shipper: Shipper<'a>,
    journal_threshold: Option<JournalThreshold>,
    cancel: &CancellationToken,
) -> (Shipper<'a>, u64, Result<(), ChangeError>) {
    const MOST_PASSES: usize = 5;
    let pick = |wanted| Pick::First { wanted, left: Default::default() };
    let mut claim = Claim::new(shipper, pick(0), Rewrite::Nothing);
    claim.size_limit = journal_threshold.map(|threshold| SizeLimit { threshold, expected: None });
    let passes = async {
        for _ in 0..MOST_PASSES {
            let census = session.census(&request.queue).await.map_err(ChangeError::failed)?;
            match (
                census.ok_or(ChangeError::failed("this login may not count the queue"))?.ready,
                claim.shipper.report.problem.take(),
            ) {
                (_, Some(problem)) => return Err(ChangeError::Failed(problem)),
                (0, _) => return Ok(()),
                (ready, _) => claim.pick = pick(ready),
            }
            claim.take_all(session, request, cancel).await?;
        }
        Err(ChangeError::failed("messages keep arriving; stop its publishers first"))
    };
    let outcome = passes.await;
    claim.shipper.report.gone = 0;
    (claim.shipper, claim.saved, outcome)
}
