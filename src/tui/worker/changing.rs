//! Plans and runs changes, and exports.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::archive::ExportFile;
use crate::archive::import;
use crate::display::counted;
use crate::ops::Planned;
use crate::ops::peek::{PeekError, Request};
use crate::ops::scan::{self, Feed, ScanError};
use crate::ops::transfer::{ChangeError, Plan, Progress, Survey};
use crate::ops::undo::Undo;
use crate::ops::{self, Lenses, Notice, Session, admin};
use crate::query::Filter;
use crate::tui::event::{Event, Pending, Proposal, Supply};

const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

type Connected = Result<Arc<Session>, ChangeError>;

/// The dialog for `ChangeError::At` offers only shared mode, whatever the refusal.
fn unwrap_refusal(error: ChangeError) -> ChangeError {
    match error {
        ChangeError::At(_, error @ PeekError::Refused(_)) => ChangeError::Peek(error),
        ChangeError::At(..) => ChangeError::failed(error),
        error => error,
    }
}

impl Shared {
    pub(super) async fn plan(
        &self,
        session: Connected,
        proposal: Proposal,
        cancel: &CancellationToken,
    ) -> Result<Pending, ChangeError> {
        self.setup.local.allow_changes()?;
        let session = session?;
        match proposal {
            Proposal::Undo(request) => {
                let undo = Undo::plan(&session, *request).await?;
                Ok(Pending::Change(Planned::Undo(undo.into())))
            }
            Proposal::Alter(alteration, request) => {
                let planning =
                    cancel.run_until_cancelled(admin::Plan::make(&session, alteration, request));
                let plan = planning.await.ok_or(ChangeError::failed("cancelled"))??;
                Ok(Pending::Change(Planned::Alteration(plan.into())))
            }
            Proposal::Call(target, request) => {
                let description = ops::call::describe(&target, &request);
                Ok(Pending::Call(description.into(), target, request))
            }
            Proposal::Change(intent, supply) => {
                let (request, halt) = (intent.request.clone(), cancel.clone());
                let survey = move |feed: Feed| {
                    let mut intent = *intent;
                    intent.request.queue = feed.lens.queue.parse().unwrap_or(intent.request.queue);
                    Survey::of(feed, &Filter::default(), &intent, &halt)
                        .map(|(survey, _)| (intent, survey))
                };
                let ((intent, survey), side_effects) =
                    self.feed(&Ok(session.clone()), supply, &request, cancel, survey).await?;
                let mut plan = cancel
                    .run_until_cancelled(Plan::make(&session, intent, Some(survey)))
                    .await
                    .unwrap_or_else(|| Err(ChangeError::failed("cancelled")))
                    .map_err(|error| error.after(&side_effects))?;
                plan.description.notices.extend(side_effects);
                Ok(Pending::Change(Planned::Transfer(plan.into())))
            }
        }
    }

    pub(super) async fn run(
        &self,
        session: Connected,
        pending: Pending,
        progress: &Progress,
        cancel: &CancellationToken,
    ) -> Event {
        let show_progress = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                self.send(Event::Redraw);
            }
        };
        let run = async {
            match (session, pending) {
                (Err(error), _) => Event::Planned(Err(error)),
                (Ok(session), Pending::Change(planned)) => Event::Changed(
                    planned.operation(),
                    planned
                        .run(&session, progress, cancel)
                        .await
                        .map(Box::new)
                        .map_err(unwrap_refusal),
                ),
                (Ok(session), Pending::Call(_, target, request)) => Event::Replied(
                    ops::call::call(&session, &target, &request, REPLY_TIMEOUT, cancel).await,
                ),
            }
        };
        tokio::select! {
            event = run => event,
            never = show_progress => never,
        }
    }

    pub(super) async fn export(
        &self,
        session: Connected,
        supply: Supply,
        request: &Request,
        path: PathBuf,
        cancel: &CancellationToken,
    ) -> Notice {
        let export = async {
            let mut file = ExportFile::create(&path, false).map_err(ChangeError::failed)?;
            let request = &Request { awaits_statistics: true, ..request.clone() };
            let (mut count, mut side_effects) = (0, Vec::new());
            for supply in supply.by_queue() {
                let halt = cancel.clone();
                let write = move |feed| {
                    ops::export::write(feed, &Filter::default(), &mut file, &halt)
                        .map(|selection| (file, selection.matched))
                };
                let (written, more) = self.feed(&session, supply, request, cancel, write).await?;
                (file, count) = (written.0, count + written.1);
                side_effects.extend(more);
            }
            tokio::task::spawn_blocking(|| file.finish())
                .await
                .map_err(ChangeError::failed)?
                .map_err(ChangeError::failed)?;
            Ok::<_, ChangeError>((count, side_effects))
        };
        match export.await {
            Ok((count, side_effects)) => {
                let done = Notice::info(format!(
                    "Exported {} to {}.",
                    counted(count, "message"),
                    path.display()
                ));
                side_effects.into_iter().fold(done, |done, more| {
                    Notice::warning(format!("{} {}", done.text, more.text))
                })
            }
            Err(error) => Notice::error(format!("Not exported: {error}.")),
        }
    }

    /// Also gives what a look, if it took one, did to the queue.
    async fn feed<R: Send + 'static>(
        &self,
        session: &Connected,
        supply: Supply,
        request: &Request,
        cancel: &CancellationToken,
        consume: impl FnOnce(Feed) -> Result<R, ScanError> + Send + 'static,
    ) -> Result<(R, Vec<Notice>), ChangeError> {
        let lenses = Lenses::new(&self.setup, Default::default());
        let open: Box<dyn FnOnce() -> std::io::Result<Feed> + Send> = match supply {
            Supply::WholeQueue => {
                let lens = lenses.for_queue(request.queue.as_str()).map_err(ChangeError::failed)?;
                let scan = scan::scan(
                    session.as_ref().map_err(ChangeError::failed)?,
                    request,
                    lens,
                    cancel,
                    consume,
                )
                .await?;
                let look = scan.look.clone();
                let finished = match scan.finish(cancel).await {
                    Ok(_) if look.left_some_unread() => {
                        Err(ChangeError::failed("the queue could not be read to its end"))
                    }
                    finished => finished.map_err(ChangeError::failed),
                };
                let mut side_effects = look.side_effects();
                if look.has_undeliverable_messages() {
                    side_effects.extend(look.describe_hidden_messages());
                }
                return finished
                    .map_err(|error| error.after(&side_effects))
                    .map(|result| (result, side_effects));
            }
            Supply::Rows(messages, indexes) => Box::new(move || {
                let lens =
                    indexes.first().map(|&first| messages.get(first).0.clone()).unwrap_or_default();
                Ok(Feed::of_rows(
                    lens,
                    (0..indexes.len()).map(move |at| Ok(messages.get(indexes[at]).1.clone())),
                ))
            }),
            Supply::File(path) => Box::new(move || {
                import::open(&path).map(|stored| {
                    Feed::of_stored(
                        lenses.schemaless(&stored.queue.unwrap_or_default()).into(),
                        stored.messages,
                    )
                })
            }),
            Supply::New(message) => {
                Box::new(|| Ok(Feed::of_stored(Default::default(), std::iter::once(Ok(message)))))
            }
        };
        let result =
            tokio::task::spawn_blocking(|| consume(open()?)).await.map_err(ChangeError::failed)?;
        result.map(|result| (result, Vec::new())).map_err(ChangeError::failed)
    }
}
