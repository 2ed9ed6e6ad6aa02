//! Gets copies of messages to where they should go, and nowhere else, at no other message's cost.

mod address;
mod confirms;
mod intake;
mod occupancy;
mod outlet;
mod publisher;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

pub use address::Change;
pub use confirms::ReturnMeaning;
pub use intake::Intake;
pub use outlet::{Flight, Outlet, Receipt, Refusal};
pub use publisher::{PublishError, Publisher};

use super::Session;
use super::routing::{self, Topology};
use crate::broker::QueueName;
use crate::broker::amqp::Rejection;
use crate::broker::management::Policy;
use crate::message::{Message, Table};
use address::{QueueNames, Way};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Queue(QueueName),
    /// With no key, each message keeps its own.
    Exchange {
        name: String,
        key: Option<String>,
    },
}

pub struct Addressed {
    pub message: Message,
    /// The queues that it should reach, each with how many are before it there.
    pub lands_in: Vec<(Arc<str>, u64)>,
    pub return_meaning: ReturnMeaning,
    /// Whether it goes to one queue, which is known to have no length limit.
    pub is_unbounded: bool,
}

pub struct Dispatcher<'a> {
    session: &'a Session,
    /// The queue that the messages come from.
    source: String,
    /// Whether a queue's limits apply. They don't to messages that are only replacing themselves.
    minds_limits: bool,
    policies: Option<Option<[Vec<Policy>; 2]>>,
    intakes: BTreeMap<Arc<str>, Result<Intake, Refusal>>,
    names: QueueNames<'a>,
    topology: Topology,
    /// The exchanges whose routes are known or, without the management API, that exist.
    exchanges: HashMap<String, Result<bool, Refusal>>,
    /// For each queue that needed one, whether its funnel could be declared.
    funnels: HashMap<QueueName, bool>,
    /// Each run has a binding of its own, and a funnel goes with the last.
    funnel_key: String,
    pub changes: BTreeSet<Change>,
}

impl Target {
    /// The routing key of a new message for it.
    pub fn key(&self) -> &str {
        match self {
            Self::Queue(queue) => queue.as_str(),
            Self::Exchange { key, .. } => key.as_deref().unwrap_or_default(),
        }
    }

    pub fn exchange(&self) -> &str {
        match self {
            Self::Queue(_) => "",
            Self::Exchange { name, .. } => name,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(queue) => queue.fmt(f),
            Self::Exchange { name, key: None } => write!(f, "exchange {name}"),
            Self::Exchange { name, key: Some(key) } => write!(f, "exchange {name} with key {key}"),
        }
    }
}

impl<'a> Dispatcher<'a> {
    pub fn new(session: &'a Session, source: &str, minds_limits: bool) -> Self {
        Self {
            session,
            source: source.into(),
            minds_limits,
            policies: None,
            intakes: BTreeMap::new(),
            names: QueueNames::new(session),
            topology: Topology::default(),
            exchanges: HashMap::new(),
            funnels: HashMap::new(),
            funnel_key: super::unique_name(),
            changes: BTreeSet::new(),
        }
    }

    /// Makes each one's copy, ready to publish, or says why it must stay.
    pub async fn address(
        &mut self,
        parcels: &[(&Target, &Message)],
    ) -> Vec<Result<Addressed, Refusal>> {
        self.learn(parcels).await;
        self.recount_bounded_queues().await;
        for (target, message) in parcels {
            if let Target::Queue(queue) = target
                && self.needs_funnel(queue, message)
                && !self.funnels.contains_key(queue)
            {
                let declared = async {
                    self.session
                        .amqp
                        .channel()
                        .await?
                        .0
                        .declare_funnel(&funnel(queue), queue, &self.funnel_key)
                        .await
                };
                self.funnels.insert(queue.clone(), declared.await.is_ok());
            }
        }
        parcels.iter().map(|(target, message)| self.address_one(target, message)).collect()
    }

    async fn recount_bounded_queues(&mut self) {
        for intake in self.intakes.values_mut().flatten() {
            if self.minds_limits && intake.is_bounded() {
                intake.recount(self.session).await;
            }
        }
    }

    pub fn has_bounded_queue(&self) -> bool {
        self.intakes.values().flatten().any(Intake::is_bounded)
    }

    /// Asks now what the first messages for these would have to wait for.
    pub async fn prepare(&mut self, targets: impl Iterator<Item = &Target>) {
        if let Ok(specimen) = Message::new(b"", self.source.as_bytes(), b"", b"") {
            let queues = targets.filter(|target| matches!(target, Target::Queue(_)));
            self.learn(&queues.map(|target| (target, &specimen)).collect::<Vec<_>>()).await;
            self.recount_bounded_queues().await;
        }
    }

    /// Asks about the queues that they would reach, and changes nothing.
    pub async fn learn(&mut self, parcels: &[(&Target, &Message)]) {
        let (session, mut queues, mut keys) = (self.session, HashSet::new(), HashSet::new());
        self.learn_policies().await;
        for (target, message) in parcels {
            match target {
                Target::Queue(queue) => {
                    keys.extend(
                        Some(message.routing_key()).filter(|key| *key != queue.as_str().as_bytes()),
                    );
                    queues.extend(
                        (!self.intakes.contains_key(queue.as_str())).then(|| queue.clone()),
                    );
                }
                Target::Exchange { name, .. } => {
                    self.learn_exchange(name).await;
                    let new = self
                        .reached_by(target, message)
                        .into_iter()
                        .filter(|queue| !self.intakes.contains_key(queue.as_str()));
                    queues.extend(new.filter_map(|queue| queue.parse::<QueueName>().ok()));
                }
            }
        }
        let policies = self.policies.as_ref().and_then(Option::as_ref);
        let minds_limits = self.minds_limits;
        let intakes = stream::iter(queues).map(|queue| async move {
            let intake = match minds_limits {
                true => Intake::learn(session, &queue, policies).await,
                false => Intake::fetch_rules(session, &queue, policies).await,
            };
            let intake = intake.map_err(|error| match error.code() {
                Some(Rejection::NOT_FOUND) if error.to_string().contains("no queue") => {
                    Refusal::NoQueue {
                        queue: queue.to_string(),
                        vhost: session.endpoint.vhost.clone(),
                    }
                }
                _ => Refusal::OfDestination(error.to_string()),
            });
            (Arc::from(queue.as_str()), intake)
        });
        let (intakes, ()): (Vec<_>, ()) =
            tokio::join!(intakes.buffer_unordered(16).collect(), self.names.learn(keys));
        let rules = intakes.iter().filter_map(|(_, intake)| intake.as_ref().ok()?.rules.as_ref());
        for exchange in
            rules.flat_map(|rules| rules.dead_letters_by_key.clone()).collect::<Vec<_>>()
        {
            self.learn_exchange(&exchange).await;
        }
        self.intakes.extend(intakes);
    }

    async fn learn_policies(&mut self) {
        if self.policies.is_none() {
            self.policies =
                Some(async { self.session.management.as_ref().ok()?.policies().await.ok() }.await);
        }
    }

    pub async fn learn_exchange(&mut self, name: &str) {
        if self.exchanges.contains_key(name) {
            return;
        }
        self.learn_policies().await;
        let missing = || {
            Refusal::OfDestination(format!(
                "there is no exchange '{name}' in vhost '{}'",
                self.session.endpoint.vhost
            ))
        };
        let policies =
            self.policies.iter().flatten().next().map_or(&[][..], |[ordinary, _]| ordinary);
        let is_learned = match &self.session.management {
            Ok(management) => self.topology.learn(management, name, policies).await.is_ok(),
            Err(_) => false,
        };
        let known = match is_learned {
            _ if name.is_empty() => Ok(true),
            true => self.topology.get(name).map(|_| true).ok_or_else(missing),
            false => {
                match async { self.session.amqp.channel().await?.0.check_exchange(name).await }
                    .await
                {
                    Err(error) if error.code() == Some(Rejection::NOT_FOUND) => Err(missing()),
                    _ => Ok(false),
                }
            }
        };
        self.exchanges.insert(name.into(), known);
    }

    /// The queues that it would reach; none if that can't be known.
    pub fn reached_by(&self, target: &Target, message: &Message) -> BTreeSet<String> {
        match target {
            Target::Queue(queue) => [queue.to_string()].into(),
            Target::Exchange { name, key } => self.topology.queues(
                name,
                key.as_ref().map_or(message.routing_key(), String::as_bytes),
                message.headers(),
            ),
        }
    }

    /// The queue that it would reach, if there is surely just one.
    pub fn only_queue(&self, target: &Target, message: &Message) -> Option<QueueName> {
        let mut queues = self.reached_by(target, message).into_iter();
        queues.next().filter(|_| queues.next().is_none())?.parse().ok()
    }

    /// Whether its routes are known.
    pub fn exchange(&self, name: &str) -> Result<bool, Refusal> {
        self.exchanges.get(name).cloned().unwrap_or(Ok(false))
    }

    pub fn intake(&mut self, queue: &str) -> Result<&mut Intake, Refusal> {
        match self.intakes.get_mut(queue) {
            Some(intake) => intake.as_mut().map_err(|refusal| refusal.clone()),
            None => Err(Refusal::OfMessage(format!("there is no queue '{queue}'"))),
        }
    }

    /// A queue that dead-letters by the message's own keys must see just the one that it had:
    /// another key could lose it there, and a second one could duplicate it.
    fn needs_funnel(&self, queue: &QueueName, message: &Message) -> bool {
        let (key, Some(Ok(intake))) = (message.routing_key(), self.intakes.get(queue.as_str()))
        else {
            return false;
        };
        let dead_letters_by_key =
            intake.rules.as_ref().is_some_and(|rules| !rules.dead_letters_by_key.is_empty());
        if dead_letters_by_key && message.headers().get("CC").is_some() {
            return true;
        } else if key == queue.as_str().as_bytes() {
            return false;
        }
        let Some(rules) = &intake.rules else { return self.names.is_taken(key) };
        rules.dead_letters_by_key.iter().any(|exchange| {
            let [by_name, by_key] = [queue.as_str().as_bytes(), key]
                .map(|key| self.topology.queues(exchange, key, Table::default()));
            if self.names.is_taken(key) { by_name != by_key } else { !by_name.is_subset(&by_key) }
        })
    }

    /// The copy that would be sent, short of what only sending can set up.
    pub fn copy(&mut self, target: &Target, message: &Message) -> Result<Message, Refusal> {
        let key = message.routing_key();
        let funnel_name;
        let way = match target {
            Target::Exchange { name, key: None } => Way::Through(name),
            Target::Exchange { name, key: Some(key) } => {
                Way::Rekeyed { exchange: name, key, keeps_old: false }
            }
            Target::Queue(queue) => {
                match (self.needs_funnel(queue, message), self.names.is_taken(key)) {
                    (true, _) if self.funnels.get(queue) != Some(&false) => {
                        funnel_name = funnel(queue);
                        Way::Funnel(&funnel_name)
                    }
                    _ if key == queue.as_str().as_bytes() => Way::Through(""),
                    (true, true) if self.intake(queue.as_str())?.rules.is_some() => {
                        let why = format!(
                            "'{queue}' dead-letters by routing key, and to keep this one qx needs permission to declare and use exchanges named qx.to.*"
                        );
                        return Err(Refusal::OfMessage(why));
                    }
                    (_, true) => {
                        let keeps_old = key != self.source.as_bytes();
                        self.changes.insert(if keeps_old {
                            Change::RoutingKey
                        } else {
                            Change::Readdressed
                        });
                        Way::Rekeyed { exchange: "", key: queue.as_str(), keeps_old }
                    }
                    (_, false) => Way::Blind(queue.as_str()),
                }
            }
        };
        let copy = address::copy(message, way, &self.session.endpoint.login.user, |change| {
            _ = self.changes.insert(change)
        });
        copy.map_err(|error| Refusal::OfMessage(error.to_string()))
    }

    fn address_one(&mut self, target: &Target, message: &Message) -> Result<Addressed, Refusal> {
        let routed;
        let queues: Vec<_> = match target {
            Target::Queue(queue) => vec![queue.as_str()],
            Target::Exchange { .. } => {
                routed = self.reached_by(target, message);
                routed.iter().map(String::as_str).collect()
            }
        };
        if matches!(target, Target::Exchange { .. })
            && self.exchange(target.exchange())?
            && queues.is_empty()
        {
            return Err(Refusal::OfMessage(format!("{target} routes it to no queue")));
        }
        if self.minds_limits
            && message
                .properties()
                .expiration
                .is_some_and(|ttl| ttl.iter().all(|digit| *digit == b'0'))
        {
            return Err(Refusal::OfMessage(
                "its expiration is 0, so it would be dropped on arrival".into(),
            ));
        }
        let earlier_changes = self.changes.clone();
        let copy = self.copy(target, message);
        if let Err(refusal) = self.check_capacity(target, &queues, copy.as_ref().unwrap_or(message))
        {
            self.changes = earlier_changes;
            return Err(refusal);
        }
        let message = copy?;
        let return_meaning = self.classify_return(target, &message);
        let is_unbounded = match target {
            Target::Queue(queue) => self
                .intake(queue.as_str())
                .is_ok_and(|intake| intake.rules.is_some() && !intake.is_bounded()),
            Target::Exchange { .. } => false,
        };
        let land = |queue: &str| {
            let name = self.intakes.get_key_value(queue)?.0.clone();
            let is_delayed = return_meaning == ReturnMeaning::Delayed;
            Some((name, self.intake(queue).ok()?.admit(&message, is_delayed)))
        };
        let lands_in = queues.into_iter().filter_map(land).collect();
        Ok(Addressed { message, lands_in, return_meaning, is_unbounded })
    }

    fn check_capacity(
        &mut self,
        target: &Target,
        queues: &[&str],
        copy: &Message,
    ) -> Result<(), Refusal> {
        let minds_limits = self.minds_limits;
        for queue in queues {
            let intake = self.intake(queue)?;
            let size = intake.compute_stored_size(copy);
            if let Some(objection) = intake.objection(size).filter(|_| minds_limits) {
                return Err(match target {
                    Target::Queue(_) => Refusal::OfDestination(objection),
                    Target::Exchange { .. } => Refusal::OfMessage(objection),
                });
            }
        }
        Ok(())
    }

    fn classify_return(&self, target: &Target, copy: &Message) -> ReturnMeaning {
        let (exchange, key) = (target.exchange(), copy.routing_key());
        if exchange.is_empty() || !routing::requests_delay(copy.headers()) {
            ReturnMeaning::Unroutable
        } else if self.exchange(exchange) != Ok(true) {
            ReturnMeaning::Unknown
        } else if self.topology.reaches_delayed_exchange(exchange, key, copy.headers()) {
            ReturnMeaning::Delayed
        } else {
            ReturnMeaning::Unroutable
        }
    }

    /// Removes the exchanges that it declared.
    pub async fn finish(&mut self) {
        for (queue, _) in self.funnels.drain() {
            _ = async {
                self.session
                    .amqp
                    .channel()
                    .await?
                    .0
                    .unbind(&queue, &funnel(&queue), &self.funnel_key, &Default::default())
                    .await
            }
            .await;
        }
    }
}

/// The same on every run, so that crashes leave at most one behind.
fn funnel(queue: &QueueName) -> String {
    format!("qx.to.{:016x}", xxhash_rust::xxh3::xxh3_64(queue.as_str().as_bytes()))
}
