use std::io;
use std::ops::ControlFlow;
use std::process::ExitCode;

use super::Shell;
use super::failure::{Failure, done_or_partly};
use super::output::{Cell, Format, OutputArgs, Printer};
use crate::broker::QueueName;
use crate::config::Top;
use crate::display;
use crate::ops::scan::Feed;
use crate::query::{Group, GroupBy, Groups};

#[derive(clap::Args)]
pub struct Args {
    queue: QueueName,
    /// error (with numbers, ids and times masked), origin, type, duplicate, or a jq expression
    #[arg(long, default_value = "error", value_name = "KEY")]
    by: String,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: Args, shell: &Shell) -> Result<ExitCode, Failure> {
    let by = GroupBy::parse(&args.by).map_err(Failure::syntax("--by"))?;
    let (filter, cancel, heading) =
        (shell.options.filter.clone(), shell.cancel().clone(), by.name().to_owned());
    let count = move |feed: Feed| {
        let mut groups = Groups::default();
        let add = |keys: Vec<_>, _| {
            keys.into_iter().for_each(|(key, time)| groups.add(key, time, ()));
            Ok(ControlFlow::Continue(()))
        };
        let selection = feed.sift(
            &filter,
            &cancel,
            |message, context| Ok((by.key(message, context)?, message.time())),
            add,
        )?;
        Ok(((groups.finish(&by), selection.matched), selection))
    };
    let ((groups, total), look) =
        shell.scan(&shell.request(args.queue, Top::All), &shell.options.filter, count).await?;
    shell.blocking(move || print(&groups, total, &heading, args.output.format)).await??;
    Ok(done_or_partly(look.is_complete()))
}

fn print(groups: &[Group<()>], total: u64, heading: &str, format: Format) -> io::Result<()> {
    let mut columns = ["key", "count", "share", "first_seen", "last_seen"];
    // In a table the key goes last, where it has room.
    let turn = usize::from(format == Format::Table);
    if format == Format::Table {
        columns[0] = heading;
    }
    columns.rotate_left(turn);
    let (mut printer, now) = (Printer::stdout(format, &columns), jiff::ZonedDateTime::now());
    for group in groups {
        let mut cells = match format {
            Format::Table => {
                let time =
                    |time| Cell::known(time, |time| Cell::text(display::short_time(time, &now)));
                [
                    Cell::text(group.label()),
                    Cell::Count(group.count),
                    Cell::Quantity(display::percent(group.count, total)),
                    time(group.first_seen),
                    time(group.last_seen),
                ]
            }
            _ => {
                let time =
                    |time| Cell::known(time, |time: jiff::Timestamp| Cell::text(time.to_string()));
                [
                    Cell::Value(group.key.clone()),
                    Cell::Count(group.count),
                    Cell::Rate(group.count as f64 / total as f64),
                    time(group.first_seen),
                    time(group.last_seen),
                ]
            }
        };
        cells.rotate_left(turn);
        printer.row(&cells)?;
    }
    printer.finish()
}
