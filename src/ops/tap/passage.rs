//! Tells the watched exchange's messages from others. A tap is also bound to the exchanges further on,
//! and those get messages from elsewhere too.

use std::time::{Duration, Instant};

use crate::broker::management::{Management, Policy};
use crate::message::Message;
use crate::ops::routing::Topology;

const STALE_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Passage<'a> {
    api: Option<&'a Management>,
    watched: &'a str,
    policies: &'a [Policy],
    topology: Topology,
    learned: Instant,
}

impl<'a> Passage<'a> {
    pub fn new(api: Option<&'a Management>, watched: &'a str, policies: &'a [Policy]) -> Self {
        Self { api, watched, policies, topology: Topology::default(), learned: Instant::now() }
    }

    /// In doubt, says that it did.
    pub async fn went_through(&mut self, message: &Message) -> bool {
        let entry = String::from_utf8_lossy(message.exchange());
        let Some(api) = self.api.filter(|_| entry != self.watched) else { return true };
        if self.learned.elapsed() > STALE_AFTER {
            (self.topology, self.learned) = (Topology::default(), Instant::now());
        }
        for exchange in [self.watched, &entry] {
            if self.topology.learn(api, exchange, self.policies).await.is_err() {
                self.api = None;
                return true;
            }
        }
        let hops = || self.topology.hops(&entry, message.routing_key(), message.headers());
        self.topology.get(self.watched).is_none_or(|router| router.onward().next().is_none())
            || hops().iter().any(|hop| !hop.is_queue && hop.to == self.watched)
    }
}
