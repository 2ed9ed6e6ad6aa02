use std::process::ExitCode;

use super::Shell;
use super::failure::{Failure, done_or_partly};
use super::messages::ListArgs;
use crate::broker::QueueName;

#[derive(clap::Args)]
pub struct Args {
    queue: QueueName,
    #[command(flatten)]
    list: ListArgs,
}

pub async fn run(args: Args, shell: &Shell) -> Result<ExitCode, Failure> {
    let mut printer = args.list.printer(shell, Some(args.queue.as_str()))?;
    let (request, filter) = (
        shell.request(args.queue, shell.setup.config.preferences.show_top),
        printer.filter.clone(),
    );
    let print =
        move |feed| printer.print(feed).and_then(|selection| Ok((printer.flush()?, selection)));
    let (printer, look) = shell.scan(&request, &filter, print).await?;
    shell.blocking(|| printer.finish()).await??;
    Ok(done_or_partly(look.is_complete()))
}
