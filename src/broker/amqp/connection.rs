use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lapin::uri::{AMQPAuthority, AMQPQueryString, AMQPUri, AMQPUserInfo, SASLMechanism};
use lapin::{AsyncTcpStream, ConnectionProperties};
use secrecy::ExposeSecret;
use tokio::time::timeout;
use tokio_util::compat::TokioAsyncReadCompatExt;
use tokio_util::sync::CancellationToken;

use super::link::Link;
use super::transport::{self, HEARTBEAT_SECONDS, Transport};
use super::{AmqpError, Channel, ConnectError, Inbox, Rejection, lapin_runtime};
use crate::broker::Version;
use crate::config::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const DEFAULT_FRAME_MAX: usize = 128 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerInfo {
    pub product: String,
    pub version: String,
    pub cluster_name: String,
}

impl ServerInfo {
    /// Whether qx has rules for this product and version.
    pub fn is_recognized(&self) -> bool {
        self.product.contains("RabbitMQ")
            && Version::parse(&self.version).is_some_and(|version| version <= Version::NEWEST_KNOWN)
    }
}

/// Dropping it closes the socket, at which the broker takes back whatever it holds.
pub struct Connection {
    inner: lapin::Connection,
    link: EndOnDrop,
    pub server: ServerInfo,
    pub local_address: Option<SocketAddr>,
}

struct EndOnDrop(Arc<Link>);

impl EndOnDrop {
    fn close(&self) {
        self.0.end(AmqpError::Lost("qx closed it".into()));
    }
}

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.close();
    }
}

impl Connection {
    /// `name` is what the broker's operators see.
    pub async fn open(endpoint: &Endpoint, name: &str) -> Result<Self, ConnectError> {
        Self::open_after(endpoint, name, async {}).await.map(|(connection, ())| connection)
    }

    /// Logs in meanwhile, but the broker doesn't list the connection until `first` is done.
    pub async fn open_after<T>(
        endpoint: &Endpoint,
        name: &str,
        first: impl Future<Output = T>,
    ) -> Result<(Self, T), ConnectError> {
        let may_open = CancellationToken::new();
        let first = async {
            let _opens = may_open.drop_guard_ref();
            Ok(first.await)
        };
        tokio::try_join!(Self::shake_hands(endpoint, name, may_open.clone()), first)
    }

    async fn shake_hands(
        endpoint: &Endpoint,
        name: &str,
        may_open: CancellationToken,
    ) -> Result<Self, ConnectError> {
        let timed_out = |_| ConnectError::TimedOut { address: endpoint.address() };
        let Transport { link, lapin_side, local_address } =
            timeout(CONNECT_TIMEOUT, transport::open(endpoint, may_open))
                .await
                .map_err(timed_out)??;
        let link = EndOnDrop(link);

        let pipe = Mutex::new(Some(lapin_side));
        let take_pipe = async move |_, _| {
            let pipe = pipe.lock().ok().and_then(|mut pipe| pipe.take());
            let pipe = pipe.ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
            Ok(AsyncTcpStream::Plain(pipe.compat()))
        };
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let handshake = lapin::Connection::connector(
            uri(endpoint),
            lapin_runtime::current(),
            take_pipe,
            properties,
        );
        let outcome =
            timeout(CONNECT_TIMEOUT, link.0.wait_for(handshake)).await.map_err(timed_out)?;
        let server = link.0.server.get().cloned();
        match (outcome.and_then(|inner| inner.map_err(|error| explain(&link.0, &error))), server) {
            (Ok(inner), Some(server)) => Ok(Self { inner, link, server, local_address }),
            (Err(error), Some(_)) => Err(handshake_failure(error, endpoint)),
            // With TLS 1.3 a client certificate is refused only after the handshake.
            (Err(AmqpError::Lost(cause)), None) if cause.contains("certificate") => {
                Err(ConnectError::Tls { address: endpoint.address(), cause })
            }
            (_, None) => Err(ConnectError::NotAmqp { address: endpoint.address() }),
        }
    }

    pub async fn channel(&self) -> Result<(Channel, Inbox), AmqpError> {
        let link = &self.link.0;
        let opened = link.wait_for(self.inner.create_channel()).await?;
        let frame_max = match self.inner.configuration().frame_max() as usize {
            0 => DEFAULT_FRAME_MAX,
            negotiated => negotiated,
        };
        Ok(Channel::new(opened.map_err(|error| explain(link, &error))?, link.clone(), frame_max))
    }

    pub fn most_channels(&self) -> u16 {
        self.inner.configuration().channel_max()
    }

    pub fn is_open(&self) -> bool {
        !self.link.0.ended.is_cancelled()
    }

    /// Resolves, with the cause, once it has ended.
    pub async fn ended(&self) -> AmqpError {
        self.link.0.ended.cancelled().await;
        self.link.0.failure().unwrap_or(AmqpError::Silent)
    }

    /// Resolves, with the broker's reason, once an alarm blocks this connection.
    pub async fn blocked(&self) -> String {
        let mut blocked = self.link.0.blocked.subscribe();
        let reason = blocked.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_default()
    }

    /// Says goodbye, which spares the broker's log a warning.
    pub async fn close(&self) {
        _ = timeout(CLOSE_TIMEOUT, self.link.0.wait_for(self.inner.close(200, "OK".into()))).await;
        self.link.close();
    }

    /// For when a goodbye would have to wait.
    pub fn sever(&self) {
        self.link.0.end(AmqpError::Severed);
    }
}

fn uri(endpoint: &Endpoint) -> AMQPUri {
    let userinfo = AMQPUserInfo {
        username: endpoint.login.user.clone(),
        password: endpoint.login.password.expose_secret().into(),
    };
    AMQPUri {
        authority: AMQPAuthority { userinfo, ..AMQPAuthority::default() },
        vhost: endpoint.vhost.clone(),
        query: AMQPQueryString {
            heartbeat: Some(HEARTBEAT_SECONDS),
            auth_mechanism: endpoint.profile.external.then_some(SASLMechanism::External),
            ..AMQPQueryString::default()
        },
        ..AMQPUri::default()
    }
}

/// lapin only knows that its pipe closed; the link knows why.
pub(super) fn explain(link: &Link, error: &lapin::Error) -> AmqpError {
    link.failure().unwrap_or_else(|| AmqpError::Lost(error.to_string()))
}

fn handshake_failure(error: AmqpError, endpoint: &Endpoint) -> ConnectError {
    let (user, vhost) = (endpoint.login.user.clone(), endpoint.vhost.clone());
    let AmqpError::Rejected(Rejection { code, text }) = &error else {
        return ConnectError::Other(error);
    };
    match *code {
        Rejection::ACCESS_REFUSED if endpoint.profile.external => {
            ConnectError::Credential("certificate's user")
        }
        Rejection::ACCESS_REFUSED if !endpoint.profile.token_command.is_empty() => {
            ConnectError::Credential("token")
        }
        Rejection::ACCESS_REFUSED => ConnectError::Login { user },
        Rejection::NOT_ALLOWED if text.ends_with("not found") => ConnectError::NoVhost { vhost },
        Rejection::NOT_ALLOWED if text.ends_with(&format!("refused for user '{user}'")) => {
            ConnectError::VhostDenied { user, vhost }
        }
        _ => ConnectError::Other(error),
    }
}
