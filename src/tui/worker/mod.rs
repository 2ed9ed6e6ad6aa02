//! Runs the app's effects on another thread, so that the screen never waits.

mod boards;
mod changing;
mod connecting;
mod extract;
mod history;
mod names;
mod reading;

use std::io::{self, IsTerminal};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::event::{Effect, Event, HANGUP, LookError, TerminalEffect, Ticket};
use super::screens::snapshot::Source;
use crate::archive::import;
use crate::ops::doctor::Doctor;
use crate::ops::peek::describe_consumers;
use crate::ops::transfer::ChangeError;
use crate::ops::{self, Notice, Risk, Session, Setup};

const TICK: Duration = Duration::from_secs(1);

pub struct Worker {
    runtime: Handle,
    shared: Arc<Shared>,
}

struct Shared {
    events: Sender<Event>,
    setup: Setup,
    session: Mutex<Option<(Ticket, Arc<Session>)>>,
    /// Jobs that must finish before qx exits.
    critical: TaskTracker,
    stopping: CancellationToken,
    latest_look: Latest,
    latest_arranging: Latest,
    latest_tap: Latest,
    latest_connection: Latest,
    doctor: tokio::sync::Mutex<Doctor>,
    /// Held for the length of a look.
    looking: tokio::sync::Mutex<()>,
}

/// Cancels a job when another takes its place.
#[derive(Default)]
struct Latest(Mutex<CancellationToken>);

impl Latest {
    fn replace(&self, stopping: &CancellationToken) -> CancellationToken {
        let next = stopping.child_token();
        std::mem::replace(
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner),
            next.clone(),
        )
        .cancel();
        next
    }
}

impl Worker {
    pub fn start(setup: &Setup, events: Sender<Event>) -> io::Result<Self> {
        let runtime = ops::runtime()?;
        setup.local.shutdown.watch_signals()?;
        let shared = Arc::new(Shared {
            events,
            setup: setup.clone(),
            session: Mutex::default(),
            critical: TaskTracker::new(),
            stopping: setup.local.shutdown.stopping().child_token(),
            latest_look: Latest::default(),
            latest_arranging: Latest::default(),
            latest_tap: Latest::default(),
            latest_connection: Latest::default(),
            doctor: Default::default(),
            looking: tokio::sync::Mutex::default(),
        });
        let worker = Self { runtime: runtime.handle().clone(), shared: shared.clone() };
        std::thread::Builder::new()
            .stack_size(crate::query::STACK_SIZE)
            .spawn(move || runtime.block_on(shared.keep_watch()))?;
        Ok(worker)
    }

    /// Gives back what is not its to do.
    pub fn perform(&self, effect: Effect) -> Option<TerminalEffect> {
        let shared = self.shared.clone();
        let _runtime = self.runtime.enter();
        match effect {
            Effect::Connect(ticket, endpoint) => {
                drop(tokio::spawn(async move { shared.connect(ticket, endpoint).await }))
            }
            Effect::ListQueues(ticket) => self.with_session(async move |session, events| {
                let queues = session
                    .queues(|first| _ = events.send(Event::FirstQueues(ticket, first)))
                    .await;
                shared.drop_if_its_token_expired(&session, queues.as_ref().err()).await;
                _ = events.send(Event::Queues(ticket, queues.map_err(|error| error.to_string())));
                session.warm_up().await;
            }),
            Effect::Fetch(ticket, place) => self.with_session(async move |session, events| {
                let outcome =
                    shared.board(&session, &place).await.map_err(|error| error.to_string());
                let problems = outcome.as_ref().ok().and_then(|(_, problems)| *problems);
                _ = events.send(Event::Board(
                    ticket,
                    outcome.map(|(board, _)| board.into()),
                    problems,
                ));
            }),
            Effect::StopTap => _ = shared.latest_tap.replace(&shared.stopping),
            Effect::ListVhosts => self.with_session(async |session, events| {
                if let Ok(management) = &session.management {
                    _ = events.send(match management.vhosts().await {
                        Ok(names) => Event::Vhosts(names),
                        Err(error) => {
                            Event::Done(Notice::failure(format!("cannot list the vhosts: {error}")))
                        }
                    });
                }
            }),
            Effect::ListNames(of) => drop(tokio::spawn(async move {
                let names = shared.names(of.clone()).await;
                shared.send(Event::Names(of, names.unwrap_or_default()));
            })),
            Effect::FindFileOrigin(path) => drop(tokio::task::spawn_blocking(move || {
                // Reading a pipe would take what the import needs.
                let stored = path.is_file().then(|| import::open(&path));
                if let Some(queue) = stored.and_then(|stored| stored.ok()?.queue?.parse().ok()) {
                    shared.send(Event::FileOrigin(path, queue));
                }
            })),
            Effect::NameConsumers(ticket, queue) => {
                self.with_session(async move |session, events| {
                    _ = events.send(Event::Consumers(
                        ticket,
                        describe_consumers(&session.consumers(&queue).await),
                    ));
                })
            }
            Effect::Look(ticket, reading) => {
                let (tap, look) = (
                    shared.latest_tap.replace(&shared.stopping),
                    shared.latest_look.replace(&shared.stopping),
                );
                let cancel = if let Source::Tap(_) = reading.source { tap } else { look };
                self.shared
                    .critical
                    .spawn(async move { shared.read(ticket, reading, cancel).await });
            }
            Effect::CancelLook => _ = shared.latest_look.replace(&shared.stopping),
            Effect::Arrange(ticket, messages, criteria, earlier) => {
                let cancel = shared.latest_arranging.replace(&shared.stopping);
                self.compute(move || {
                    Event::Arranged(ticket, messages.arrange(criteria, earlier.as_deref(), &cancel))
                });
            }
            Effect::StopArranging => _ = shared.latest_arranging.replace(&shared.stopping),
            Effect::Summarise(job) => self.compute(|| Event::Summarised(job.run())),
            Effect::BuildPage(messages, subject) => {
                self.compute(move || Event::Page(subject.page(&messages)))
            }
            Effect::Extract(messages, index, what) => {
                self.compute(move || extract::run(&messages.inspect(index), what))
            }
            Effect::RememberFilter(typed) => {
                _ = self
                    .shared
                    .critical
                    .spawn_blocking(move || shared.setup.local.store.remember_filter(&typed))
            }
            Effect::Save(change) => {
                self.shared.critical.spawn_blocking(move || {
                    let saved = shared.setup.config_file.save(&change);
                    shared
                        .send(Event::Saved(saved.map(Box::new).map_err(|error| error.to_string())));
                });
            }
            Effect::Plan(proposal) => self.change(async move |shared, session, cancel| {
                Event::Planned(shared.plan(session, *proposal, &cancel).await.map(Box::new))
            }),
            Effect::Run(pending, progress) => self.change(async move |shared, session, cancel| {
                shared.run(session, *pending, &progress, &cancel).await
            }),
            Effect::Export(supply, request, path) => {
                self.change(async move |shared, session, cancel| {
                    Event::Done(shared.export(session, supply, &request, path, &cancel).await)
                })
            }
            Effect::ListHistory => self.compute(move || shared.list_history()),
            Effect::Terminal(effect) => return Some(effect),
        }
        None
    }

    /// Takes a look's turn, and is cancelled as one is.
    fn change<F: Future<Output = Event> + Send>(
        &self,
        job: impl FnOnce(Arc<Shared>, Result<Arc<Session>, ChangeError>, CancellationToken) -> F
        + Send
        + 'static,
    ) {
        let (shared, cancel) =
            (self.shared.clone(), self.shared.latest_look.replace(&self.shared.stopping));
        self.shared.critical.spawn(async move {
            let _turn = shared.looking.lock().await;
            let session = shared.live_session(&cancel).await.map_err(|error| match error {
                LookError::Peek(error) => error.into(),
                LookError::Other(problem) | LookError::Risk(Risk { text: problem, .. }) => {
                    ChangeError::Failed(problem)
                }
            });
            shared.send(job(shared.clone(), session, cancel).await);
        });
    }

    fn compute(&self, job: impl FnOnce() -> Event + Send + 'static) {
        let shared = self.shared.clone();
        self.runtime.spawn_blocking(move || shared.send(job()));
    }

    /// Returns once nothing is held.
    pub fn stop(&self) {
        self.runtime.block_on(self.shared.wind_down());
    }

    fn with_session<F: Future<Output = ()> + Send + 'static>(
        &self,
        job: impl FnOnce(Arc<Session>, Sender<Event>) -> F,
    ) {
        if let Some((_, session)) = self.shared.session() {
            self.runtime.spawn(job(session, self.shared.events.clone()));
        }
    }
}

impl Shared {
    fn send(&self, event: Event) {
        _ = self.events.send(event);
    }

    fn session(&self) -> Option<(Ticket, Arc<Session>)> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Ticks until a signal comes or the terminal goes, and then keeps the runtime going.
    async fn keep_watch(&self) {
        let shutdown = &self.setup.local.shutdown;
        let tick_until_hangup = async {
            while io::stdin().is_terminal() {
                tokio::time::sleep(TICK).await;
                self.send(Event::Tick(Instant::now()));
            }
            shutdown.begin(HANGUP);
        };
        shutdown.stopping().run_until_cancelled(tick_until_hangup).await;
        self.send(Event::Exit(shutdown.exit_code().unwrap_or(HANGUP)));
        std::future::pending().await
    }

    async fn wind_down(&self) {
        self.stopping.cancel();
        self.critical.close();
        self.critical.wait().await;
        if let Some((_, session)) = self.session() {
            session.close().await;
        }
    }
}
