//! The order that keeps the promise: note it, publish, wait for the confirm, sync, and only then ack.
//! Loading, sending and settling each work on a different window at a time.

use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use futures_util::Stream;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::load::{IN_FLIGHT, Loader, Parcel, TURNS, Window};
use super::settle::{Answered, Log, Settler, Stored};
use super::{ChangeError, Progress, Report};
use crate::archive::journal::{Items, Step};
use crate::broker::QueueName;
use crate::message::Fingerprint;
use crate::ops::peek::Remover;
use crate::ops::send::{Change, Dispatcher, Flight, Outlet, Receipt, Refusal, Target};
use crate::ops::{Notice, Session};

const WINDOW_MESSAGES: RangeInclusive<u64> = 1000..=4000;
/// Copies that may run ahead of a look's acks, and so what a crash can double.
const MOST_UNSETTLED: usize = 20_000;

/// The least that a flow sends at a time, and holds.
struct Flow {
    window: u64,
    held: u64,
}

/// The fewer are held, the less time a classic queue spends collecting garbage.
const CLASSIC_FLOW: Flow = Flow { window: 250, held: 1500 };
/// A quorum queue syncs its log for each step, so it wants longer ones.
const QUORUM_FLOW: Flow = Flow { window: 1000, held: 3000 };

pub struct Shipper<'a> {
    pub(super) loader: Loader<'a>,
    destination: Option<&'a Session>,
    outlet: Option<Outlet>,
    pub log: Log,
    pub report: Report,
    pub(super) progress: &'a Progress,
    pub(super) reports_progress: bool,
    /// The journal items that the last call of `ship` settled, in order.
    pub(super) last_done_items: Vec<u64>,
    /// Nothing more can be done.
    pub(super) has_stopped: bool,
}

/// The part of a shipper that publishes.
struct Sender<'a> {
    outlet: Option<&'a mut Outlet>,
    log: &'a mut Log,
    report: &'a mut Report,
    progress: Option<&'a Progress>,
    has_one_target: bool,
    has_stopped: &'a mut bool,
    /// The windows that are on their way, oldest first.
    flying: VecDeque<(Window<'a>, Flight)>,
    answered: mpsc::UnboundedSender<Answered<'a>>,
    stayed: Vec<Fingerprint>,
}

impl<'a> Shipper<'a> {
    pub fn new(
        targets: Vec<Option<Target>>,
        log: Log,
        rate: Option<f64>,
        progress: &'a Progress,
        cancel: &'a CancellationToken,
    ) -> Self {
        let (window_len, next_window) = (*WINDOW_MESSAGES.end() as usize, Instant::now());
        let loader = Loader {
            targets,
            dispatcher: None,
            rate,
            window_len,
            ramp: usize::MAX,
            next_window,
            cancel,
        };
        Self {
            loader,
            destination: None,
            outlet: None,
            log,
            report: Report::default(),
            progress,
            reports_progress: true,
            last_done_items: Vec::new(),
            has_stopped: false,
        }
    }

    /// `source` is the queue that the messages come from.
    pub async fn connect(
        &mut self,
        destination: &'a Session,
        source: &str,
    ) -> Result<(), ChangeError> {
        if self.loader.targets.iter().any(Option::is_some) {
            self.outlet =
                Some(Outlet::new(destination.publisher().await.map_err(ChangeError::failed)?));
            self.loader.dispatcher = Some(Dispatcher::new(destination, source, true));
            self.loader.window_len = destination.batch_within(WINDOW_MESSAGES) as usize;
            self.destination = Some(destination);
        }
        Ok(())
    }

    /// Reports how the copies had to differ, unless the user has been `told`.
    pub async fn disconnect(&mut self, told: &[Notice]) {
        self.outlet = None;
        if let Some(mut dispatcher) = self.loader.dispatcher.take() {
            dispatcher.finish().await;
            let changes = dispatcher
                .changes
                .iter()
                .filter(|change| **change != Change::Readdressed)
                .map(Change::notice);
            self.report.more.extend(changes.filter(|notice| !told.contains(notice)));
        }
    }

    /// How many a look must hold to keep windows going at each stage: being read, sent and acked.
    pub(super) fn prepare_to_flow(&mut self, source: &Session, queue: &QueueName) -> u64 {
        let flow = if source.is_likely_quorum(queue) { QUORUM_FLOW } else { CLASSIC_FLOW };
        let link = self.destination.unwrap_or(source);
        let window = link.batch_within(flow.window..=*WINDOW_MESSAGES.end());
        self.loader.window_len = window as usize;
        self.loader.ramp = link.batch_within(CLASSIC_FLOW.window..=window) as usize;
        flow.held.max(3 * source.batch_within(window..=MOST_UNSETTLED as u64))
    }

    pub(super) fn stop(&mut self, why: impl ToString) {
        self.has_stopped = true;
        self.report.problem.get_or_insert(why.to_string());
    }

    /// Counts the last `count` removals as uncertain, because the queue may have ignored their acks.
    pub(super) fn demote_last_removals(&mut self, count: u64) {
        let kept_count = self.last_done_items.len().saturating_sub(count as usize);
        let items = self.last_done_items.split_off(kept_count);
        if items.is_empty() {
            return;
        }
        self.report.done -= items.len() as u64;
        self.report.uncertain += items.len() as u64;
        let positions = &mut self.report.removed_positions;
        positions.truncate(positions.len().saturating_sub(items.len()));
        let items: Items = items.into_iter().collect();
        let steps =
            [Step::Sending { items: items.clone(), copies: Vec::new() }, Step::Removing(items)];
        if let Err(error) = steps.into_iter().try_for_each(|step| self.log.note(step)) {
            self.stop(error);
        }
    }

    /// Gives the fingerprints of those that were not stored.
    pub async fn ship(
        &mut self,
        parcels: impl Stream<Item = io::Result<Parcel>> + Unpin,
        source: Option<Remover<'_>>,
    ) -> Vec<Fingerprint> {
        let (turns, failure, cancel) =
            (Semaphore::new(TURNS as usize), OnceLock::new(), self.loader.cancel);
        let room = Semaphore::new(if self.outlet.is_some() {
            MOST_UNSETTLED
        } else {
            2 * self.loader.window_len
        });
        let why_not = || {
            let cancelled = cancel.is_cancelled().then(|| "cancelled".into());
            cancelled.or_else(|| failure.get().cloned()).or_else(|| source.as_ref()?.failure())
        };
        let ((loaded, windows), (answered, unsettled)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mut settler = Settler::new(self.log.clone(), source.as_ref());
        let sender = Sender {
            outlet: self.outlet.as_mut(),
            log: &mut self.log,
            report: &mut self.report,
            progress: self.reports_progress.then_some(self.progress),
            has_one_target: self.loader.targets.len() == 1,
            has_stopped: &mut self.has_stopped,
            flying: VecDeque::new(),
            answered,
            stayed: Vec::new(),
        };
        let (stayed, (), loading) = tokio::join!(
            biased;
            sender.run(windows, why_not),
            settler.run(unsettled, |why| _ = failure.set(why)),
            self.loader.run(parcels, &turns, &room, loaded),
        );
        self.report.done += settler.done_items.len() as u64;
        self.last_done_items = settler.done_items;
        self.report.uncertain += settler.uncertain;
        self.report.removed_positions.extend(settler.removed_positions);
        if let Some(why) = failure.get().cloned().or(loading.err().map(|error| error.to_string())) {
            self.stop(why);
        }
        stayed
    }
}

impl<'a> Sender<'a> {
    async fn run(
        mut self,
        mut windows: mpsc::UnboundedReceiver<Window<'a>>,
        why_not: impl Fn() -> Option<String>,
    ) -> Vec<Fingerprint> {
        if let Some(outlet) = &mut self.outlet {
            outlet.open().await;
        }
        while !*self.has_stopped {
            let may_send = self.flying.len() < IN_FLIGHT;
            let window = tokio::select! {
                biased;
                () = self.land_oldest(), if !self.flying.is_empty() => continue,
                window = windows.recv(), if may_send => window,
            };
            let Some(window) = window else { break };
            if !self.outlet.as_ref().is_some_and(|outlet| outlet.is_clear_for(&window.addressed)) {
                self.land_all().await;
            }
            let sent = match why_not() {
                _ if *self.has_stopped => break,
                Some(why) => Err(why),
                None => self.send(window).await,
            };
            sent.unwrap_or_else(|why| self.stop(why));
        }
        drop(windows);
        self.land_all().await;
        self.stayed
    }

    fn stop(&mut self, why: String) {
        *self.has_stopped = true;
        self.report.problem.get_or_insert(why);
    }

    async fn send(&mut self, mut window: Window<'a>) -> Result<(), String> {
        let items = window.parcels.iter().map(|parcel| parcel.item).collect();
        let step = if self.log.restores {
            Step::Restoring(items)
        } else {
            Step::Sending { items, copies: std::mem::take(&mut window.copies) }
        };
        self.log.note(step)?;
        let addressed = std::mem::take(&mut window.addressed);
        let flight = match &mut self.outlet {
            Some(outlet) if outlet.is_clear_for(&addressed) => outlet.launch(&addressed),
            Some(outlet) => Flight::landed(outlet.deliver(&addressed).await),
            None => Flight::landed(vec![Receipt::Stored; window.parcels.len()]),
        };
        self.flying.push_back((window, flight));
        Ok(())
    }

    async fn land_all(&mut self) {
        while !self.flying.is_empty() {
            self.land_oldest().await;
        }
    }

    /// Safe to race against other futures.
    async fn land_oldest(&mut self) {
        if let (Some(outlet), Some((_, flight))) = (&mut self.outlet, self.flying.front_mut()) {
            outlet.land(flight).await;
        }
        let Some((window, flight)) = self.flying.pop_front() else { return };
        if let Some(failure) = self.outlet.as_ref().and_then(|outlet| outlet.failure.as_ref()) {
            self.stop(failure.to_string());
        }
        if let Some(progress) = self.progress {
            progress.advance(window.parcels.len());
        }
        let mut answers = Answered { stored: Vec::new(), left: Vec::new(), _room: window.room };
        for (parcel, receipt) in window.parcels.into_iter().zip(flight.into_receipts()) {
            self.file(parcel, receipt, &mut answers);
        }
        _ = self.answered.send(answers);
    }

    fn file(&mut self, parcel: Parcel, receipt: Receipt, answered: &mut Answered<'_>) {
        let Parcel { item, held_at, seen_at, .. } = parcel;
        self.stayed.extend((receipt != Receipt::Stored).then(|| parcel.message.fingerprint()));
        match receipt {
            Receipt::Stored => answered.stored.push(Stored { item, held_at, seen_at }),
            Receipt::Unknown(why) => {
                self.report.uncertain += 1;
                self.report.problem.get_or_insert(why);
            }
            Receipt::QueueFailed => {
                *self.has_stopped |= self.has_one_target;
                self.report.uncertain += 1;
                self.report
                    .problem
                    .get_or_insert("the destination queue became unavailable".into());
            }
            Receipt::Refused(refusal) => {
                let is_own_fault = matches!(refusal, Refusal::OfMessage(_));
                *self.has_stopped |= !is_own_fault && self.has_one_target;
                answered.left.push(item);
                self.report.fail(refusal.to_string(), is_own_fault.then_some(&parcel.message));
            }
        }
    }
}
