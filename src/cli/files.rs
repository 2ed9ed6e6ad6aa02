//! export and import.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use super::Shell;
use super::confirm::ask;
use super::failure::{Failure, REFUSED, done_or_partly, tell};
use super::transfer::{ElsewhereArgs, SendingArgs};
use crate::archive::ExportFile;
use crate::archive::import;
use crate::broker::QueueName;
use crate::config::Top;
use crate::display::counted;
use crate::ops::peek::Request;
use crate::ops::scan::{Feed, ScanError, selection_notices};
use crate::ops::transfer::{Survey, Verb};
use crate::ops::{self, Notice};

#[derive(clap::Args)]
pub struct ExportArgs {
    queue: QueueName,
    /// Compressed if it ends in .gz or .zst; - is stdout
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long, short, visible_alias = "force")]
    yes: bool,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// An export, or what rabtap, rabbitmq-dump-queue or the management API saved; - is stdin
    file: PathBuf,
    #[command(flatten)]
    sending: SendingArgs,
    #[command(flatten)]
    elsewhere: ElsewhereArgs,
}

pub async fn export(args: ExportArgs, shell: &Shell) -> Result<ExitCode, Failure> {
    let mut file = match ExportFile::create(&args.file, args.yes) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
        Err(_) if ask(shell, &format!("Replace {}?", args.file.display()), None).await? => {
            ExportFile::create(&args.file, true)?
        }
        created => {
            created.map_err(|error| Failure::new(REFUSED, error).and(["--force replaces it."]))?
        }
    };
    let (filter, cancel) = (shell.options.filter.clone(), shell.cancel().clone());
    let write = move |feed| {
        ops::export::write(feed, &filter, &mut file, &cancel)
            .map(|selection| ((file, selection.matched), selection))
    };
    let request = Request { awaits_statistics: true, ..shell.request(args.queue, Top::All) };
    let ((file, count), look) = shell.scan(&request, &shell.options.filter, write).await?;
    shell.blocking(|| file.finish()).await??;
    tell(&Notice::info(format!(
        "Exported {} to {}.",
        counted(count, "message"),
        args.file.display()
    )));
    // With -n the file is a part of the queue by request.
    let is_missing_messages =
        look.has_undeliverable_messages() && (!look.left_some_unread() || look.skipped_count > 0);
    Ok(done_or_partly(look.is_complete() && !is_missing_messages))
}

pub async fn import(args: ImportArgs, shell: &Shell) -> Result<ExitCode, Failure> {
    args.sending.confirm.check(shell)?;
    let mut intent = args.sending.intent(shell, QueueName::placeholder(), Verb::Import);
    intent.elsewhere = args.elsewhere.endpoint(shell)?;
    let (lenses, filter, cancel) =
        (shell.lenses.clone(), shell.options.filter.clone(), shell.cancel().clone());
    let read = move || {
        let stored = import::open(&args.file)?;
        let queue = stored.queue.unwrap_or_default();
        intent.request.queue = queue.parse().unwrap_or(intent.request.queue);
        let feed = Feed::of_stored(
            lenses.for_queue(&queue).map_err(std::io::Error::other)?,
            stored.messages.take(intent.request.top.limit() as usize),
        );
        Ok::<_, ScanError>((Survey::of(feed, &filter, &intent, &cancel)?, intent))
    };
    let ((survey, selection), intent) = shell
        .blocking(read)
        .await?
        .map_err(|error| Failure::from(error).and(["Nothing was published."]))?;
    selection_notices(&selection, &shell.options.filter).iter().for_each(tell);
    args.sending.confirm.carry_out(shell, intent, Some(survey)).await
}
