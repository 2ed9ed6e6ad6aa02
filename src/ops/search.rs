//! Scans every queue whose name matches a glob.

use std::ops::ControlFlow;

use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::peek::{Look, PeekError, Request, Stop};
use super::scan::{self, ScanError};
use super::{Lenses, Notice, Session, spool};
use crate::broker::QueueName;
use crate::config::QueueGlob;
use crate::display::counted;
use crate::query::{Filter, Halt, Placed, Selection};

/// Enough to hide a slow link's round trips, and few enough to leave the broker to its work.
const AT_ONCE: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub queues: QueueGlob,
    pub filter: Filter,
}

/// What a search covered.
#[derive(Default)]
pub struct Coverage {
    pub queues: u64,
    pub selection: Selection,
    pub skipped: Vec<(QueueName, String)>,
    /// Read only as far as was asked for.
    pub partly_read: u64,
    is_cut_short: bool,
    pub notices: Vec<Notice>,
}

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error("can't list queues to search: {0}")]
    List(#[from] crate::broker::management::ManagementError),
    #[error("no queue matches '{0}'")]
    NoQueue(String),
    #[error(transparent)]
    Schema(#[from] super::SchemaError),
}

/// Gives `found` each queue's matches, in the order of the names, until it breaks off. It may take
/// its time: other looks go on meanwhile.
pub async fn search<F: Future<Output = ControlFlow<()>>>(
    session: &Session,
    search: &Search,
    request_for: impl Fn(QueueName) -> Request,
    lenses: &Lenses,
    cancel: &CancellationToken,
    mut found: impl FnMut(scan::Feed) -> F,
) -> Result<Coverage, SearchError> {
    let management = session.api()?;
    let mut names = management.queue_names().await?;
    names.retain(|name| search.queues.matches(name));
    names.sort_unstable();
    if names.is_empty() {
        return Err(SearchError::NoQueue(search.queues.as_str().into()));
    }
    let queues = names.iter().filter_map(|name| Some((name.parse().ok()?, name)));
    let queues: Vec<_> = queues
        .map(|(queue, name)| {
            Ok((Request { locks_queue: false, ..request_for(queue) }, lenses.for_queue(name)?))
        })
        .collect::<Result<_, SearchError>>()?;

    // A look can't be dropped, so stopping is by this token, and the stream is always drained.
    let stop = &cancel.child_token();
    // The matches of any number of queues can be waiting for `found`.
    let pool = &spool::Pool::default();
    let scan_one = |(request, lens): (Request, std::sync::Arc<crate::decode::Lens>)| async move {
        let (filter, halt) = (search.filter.clone(), stop.clone());
        let (mut writer, matches) = pool.open_spool();
        let keep_matches = move |feed: scan::Feed| {
            let selection = feed.sift(
                &filter,
                &halt,
                |message, _| Ok(Placed::from(message)),
                |rows, _| writer.push(rows).map(ControlFlow::Continue),
            )?;
            writer.flush()?;
            Ok((matches, selection))
        };
        let outcome = match scan::scan(session, &request, lens.clone(), stop, keep_matches).await {
            Ok(scan) => (Some(scan.look.clone()), scan.finish(stop).await),
            Err(error) => (None, Err(error.into())),
        };
        (request.queue, lens, outcome)
    };
    let (sender, mut outcomes) = tokio::sync::mpsc::channel(1);
    let look_at_all = async move {
        // Looks must be polled all the time, so their outcomes wait here for a slow `found`.
        let mut scans = stream::iter(queues).map(scan_one).buffered(AT_ONCE);
        let mut waiting = std::collections::VecDeque::new();
        loop {
            tokio::select! {
                Some(outcome) = scans.next() => waiting.push_back(outcome),
                Ok(slot) = sender.reserve(), if !waiting.is_empty() => slot.send(waiting.pop_front()),
                else => break,
            }
        }
    };
    let mut coverage = Coverage::default();
    let hand_over = async {
        while let Some(Some((queue, lens, (look, result)))) = outcomes.recv().await {
            look.inspect(|look| coverage.add_look(&queue, look));
            match result {
                Ok((matches, selection)) => {
                    let has_matches = selection.matched > 0;
                    coverage.selection.add(selection);
                    if has_matches
                        && !stop.is_cancelled()
                        && found(scan::Feed::new(lens, matches)).await.is_break()
                    {
                        stop.cancel();
                    }
                }
                Err(ScanError::Halted(Halt::Cancelled) | ScanError::Peek(PeekError::Cancelled)) => {
                }
                Err(ScanError::Peek(error)) => coverage.skipped.push((queue, error.to_string())),
                Err(error) => {
                    coverage.notices.push(Notice::failure(format!("in {queue}, {error}")));
                    stop.cancel();
                }
            }
        }
    };
    tokio::join!(look_at_all, hand_over);
    coverage.is_cut_short |= stop.is_cancelled();
    Ok(coverage)
}

impl Coverage {
    fn add_look(&mut self, queue: &QueueName, look: &Look) {
        self.queues += 1;
        self.partly_read += u64::from(look.stop == Stop::Top);
        self.is_cut_short |= !look.is_complete();
        let grave = look.notices().into_iter().filter(|notice| notice.level > super::Level::Info);
        self.notices.extend(
            grave.map(|notice| Notice { text: format!("{queue}: {}", notice.text), ..notice }),
        );
    }

    pub fn is_complete(&self) -> bool {
        self.skipped.is_empty() && !self.is_cut_short
    }

    /// `read 20,340 in 7 queues, 1 skipped`.
    pub fn summary(&self) -> String {
        let mut summary = format!(
            "read {} in {}",
            crate::display::count(self.selection.seen),
            counted(self.queues, "queue")
        );
        for (number, what) in
            [(self.partly_read, "in part"), (self.skipped.len() as u64, "skipped")]
        {
            if number > 0 {
                summary += &format!(", {number} {what}");
            }
        }
        summary + if self.is_cut_short { ", cut short" } else { "" }
    }

    pub fn notices(&self) -> Vec<Notice> {
        let found = Notice::info(format!("{}; {}.", self.selection.summary(), self.summary()));
        let skipped = self
            .skipped
            .iter()
            .map(|(queue, why)| Notice::warning(format!("Skipped {queue}: {why}.")));
        [found]
            .into_iter()
            .chain(skipped)
            .chain(self.selection.troubles().map(Notice::warning))
            .chain(self.notices.clone())
            .collect()
    }
}
