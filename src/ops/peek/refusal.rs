use crate::broker::QueueName;
use crate::broker::management::Consumer;
use crate::display::counted;
use crate::ops::send::PublishError;
use crate::ops::{Risk, RiskKind};

/// Why a look did not start. The faces add how to go on anyway.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it has {}, and exclusive mode reads only a queue that has none", counted(*consumers, "consumer"))]
    Busy { consumers: u64 },
    #[error(
        "this quorum queue delivers to a single active consumer, and has one; \
         nobody else can read it until that one stops"
    )]
    SingleActive,
    #[error("{0}")]
    Unsafe(Risk),
    /// Renewal avoids the risk.
    #[error("{0}")]
    NeedsRenewal(Risk),
}

/// Why a quorum queue could drop a message that qx has taken.
#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum DeliveryLimitRisk {
    #[error("without the management API qx can't learn this one's delivery limit")]
    LimitUnknown,
    #[error(
        "this one's delivery limit allows no return at all, so a crash during the peek would drop them"
    )]
    NoReturnAllowed,
    #[error(
        "this one's delivery limit is 1, and in a cluster a crash of qx's node during the peek counts as two deliveries"
    )]
    NoCrashAllowed,
    #[error("qx could not republish them: {0}")]
    CannotPublish(PublishError),
    #[error("qx could not republish them: the queue is full")]
    Full,
    #[error("qx could not save them first: {0}")]
    NoJournal(String),
    #[error("the last peek left {} that could not be renewed on their last delivery", counted(*.0, "message"))]
    Stranded(u64),
    #[error(
        "the last peek was aborted, and another abort would drop messages that qx never receives"
    )]
    Aborted,
    #[error(
        "qx does not know how this broker counts deliveries against the queue's delivery limit"
    )]
    UnrecognizedBroker,
}

impl DeliveryLimitRisk {
    pub fn to_risk(&self, queue: &QueueName) -> Risk {
        let cause: &str = self.into();
        let text = format!(
            "a requeue can take this queue's messages past their delivery limit, and {self}"
        );
        Risk::new(RiskKind::DeliveryLimit, format!("{queue}: {cause}"), text)
    }
}

/// A line for each, for the first few.
pub fn describe_consumers(consumers: &[Consumer]) -> Vec<String> {
    const NAMED_AT_MOST: usize = 5;
    let describe = |consumer: &Consumer| {
        let address = consumer.connection.as_deref().map(crate::broker::client_address);
        let parts = [
            consumer.client_name.clone(),
            consumer.user.as_ref().map(|user| format!("user {user}")),
            address.map(|address| format!("from {address}")),
            Some(format!("tag {}", consumer.tag)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    };
    let more = consumers.len().checked_sub(NAMED_AT_MOST).filter(|&more| more > 0);
    let named = consumers.iter().take(NAMED_AT_MOST).map(describe);
    named.chain(more.map(|more| format!("and {more} more"))).collect()
}
