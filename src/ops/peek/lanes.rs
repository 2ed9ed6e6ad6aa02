//! The channels that hold a look's messages.
//!
//! For each ack, a broker's channel walks all the messages that it holds before that one. So a look
//! that removes many messages from among many others fills several channels, one after the other.

use futures_util::future::try_join_all;

use crate::broker::amqp::{AmqpError, Channel, Inbox};
use crate::ops::Session;

const SHORTEST: u64 = 2048;
const MOST: u64 = 512;
/// The walk past this many, removed times kept, takes less time than more channels would.
const SHORT_WALK: u64 = 4_000_000;
/// As much as each message read may add to it, so that the time grows no faster than the look.
const WALK_A_MESSAGE: u64 = SHORTEST / 4;

pub struct Lanes {
    first: Channel,
    rest: Vec<Channel>,
    /// How many messages each takes. The last one takes any number.
    len: u64,
}

/// How many lanes, and how long, for a look at `depth` messages that removes `removed` of them.
fn layout(depth: u64, removed: u64, most: u64) -> (u64, u64) {
    let walk = removed.saturating_mul(depth.saturating_sub(removed));
    let wanted = if walk <= SHORT_WALK { 1 } else { (walk / depth).div_ceil(WALK_A_MESSAGE) };
    let len = depth.div_ceil(wanted.clamp(1, most)).max(SHORTEST);
    (depth.div_ceil(len).max(1), len)
}

/// A login's limit is shared with the applications that use it, so there qx takes no more.
async fn most_allowed(session: &Session) -> u64 {
    match &session.management {
        Ok(api) if api.limits_channels_of(&session.endpoint.login.user).await => 1,
        _ => (u64::from(session.amqp.most_channels()) / 4).clamp(1, MOST),
    }
}

impl Lanes {
    /// All are opened before any message is taken, since a broker may refuse one by disconnecting.
    /// The inboxes are those of the lanes after `first`.
    pub async fn open(
        session: &Session,
        first: Channel,
        depth: u64,
        removed: u64,
    ) -> Result<(Self, Vec<Inbox>), AmqpError> {
        let most = if layout(depth, removed, MOST).0 > 1 { most_allowed(session).await } else { 1 };
        let (count, len) = layout(depth, removed, most);
        let (rest, inboxes) =
            try_join_all((1..count).map(|_| session.amqp.channel())).await?.into_iter().unzip();
        Ok((Self { first, rest, len }, inboxes))
    }

    pub fn one(first: Channel) -> Self {
        Self { first, rest: Vec::new(), len: u64::MAX }
    }

    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        std::iter::once(&self.first).chain(&self.rest)
    }

    pub fn channel(&self, lane: usize) -> &Channel {
        lane.checked_sub(1).and_then(|index| self.rest.get(index)).unwrap_or(&self.first)
    }

    /// The lane of the message at `position`, which counts from 1.
    pub fn of(&self, position: u64) -> usize {
        (position.saturating_sub(1) / self.len).min(self.rest.len() as u64) as usize
    }

    /// Its lane, and its delivery tag there.
    pub fn tag(&self, position: u64) -> (usize, u64) {
        let lane = self.of(position);
        (lane, position - self.start(lane))
    }

    /// How many messages the lanes before it take.
    pub fn start(&self, lane: usize) -> u64 {
        lane as u64 * self.len
    }

    /// The last position that it can take.
    pub fn end(&self, lane: usize) -> u64 {
        if lane < self.rest.len() { self.start(lane + 1) } else { u64::MAX }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_among_many_take_more_channels() {
        let cases = [
            (1_000_000, 0, 1),
            (1_000_000, 1, 1),
            (50_000, 50_000, 1),
            (50_000, u64::MAX, 1),
            (3000, 1500, 1),
            (12_000, 6000, 6),
            (100_000, 50_000, 49),
            (1_000_000, 500_000, 489),
            (1_000_000, 10_000, 20),
            (10_000_000, 5_000_000, 512),
            (10_000_000, 5, 1),
            (0, 0, 1),
        ];
        for (depth, removed, lanes) in cases {
            assert_eq!(layout(depth, removed, MOST).0, lanes, "{removed} of {depth}");
        }
    }
}
