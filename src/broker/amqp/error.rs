use std::io;

/// The broker's reason for closing a channel or a connection.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct Rejection {
    pub code: u16,
    pub text: String,
}

impl Rejection {
    pub const ACCESS_REFUSED: u16 = 403;
    pub const NOT_FOUND: u16 = 404;
    pub const RESOURCE_LOCKED: u16 = 405;
    pub const PRECONDITION_FAILED: u16 = 406;
    pub const NOT_ALLOWED: u16 = 530;
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AmqpError {
    #[error("the broker said: {0}")]
    Rejected(Rejection),
    #[error("the connection to the broker was lost ({0})")]
    Lost(String),
    #[error("qx cut its connection to the broker")]
    Severed,
    #[error("the broker delivered more than qx had asked for")]
    OutOfTurn,
    #[error(
        "the queue requeued the unacked messages by itself, as it does after a network partition"
    )]
    Requeued,
    #[error("the broker stopped answering")]
    Silent,
    #[error("the broker ended the read: the queue was deleted, or its node went down")]
    Cancelled,
}

impl AmqpError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Rejected(rejection) => Some(rejection.code),
            _ => None,
        }
    }

    /// The broker gives this the same code as a missing permission.
    pub fn is_exclusive_use(&self) -> bool {
        matches!(self, Self::Rejected(Rejection { code: Rejection::ACCESS_REFUSED, text })
            if text.ends_with("in exclusive use"))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("connection refused by {address}: is RabbitMQ running there, and is the port right?")]
    Refused { address: String },
    #[error("can't reach {address}: {cause}")]
    Unreachable { address: String, cause: io::Error },
    #[error("timed out: {address} did not answer. Check the host, the port and any firewall")]
    TimedOut { address: String },
    #[error(
        "wrong port? {address} is open but does not speak AMQP. RabbitMQ's AMQP port is usually \
         5672 (5671 for amqps); 15672 is its management port"
    )]
    NotAmqp { address: String },
    #[error("TLS with {address} failed: {cause}")]
    Tls { address: String, cause: String },
    #[error("ssh to {bastion} failed: {cause}")]
    Ssh { bastion: String, cause: String },
    #[error(
        "user '{user}' has no password; set a password_command or, for the broker that qx starts on, QX_PASSWORD"
    )]
    NoPassword { user: String },
    #[error("{0}")]
    Secret(String),
    #[error("the broker refused the {0}")]
    Credential(&'static str),
    #[error("no node answered: {}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    AllFailed(Vec<Self>),
    #[error("login refused for user '{user}': wrong user name or password{}",
        if user == "guest" { " (guest may only log in from the broker's own host)" } else { "" })]
    Login { user: String },
    #[error("no such vhost: '{vhost}'")]
    NoVhost { vhost: String },
    #[error("user '{user}' has no permissions in vhost '{vhost}'")]
    VhostDenied { user: String, vhost: String },
    #[error(transparent)]
    Other(AmqpError),
}

impl ConnectError {
    /// Whether trying again, here or on another node, would only get the login locked out.
    pub fn is_about_the_login(&self) -> bool {
        matches!(self, Self::Login { .. } | Self::NoPassword { .. } | Self::VhostDenied { .. })
    }
}
