//! Starting looks, and what follows from how they end.

use super::App;
use crate::broker::QueueName;
use crate::broker::management::QueueSummary;
use crate::config::Top;
use crate::decode::Recipe;

use crate::ops::boards::Place;
use crate::ops::peek::{PeekError, Refusal, Request, Stop, Total};
use crate::ops::search::Search;
use crate::ops::tap::Watched;
use crate::ops::{Level, Notice, Risk, RiskKind};
use crate::query::{Batch, Filter, View};
use crate::tui::actions::{Pane, Section};
use crate::tui::dialogs::sheet::{Paragraph, Sheet};
use crate::tui::dialogs::{Choice, Consent, Dialog};
use crate::tui::event::{Effect, Ended, Event, LookError, Reading, Ticket};
use crate::tui::screens::messages::MessageList;
use crate::tui::screens::snapshot::{Ending, Snapshot, Source};
use crate::tui::theme::Ink;

const ABOUT_LOOK: &str = "What was done";
const FINDING_CONSUMERS: &str = "Finding out who…";

#[derive(Default)]
pub struct Looking {
    /// The latest look, running or not.
    latest: Option<(Ticket, Reading)>,
    pub running: bool,
    /// Kept for the asking, since the status lines move on.
    pub notices: Vec<Notice>,
    view_problem: Option<Notice>,
    /// The board that it was started from, which gives way to its messages.
    from_board: Option<Place>,
}

impl Looking {
    pub fn last_queue(&self) -> Option<&QueueName> {
        if let Source::Queue(queue) = &self.latest.as_ref()?.1.source { Some(queue) } else { None }
    }

    pub fn is_of_a_file(&self) -> bool {
        matches!(&self.latest, Some((_, Reading { source: Source::File(_), .. })))
    }

    fn reading(&self, ticket: Ticket) -> Option<&Reading> {
        self.latest.as_ref().filter(|(latest, _)| *latest == ticket).map(|(_, reading)| reading)
    }
}

impl App {
    /// Whether `event` only adds to a list that is already on screen.
    pub fn is_streaming(&self, event: &Event) -> bool {
        matches!((event, &self.list), (Event::Messages(ticket, ..), Some(list)) if list.snapshot.ticket == *ticket)
    }

    pub(super) fn read(&mut self, queue: QueueName) {
        self.look(self.reading(Source::Queue(queue), self.top(), Filter::default()));
    }

    /// A scan is scanned again, unless its filter has been changed.
    pub(super) fn read_again(&mut self) {
        match (&self.list, self.looking.last_queue()) {
            (Some(list), _)
                if !list.snapshot.kept.is_empty()
                    && (list.snapshot.kept == list.view().filter
                        || matches!(list.snapshot.source, Source::Search(_))) =>
            {
                self.scan_all()
            }
            (Some(list), _) => {
                self.look(self.reading(list.snapshot.source.clone(), self.top(), Filter::default()))
            }
            (None, Some(queue)) => self.read(queue.clone()),
            (None, None) => self.refresh(),
        }
    }

    pub(super) fn open_file(&mut self, path: std::path::PathBuf) {
        self.look(self.reading(Source::File(path), Top::All, Filter::default()));
    }

    pub(super) fn tap(&mut self, watched: Watched) {
        self.look(self.reading(Source::Tap(watched), Top::All, Filter::default()));
    }

    /// A tap holds no messages, so once it is under way nothing has to wait for it.
    pub(super) fn on_tapping(&mut self, ticket: Ticket, notice: Notice) {
        if self.looking.reading(ticket).is_some() {
            if std::mem::take(&mut self.looking.running) {
                self.looking.notices.clear();
            }
            self.snapshot_for(ticket);
            self.looking.notices.push(notice.clone());
            self.say(notice);
        }
    }

    pub(super) fn scan_all(&mut self) {
        if let Some(list) = &self.list {
            self.look(self.reading(
                list.snapshot.source.clone(),
                Top::All,
                list.view().filter.clone(),
            ));
        }
    }

    pub(super) fn search(&mut self, search: Search) {
        self.look(self.reading(Source::Search(search.queues), Top::All, search.filter));
    }

    fn reading(&self, source: Source, top: Top, keep: Filter) -> Reading {
        let preferences = &self.config.preferences;
        let queue = source.name().parse().unwrap_or_else(|_| QueueName::placeholder());
        let request = Request {
            top,
            byte_budget: Some(preferences.snapshot_bytes()),
            ..self.options.request(queue, top, preferences)
        };
        let is_same = self.list.as_ref().is_none_or(|list| list.snapshot.source == source);
        let recipe = if is_same {
            self.options.recipe.clone()
        } else {
            Recipe { nested_json: self.options.recipe.nested_json, ..Recipe::default() }
        };
        Reading { source, request, keep, recipe }
    }

    pub(super) fn look(&mut self, reading: Reading) {
        // A key that repeats must not spend a quorum queue's deliveries.
        if self.looking.running
            && self.looking.latest.as_ref().is_some_and(|(_, running)| *running == reading)
        {
            return;
        }
        let ticket = self.tickets.issue();
        self.say(Notice::info(format!("Reading {}… Esc stops.", reading.source.name())));
        self.looking.latest = Some((ticket, reading.clone()));
        self.looking.running = true;
        self.looking.from_board = self.board().map(|board| board.place.clone());
        self.effects.push(Effect::Look(ticket, reading));
    }

    /// The old snapshot stays until the new look has something to show, so a refusal costs nothing.
    fn snapshot_for(&mut self, ticket: Ticket) -> Option<&mut Snapshot> {
        if self.list.as_ref().is_none_or(|list| list.snapshot.ticket != ticket) {
            let Reading { source, keep, recipe, .. } = self.looking.reading(ticket)?.clone();
            self.options.recipe = recipe;
            self.open(Snapshot::new(ticket, source, keep));
        }
        self.list.as_mut().map(|list| &mut list.snapshot)
    }

    fn open(&mut self, snapshot: Snapshot) {
        let kept = snapshot.kept.clone();
        if self.list.as_ref().is_some_and(|list| list.snapshot.source == snapshot.source) {
            self.with_list(|list| list.refill(snapshot));
        } else {
            let view = self.first_view(snapshot.source.name());
            self.filter_bar.show(&view.filter);
            match &mut self.list {
                Some(list) => list.replace(snapshot, view),
                none => *none = Some(MessageList::new(snapshot, view, None)),
            }
        }
        if let Some(list) = self.list.as_mut().filter(|_| !kept.is_empty()) {
            self.filter_bar.show(&kept);
            list.change_view(|view| view.filter = kept);
        }
        self.detail.diff = None;
        if self.board().is_some_and(|board| Some(&board.place) == self.looking.from_board.as_ref())
        {
            self.go_to(Section::Queues);
        }
        if self.focus == Pane::Queues && !self.queues.list.finding {
            self.focus = Pane::Messages;
        }
    }

    /// The one saved for `queue`, with the command line's filter the first time.
    fn first_view(&mut self, queue: &str) -> View {
        let saved = self.config.view_for(queue).map(|(_, saved)| saved.parse()).transpose();
        self.looking.view_problem = saved.as_ref().err().map(|error| {
            Notice::warning(format!(
                "The view saved for {queue} is not used: {error} of {}.",
                error.text
            ))
        });
        let mut view = saved.ok().flatten().unwrap_or_default();
        view.filter.0.append(&mut self.options.filter.0);
        view
    }

    pub(super) fn on_messages(&mut self, ticket: Ticket, batch: Batch, read: u64) {
        if self.snapshot_for(ticket).is_some() {
            self.with_list(|list| list.add(batch, read));
        }
    }

    pub(super) fn on_look_ended(&mut self, ticket: Ticket, outcome: Result<Ended, LookError>) {
        let Some(reading) = self.looking.reading(ticket).cloned() else {
            return outcome.into_iter().for_each(|ended| self.on_superseded_look(ticket, &ended));
        };
        self.looking.running = false;
        match outcome {
            Ok(ended) => self.on_look(ticket, &reading.request, &ended),
            Err(LookError::Peek(PeekError::Refused(refusal))) => {
                self.on_refusal(ticket, reading, &refusal)
            }
            Err(LookError::Peek(PeekError::Cancelled)) => {
                self.say(Notice::info("Cancelled before any message was taken."))
            }
            Err(LookError::Peek(error)) => self.say(Notice::failure(error)),
            Err(LookError::Risk(risk)) => {
                let mut accepted = reading;
                accepted.request.accepted_risks.accept(&risk);
                let sheet = Sheet::of_notices(
                    "This tap has a risk",
                    &[Notice { level: Level::Warning, ..Notice::failure(risk) }],
                );
                self.notices.clear();
                self.offer(Dialog::Sheet(sheet.answer(
                    "A",
                    "accept the risk this once",
                    Choice::Look(accepted),
                )));
            }
            Err(LookError::Other(problem)) => self.say(Notice::failure(problem)),
        }
    }

    fn on_look(&mut self, ticket: Ticket, request: &Request, ended: &Ended) {
        self.end_snapshot(ticket, ended);
        self.looking.notices = ended.notices();
        self.looking.notices.extend(self.looking.view_problem.take());
        self.notices = self.looking.notices.clone();
        if self.notices.iter().any(|notice| notice.level == Level::Error) {
            self.offer(Dialog::Sheet(Sheet::of_notices(ABOUT_LOOK, &self.looking.notices)));
        }
        if let (Ended::Look(look, _), Some(reading)) = (ended, self.looking.reading(ticket))
            && let Stop::BrokerMemory(_) = look.stop
        {
            let text = "Reading on can raise a memory alarm, which blocks every publisher.";
            let mut reading = reading.clone();
            reading.request.accepted_risks.accept(&Risk::new(
                RiskKind::BrokerMemory,
                &request.queue,
                text,
            ));
            let sheet = Sheet::of_notices(
                "Stopped to spare the broker's memory",
                &[look.stop_notice(), Notice::warning(text)],
            );
            self.offer(Dialog::Sheet(sheet.answer(
                "A",
                "accept the risk and read again",
                Choice::Look(reading),
            )));
        }
        if let Ended::Look(look, _) = ended {
            let ready = if let Total::Exactly(ready) = look.total { Some(ready) } else { None };
            self.queues.include(QueueSummary {
                name: request.queue.to_string(),
                kind: Some(look.kind()),
                ready,
                ..QueueSummary::default()
            });
        }
    }

    fn end_snapshot(&mut self, ticket: Ticket, ended: &Ended) {
        let (ending, read) = match ended {
            Ended::Look(look, _) => (Ending::of_look(look, self.now), look.read),
            Ended::File(read, is_whole, _) => (Ending::of_file(*read, *is_whole, self.now), *read),
            Ended::Tap(seen, _) => (Ending::of_tap(*seen, self.now), *seen),
            Ended::Search(coverage) => {
                (Ending::of_search(coverage, self.now), coverage.selection.seen)
            }
        };
        self.with_list(MessageList::resume);
        if let Some(snapshot) = self.snapshot_for(ticket) {
            (snapshot.ending, snapshot.read) = (Some(ending), read);
        }
    }

    /// Nobody waits for its messages any more, but what it did to them still has to be said.
    fn on_superseded_look(&mut self, ticket: Ticket, ended: &Ended) {
        if matches!(ended, Ended::Search(_))
            || matches!(ended, Ended::Look(look, _) if look.changed_queue())
        {
            self.offer(Dialog::Sheet(Sheet::of_notices(
                "The look before this one",
                &ended.notices(),
            )));
        }
        self.end_snapshot(ticket, ended);
    }

    fn on_refusal(&mut self, ticket: Ticket, reading: Reading, refusal: &Refusal) {
        let request = &reading.request;
        let why = Notice::failure(refusal).text;
        self.say(Notice::warning(format!("Did not read {}: {refusal}.", request.queue)));
        let mut paragraphs = vec![Paragraph::new(why, Ink::Plain), Paragraph::default()];
        if matches!(refusal, Refusal::Busy { .. } | Refusal::SingleActive) {
            paragraphs
                .extend([Paragraph::new(FINDING_CONSUMERS, Ink::Muted), Paragraph::default()]);
            self.effects.push(Effect::NameConsumers(ticket, request.queue.clone()));
        }
        let (title, advice, answer) = match refusal {
            Refusal::Busy { .. } => (
                "is in use",
                "Shared mode reads beside them. The view is partial, and the application may see messages out of order.",
                Some(("s", "read this once in shared mode", Consent::SharedMode)),
            ),
            Refusal::SingleActive => ("is in use", "Nothing was read.", None),
            Refusal::Unsafe(risk) => (
                "can't be read safely",
                "If you go on, qx saves whatever might be dropped to its journal; `qx history` lists it.",
                Some(("A", "accept the risk this once", Consent::Risk(risk.clone()))),
            ),
            Refusal::NeedsRenewal(_) => (
                "needs renewal",
                "Renewal republishes them with a delivery count of 0. They move to the back of the queue, so their order changes, and their TTL starts again.",
                Some(("y", "read and renew", Consent::Renewal)),
            ),
        };
        paragraphs.push(Paragraph::new(advice, Ink::Plain));
        let sheet = Sheet::new(format!("{} {title}", request.queue), paragraphs);
        let with_answer = |sheet: Sheet, (key, label, consent): (_, _, Consent)| {
            let mut reading = reading.clone();
            consent.apply_to(&mut reading.request);
            sheet.answer(key, label, Choice::Look(reading))
        };
        self.offer(Dialog::Sheet(answer.into_iter().fold(sheet, with_answer)));
    }

    pub(super) fn on_consumers(&mut self, ticket: Ticket, consumers: Vec<String>) {
        let (Some(_), Some(Dialog::Sheet(sheet))) = (
            self.looking.reading(ticket),
            self.waiting_dialogs.back_mut().or(self.dialog.as_mut()),
        ) else {
            return;
        };
        let Some(at) =
            sheet.paragraphs.iter().position(|paragraph| paragraph.text == FINDING_CONSUMERS)
        else {
            return;
        };
        let unnamed = consumers
            .is_empty()
            .then(|| Paragraph::new("The management API can't say who.", Ink::Muted));
        let named = consumers.into_iter().map(|consumer| Paragraph {
            lead: "- ".into(),
            ..Paragraph::new(consumer, Ink::Strong)
        });
        sheet.paragraphs.splice(at..=at, named.chain(unnamed));
    }

    pub(super) fn explain_look(&mut self) {
        let is_since =
            |notice: &&Notice| notice.level > Level::Info && !self.looking.notices.contains(notice);
        let notices: Vec<_> =
            self.notices.iter().filter(is_since).chain(&self.looking.notices).cloned().collect();
        match notices.as_slice() {
            [] => self.say(Notice::info("No queue has been read yet.")),
            notices => self.dialog = Some(Dialog::Sheet(Sheet::of_notices(ABOUT_LOOK, notices))),
        }
    }
}
