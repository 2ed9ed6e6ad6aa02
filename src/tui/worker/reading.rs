//! Fills a snapshot: by a look, by a scan that keeps only matches, or by a search.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::decode::Lens;
use crate::display;
use crate::ops::peek::{self, Request};
use crate::ops::scan::{self, Feed, ScanError};
use crate::ops::search::{self, Search};
use crate::ops::tap::{Tap, Watched};
use crate::ops::transfer::ChangeError;
use crate::ops::{AcceptedRisks, Lenses, Notice, Session};
use crate::query::{Batch, Filter, Halt, Placed, Selection};
use crate::tui::event::{Ended, Event, LookError, Reading, Ticket};
use crate::tui::screens::snapshot::Source;

/// Sends matches to the app, up to a budget.
#[derive(Clone)]
struct Keeper {
    shared: Arc<Shared>,
    ticket: Ticket,
    cancel: CancellationToken,
    budget: u64,
    kept_bytes: Arc<AtomicU64>,
    read: Arc<AtomicU64>,
}

impl Shared {
    pub(super) async fn read(
        self: Arc<Self>,
        ticket: Ticket,
        reading: Reading,
        cancel: CancellationToken,
    ) {
        let turn =
            Some(self.looking.lock().await).filter(|_| !matches!(reading.source, Source::Tap(_)));
        let keeper = Keeper {
            shared: self.clone(),
            ticket,
            cancel,
            budget: reading.request.byte_budget.unwrap_or(u64::MAX),
            kept_bytes: Arc::default(),
            read: Arc::default(),
        };
        let lenses = Lenses::new(&self.setup, reading.recipe);
        let ended = match reading.source {
            Source::File(path) => {
                tokio::task::spawn_blocking(move || keeper.open(&path, &reading.keep, &lenses))
                    .await
                    .unwrap_or_else(|error| Err(LookError::Other(error.to_string())))
            }
            source => match (self.live_session(&keeper.cancel).await, source) {
                (Err(error), _) => Err(error),
                (Ok(session), Source::Tap(watched)) => {
                    keeper
                        .tap(
                            &session,
                            watched,
                            &reading.request.accepted_risks,
                            reading.keep,
                            &lenses,
                        )
                        .await
                }
                (Ok(session), Source::Search(queues)) => {
                    keeper
                        .search(
                            &session,
                            reading.request,
                            Search { queues, filter: reading.keep },
                            &lenses,
                        )
                        .await
                }
                (Ok(session), _) => {
                    keeper.look(&session, reading.request, reading.keep, &lenses).await
                }
            },
        };
        self.send(Event::LookEnded(ticket, ended.map(Box::new)));
        drop(turn);
        if let Some((_, session)) = self.session() {
            tokio::spawn(async move { session.warm_up().await });
        }
    }
}

/// Returns the errors and warnings of a task that ran [`Keeper::keep`].
fn describe_outcome(outcome: Result<Result<Selection, ScanError>, JoinError>) -> Vec<Notice> {
    match outcome {
        Ok(Ok(selection)) => selection.troubles().map(Notice::warning).collect(),
        Ok(Err(ScanError::Halted(Halt::Cancelled))) => Vec::new(),
        Ok(Err(error)) => vec![Notice::failure(error)],
        Err(error) => vec![Notice::failure(error)],
    }
}

impl Keeper {
    async fn look(
        self,
        session: &Session,
        request: Request,
        keep: Filter,
        lenses: &Lenses,
    ) -> Result<Ended, LookError> {
        let mut notices = Vec::new();
        let lens = lenses.for_queue(request.queue.as_str()).unwrap_or_else(|error| {
            notices.push(Notice::failure(error));
            lenses.schemaless(request.queue.as_str()).into()
        });
        if keep.is_empty() {
            let mut show = |rows: Vec<Placed>| {
                self.send(&lens, rows.len() as u64, rows);
                ControlFlow::Continue(())
            };
            let look = peek::peek(session, &request, &mut show, &self.cancel).await;
            return look.map(|look| Ended::Look(look.into(), notices)).map_err(LookError::Peek);
        }
        let (keeper, request) = (self.clone(), Request { byte_budget: None, ..request });
        let scan =
            scan::scan(session, &request, lens, &self.cancel, move |feed| keeper.keep(feed, &keep))
                .await
                .map_err(LookError::Peek)?;
        let mut look = scan.look.clone();
        match scan.finish(&self.cancel).await {
            Ok(selection) => {
                notices
                    .extend(selection.troubles().map(Notice::warning).chain(self.budget_notice()));
                look.was_used_up_to(selection.seen);
            }
            Err(error) => {
                notices.extend(
                    (!matches!(error, ScanError::Halted(Halt::Cancelled)))
                        .then(|| Notice::failure(error)),
                );
                look.was_used_up_to(self.read.load(Ordering::Relaxed));
            }
        }
        Ok(Ended::Look(look.into(), notices))
    }

    async fn search(
        self,
        session: &Session,
        request: Request,
        search: Search,
        lenses: &Lenses,
    ) -> Result<Ended, LookError> {
        let request_for = |queue| Request { queue, byte_budget: None, ..request.clone() };
        let failure = OnceLock::new();
        let keep = async |feed| {
            let keeper = self.clone();
            let kept = tokio::task::spawn_blocking(move || keeper.keep(feed, &Filter::default()));
            if let Some(notice) = describe_outcome(kept.await).pop() {
                failure.get_or_init(|| notice);
            }
            if failure.get().is_some() || self.budget_notice().is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let mut coverage =
            search::search(session, &search, request_for, lenses, &self.cancel, &keep)
                .await
                .map_err(|error| LookError::Other(error.to_string()))?;
        coverage.notices.extend(failure.into_inner().into_iter().chain(self.budget_notice()));
        Ok(Ended::Search(coverage))
    }

    async fn tap(
        self,
        session: &Session,
        watched: Watched,
        accepted_risks: &AcceptedRisks,
        keep: Filter,
        lenses: &Lenses,
    ) -> Result<Ended, LookError> {
        let lens = lenses
            .for_queue(&watched.exchange)
            .map_err(|error| LookError::Other(error.to_string()))?;
        let tap =
            Tap::open(session, watched, accepted_risks).await.map_err(|error| match error {
                ChangeError::Risky(risk) => LookError::Risk(risk),
                error => LookError::Other(error.to_string()),
            })?;
        let tell = |notice| self.shared.send(Event::Tapping(self.ticket, notice));
        tell(tap.notice());
        let (keeper, (sink, feed)) = (self.clone(), Feed::live(lens));
        let keeping = tokio::task::spawn_blocking(move || keeper.keep(feed, &keep));
        let stopped = tap.run(sink, tell, &self.cancel).await.map_or_else(Notice::failure, |()| {
            Notice::info("The tap has stopped, and its queue has gone.")
        });
        let problems = describe_outcome(keeping.await);
        Ok(Ended::Tap(
            self.read.load(Ordering::Relaxed),
            problems.into_iter().chain([stopped]).chain(self.budget_notice()).collect(),
        ))
    }

    fn open(
        self,
        path: &std::path::Path,
        keep: &Filter,
        lenses: &Lenses,
    ) -> Result<Ended, LookError> {
        let stored = crate::archive::import::open(path)
            .map_err(|error| LookError::Other(error.to_string()))?;
        let lens = lenses
            .for_queue(&stored.queue.unwrap_or_default())
            .map_err(|error| LookError::Other(error.to_string()))?;
        let kept = self.keep(Feed::of_stored(lens, stored.messages), keep);
        let is_whole = kept.is_ok() && self.budget_notice().is_none();
        let notices = kept.map_or_else(
            |error| vec![Notice::failure(error)],
            |selection| {
                selection.troubles().map(Notice::warning).chain(self.budget_notice()).collect()
            },
        );
        Ok(Ended::File(self.read.load(Ordering::Relaxed), is_whole, notices))
    }

    fn keep(&self, feed: Feed, filter: &Filter) -> Result<Selection, ScanError> {
        let lens = feed.lens.clone();
        feed.sift(
            filter,
            &self.cancel,
            |message, _| Ok(Placed::from(message)),
            |rows, read| {
                self.kept_bytes.fetch_add(
                    rows.iter().map(|row| row.message.footprint()).sum(),
                    Ordering::Relaxed,
                );
                self.read.fetch_add(read, Ordering::Relaxed);
                self.send(&lens, read, rows);
                Ok(if self.budget_notice().is_some() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            },
        )
    }

    fn send(&self, lens: &Arc<Lens>, read: u64, rows: Vec<Placed>) {
        self.shared.send(Event::Messages(
            self.ticket,
            Batch { lens: lens.clone(), rows: rows.into() },
            read,
        ));
    }

    fn budget_notice(&self) -> Option<Notice> {
        let is_spent = self.kept_bytes.load(Ordering::Relaxed) > self.budget;
        is_spent.then(|| {
            Notice::warning(format!(
                "Stopped when the matches filled the memory budget of {}.",
                display::size(self.budget)
            ))
        })
    }
}
