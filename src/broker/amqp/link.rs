//! What a connection's transport, the connection and its channels share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::inbound::Event;
use super::{AmqpError, Arrival, Rejection, ServerInfo};

/// How long the broker may say nothing but heartbeats while qx waits for an answer.
const PATIENCE: Duration = Duration::from_secs(45);

pub struct Link {
    outbound: mpsc::UnboundedSender<Bytes>,
    routes: Mutex<HashMap<u16, Route, fnv::FnvBuildHasher>>,
    frames_received: AtomicU64,
    failure: OnceLock<AmqpError>,
    pub ended: CancellationToken,
    pub server: OnceLock<ServerInfo>,
    /// The alarm that blocks this connection, if one does.
    pub blocked: watch::Sender<Option<String>>,
}

/// Unbounded, so that a full inbox can never hold up the reply that its owner waits for. It stays
/// short all the same: the transport shares a thread with its readers and yields after each read.
pub struct Route {
    pub arrivals: mpsc::UnboundedSender<Arrival>,
    pub rejection: Arc<OnceLock<Rejection>>,
}

impl Link {
    pub fn new(outbound: mpsc::UnboundedSender<Bytes>) -> Self {
        Self {
            outbound,
            routes: Mutex::default(),
            frames_received: AtomicU64::new(0),
            failure: OnceLock::new(),
            ended: CancellationToken::new(),
            server: OnceLock::new(),
            blocked: watch::Sender::new(None),
        }
    }

    /// Queues whole frames. If the connection has ended, the next wait reports it.
    pub fn send(&self, frames: impl Into<Bytes>) {
        _ = self.outbound.send(frames.into());
    }

    pub fn route(&self, channel: u16, route: Route) {
        if !self.ended.is_cancelled() {
            self.routes().insert(channel, route);
        }
    }

    pub fn dispatch(&self, channel: u16, event: Event) {
        match event {
            Event::Started(server) => _ = self.server.set(server),
            Event::Blocked(reason) => _ = self.blocked.send_replace(reason),
            Event::Arrived(arrival) => {
                if let Some(route) = self.routes().get(&channel) {
                    _ = route.arrivals.send(arrival);
                }
            }
            Event::Closed(rejection) if channel == 0 => self.end(AmqpError::Rejected(rejection)),
            Event::Closed(rejection) => {
                if let Some(route) = self.routes().remove(&channel) {
                    _ = route.rejection.set(rejection);
                }
            }
        }
    }

    /// Closes the socket, at which the broker takes back whatever this connection holds.
    pub fn end(&self, cause: AmqpError) {
        _ = self.failure.set(cause);
        self.ended.cancel();
        self.routes().clear();
    }

    pub fn failure(&self) -> Option<AmqpError> {
        self.failure.get().cloned()
    }

    pub fn note_frame(&self) {
        self.frames_received.fetch_add(1, Ordering::Relaxed);
    }

    /// Waits for `answer` for as long as frames keep coming: it may be queued behind large messages.
    pub async fn wait_for<T>(&self, answer: impl Future<Output = T>) -> Result<T, AmqpError> {
        let mut answer = std::pin::pin!(answer);
        loop {
            let before = self.frames_received.load(Ordering::Relaxed);
            tokio::select! {
                biased;
                answer = &mut answer => return Ok(answer),
                () = self.ended.cancelled() => return Err(self.failure().unwrap_or(AmqpError::Silent)),
                () = tokio::time::sleep(PATIENCE) => {}
            }
            if self.frames_received.load(Ordering::Relaxed) == before {
                self.end(AmqpError::Silent);
            }
        }
    }

    fn routes(&self) -> MutexGuard<'_, HashMap<u16, Route, fnv::FnvBuildHasher>> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
