//! Gathers parcels into windows and addresses them, while the window before is on its way.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::archive::journal::Copies;
use crate::message::Message;
use crate::ops::send::{Addressed, Dispatcher, Refusal, Target};

const WINDOW_BYTES: u64 = 8 << 20;
/// A window goes part full after a gap this long, since the look may be waiting for its acks.
const PATIENCE: Duration = Duration::from_millis(100);
/// With two on their way, the broker has the next to work on while it confirms one.
pub(super) const IN_FLIGHT: usize = 2;
/// Those, and one being loaded.
pub(super) const TURNS: u32 = IN_FLIGHT as u32 + 1;

pub struct Parcel {
    /// Its number in the journal entry.
    pub item: u64,
    /// Its original's position in the hold, and in the look that the user confirmed.
    pub held_at: u64,
    pub seen_at: Option<u64>,
    /// The number of its target.
    pub destination: u32,
    pub message: Message,
}

pub(super) struct Window<'a> {
    pub parcels: Vec<Parcel>,
    /// For each parcel, if they go anywhere.
    pub addressed: Vec<Result<Addressed, Refusal>>,
    pub copies: Vec<Copies>,
    /// Kept until it has been answered for.
    pub _turn: SemaphorePermit<'a>,
    /// Kept until it has been settled.
    pub room: SemaphorePermit<'a>,
}

pub(super) struct Loader<'a> {
    /// `None` sends nowhere.
    pub targets: Vec<Option<Target>>,
    pub dispatcher: Option<Dispatcher<'a>>,
    /// Messages a second.
    pub rate: Option<f64>,
    pub window_len: usize,
    /// A limit that doubles with each window, so that the destination gets work early.
    pub ramp: usize,
    pub next_window: Instant,
    pub cancel: &'a CancellationToken,
}

impl Loader<'_> {
    /// Asks now what the first window would wait for. The broker is slow to answer during a look.
    pub async fn prepare(&mut self) {
        if let Some(dispatcher) = &mut self.dispatcher {
            dispatcher.prepare(self.targets.iter().flatten()).await;
        }
    }

    /// Until `windows` is closed. Dropping `parcels` then ends a look that is still reading.
    pub async fn run<'t>(
        &mut self,
        mut parcels: impl Stream<Item = io::Result<Parcel>> + Unpin,
        turns: &'t Semaphore,
        room: &'t Semaphore,
        windows: mpsc::UnboundedSender<Window<'t>>,
    ) -> io::Result<()> {
        loop {
            // A queue's room can only be counted once the copies before have arrived.
            let is_bounded = self.dispatcher.as_ref().is_some_and(Dispatcher::has_bounded_queue);
            let gather = async {
                let turn = turns.acquire_many(if is_bounded { TURNS } else { 1 }).await;
                // The window before has just been queued for the socket, and must not wait for this one.
                tokio::task::yield_now().await;
                let parcels = self.gather(&mut parcels).await?;
                // Nothing may hold it up between the count and the publish.
                let room = room.acquire_many(parcels.len() as u32).await;
                io::Result::Ok((parcels, turn, room))
            };
            let (parcels, turn, room) = tokio::select! {
                biased;
                () = windows.closed() => return Ok(()),
                gathered = gather => gathered?,
            };
            let (false, Ok(_turn), Ok(room)) = (parcels.is_empty(), turn, room) else {
                return Ok(());
            };
            let addressed = self.address(&parcels).await;
            _ = windows.send(Window {
                copies: copies(&parcels, &addressed),
                parcels,
                addressed,
                _turn,
                room,
            });
        }
    }

    /// Returns when it is due.
    async fn gather(
        &mut self,
        parcels: &mut (impl Stream<Item = io::Result<Parcel>> + Unpin),
    ) -> io::Result<Vec<Parcel>> {
        let usual = self.window_len.min(self.ramp);
        self.ramp = self.ramp.saturating_mul(2);
        let most = self.rate.map_or(usual, |rate| ((rate / 10.0) as usize).clamp(1, usual));
        let (mut window, mut bytes) = (Vec::new(), 0);
        while window.len() < most && bytes < WINDOW_BYTES {
            let next = match parcels.next().now_or_never() {
                Some(next) => next,
                None if window.is_empty() => parcels.next().await,
                None => timeout(PATIENCE, parcels.next()).await.unwrap_or(None),
            };
            let Some(parcel) = next.transpose()? else { break };
            bytes += parcel.message.footprint();
            window.push(parcel);
        }
        if let Some(rate) = self.rate.filter(|_| !window.is_empty()) {
            self.cancel.run_until_cancelled(sleep_until(self.next_window)).await;
            // Time that a stall lost is not made up in a burst.
            self.next_window = self.next_window.max(Instant::now() - Duration::from_millis(100))
                + Duration::from_secs_f64(window.len() as f64 / rate);
        }
        Ok(window)
    }

    async fn address(&mut self, parcels: &[Parcel]) -> Vec<Result<Addressed, Refusal>> {
        let Some(dispatcher) = &mut self.dispatcher else { return Vec::new() };
        let targeted = parcels.iter().filter_map(|parcel| {
            Some((self.targets[parcel.destination as usize].as_ref()?, &parcel.message))
        });
        dispatcher.address(&targeted.collect::<Vec<_>>()).await
    }
}

fn copies(window: &[Parcel], addressed: &[Result<Addressed, Refusal>]) -> Vec<Copies> {
    let mut by_queue = BTreeMap::<&Arc<str>, Copies>::new();
    for (parcel, copy) in window
        .iter()
        .zip(addressed)
        .filter_map(|(parcel, copy)| Some((parcel, copy.as_ref().ok()?)))
    {
        let fingerprint = copy.message.compute_republish_fingerprint();
        for (queue, after) in &copy.lands_in {
            let copies = by_queue.entry(queue).or_insert_with(|| Copies {
                queue: queue.to_string(),
                after: *after,
                ..Copies::default()
            });
            copies.items.push(parcel.item);
            _ = write!(copies.fingerprints, "{fingerprint}");
        }
    }
    by_queue.into_values().collect()
}
