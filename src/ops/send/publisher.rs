//! A second connection, only for publishing: an alarm blocks a connection that publishes, and the
//! one that holds messages must stay free to give them back.

use tokio::sync::Mutex;

use crate::broker::amqp::{AmqpError, Channel, ConnectError, Connection, Rejection};
use crate::config::Endpoint;
use crate::message::{Message, Properties};

pub struct Publisher {
    pub(super) connection: Connection,
    trial_channel: Mutex<Option<Channel>>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PublishError {
    #[error("this login may not publish")]
    NotPermitted,
    #[error("this login's topic permissions refuse the routing key ({0})")]
    TopicNotPermitted(String),
    #[error("the broker is in alarm ({0})")]
    Alarm(String),
    #[error("{0}")]
    Failed(String),
}

impl From<AmqpError> for PublishError {
    fn from(error: AmqpError) -> Self {
        match error {
            AmqpError::Rejected(Rejection { code: Rejection::ACCESS_REFUSED, text }) => {
                if text.contains("access to topic") {
                    Self::TopicNotPermitted(text)
                } else {
                    Self::NotPermitted
                }
            }
            error => Self::Failed(error.to_string()),
        }
    }
}

impl From<ConnectError> for PublishError {
    fn from(error: ConnectError) -> Self {
        Self::Failed(format!("a second connection, for publishing, failed: {error}"))
    }
}

impl Publisher {
    pub async fn open(endpoint: &Endpoint) -> Result<Self, ConnectError> {
        let connection = Connection::open(endpoint, "qx publisher").await?;
        let mut publisher = Self { connection, trial_channel: Mutex::default() };
        publisher.trial_channel = publisher.open_trial_channel().await.ok().into();
        Ok(publisher)
    }

    async fn open_trial_channel(&self) -> Result<Channel, AmqpError> {
        let (channel, _) = self.connection.channel().await?;
        channel.start_transactions().await.map(|()| channel)
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    pub async fn close(&self) {
        self.connection.close().await;
    }

    /// Finds out whether a publish would work, as far as that does not depend on its routing key.
    pub async fn try_out(&self, exchange: &str) -> Result<(), PublishError> {
        match self.try_routing_keys(exchange, &[b"amq.qx-trial".to_vec()]).await {
            Err(PublishError::TopicNotPermitted(_)) => Ok(()),
            result => result,
        }
    }

    /// Finds out whether publishes with these keys would work, in a transaction that is rolled back.
    pub async fn try_routing_keys(
        &self,
        exchange: &str,
        keys: &[Vec<u8>],
    ) -> Result<(), PublishError> {
        let mut slot = self.trial_channel.lock().await;
        let channel = match slot.take() {
            Some(channel) => channel,
            None => self.open_trial_channel().await?,
        };
        let properties = Properties::default().encode();
        let create_trial =
            |key: &Vec<u8>| Message::new(exchange.as_bytes(), key, &properties, b"?").ok();
        channel.publish(&keys.iter().filter_map(create_trial).collect::<Vec<_>>());
        self.unless_blocked(channel.roll_back()).await?;
        *slot = Some(channel);
        Ok(())
    }

    pub(super) async fn unless_blocked<T>(
        &self,
        work: impl Future<Output = Result<T, AmqpError>>,
    ) -> Result<T, PublishError> {
        tokio::select! {
            biased;
            reason = self.connection.blocked() => {
                self.connection.sever();
                Err(PublishError::Alarm(reason))
            }
            result = work => Ok(result?),
        }
    }
}
