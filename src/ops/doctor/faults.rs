//! What can be wrong with a broker, and what to tell someone who finds it so.

use crate::ops::Level;

/// The most harmful first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    NodeDown,
    Partition,
    Alarm,
    NoMajority,
    QueueDown,
    Blocked,
    Poison,
    Stuck,
    NoConsumer,
    Full,
    Outpaced,
    DeadLettersFilling,
    Unroutable,
    Hoarding,
    Churn,
    DeadLetterExchangeMissing,
    DeadLettersUnrouted,
    LimitWithoutDeadLetters,
    AutoAck,
    NonDurableBacklog,
    Backlog,
    DefaultLimit,
}

pub struct About {
    pub kind: &'static str,
    pub level: Level,
    pub explanation: &'static str,
    pub next_step: &'static str,
}

impl Fault {
    pub fn about(self) -> About {
        let (kind, level, explanation, next_step) = match self {
            Self::NodeDown => (
                "node_down",
                Level::Error,
                "The node is not running. Its classic queues can't be reached, and quorum queues have one member fewer.",
                "Start the node, or see why it stopped in its log.",
            ),
            Self::Partition => (
                "partition",
                Level::Error,
                "The cluster is split, and each side may be taking messages that the other doesn't have.",
                "Mend the network, then restart the nodes of one side.",
            ),
            Self::Alarm => (
                "alarm",
                Level::Error,
                "The broker blocks every publisher, on every node, until the alarm clears.",
                "Free memory or disk, or drain the largest queues.",
            ),
            Self::NoMajority => (
                "no_majority",
                Level::Error,
                "A quorum queue without a majority of its members takes and delivers nothing.",
                "Bring its members' nodes back.",
            ),
            Self::QueueDown => (
                "queue_down",
                Level::Error,
                "The queue is not running, so it takes and delivers nothing.",
                "Check its node.",
            ),
            Self::Blocked => (
                "blocked_connection",
                Level::Error,
                "The connection published during an alarm. The broker reads nothing more from it, acks included, until the alarm clears.",
                "Clear the alarm.",
            ),
            Self::Poison => (
                "poison_loop",
                Level::Error,
                "A poison loop: a consumer fails on a message and requeues it, and it is redelivered at once, again and again.",
                "Stop its consumers, which hide the message from a look; then read the queue and move it. A delivery limit with a dead-letter exchange prevents this.",
            ),
            Self::Stuck => (
                "stuck_consumer",
                Level::Error,
                "A consumer holds unacked messages and is not acking. Nobody else gets them until it acks or its connection closes.",
                "See who holds them; closing that connection requeues them.",
            ),
            Self::NoConsumer => (
                "no_consumer",
                Level::Warning,
                "The queue is growing, and has no consumer.",
                "Start its consumer, or remove the bindings if nothing needs it.",
            ),
            Self::Full => (
                "queue_full",
                Level::Warning,
                "The queue is at its max-length. Each new message is refused, or pushes the oldest out.",
                "Drain it, or raise the limit by a policy.",
            ),
            Self::Outpaced => (
                "consumers_outpaced",
                Level::Warning,
                "Publishers are outpacing the consumers, so the backlog grows.",
                "See how the consumers share the work, and add more.",
            ),
            Self::DeadLettersFilling => (
                "dead_letters_filling",
                Level::Warning,
                "This dead-letter queue is filling: messages are failing or expiring elsewhere right now.",
                "Read it and group its messages by error.",
            ),
            Self::Unroutable => (
                "unroutable_publishes",
                Level::Warning,
                "Unroutable messages match no binding. The broker drops them, or returns them to a publisher that asked for that.",
                "Check the bindings against the publishers' routing keys, or set an alternate exchange.",
            ),
            Self::Hoarding => (
                "prefetch_hoarding",
                Level::Warning,
                "An unlimited or huge prefetch lets one consumer hoard the work. The queue looks empty, and other workers can't help.",
                "Set a prefetch of 10 to 100 in the consumer.",
            ),
            Self::Churn => (
                "connection_churn",
                Level::Warning,
                "Connection churn: clients open a connection for each piece of work, or are in a crash loop. Each one costs the broker a handshake.",
                "Find the client, and have it keep its connection open.",
            ),
            Self::DeadLetterExchangeMissing => (
                "dead_letter_exchange_missing",
                Level::Warning,
                "The dead-letter exchange is missing, so rejected and expired messages are silently dropped.",
                "Create the exchange, and bind a queue to it.",
            ),
            Self::DeadLettersUnrouted => (
                "dead_letters_route_nowhere",
                Level::Warning,
                "The dead-letter exchange routes nowhere for this queue, so rejected and expired messages are silently dropped.",
                "Bind a queue to the dead-letter exchange, with the key that dead letters have.",
            ),
            Self::LimitWithoutDeadLetters => (
                "delivery_limit_without_dead_letters",
                Level::Warning,
                "With a delivery limit and no dead-letter exchange, a message that is returned too often is silently dropped.",
                "Set a dead-letter exchange by a policy.",
            ),
            Self::AutoAck => (
                "auto_ack",
                Level::Warning,
                "An auto-ack consumer's messages leave the queue when they are sent. The queue looks empty while work sits in the consumer's buffer, and a crash loses it.",
                "Have the consumer ack each message, with a prefetch.",
            ),
            Self::NonDurableBacklog => (
                "non_durable_backlog",
                Level::Warning,
                "The queue is not durable, so a restart of its node loses this backlog.",
                "Drain it, or move its messages to a durable queue.",
            ),
            Self::Backlog => (
                "backlog",
                Level::Info,
                "A static backlog: messages are waiting, but no more are piling up.",
                "Read the queue to see what they are.",
            ),
            Self::DefaultLimit => (
                "default_delivery_limit",
                Level::Info,
                "From RabbitMQ 4.0 a quorum queue drops a message that is returned more than 20 times, unless it has a dead-letter exchange.",
                "Set a dead-letter exchange by a policy.",
            ),
        };
        About { kind, level, explanation, next_step }
    }
}
