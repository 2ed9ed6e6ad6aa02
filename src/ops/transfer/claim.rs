//! Takes a change's messages out of their queue in rounds, each a look with a shipper beside it.

use std::io;
use std::num::NonZeroU64;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use super::arrival_guard::ArrivalGuard;
use super::picker::{Pick, Picked, Picker, Round, SizeLimit};
use super::single_read::HeldMessages;
use super::staging::{self, StagedItem};
use super::{ChangeError, Parcel, Shipper};
use crate::config::Top;
use crate::decode::Lens;
use crate::encode::replay;
use crate::message::Message;
use crate::ops::peek::{self, Look, Orders, PeekError, Remover, Request, Stop};
use crate::ops::send::Target;
use crate::ops::{Notice, Risk, RiskKind, Session, spool};
use crate::query::Placed;

/// A look that takes every message it reads holds no more than this, to spare the broker's memory.
const ROUND_MESSAGES: u64 = 50_000;
/// How long a throttled round holds its messages: well under any consumer timeout.
pub(super) const THROTTLED_ROUND_SECONDS: f64 = 0.5;
/// With no staging queue: well under the default consumer timeout of 30 minutes.
const UNSTAGED_ROUND_SECONDS: f64 = 300.0;

pub(super) enum Rewrite {
    Nothing,
    Revive(Arc<Lens>),
    /// Returns the message to publish, given the position at which the selected one was seen.
    Replace(Box<dyn FnMut(u64) -> io::Result<Message> + Send>),
}

pub(super) struct Claim<'a> {
    pub shipper: Shipper<'a>,
    pub pick: Pick,
    pub rewrite: Rewrite,
    /// Messages in the journal.
    pub saved: u64,
    /// Unless the user has accepted passing it.
    pub size_limit: Option<SizeLimit>,
    /// For a change that was planned from a count.
    pub arrival_guard: Option<ArrivalGuard>,
    /// While messages are being moved to a staging queue, the true destination of each.
    pub staged_items: Option<Vec<StagedItem>>,
    /// Marked messages up to this position have been searched for.
    searched_to: u64,
    is_staging_unavailable: bool,
}

impl Rewrite {
    pub fn apply(&mut self, row: &Placed, seen_at: Option<u64>) -> io::Result<Message> {
        match self {
            Self::Nothing => Ok(row.message.clone()),
            Self::Revive(lens) => replay::revived(&row.inspect(lens)).map_err(io::Error::other),
            Self::Replace(get_replacement) => get_replacement(seen_at.unwrap_or(row.position)),
        }
    }
}

impl<'a> Claim<'a> {
    pub fn new(shipper: Shipper<'a>, pick: Pick, rewrite: Rewrite) -> Self {
        Self {
            shipper,
            pick,
            rewrite,
            saved: 0,
            size_limit: None,
            arrival_guard: None,
            staged_items: None,
            searched_to: 0,
            is_staging_unavailable: false,
        }
    }

    pub async fn take_all(
        &mut self,
        session: &'a Session,
        request: &Request,
        cancel: &CancellationToken,
    ) -> Result<(), ChangeError> {
        self.take_from(session, request, None, cancel).await
    }

    /// With `held`, the messages are those of a read that has not requeued them yet.
    pub async fn take_from(
        &mut self,
        session: &'a Session,
        request: &Request,
        mut held: Option<HeldMessages<'_>>,
        cancel: &CancellationToken,
    ) -> Result<(), ChangeError> {
        let locks_queue = request.locks_queue && self.shipper.loader.rate.is_none();
        let request = &Request { locks_queue, reserved_deliveries: 0, ..request.clone() };
        while self.pick.wanted() > 0 && !self.shipper.has_stopped {
            if self.needs_staging(request, held.is_some()) {
                match staging::create_queue(session, &request.queue).await {
                    Ok(queue) => {
                        return Box::pin(staging::run(self, session, request, queue, held, cancel))
                            .await;
                    }
                    Err(cause) => {
                        self.is_staging_unavailable = true;
                        self.shipper.report.more.push(Notice::warning(format!(
                            "The messages stayed unacked during the throttle, as qx could not use a staging queue: {cause}."
                        )));
                    }
                }
            }
            if !self.run_round(session, request, held.take(), cancel).await? {
                break;
            }
        }
        Ok(())
    }

    /// Whether a throttle would otherwise hold messages for long, or read some again in each round.
    fn needs_staging(&self, request: &Request, is_held: bool) -> bool {
        let Some(rate) = self.shipper.loader.rate else { return false };
        let is_long = self.pick.wanted() as f64 > (rate * THROTTLED_ROUND_SECONDS).max(1.0);
        let is_head = match &self.pick {
            Pick::First { left, .. } => left.is_empty() && self.is_fifo(),
            Pick::Marked(marks) => {
                let last_position = marks.positions_after(0).last().copied().unwrap_or(0);
                self.plan_round(request).0.takes_all
                    && last_position.saturating_sub(self.shipper.report.done) <= marks.count()
            }
        };
        is_long && (is_held || !is_head) && !self.is_staging_unavailable
    }

    fn is_fifo(&self) -> bool {
        self.arrival_guard.as_ref().is_none_or(ArrivalGuard::is_fifo)
    }

    /// Returns false if another round would find no more.
    pub async fn run_round(
        &mut self,
        session: &Session,
        request: &Request,
        held: Option<HeldMessages<'_>>,
        cancel: &CancellationToken,
    ) -> Result<bool, ChangeError> {
        let (round, searched_to) = self.plan_round(request);
        self.searched_to = searched_to;
        let (was_held, done_before) = (held.is_some(), self.shipper.report.done);
        let (look, picked) = match held {
            Some(held) => {
                let round = Round { shift: 0, most: u64::MAX, overlaps: true, ..round };
                let HeldMessages { remover, rows } = held;
                self.ship_picked(round, remover, async |picker| rows.feed(picker).await).await
            }
            None => {
                // Nothing is unacked while the throttle waits.
                cancel.run_until_cancelled(sleep_until(self.shipper.loader.next_window)).await;
                self.read_and_ship(session, request, round, cancel).await
            }
        };
        self.saved += picked.count;
        let look = match look {
            Err(PeekError::Cancelled) => return Err(ChangeError::failed("cancelled")),
            look => look?,
        };
        self.shipper.demote_last_removals(look.voided_ack_count);
        let report = &mut self.shipper.report;
        report.is_troubled |= !look.is_sound();
        report.more.extend(look.side_effects());
        if let Some(guard) = &mut self.arrival_guard {
            guard.record_removed(report.done.saturating_sub(done_before));
        }
        match picked.failure {
            Some(too_big @ ChangeError::Risky(_)) => return Err(too_big),
            Some(failure) => self.shipper.stop(failure),
            None => {}
        }
        if let Some(why) = why_it_fell_short(&look) {
            return Err(ChangeError::Failed(why));
        }
        if was_held || look.voided_ack_count > 0 {
            return Ok(false);
        }
        if matches!(look.stop, Stop::BrokerMemory(_)) && picked.count == 0 {
            let text =
                "the remaining messages lie beyond the broker memory budget for unacked messages";
            return Err(ChangeError::Risky(Risk::new(
                RiskKind::BrokerMemory,
                &request.queue,
                text,
            )));
        }
        // A flow can end before its depth.
        if matches!(look.stop, Stop::Enough | Stop::BrokerMemory(_)) {
            self.searched_to = self.searched_to.min(round.shift.saturating_add(look.read));
        }
        let has_seen_all = match &self.pick {
            Pick::Marked(marks) => {
                look.stop == Stop::End && (round.shift == u64::MAX || !marks.has_passed_a_twin)
            }
            Pick::First { .. } => look.stop == Stop::End || picked.count == 0,
        };
        if has_seen_all && !self.shipper.has_stopped {
            self.shipper.report.gone = self.pick.wanted();
        }
        Ok(!has_seen_all)
    }

    /// Whether no copy can land in the source, where it would be read again or count against its limit.
    fn leads_away(&self, request: &Request) -> bool {
        let is_elsewhere =
            |target: &Target| matches!(target, Target::Queue(queue) if *queue != request.queue);
        self.shipper.loader.targets.iter().flatten().all(is_elsewhere)
    }

    /// The next round, and the position up to which it searches for marked messages.
    fn plan_round(&self, request: &Request) -> (Round, u64) {
        let seconds = if self.is_staging_unavailable {
            UNSTAGED_ROUND_SECONDS
        } else {
            THROTTLED_ROUND_SECONDS
        };
        let paced = self.shipper.loader.rate.map(|rate| ((rate * seconds) as u64).max(1));
        let (removed, fastest) = (self.shipper.report.done, paced.unwrap_or(u64::MAX));
        let mut searched_to = self.searched_to;
        let (depth, shift, most, takes_all) = match &self.pick {
            Pick::First { wanted, left } => {
                let left = left.values().sum::<u64>();
                let fixes_plan = self
                    .arrival_guard
                    .as_ref()
                    .is_some_and(|guard| !guard.is_fifo() && !guard.is_plan_final());
                let max_count = if fixes_plan { u64::MAX } else { ROUND_MESSAGES.max(left) };
                let most = fastest.min(max_count).min(*wanted);
                (left + most, 0, most, left == 0)
            }
            Pick::Marked(marks) => {
                let (positions, per_round) =
                    (marks.positions_after(searched_to), fastest.min(ROUND_MESSAGES));
                // A second round would read again whatever the first one passed.
                let is_all_taken =
                    |&&last: &&u64| paced.is_some() || last.saturating_sub(removed) <= per_round;
                match positions
                    .get(per_round as usize - 1)
                    .filter(is_all_taken)
                    .or(positions.last())
                {
                    Some(&last) => {
                        searched_to = last;
                        let (depth, marked) = (
                            last.saturating_sub(removed).max(1),
                            positions.partition_point(|&position| position <= last),
                        );
                        (depth, removed, u64::MAX, marked as u64 >= depth)
                    }
                    // They are not where they were seen, so any twin will do, at any depth.
                    None => (u64::MAX, u64::MAX, fastest, false),
                }
            }
        };
        let (sends, leads_away) =
            (self.shipper.loader.targets.iter().any(Option::is_some), self.leads_away(request));
        let overlaps = leads_away && (sends || takes_all) && paced.is_none();
        let flows = overlaps && takes_all && self.is_fifo();
        (Round { depth, shift, most, overlaps, flows, takes_all }, searched_to)
    }

    async fn read_and_ship(
        &mut self,
        session: &Session,
        request: &Request,
        round: Round,
        cancel: &CancellationToken,
    ) -> (Result<Look, PeekError>, Picked) {
        let top = NonZeroU64::new(round.depth).filter(|_| round.depth < u64::MAX);
        let request = &Request { top: top.map_or(Top::All, Top::Count), ..request.clone() };
        let flow = round.flows.then(|| self.shipper.prepare_to_flow(session, &request.queue));
        let (remover, mut orders) = Orders::open(session, self.pick.wanted().min(round.most), flow);
        orders.removes_all = round.takes_all;
        orders.expects_arrivals =
            !self.leads_away(request) || matches!(self.rewrite, Rewrite::Revive(_));
        let read = async move |picker: &mut Picker<'_>| {
            let look = peek::take(session, request, picker, Some(&mut orders), cancel).await;
            orders.refuse(look.as_ref().ok().and_then(why_it_fell_short));
            look
        };
        self.ship_picked(round, remover, read).await
    }

    async fn ship_picked(
        &mut self,
        round: Round,
        remover: Remover<'_>,
        read: impl AsyncFnOnce(&mut Picker<'_>) -> Result<Look, PeekError>,
    ) -> (Result<Look, PeekError>, Picked) {
        let (spool, spooled) = spool::open();
        let (sender, mut labels) = mpsc::unbounded_channel();
        let mut picker = Picker {
            pick: &mut self.pick,
            round,
            journal: self.shipper.log.writer.clone(),
            size_limit: &mut self.size_limit,
            arrival_guard: self.arrival_guard.as_mut(),
            progress: self.shipper.progress,
            spool,
            labels: Some(sender),
            picked: Picked::default(),
        };
        let looking = async move {
            let look = read(&mut picker).await;
            drop(picker.labels);
            (look, picker.picked)
        };
        let mut rows = (self.saved..).zip(spooled.rows());
        let (rewrite, staged_items) = (&mut self.rewrite, &mut self.staged_items);
        let labels =
            stream::poll_fn(move |context| labels.poll_recv(context)).flat_map(stream::iter);
        let parcels = labels.map(move |(seen_at, destination)| {
            let (item, row) = rows.next().ok_or(io::ErrorKind::UnexpectedEof)?;
            let row = row?;
            let (destination, message) = match staged_items {
                Some(staged_items) => {
                    staged_items.push(StagedItem { item, seen_at, destination });
                    (0, staging::create_staged_copy(&row.message)?)
                }
                None => (destination, rewrite.apply(&row, seen_at)?),
            };
            Ok(Parcel { item, held_at: row.position, seen_at, destination, message })
        });
        let shipping = async {
            self.shipper.loader.prepare().await;
            self.shipper.ship(parcels, Some(remover)).await
        };
        let (looked, stayed) = tokio::join!(looking, shipping);
        if let Pick::First { left, .. } = &mut self.pick {
            stayed.into_iter().for_each(|fingerprint| *left.entry(fingerprint).or_default() += 1);
        }
        looked
    }
}

pub(super) fn why_it_fell_short(look: &Look) -> Option<String> {
    match &look.stop {
        Stop::Cancelled => Some("cancelled".into()),
        Stop::Stalled => Some("the queue delivered no more".into()),
        Stop::Failed(error) => Some(look.explain_failure(error)),
        _ => None,
    }
}
