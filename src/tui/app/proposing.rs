//! From a key to a proposal: which messages, and where to.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::App;
use crate::archive::journal::Entry;
use crate::broker::QueueName;
use crate::config::Top;
use crate::display;
use crate::ops::admin::Alteration;
use crate::ops::external::Edited;
use crate::ops::send::Target;
use crate::ops::transfer::{Edits, Intent, Verb};
use crate::ops::undo::{DestinationEndpoint, UndoRequest};
use crate::ops::{Notice, history};
use crate::query::Jq;
use crate::tui::actions::{Changing, Pane};
use crate::tui::dialogs::picker::{Item, Picker, Typed};
use crate::tui::dialogs::prompt::{self, Prompt};
use crate::tui::dialogs::{Choice, Composed, Dialog, Step, change, objects};
use crate::tui::event::{Effect, Proposal, Supply, TerminalEffect};
use crate::tui::screens::snapshot::Source;
use crate::tui::widgets::form::Field;

const IMPORT_TO: &str = "Import to";

impl App {
    pub(super) fn begin_change(&mut self, action: Changing) {
        if !matches!(action, Changing::Export | Changing::History) && !self.may_change() {
            return;
        }
        let unaimed = || Target::Queue(QueueName::placeholder());
        let in_hand = self.queue_in_hand();
        let name = in_hand.as_ref().map_or("", QueueName::as_str);
        match action {
            Changing::Undo => self.propose_undo(None),
            Changing::History => self.effects.push(Effect::ListHistory),
            Changing::Publish => self.dialog = Some(Dialog::Prompt(change::publish_prompt(name))),
            Changing::Import => self.ask_for_file("Import", "An export, or a file or folder from rabtap, rabbitmq-dump-queue or the management API.", &self.changes.exported.clone(), Step::Import),
            Changing::Export => self.ask_for_file("Export", "Compressed if it ends in .gz or .zst.", &prompt::file_stem(&format!("{name}.jsonl")), Step::Export),
            Changing::Purge if in_hand.is_some() => self.propose(Proposal::Change(self.intent(Verb::Purge { for_good: false }).into(), Supply::WholeQueue)),
            Changing::Purge => {}
            Changing::Copy => self.draft(Verb::Copy(unaimed()), Some("Copy to")),
            Changing::Move => self.draft(Verb::Move(unaimed()), Some("Move to")),
            Changing::Delete => self.draft(Verb::Delete, None),
            Changing::Replay => self.draft(Verb::Replay { fallback: None }, None),
            Changing::EditByJq => {
                let field = Field::new("jq", "Such as .body.currency = \"EUR\", or del(.headers.token).", "");
                let decide = |texts: &[&str]| Jq::compile(texts[0]).map(|_| Choice::Change(Step::EditBy(texts[0].into()))).map_err(|error| error.to_string());
                self.dialog = Some(Dialog::Prompt(Prompt::new("Edit with jq", "plan", vec![field], decide)));
            }
            Changing::Edit | Changing::PublishLike => {
                let Some((messages, index)) = self.selected() else { return };
                let (lens, row) = messages.get(index);
                let earlier = self.changes.typed.take().filter(|(of, _)| *of == row.message.fingerprint());
                self.effects.push(Effect::Terminal(TerminalEffect::Edit(lens.clone(), row.clone(), earlier.map(|(_, text)| text))));
                self.changes.is_publishing = action == Changing::PublishLike;
            }
        }
    }

    pub(super) fn continue_change(&mut self, step: Step) {
        match (step, self.changes.draft.clone()) {
            (Step::Confirm, _) => self.confirm(),
            (Step::AimElsewhere, _) => {
                self.dialog = Some(Dialog::Prompt(change::destination_prompt(
                    self.connection.endpoint.clone(),
                    self.config.profiles.clone(),
                )))
            }
            (Step::Alter(alteration), _) => {
                self.propose(Proposal::Alter(alteration, self.intent(Verb::Delete).request))
            }
            (Step::AskReason, Some(Proposal::Alter(Alteration::Close { connection, .. }, _))) => {
                self.dialog = Some(Dialog::Prompt(objects::reason_prompt(connection)))
            }
            (Step::AimAtNamesake(there), _) => match self.changes.origin.clone() {
                Some(queue) => self.continue_change(Step::Aim(Target::Queue(queue), Some(there))),
                None => {
                    self.say(Notice::warning("Select a queue with the name that it has there."))
                }
            },
            (Step::AskRate, _) => self.pick(change::rate_picker()),
            (Step::Undo(id), _) => self.propose_undo(Some(id)),
            (Step::RestoreConsumed, Some(Proposal::Undo(mut undo))) => {
                undo.restore_consumed = true;
                self.propose(Proposal::Undo(undo));
            }
            (Step::Export(path), _) => self.export(path),
            (Step::Import(path), _) => {
                let verb = Verb::Import(Target::Queue(QueueName::placeholder()));
                self.effects.push(Effect::FindFileOrigin(path.clone()));
                self.aim(Proposal::Change(self.intent(verb).into(), Supply::File(path)), IMPORT_TO);
            }
            (Step::Compose(Composed { target, message, awaits_reply: true, .. }), _) => {
                self.propose(Proposal::Call(target, message))
            }
            (Step::Compose(Composed { target, message, times, .. }), _) => {
                self.propose(Proposal::Change(
                    self.intent(Verb::Publish { target, times }).into(),
                    Supply::New(message),
                ))
            }
            (Step::EditBy(code), _) => {
                if let Some((jq, supply)) = Jq::compile(&code).ok().zip(self.supply(true)) {
                    self.offer_edit(Edits::By(jq), supply);
                }
            }
            (Step::Retry(consent), Some(mut proposal)) => {
                let request = match &mut proposal {
                    Proposal::Change(intent, _) => &mut intent.request,
                    Proposal::Undo(undo) => &mut undo.request,
                    Proposal::Alter(_, request) => request,
                    Proposal::Call(..) => return,
                };
                consent.apply_to(request);
                self.propose(proposal);
            }
            (step, Some(Proposal::Change(mut intent, supply))) => {
                match (step, &mut intent.verb) {
                    (Step::Aim(target, elsewhere), verb) => {
                        verb.aim(target);
                        intent.elsewhere = elsewhere.map(|endpoint| *endpoint);
                        self.changes.aimed_at.extend(intent.elsewhere.clone());
                    }
                    (Step::Rate(rate), _) => intent.rate = Some(rate),
                    (Step::SendEdited { to_origin: chosen }, Verb::Edit { to_origin, .. }) => {
                        *to_origin = chosen
                    }
                    _ => {}
                }
                self.propose(Proposal::Change(intent, supply));
            }
            _ => {}
        }
    }

    fn propose_undo(&mut self, id: Option<String>) {
        let saved = self.config.profiles.iter().filter(|profile| !profile.read_only);
        let saved = saved.filter_map(|profile| profile.endpoint().ok());
        let known = self.changes.aimed_at.iter().rev().cloned().chain(saved).collect();
        self.propose(Proposal::Undo(Box::new(UndoRequest {
            id,
            request: self.intent(Verb::Delete).request,
            restore_consumed: false,
            destination: DestinationEndpoint::Candidates(known),
        })));
    }

    fn queue_in_hand(&self) -> Option<QueueName> {
        match (self.focus, self.selected()) {
            (Pane::Queues | Pane::Board, _) => self.queue_at_hand()?.parse().ok(),
            (_, Some((messages, index))) => messages.get(index).0.queue.parse().ok(),
            (_, None) => self.looking.last_queue().cloned(),
        }
    }

    fn intent(&self, verb: Verb) -> Intent {
        let request = self.options.request(
            self.queue_in_hand().unwrap_or_else(QueueName::placeholder),
            Top::All,
            &self.config.preferences,
        );
        Intent {
            verb,
            request: crate::ops::peek::Request { top: Top::All, ..request },
            elsewhere: None,
            rate: None,
            may_create: true,
        }
    }

    /// Says why, if there is none.
    fn supply(&mut self, removes: bool) -> Option<Supply> {
        let Some(list) =
            self.list.as_ref().filter(|_| matches!(self.focus, Pane::Messages | Pane::Detail))
        else {
            return self.queue_in_hand().map(|_| Supply::WholeQueue);
        };
        let (messages, chosen) = (
            &list.snapshot.messages,
            if self.focus == Pane::Detail {
                list.selected().into_iter().collect()
            } else {
                list.chosen()
            },
        );
        let queue_of = |&index: &u32| &messages.get(index).0.queue;
        let problem = match chosen.first() {
            _ if self.looking.running || list.is_arranging() && !list.snapshot.is_live() => {
                "Wait until the list is complete, or stop it with Esc."
            }
            None => "There is no message to do that to.",
            Some(_)
                if removes && matches!(list.snapshot.source, Source::File(_) | Source::Tap(_)) =>
            {
                "These are in no queue. They can be copied to a queue, or exported."
            }
            Some(first)
                if removes && chosen.iter().any(|other| queue_of(other) != queue_of(first)) =>
            {
                "These are in several queues: mark those of one."
            }
            Some(_) => return Some(Supply::Rows(messages.clone(), chosen.into())),
        };
        self.say(Notice::warning(problem));
        None
    }

    /// With a `title`, it first asks where to.
    fn draft(&mut self, verb: Verb, title: Option<&'static str>) {
        let Some(supply) = self.supply(verb.operation().removes()) else { return };
        let proposal = Proposal::Change(self.intent(verb).into(), supply);
        match title {
            Some(title) => self.aim(proposal, title),
            None => self.propose(proposal),
        }
    }

    fn aim(&mut self, proposal: Proposal, title: &'static str) {
        (self.changes.draft, self.changes.origin) = (Some(proposal), self.queue_in_hand());
        let start = self.changes.origin.as_ref().filter(|_| title == IMPORT_TO);
        let picker = change::destination_picker(title, self.destinations());
        self.pick(picker.starting_at(start.map_or("", QueueName::as_str)));
    }

    fn destinations(&self) -> Vec<Item> {
        let here = &self.connection.endpoint.profile.name;
        let others = self.config.profiles.iter().filter(|profile| profile.name != *here);
        change::destinations(self.queues.names(), self.changes.origin.as_ref(), others)
    }

    pub(super) fn on_file_origin(&mut self, path: &Path, queue: QueueName) {
        if matches!(&self.changes.draft, Some(Proposal::Change(_, Supply::File(own))) if own == path)
        {
            self.changes.origin = Some(queue);
            let items = self.destinations();
            if let Some(Dialog::Picker(picker)) = &mut self.dialog
                && picker.title == IMPORT_TO
            {
                picker.set_items(items);
            }
        }
    }

    fn ask_for_file(
        &mut self,
        title: &str,
        help: &'static str,
        name: &str,
        step: fn(PathBuf) -> Step,
    ) {
        let prompt =
            Prompt::for_a_file(title, "go on", help, name, move |path| Choice::Change(step(path)));
        self.dialog = Some(Dialog::Prompt(prompt));
    }

    /// Unlike a change, with nothing marked or filtered it takes the whole list.
    fn export(&mut self, path: PathBuf) {
        let supply = match (self.supply(false), &self.list) {
            (Some(Supply::Rows(messages, _)), Some(list))
                if self.focus == Pane::Messages && list.marks.is_empty() =>
            {
                Supply::Rows(messages, list.shown().collect())
            }
            (Some(supply), _) => supply,
            (None, _) => return,
        };
        self.changes.exported = path.display().to_string();
        self.changes.busy = Some(("Exporting".into(), None));
        self.effects.push(Effect::Export(supply, self.intent(Verb::Delete).request, path));
    }

    pub(super) fn on_edited(&mut self, outcome: io::Result<Edited>) {
        let Some((messages, index)) = self.selected() else { return };
        let row = messages.get(index).1;
        let mut keep = |text| self.changes.typed = Some((row.message.fingerprint(), text));
        let edited = match outcome {
            Err(error) => return self.say(Notice::failure(error)),
            Ok(Edited::Abandoned { text, problem }) => {
                keep(text);
                return self.say(Notice::warning(format!(
                    "Nothing was changed; editing it again brings your text back. The problem: {problem}."
                )));
            }
            Ok(Edited::Changed(message, text)) => {
                keep(text);
                message
            }
            Ok(Edited::Unchanged) if self.changes.is_publishing => row.message.clone(),
            Ok(Edited::Unchanged) => return self.say(Notice::info("Nothing was changed.")),
        };
        if self.changes.is_publishing
            || self.list.as_ref().is_some_and(|list| {
                matches!(list.snapshot.source, Source::File(_) | Source::Tap(_))
            })
        {
            let verb = Verb::Publish { target: Target::Queue(QueueName::placeholder()), times: 1 };
            return self.aim(
                Proposal::Change(self.intent(verb).into(), Supply::New(edited)),
                "Publish to",
            );
        }
        self.offer_edit(
            Edits::Made(HashMap::from([(row.position, edited)])),
            Supply::Rows(messages.clone(), [index].into()),
        );
    }

    fn offer_edit(&mut self, edits: Edits, supply: Supply) {
        let proposal =
            Proposal::Change(self.intent(Verb::Edit { edits, to_origin: false }).into(), supply);
        if self
            .selected()
            .is_none_or(|(messages, index)| messages.inspect(index).failure().is_none())
        {
            return self.propose(proposal);
        }
        self.changes.draft = Some(proposal);
        let item = |label, aside, to_origin| {
            Item::new(label, aside, Choice::Change(Step::SendEdited { to_origin }))
        };
        let items = vec![
            item("Send it to its origin", "as a replay", true),
            item("Put it back", "at the back of this queue", false),
        ];
        self.pick(Picker::new("After the edit", "", items, Typed::Never));
    }

    pub(super) fn on_history(&mut self, entries: &[Entry], now: &jiff::ZonedDateTime) {
        let item = |entry: &Entry| {
            let label = format!(
                "{} {}",
                display::short_time(entry.heading.started, now),
                history::title(entry)
            );
            Item::new(
                label,
                display::line_within(&history::result(entry), 24),
                Choice::Change(Step::Undo(entry.id.clone())),
            )
        };
        let here = entries.iter().filter(|entry| history::is_at(entry, &self.connection.endpoint));
        self.offer(Dialog::Picker(Picker::new(
            "History",
            "What qx has done on this broker, in this vhost. Enter plans an undo.",
            here.map(item).collect(),
            Typed::Never,
        )));
    }
}
