//! Risks as values. Consent covers the risk that was shown, and no other.

use std::collections::BTreeSet;
use std::fmt;

/// The names are a public contract: `--accept-risk=NAME` takes them.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum RiskKind {
    /// A requeue or a crash could take a message past its delivery limit.
    DeliveryLimit,
    /// A peek would leave a message less than half of its delivery limit.
    RetryBudget,
    /// The queue delays every requeued message.
    DelayedRetry,
    /// The unacked messages would exceed the broker memory budget.
    BrokerMemory,
    /// The destination may expire or evict messages.
    DestinationLimits,
    JournalSize,
    /// A journal entry that is less than a day old would be evicted.
    JournalEviction,
    /// Consumers hold messages that cannot be saved.
    Consumers,
    /// Messages can arrive between the last check and the delete.
    Publishers,
    /// The queue has messages that AMQP 0-9-1 does not deliver.
    HiddenMessages,
    /// Dead letters would have no route.
    DeadLetterRoute,
    Policy,
    Shovel,
    /// A vhost or a connection takes messages with it.
    MessageLoss,
    OwnLogin,
    /// The journal entry may belong to another broker.
    OtherBroker,
    IdenticalMessages,
    Tap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Risk {
    pub kind: RiskKind,
    /// With `kind`, identifies the risk: a queue or another object, and the cause if there are several.
    pub subject: String,
    /// Starts in lower case. May contain counts, so it is not part of the identity.
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AcceptedRisks {
    accepts_all: bool,
    kinds: BTreeSet<RiskKind>,
    risks: BTreeSet<(RiskKind, String)>,
}

impl Risk {
    pub fn new(kind: RiskKind, subject: impl ToString, text: impl Into<String>) -> Self {
        Self { kind, subject: subject.to_string(), text: text.into() }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl AcceptedRisks {
    pub fn all() -> Self {
        Self { accepts_all: true, ..Self::default() }
    }

    pub fn from_kinds(kinds: impl IntoIterator<Item = RiskKind>) -> Self {
        Self { kinds: kinds.into_iter().collect(), ..Self::default() }
    }

    pub fn accept(&mut self, risk: &Risk) {
        self.risks.insert((risk.kind, risk.subject.clone()));
    }

    pub fn covers(&self, kind: RiskKind, subject: &str) -> bool {
        self.accepts_all
            || self.kinds.contains(&kind)
            || self.risks.contains(&(kind, subject.to_owned()))
    }

    pub fn contains(&self, risk: &Risk) -> bool {
        self.covers(risk.kind, &risk.subject)
    }

    pub fn find_unaccepted<'a>(&self, risks: &'a [Risk]) -> Option<&'a Risk> {
        risks.iter().find(|risk| !self.contains(risk))
    }
}

#[cfg(test)]
#[test]
fn accepting_a_risk_covers_no_other_kind_or_subject() {
    let mut accepted = AcceptedRisks::default();
    accepted.accept(&Risk::new(RiskKind::Consumers, "a", "it has 1 consumer"));
    assert!(accepted.contains(&Risk::new(RiskKind::Consumers, "a", "it has 2 consumers")));
    assert!(!accepted.covers(RiskKind::Consumers, "b"));
    assert!(!accepted.covers(RiskKind::DeliveryLimit, "a"));

    let by_kind = AcceptedRisks::from_kinds([RiskKind::Consumers]);
    assert!(by_kind.covers(RiskKind::Consumers, "b"));
    assert!(!by_kind.covers(RiskKind::Publishers, "b"));
}
