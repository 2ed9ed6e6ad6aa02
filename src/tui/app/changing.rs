//! From a proposal to a report: plan, confirm, run.

use std::sync::Arc;

use super::App;
use crate::archive::journal::Operation;
use crate::broker::QueueName;
use crate::config::Endpoint;
use crate::decode::Lens;
use crate::display;
use crate::message::{Fingerprint, Message};
use crate::ops::Planned;
use crate::ops::admin::Alteration;
use crate::ops::peek::{PeekError, Refusal};
use crate::ops::transfer::{ChangeError, Progress, Report, Verb};
use crate::ops::{Level, Notice};
use crate::tui::actions::{Action, Changing};
use crate::tui::dialogs::sheet::{Paragraph, Sheet};
use crate::tui::dialogs::{Choice, Consent, Dialog, Step, change};
use crate::tui::event::{Effect, Pending, Proposal, Supply};
use crate::tui::theme::Ink;

#[derive(Default)]
pub struct Changes {
    /// The one being put together, or the last one proposed.
    pub draft: Option<Proposal>,
    pending: Option<Box<Pending>>,
    /// What is going on. Until it ends, only Esc and Ctrl-C count.
    pub busy: Option<(String, Option<Arc<Progress>>)>,
    /// The text last left in the editor, and the message that it was for.
    pub typed: Option<(Fingerprint, String)>,
    /// Whether the editor is making a new message, rather than changing one.
    pub is_publishing: bool,
    /// The file that was last exported to, which an import offers.
    pub exported: String,
    /// The queue that the draft's messages are from, or were exported from.
    pub origin: Option<QueueName>,
    /// The other brokers that changes were aimed at, oldest first, for their undo.
    pub aimed_at: Vec<Endpoint>,
}

impl App {
    /// Says why not. While connecting, a change could be planned on one broker and run on another.
    pub(super) fn may_change(&mut self) -> bool {
        let objection = match self.is_read_only() {
            true => Some(Notice::failure(ChangeError::ReadOnly)),
            false => self
                .connection
                .is_connecting()
                .then(|| Notice::warning("Wait until qx has connected.")),
        };
        objection.map(|objection| self.say(objection)).is_none()
    }

    pub(super) fn propose(&mut self, proposal: Proposal) {
        if !self.may_change() {
            return;
        }
        self.changes.busy = Some(("Planning".into(), None));
        self.effects.push(Effect::Plan(Box::new(self.changes.draft.insert(proposal).clone())));
    }

    pub(super) fn on_planned(&mut self, outcome: Result<Box<Pending>, ChangeError>) {
        self.changes.busy = None;
        let pending = match outcome {
            Ok(pending) => self.changes.pending.insert(pending),
            Err(error) => return self.on_refused_change(error),
        };
        let mut description = pending.description().clone();
        let amendment = match (&**pending, &self.changes.draft) {
            (Pending::Change(Planned::Transfer(plan)), _)
                if !matches!(plan.verb(), Verb::Delete) && description.count > 1 =>
            {
                Some(("t", "throttle", Step::AskRate))
            }
            (Pending::Change(Planned::Undo(undo)), _) if undo.can_restore_consumed => {
                Some(("c", "restore consumed too", Step::RestoreConsumed))
            }
            (_, Some(Proposal::Alter(Alteration::Close { .. }, _))) => {
                Some(("e", "give a reason", Step::AskReason))
            }
            _ => None,
        };
        let is_partial = self
            .list
            .as_ref()
            .and_then(|list| list.snapshot.ending.as_ref())
            .is_some_and(|ending| ending.left_some_unread);
        if let (true, Some(Proposal::Change(_, Supply::Rows(_, rows))), Some(list)) =
            (is_partial, &self.changes.draft, &self.list)
            && rows.len() > 1
            && list.marks.is_empty()
        {
            let scan = self.keys.of(Action::ScanAll);
            description.notices.push(Notice::warning(format!("These are only from the part of the queue that was read; Esc, then {scan} takes in the rest.")));
        }
        self.dialog = Some(change::confirmation(&description, amendment));
    }

    pub(super) fn confirm(&mut self) {
        let Some(mut pending) = self.changes.pending.take() else { return };
        if let Pending::Change(planned) = &mut *pending {
            planned.accept_described_risks();
        }
        let progress = Arc::new(Progress::default());
        self.changes.busy = Some((pending.description().headline.clone(), Some(progress.clone())));
        self.effects.push(Effect::Run(pending, progress));
    }

    pub(super) fn on_changed(
        &mut self,
        operation: Option<Operation>,
        outcome: Result<Box<Report>, ChangeError>,
    ) {
        self.changes.busy = None;
        let mut report = match outcome {
            Ok(report) => report,
            Err(error) => return self.on_refused_change(error),
        };
        self.browser.problems = None;
        self.changes.typed.take_if(|_| report.is_complete());
        self.notices = report.notices(operation);
        if report.journal_id.is_some() && !report.has_stream_copies {
            self.notices.push(Notice::info(format!(
                "{} undoes it.",
                self.keys.of(Action::Change(Changing::Undo))
            )));
        } else if matches!(self.changes.draft, Some(Proposal::Undo(..))) && self.list.is_some() {
            self.notices.push(Notice::info(format!(
                "{} reads the queue again.",
                self.keys.of(Action::ReadAgain)
            )));
        }
        self.looking.notices = self.notices.clone();
        if self.notices.iter().any(|notice| notice.level > Level::Info) {
            self.show_notices("Report", &self.notices.clone());
        }
        if let (Some(Proposal::Change(intent, supply)), Some(list)) =
            (self.changes.draft.take(), &mut self.list)
        {
            let queue = if let Supply::Rows(messages, rows) = &supply {
                messages.get(rows[0]).0.queue.as_str()
            } else {
                intent.request.queue.as_str()
            };
            if !report.removed_positions.is_empty() {
                list.remove(queue, std::mem::take(&mut report.removed_positions));
                self.detail.diff = None;
                self.detail.outdate();
            }
        }
        self.refresh();
    }

    pub(super) fn on_replied(&mut self, outcome: Result<Message, ChangeError>) {
        self.changes.busy = None;
        match outcome {
            Ok(reply) => {
                let text = crate::encode::edit::text(&Lens::default().inspect(1, &reply));
                let lines = text.lines().take(2000).map(|line| Paragraph {
                    is_one_line: true,
                    ..Paragraph::new(display::line_within(line, 200), Ink::Plain)
                });
                self.dialog = Some(Dialog::Sheet(Sheet::new("Reply", lines.collect())));
            }
            Err(error) => self.say(Notice::failure(error)),
        }
    }

    fn on_refused_change(&mut self, error: ChangeError) {
        let why = Notice::failure(&error);
        let sheet = Sheet::new("Nothing was changed", vec![Paragraph::new(&why.text, Ink::Plain)]);
        self.dialog = Some(Dialog::Sheet(match error {
            ChangeError::Peek(PeekError::Refused(Refusal::Busy { .. })) | ChangeError::At(..) => {
                sheet.answer(
                    "s",
                    "plan it in shared mode",
                    Choice::Change(Step::Retry(Consent::SharedMode)),
                )
            }
            ChangeError::Risky(risk)
            | ChangeError::Peek(PeekError::Refused(Refusal::Unsafe(risk))) => sheet.answer(
                "A",
                "accept the risk",
                Choice::Change(Step::Retry(Consent::Risk(risk))),
            ),
            ChangeError::Peek(PeekError::Refused(Refusal::NeedsRenewal(_))) => sheet.answer(
                "R",
                "plan it with renewal",
                Choice::Change(Step::Retry(Consent::Renewal)),
            ),
            _ => sheet,
        }));
    }
}
