//! Plans and runs a change within one read, for when nobody has to confirm the plan. A second read
//! would spend another delivery of every message that stays.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::claim::why_it_fell_short;
use super::{ChangeError, Intent, Plan, Progress, Report, Survey};
use crate::decode::Lens;
use crate::ops::peek::{self, Look, Orders, PeekError, ReadEnd, Remover, Request, Stop, Taker};
use crate::ops::scan::Feed;
use crate::ops::{Session, spool};
use crate::query::{Filter, Placed, Selection};

/// The selected messages of a read that is waiting for acks.
pub(super) struct HeldMessages<'a> {
    pub remover: Remover<'a>,
    pub rows: HeldRows,
}

pub(super) struct HeldRows {
    selected: spool::Reader,
    pub end: ReadEnd,
    /// Resolves once the remover has been dropped and the other messages are requeued.
    look: oneshot::Receiver<Result<Look, PeekError>>,
}

pub struct SingleReadOutcome {
    pub look: Look,
    /// `None` if the survey did not end.
    pub selection: Option<Selection>,
    pub report: Result<Report, ChangeError>,
}

impl HeldRows {
    pub async fn feed(self, taker: &mut dyn Taker) -> Result<Look, PeekError> {
        for run in self.selected.map_while(Result::ok) {
            if taker.take(run.rows).is_break() {
                break;
            }
            tokio::task::yield_now().await;
        }
        taker.finish(&self.end);
        self.look.await.unwrap_or(Err(PeekError::Cancelled))
    }
}

/// Passes the messages to the survey's thread.
struct SurveySink {
    writer: Option<spool::Writer>,
    failure: Option<io::Error>,
    size_bytes: u64,
    end: Option<oneshot::Sender<(ReadEnd, io::Result<u64>)>>,
}

impl Taker for SurveySink {
    fn take(&mut self, rows: Vec<Placed>) -> ControlFlow<Stop> {
        let Some(writer) = &mut self.writer else { return ControlFlow::Continue(()) };
        let sizes = rows
            .iter()
            .map(|row| row.message.body().len() + row.message.encoded_properties().len());
        self.size_bytes += sizes.sum::<usize>() as u64;
        self.failure = writer.push(rows).err();
        if self.failure.is_none() && writer.has_reader() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(Stop::Enough)
        }
    }

    fn finish(&mut self, end: &ReadEnd) {
        if let (Some(mut writer), Some(sender)) = (self.writer.take(), self.end.take()) {
            let flushed = self.failure.take().map_or_else(|| writer.flush(), Err);
            _ = sender.send((end.clone(), flushed.map(|()| self.size_bytes)));
        }
    }
}

/// An error means that no message was taken. Stop it through `cancel`, never by dropping it.
pub async fn plan_and_run(
    session: &Session,
    intent: Intent,
    filter: Filter,
    lens: Arc<Lens>,
    progress: &Progress,
    cancel: &CancellationToken,
) -> Result<SingleReadOutcome, ChangeError> {
    session.local.allow_changes()?;
    let request = Request { locks_queue: intent.rate.is_none(), ..intent.request.clone() };
    let (writer, reader) = spool::open();
    let (surveyed_intent, survey_cancel) = (intent.clone(), cancel.clone());
    let survey = tokio::task::spawn_blocking(move || {
        Survey::of_held(Feed::new(lens, reader), &filter, &surveyed_intent, &survey_cancel)
    });
    let (remover, mut orders) = Orders::open_for_unknown_count(session);
    let ((end_sender, end_receiver), (look_sender, look_receiver)) =
        (oneshot::channel(), oneshot::channel());
    let mut sink =
        SurveySink { writer: Some(writer), failure: None, size_bytes: 0, end: Some(end_sender) };
    let read = async move {
        let look = peek::take(session, &request, &mut sink, Some(&mut orders), cancel).await;
        orders.refuse(look.as_ref().ok().and_then(why_it_fell_short));
        if let Ok(look) = &look {
            // An empty queue ends the read without waiting for acks.
            sink.finish(&ReadEnd { stop: look.stop.clone(), queue_count: None });
        }
        _ = look_sender.send(look.clone());
        look
    };
    let mut selection = None;
    let change = async {
        let (end, size_bytes) = end_receiver.await.map_err(ChangeError::failed)?;
        let size_bytes = size_bytes.map_err(ChangeError::failed)?;
        let surveyed =
            cancel.run_until_cancelled(survey).await.ok_or(ChangeError::failed("cancelled"))?;
        let (mut survey, selected, matches) =
            surveyed.map_err(ChangeError::failed)?.map_err(ChangeError::failed)?;
        selection = Some(matches);
        if !matches!(end.stop, Stop::End | Stop::Top | Stop::BrokerMemory(_)) {
            return Err(ChangeError::failed("the read fell short"));
        }
        survey.held_bytes = size_bytes;
        let planning = cancel.run_until_cancelled(Plan::make(session, intent, Some(survey)));
        let plan = planning.await.ok_or(ChangeError::failed("cancelled"))??;
        progress.set_plan(plan.description.clone());
        let rows = HeldRows { selected, end, look: look_receiver };
        plan.run_with(session, Some(HeldMessages { remover, rows }), progress, cancel).await
    };
    let (look, mut report) = tokio::join!(read, change);
    let look = look?;
    if let Ok(report) = &mut report {
        let side_effects = look.side_effects();
        report.more.retain(|notice| !side_effects.contains(notice));
        report.is_troubled |= !look.is_complete();
    }
    Ok(SingleReadOutcome { look, selection, report })
}
