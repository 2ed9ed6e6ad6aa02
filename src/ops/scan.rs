//! A look whose messages go through a query. The query runs on another thread, behind a spool, so
//! however slow it is, it never prolongs the hold.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::peek::{self, Look, PeekError, Request, Stop};
use super::{Notice, Session, spool};
use crate::decode::{Inspected, Lens};
use crate::message::Message;
use crate::query::{Context, Filter, Halt, Placed, Selection};

/// Messages on their way to a query.
pub struct Feed {
    pub lens: Arc<Lens>,
    runs: Box<dyn Iterator<Item = io::Result<Run>> + Send>,
}

pub struct Run {
    pub rows: Vec<Placed>,
    /// Whether more are waiting, so that every core should help.
    pub is_behind: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    #[error(transparent)]
    Peek(#[from] PeekError),
    #[error(transparent)]
    Halted(#[from] Halt),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A look that has given its messages back, and the work on them, which may still be going on.
pub struct Scan<R> {
    pub look: Look,
    work: JoinHandle<Result<R, ScanError>>,
    spooled: io::Result<()>,
}

/// When `consume` returns, the look keeps no more.
pub async fn scan<R: Send + 'static>(
    session: &Session,
    request: &Request,
    lens: Arc<Lens>,
    cancel: &CancellationToken,
    consume: impl FnOnce(Feed) -> Result<R, ScanError> + Send + 'static,
) -> Result<Scan<R>, PeekError> {
    let (mut writer, reader) = spool::open();
    let work = tokio::task::spawn_blocking(move || consume(Feed::new(lens, reader)));
    let mut spooled = Ok(());
    let mut sink = |rows| match writer.push(rows) {
        Ok(()) if writer.has_reader() => ControlFlow::Continue(()),
        pushed => {
            spooled = pushed;
            ControlFlow::Break(Stop::Enough)
        }
    };
    let look = peek::peek(session, request, &mut sink, cancel).await?;
    Ok(Scan { look, work, spooled: spooled.and_then(|()| writer.flush()) })
}

impl<R> Scan<R> {
    pub async fn finish(self, cancel: &CancellationToken) -> Result<R, ScanError> {
        let result = cancel.run_until_cancelled(self.work).await.ok_or(Halt::Cancelled)?;
        self.spooled?;
        result.map_err(io::Error::other)?
    }
}

impl Feed {
    pub fn new(
        lens: Arc<Lens>,
        runs: impl Iterator<Item = io::Result<Run>> + Send + 'static,
    ) -> Self {
        Self { lens, runs: Box::new(runs) }
    }

    /// It takes little at a time, so a slow reader makes its writer wait.
    pub fn live(lens: Arc<Lens>) -> (mpsc::Sender<Vec<Placed>>, Self) {
        let (sender, mut receiver) = mpsc::channel(2);
        let runs = std::iter::from_fn(move || receiver.blocking_recv())
            .map(|rows| Ok(Run { rows, is_behind: false }));
        (sender, Self::new(lens, runs))
    }

    /// For messages from a file, which are numbered as they come.
    pub fn of_stored(
        lens: Arc<Lens>,
        messages: impl Iterator<Item = io::Result<Message>> + Send + 'static,
    ) -> Self {
        Self::of_rows(
            lens,
            (1..)
                .zip(messages)
                .map(|(position, message)| Ok(Placed { position, message: message? })),
        )
    }

    pub fn of_rows(
        lens: Arc<Lens>,
        rows: impl Iterator<Item = io::Result<Placed>> + Send + 'static,
    ) -> Self {
        const RUN_BYTES: u64 = 1 << 20;
        let mut rows = rows.peekable();
        let next_run = move || {
            let (mut run, mut bytes) = (Vec::new(), 0);
            while bytes < RUN_BYTES
                && let Some(Ok(row)) = rows.next_if(Result::is_ok)
            {
                bytes += row.message.footprint();
                run.push(row);
            }
            match run.is_empty() {
                true => rows.next()?.err().map(Err),
                false => Some(Ok(Run { rows: run, is_behind: bytes >= RUN_BYTES })),
            }
        };
        Self::new(lens, std::iter::from_fn(next_run))
    }

    /// Hands `collect` what `measure` makes of the matches, in order, until it breaks off. It is
    /// also told how many messages they were found among.
    pub fn sift<T: Send>(
        self,
        filter: &Filter,
        cancel: &CancellationToken,
        measure: impl Fn(&Inspected<'_>, &mut Context<'_>) -> Result<T, Halt> + Sync,
        mut collect: impl FnMut(Vec<T>, u64) -> io::Result<ControlFlow<()>>,
    ) -> Result<Selection, ScanError> {
        let mut selection = Selection::default();
        for run in self.runs {
            let run = run?;
            let (results, seen) = filter.sift(
                &run.rows,
                run.is_behind,
                cancel,
                |row| row.inspect(&self.lens),
                |_, message, context| measure(message, context),
            )?;
            selection.add(seen);
            if collect(results, run.rows.len() as u64)?.is_break() {
                break;
            }
        }
        Ok(selection)
    }
}

/// What a filter found, and on which messages it went wrong.
pub fn selection_notices(selection: &Selection, filter: &Filter) -> Vec<Notice> {
    let found = (!filter.is_empty()).then(|| {
        Notice::info(format!(
            "{} among the {} read.",
            selection.summary(),
            crate::display::count(selection.seen)
        ))
    });
    found.into_iter().chain(selection.troubles().map(Notice::warning)).collect()
}

#[cfg(test)]
#[test]
fn the_messages_before_a_damaged_one_are_fed_first() {
    let good = Message::new(b"", b"", b"\0\0", b"").unwrap();
    let feed =
        Feed::of_stored(Default::default(), [Ok(good), Err(io::Error::other("cut"))].into_iter());
    let runs: Vec<_> = feed.runs.map(|run| run.ok().map(|run| run.rows.len())).collect();
    assert_eq!(runs, [Some(1), None]);
}
