//! Checks a change against its destinations, and says what it would do. It changes nothing.

use std::collections::BTreeMap;

use super::missing_queue::MissingQueue;
use super::report::count_reason;
use super::survey::Destination;
use super::{ChangeError, Intent, Survey, Verb};
use crate::broker::QueueKind;
use crate::display::{self, counted};
use crate::message::{Message, Properties};
use crate::ops::peek::Request;
use crate::ops::peek::{PeekError, in_users_terms};
use crate::ops::send::{Change, Dispatcher, PublishError, Refusal, Target};
use crate::ops::{Notice, Risk, RiskKind, Session, journal_budget};

const MOST_LISTED: usize = 12;

pub struct Plan {
    pub description: Description,
    pub(in crate::ops) intent: Intent,
    pub(super) survey: Survey,
    /// Whether it was made without seeing the messages, and takes the first so many.
    pub(super) is_blind: bool,
    pub(super) targets: Vec<Option<Target>>,
    pub(super) elsewhere: Option<Session>,
    pub(super) is_bounded: bool,
    pub(super) has_stream_destination: bool,
    pub(super) missing: Option<MissingQueue>,
}

#[derive(Clone, Default)]
pub struct Description {
    /// `Move 3 messages from a to b`.
    pub headline: String,
    pub count: u64,
    pub notices: Vec<Notice>,
    pub samples: Vec<String>,
    pub diff: Vec<String>,
    /// What the user has to accept for it to run.
    pub risks: Vec<Risk>,
    /// What the user has to type to confirm it, if a yes isn't enough.
    pub passphrase: Option<String>,
    /// Whether its destination is missing, which may be a slip of the finger.
    pub creates_a_queue: bool,
}

impl Description {
    /// What every change passes before it runs. qx doesn't exit until the result is dropped.
    pub(in crate::ops) fn begin(
        &self,
        session: &Session,
        request: &Request,
    ) -> Result<impl Drop + use<>, ChangeError> {
        session.local.allow_changes()?;
        match request.accepted_risks.find_unaccepted(&self.risks) {
            Some(risk) => Err(ChangeError::Risky(risk.clone())),
            None => Ok(session.local.shutdown.postpone()),
        }
    }
}

impl Plan {
    /// With no `survey`, it is for the queue's first messages, whichever they are.
    pub async fn make(
        session: &Session,
        intent: Intent,
        survey: Option<Survey>,
    ) -> Result<Self, ChangeError> {
        session.local.allow_changes()?;
        let is_blind = survey.is_none();
        let surveyed = async {
            match survey {
                Some(survey) => Ok(survey),
                None => count_only(session, &intent).await,
            }
        };
        let connected = async {
            let Some(endpoint) = intent.elsewhere.clone() else { return Ok(None) };
            Session::connect(endpoint, session.local.clone(), None)
                .await
                .map(Some)
                .map_err(|error| ChangeError::Failed(format!("at the destination: {error}")))
        };
        let (survey, elsewhere) = tokio::try_join!(surveyed, connected)?;
        elsewhere.iter().try_for_each(|there| there.local.allow_changes())?;
        let mut plan = Self {
            description: Description::default(),
            intent,
            survey,
            is_blind,
            targets: Vec::new(),
            elsewhere: None,
            is_bounded: false,
            has_stream_destination: false,
            missing: None,
        };
        let checked = plan.check(session, elsewhere.as_ref().unwrap_or(session)).await;
        plan.elsewhere = elsewhere;
        checked.map(|()| plan)
    }

    pub fn verb(&self) -> &Verb {
        &self.intent.verb
    }

    /// The destination's session, if that is not the source's.
    pub fn take_destination(&mut self) -> Option<Session> {
        self.elsewhere.take()
    }

    pub fn has_bounded_destination(&self) -> bool {
        self.is_bounded
    }

    async fn check(&mut self, source: &Session, destination: &Session) -> Result<(), ChangeError> {
        let (queue, removes) =
            (self.intent.request.queue.clone(), self.intent.verb.operation().removes());
        let source_kind = async {
            Some(
                source.management.as_ref().ok().filter(|_| removes)?.queue(&queue).await.ok()?.kind,
            )
        };
        let exchange = self.intent.verb.target().map_or("", Target::exchange).to_owned();
        let sends = !matches!(self.intent.verb, Verb::Delete | Verb::Purge { .. });
        // Topic permissions apply to the routing key.
        let keys: Vec<_> = match self.intent.verb.target() {
            Some(Target::Exchange { key: Some(key), .. }) => vec![key.clone().into_bytes()],
            Some(Target::Exchange { key: None, .. }) if !self.is_blind => self
                .survey
                .specimens
                .values()
                .map(|message| message.routing_key().to_vec())
                .collect(),
            _ => Vec::new(),
        };
        let may_publish = async {
            match (sends, keys.is_empty()) {
                (false, _) => Ok(()),
                (true, true) => destination.publisher().await?.try_out(&exchange).await,
                (true, false) => {
                    destination.publisher().await?.try_routing_keys(&exchange, &keys).await
                }
            }
        };
        let (source_kind, may_publish, checked) =
            tokio::join!(source_kind, may_publish, self.check_destinations(destination));
        if source_kind == Some(QueueKind::Stream) {
            return Err(PeekError::StreamIsCopyOnly(queue).into());
        }
        checked?;
        may_publish.map_err(|error| {
            if let PublishError::Alarm(_) = error {
                ChangeError::Harmful(error.to_string())
            } else {
                ChangeError::failed(error)
            }
        })?;
        let journal = source.local.store.journal();
        if !matches!(self.intent.verb, Verb::Purge { for_good: true }) {
            journal.check_writable()?;
            let size = crate::archive::journal::size_of(self.survey.bytes, self.survey.count);
            if removes && !self.is_blind {
                self.description.risks.extend(journal_budget::assess_size(&journal, size));
            }
        }
        self.describe();
        Ok(())
    }

    async fn check_destinations(&mut self, session: &Session) -> Result<(), ChangeError> {
        let mut dispatcher = Dispatcher::new(session, self.intent.request.queue.as_str(), true);
        self.targets = self.resolve(&mut dispatcher).await;
        let specimens = std::mem::take(&mut self.survey.specimens);
        let parcels: Vec<_> = specimens
            .iter()
            .filter_map(|((number, ..), message)| {
                Some((self.targets[*number as usize].as_ref()?, message))
            })
            .collect();
        if parcels.is_empty() {
            return Ok(());
        }
        dispatcher.learn(&parcels).await;

        let mut loads = BTreeMap::<String, u64>::new();
        for (target, (_, count)) in self.targets.iter().zip(&self.survey.destinations) {
            match target {
                Some(Target::Queue(queue)) => *loads.entry(queue.to_string()).or_default() += count,
                Some(target @ Target::Exchange { name, key }) => {
                    let is_known = dispatcher.exchange(name).map_err(ChangeError::failed)?;
                    loads.extend(
                        parcels
                            .iter()
                            .flat_map(|(_, message)| dispatcher.reached_by(target, message))
                            .map(|queue| (queue, 0)),
                    );
                    if !is_known && !matches!(self.intent.verb, Verb::Publish { .. }) {
                        self.description.risks.push(unknown_limits(&target.to_string()));
                    } else if is_known && loads.is_empty() && (!self.is_blind || key.is_some()) {
                        return Err(ChangeError::Failed(format!(
                            "{target} routes these messages to no queue"
                        )));
                    }
                }
                None => {}
            }
        }
        let refusals: Vec<_> = parcels
            .iter()
            .filter_map(|(target, message)| dispatcher.copy(target, message).err())
            .collect();
        let exceptions = dispatcher.changes.iter().filter(|_| !self.is_blind).map(Change::notice);
        self.description.notices.extend(exceptions.chain(
            refusals.first().map(|refusal| Notice::warning(format!("Some will stay: {refusal}."))),
        ));
        let is_list = self.intent.verb.sends_to_origin()
            || matches!(self.intent.verb.target(), Some(Target::Exchange { .. }));
        for (index, (queue, load)) in loads.iter().enumerate() {
            match self.check_queue(&mut dispatcher, queue, *load) {
                Ok(()) if is_list && index < MOST_LISTED => {
                    let share = if *load > 0 { display::count(*load) } else { "Routed".into() };
                    self.description.notices.push(Notice::info(format!("{share} to {queue}")));
                }
                Ok(()) => {
                    self.description.notices.extend((is_list && index == MOST_LISTED).then(|| {
                        Notice::info(format!(
                            "… and to {}",
                            counted((loads.len() - index) as u64, "more queue")
                        ))
                    }))
                }
                Err(error) if self.intent.verb.sends_to_origin() => self.leave(
                    |target| target.is_some_and(|target| target.to_string() == *queue),
                    &error.to_string(),
                ),
                Err(error) if loads.len() > 1 => self
                    .description
                    .notices
                    .push(Notice::warning(format!("Those for {queue} will stay: {error}."))),
                Err(ChangeError::Destination(refusal @ Refusal::NoQueue { .. }))
                    if let Some(Target::Queue(name)) = self.intent.verb.target()
                        && self.intent.may_create
                        && session.management.is_ok() =>
                {
                    let missing =
                        MissingQueue::plan(session, name.clone(), self.intent.request.clone());
                    self.missing = Some(missing.await?);
                    self.description.creates_a_queue = true;
                    self.description.notices.push(Notice::warning(format!(
                        "As {refusal}, qx first creates it: durable, and of the vhost's default type."
                    )));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn resolve(&mut self, dispatcher: &mut Dispatcher<'_>) -> Vec<Option<Target>> {
        let fallback = if let Verb::Replay { fallback: Some(queue) } = &self.intent.verb {
            Some(Target::Queue(queue.clone()))
        } else {
            None
        };
        let mut targets = Vec::new();
        for (number, (destination, _)) in (0..).zip(&self.survey.destinations) {
            targets.push(match destination {
                Destination::Known(target) => Some(target.clone()),
                Destination::Nowhere => fallback.clone(),
                Destination::RoutedBy(first) => {
                    dispatcher.learn_exchange(first.exchange()).await;
                    let specimen =
                        self.survey.specimens.iter().find(|((own, ..), _)| *own == number);
                    let only =
                        specimen.and_then(|(_, message)| dispatcher.only_queue(first, message));
                    only.map(Target::Queue).or(fallback.clone())
                }
            });
        }
        if self.intent.verb.sends_to_origin() {
            self.targets.clone_from(&targets);
            self.leave(|target| target.is_none(), "the origin is not known");
        }
        targets
    }

    /// Takes those for some targets out of the plan.
    fn leave(&mut self, is_left: impl Fn(Option<&Target>) -> bool, why: &str) {
        let survey = &mut self.survey;
        survey.marks.keep_for(|number| !is_left(self.targets[number as usize].as_ref()));
        let left = std::mem::replace(&mut survey.count, survey.marks.count()) - survey.count;
        if left > 0 {
            count_reason(&mut survey.skipped, why.into(), left);
        }
    }

    fn check_queue(
        &mut self,
        dispatcher: &mut Dispatcher<'_>,
        queue: &str,
        load: u64,
    ) -> Result<(), ChangeError> {
        let intake = dispatcher.intake(queue).map_err(ChangeError::Destination)?;
        self.has_stream_destination |=
            intake.rules.as_ref().is_some_and(|rules| rules.kind == QueueKind::Stream);
        self.is_bounded |= intake.is_bounded();
        let (verb, description) = (&self.intent.verb, &mut self.description);
        let Some(ttl_ms) = intake.rules.as_ref().map(|rules| rules.ttl_ms) else {
            let could_lose = verb.operation().removes()
                || !matches!(verb, Verb::Publish { .. }) && intake.ready() != Some(0);
            description.risks.extend(could_lose.then(|| unknown_limits(&format!("'{queue}'"))));
            return Ok(());
        };
        // Messages that are held don't count against the limit of the queue that they go back to.
        let replaces_itself = verb.operation().removes()
            && self.intent.elsewhere.is_none()
            && self.intent.request.queue.as_str() == queue;
        if let Some(objection) =
            intake.objection(1).filter(|_| !replaces_itself || ttl_ms == Some(0))
        {
            return Err(ChangeError::Harmful(objection));
        }
        if replaces_itself
            && self.survey.growth > 0
            && !intake.can_grow_by(self.survey.growth + self.survey.held_bytes)
        {
            return Err(ChangeError::Harmful(format!(
                "the edits add {}, which would take '{queue}' past its max-length-bytes",
                display::size(self.survey.growth)
            )));
        }
        let caveats = intake.rules.iter().flat_map(|rules| rules.caveats(queue));
        description.notices.extend(caveats.map(Notice::warning));
        let room = intake.room(1).filter(|&room| room < load && !replaces_itself);
        description.notices.extend(room.map(|room| {
            Notice::warning(format!(
                "{queue} has room for only {}; the rest will stay.",
                counted(room, "message")
            ))
        }));
        Ok(())
    }

    fn describe(&mut self) {
        let (intent, survey, description) = (&self.intent, &mut self.survey, &mut self.description);
        description.count = survey
            .count
            .saturating_mul(if let Verb::Publish { times, .. } = intent.verb { times } else { 1 });
        let (messages, from) = (counted(description.count, "message"), &intent.request.queue);
        let place = intent
            .elsewhere
            .as_ref()
            .map(|endpoint| format!(" in vhost {} on {}", endpoint.vhost, endpoint.address()))
            .unwrap_or_default();
        description.headline = match &intent.verb {
            Verb::Copy(to) => format!("Copy {messages} from {from} to {to}{place}"),
            Verb::Move(to) => format!("Move {messages} from {from} to {to}{place}"),
            Verb::Delete => format!("Delete {messages} from {from}"),
            Verb::Purge { .. } => format!("Purge {from} of {messages}"),
            Verb::Replay { .. } => format!("Replay {messages} from {from}{place}"),
            Verb::Edit { to_origin: false, .. } => format!("Edit {messages} in {from}"),
            Verb::Edit { .. } => format!("Edit and replay {messages} from {from}"),
            Verb::Import(to) => format!("Import {messages} to {to}{place}"),
            Verb::Publish { target, .. } => format!("Publish {messages} to {target}{place}"),
        };
        description.passphrase =
            matches!(intent.verb, Verb::Purge { .. }).then(|| from.to_string());
        (description.samples, description.diff) =
            (std::mem::take(&mut survey.samples), std::mem::take(&mut survey.diff));
        description.samples.retain(|_| description.count > 0);
        description.notices.sort_by_key(|notice| notice.level);
        let notes = [
            matches!(intent.verb, Verb::Edit { to_origin: false, .. })
                .then(|| Notice::info("An edited message goes to the back of the queue.")),
            matches!(intent.verb, Verb::Purge { for_good: false })
                .then(|| Notice::info("The messages are saved first, so this can be undone.")),
            matches!(intent.verb, Verb::Purge { for_good: true })
                .then(|| Notice::error("Nothing is saved, so this can't be undone.")),
            intent.rate.map(|rate| {
                Notice::info(format!(
                    "At {rate} a second, this takes about {:.0} s.",
                    description.count as f64 / rate
                ))
            }),
            intent.rate.filter(|_| intent.verb.operation().removes()).map(|_| {
                Notice::info("Messages that are not at the head wait in a staging queue. If it is stopped, those go to the back of their queue.")
            }),
        ];
        let skipped = survey.skipped.iter().map(|(why, number)| {
            Notice::warning(format!("{} will stay: {why}.", counted(*number, "message")))
        });
        description.notices.extend(skipped.chain(notes.into_iter().flatten()));
    }
}

async fn count_only(session: &Session, intent: &Intent) -> Result<Survey, ChangeError> {
    let request = &intent.request;
    let census = session
        .census(&request.queue)
        .await
        .map_err(|error| in_users_terms(error.into(), session, request))?;
    let ready_count = census
        .ok_or(ChangeError::failed(
            "this login may not count the queue; select its messages with -n and a filter",
        ))?
        .ready;
    let count = ready_count.min(request.top.limit());
    let destination =
        intent.verb.target().cloned().map_or(Destination::Nowhere, Destination::Known);
    let key = intent.verb.target().map_or("", Target::key);
    let specimen = Message::new(b"", key.as_bytes(), &Properties::default().encode(), b"")
        .map_err(ChangeError::failed)?;
    Ok(Survey {
        count,
        ready_count,
        destinations: vec![(destination, count)],
        specimens: [(Default::default(), specimen)].into(),
        ..Survey::empty(Default::default())
    })
}

pub(in crate::ops) fn unknown_limits(what: &str) -> Risk {
    let text = format!(
        "without the management API qx can't tell whether {what} would drop messages, by a length limit or a TTL"
    );
    Risk::new(RiskKind::DestinationLimits, what, text)
}
