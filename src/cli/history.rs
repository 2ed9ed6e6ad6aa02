use std::io;
use std::process::ExitCode;
use std::sync::mpsc;

use super::Shell;
use super::confirm::{ConfirmArgs, explained};
use super::failure::{Failure, PARTLY_DONE, tell};
use super::messages::ListArgs;
use super::output::{Cell, Format, Printer};
use super::transfer::ElsewhereArgs;
use crate::archive::Journal;
use crate::archive::journal::{Operation, Place};
use crate::broker::QueueName;
use crate::config::Top;
use crate::ops::Notice;
use crate::ops::Planned;
use crate::ops::history;
use crate::ops::scan::{Feed, selection_notices};
use crate::ops::undo::{DestinationEndpoint, Undo, UndoRequest, describe_corrupt_lines};

#[derive(clap::Args)]
pub struct Args {
    /// Print this entry's messages
    id: Option<String>,
    /// Only those that may exist twice
    #[arg(long, requires = "id")]
    uncertain: bool,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(clap::Args)]
pub struct UndoArgs {
    /// From `qx history` [default: the last operation in this vhost]
    id: Option<String>,
    /// Also restore the originals whose copies were already consumed, which can add duplicates
    #[arg(long)]
    restore_consumed: bool,
    #[command(flatten)]
    confirm: ConfirmArgs,
    #[command(flatten)]
    elsewhere: ElsewhereArgs,
}

pub async fn run(args: Args, shell: &Shell) -> Result<ExitCode, Failure> {
    let journal = shell.setup.local.store.journal();
    let Some(id) = args.id else { return list(&journal, args.list.output.format) };
    let mut reader = journal.open(&id)?;
    let mut printer = args.list.printer(shell, Some(&reader.heading.queue))?;
    let (lens, operation) =
        (shell.lenses.for_queue(&reader.heading.queue)?, reader.heading.operation);
    let ledger = args.uncertain.then(|| journal.open(&id)?.into_ledger()).transpose()?;
    // Without steps, any of a renewal's messages may have been republished.
    let ledger = ledger.filter(|ledger| operation != Operation::Renew || ledger.has_steps());
    let is_selected = move |(item, message): &(u64, io::Result<_>)| match message {
        Ok(_) => ledger.as_ref().is_none_or(|ledger| ledger.place(*item) == Place::InDoubt),
        Err(error) => error.kind() != io::ErrorKind::InvalidData,
    };
    let (corrupt_line_sender, corrupt_lines) = mpsc::channel();
    let messages = std::iter::from_fn(move || {
        let message = reader.next();
        reader.corrupt_lines.drain(..).for_each(|number| _ = corrupt_line_sender.send(number));
        message
    });
    let selected = (0..).zip(messages).filter(is_selected).map(|(_, message)| message);
    let feed = Feed::of_stored(
        lens,
        selected.take(shell.options.top.unwrap_or(Top::All).limit() as usize),
    );
    let print = move || {
        printer
            .print(feed)
            .and_then(|selection| Ok(printer.flush()?.finish().map(|()| selection)?))
    };
    selection_notices(&shell.blocking(print).await??, &shell.options.filter).iter().for_each(tell);
    let corruption = describe_corrupt_lines(&id, &corrupt_lines.try_iter().collect::<Vec<_>>());
    corruption.iter().for_each(tell);
    Ok(if corruption.is_none() { ExitCode::SUCCESS } else { PARTLY_DONE.into() })
}

fn list(journal: &Journal, format: Format) -> Result<ExitCode, Failure> {
    let columns =
        ["id", "started", "operation", "broker", "vhost", "queue", "to", "messages", "result"];
    let mut printer = Printer::stdout(format, &columns);
    let entries = journal.entries()?;
    for entry in entries.iter().flatten() {
        let heading = &entry.heading;
        printer.row(&[
            Cell::text(&entry.id),
            Cell::text(format!("{:.0}", heading.started)),
            Cell::text(heading.operation.as_str()),
            Cell::text(&heading.broker),
            Cell::text(&heading.vhost),
            Cell::text(&heading.queue),
            Cell::text(&heading.to),
            Cell::Count(history::size(entry)),
            Cell::text(history::result(entry)),
        ])?;
    }
    printer.finish()?;
    if entries.is_empty() {
        tell(&Notice::info("The journal is empty."));
    }
    let unreadable = entries.iter().filter_map(|entry| entry.as_ref().err());
    let unreadable = unreadable.inspect(|error| tell(&Notice::error(error.to_string()))).count();
    Ok(if unreadable == 0 { ExitCode::SUCCESS } else { PARTLY_DONE.into() })
}

pub async fn undo(args: UndoArgs, shell: &Shell) -> Result<ExitCode, Failure> {
    shell.take_no_selection("an operation is undone as a whole")?;
    args.confirm.check(shell)?;
    let (session, queue) = (shell.session(None).await?, QueueName::placeholder());
    let request = UndoRequest {
        id: args.id,
        request: shell.request(queue.clone(), Top::All),
        restore_consumed: args.restore_consumed,
        destination: args.elsewhere.endpoint(shell)?.map_or_else(
            || DestinationEndpoint::Candidates(Vec::new()),
            |endpoint| DestinationEndpoint::Explicit(endpoint.into()),
        ),
    };
    let planned = Undo::plan(session, request);
    let undo = explained(shell, &queue, shell.interruptibly(planned).await?).await?;
    let source = undo.get_source().unwrap_or(queue);
    args.confirm.ask_and_run(shell, Planned::Undo(undo.into()), &source).await
}
