use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use tokio_util::sync::CancellationToken;

use super::Shell;

use super::failure::{Failure, REFUSED, USAGE, tell};
use super::messages::ListArgs;
use crate::archive::ExportFile;
use crate::config::Top;
use crate::display::counted;
use crate::ops::scan::{Feed, ScanError, selection_notices};
use crate::ops::tap::{Tap, Watched};
use crate::ops::transfer::ChangeError;
use crate::ops::{self, Notice};
use crate::query::{Filter, Placed};

#[derive(clap::Args)]
pub struct Args {
    exchange: String,
    /// Only messages whose routing key matches this topic pattern, such as order.*
    #[arg(default_value = "#")]
    key: String,
    /// Also save what is printed, as an export
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    list: ListArgs,
}

/// Until a signal comes, or `-n` messages have matched.
pub async fn run(args: Args, shell: &Shell) -> Result<ExitCode, Failure> {
    let mut printer = args
        .list
        .printer(shell, Some(&args.exchange))?
        .live()
        .ok_or(Failure::new(USAGE, "live traffic can't be sorted"))?;
    let (filter, lens) =
        (std::mem::take(&mut printer.filter), shell.lenses.for_queue(&args.exchange)?);
    let mut file = args.save.as_deref().map(|path| ExportFile::create(path, false)).transpose()?;
    let opening = Tap::open(
        shell.session(None).await?,
        Watched { exchange: args.exchange, key: args.key },
        &shell.options.accepted_risks,
    );
    let tap = shell.interruptibly(opening).await?.map_err(|error| match error {
        ChangeError::Risky(risk) => Failure::new(REFUSED, format!("not tapping: {risk}"))
            .and(["--accept-risk taps it anyway."]),
        ChangeError::Harmful(harm) => Failure::new(REFUSED, format!("not tapping: {harm}")),
        error => Failure::failed(error),
    })?;
    tell(&tap.notice());
    let (sink, feed) = Feed::live(lens.clone());
    let (mut wanted, selecting) = (shell.options.top.unwrap_or(Top::All).limit(), filter.clone());
    // A signal ends the tap, and so the feed; what has arrived is still printed and saved.
    let print = move || {
        let (never, mut shown) = (CancellationToken::new(), 0);
        let selection = feed.sift(
            &selecting,
            &never,
            |message, _| Ok(Placed::from(message)),
            |mut rows, _| {
                rows.truncate(wanted.try_into().unwrap_or(usize::MAX));
                (wanted, shown) = (wanted - rows.len() as u64, shown + rows.len() as u64);
                let again = || Feed::of_rows(lens.clone(), rows.clone().into_iter().map(Ok));
                let saved = file
                    .as_mut()
                    .map(|file| ops::export::write(again(), &Filter::default(), file, &never))
                    .transpose();
                saved.and_then(|_| printer.print(again())).map_err(|error| {
                    if let ScanError::Io(error) = error { error } else { io::Error::other(error) }
                })?;
                printer.flush_rows()?;
                Ok(if wanted == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            },
        );
        file.map(ExportFile::finish).transpose()?;
        Ok::<_, ScanError>((selection?, printer.finish().map(|()| shown)?))
    };
    let (printing, (notices, told)) =
        (tokio::task::spawn_blocking(print), std::sync::mpsc::channel());
    // A terminal that stalls must not keep the tap from following its bindings.
    std::thread::spawn(move || told.iter().for_each(|notice| tell(&notice)));
    let tapped = tap.run(sink, move |notice| _ = notices.send(notice), shell.cancel()).await;
    let (selection, shown) = printing.await.map_err(Failure::failed)??;
    selection_notices(&selection, &filter).iter().for_each(tell);
    tell(&Notice::info(format!("Tapped {}.", counted(shown, "message"))));
    tapped.map(|()| ExitCode::SUCCESS).map_err(Failure::failed)
}
