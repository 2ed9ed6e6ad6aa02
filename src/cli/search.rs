use std::ops::ControlFlow;
use std::process::ExitCode;

use tokio::sync::Mutex;

use super::Shell;
use super::failure::{Failure, USAGE, done_or_partly, tell};
use super::messages::ListArgs;
use crate::config::Top;
use crate::ops::search::{self, Search, SearchError};

#[derive(clap::Args)]
pub struct Args {
    /// Queue names, with *, ?, [a-z] and {a,b}
    glob: String,
    #[command(flatten)]
    list: ListArgs,
}

pub async fn run(args: Args, shell: &Shell) -> Result<ExitCode, Failure> {
    let mut printer = args.list.printer(shell, None)?;
    let search = Search { queues: args.glob.into(), filter: std::mem::take(&mut printer.filter) };
    let printing = Mutex::new(Ok(printer));
    let print = async |feed| {
        let mut printing = printing.lock().await;
        if let Ok(mut printer) = std::mem::replace(&mut *printing, Err(Failure::interrupted())) {
            *printing = shell
                .blocking(move || printer.print(feed).map(|_| printer))
                .await
                .and_then(|printed| Ok(printed?));
        }
        if printing.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let request_for = |queue| shell.request(queue, Top::All);
    let coverage = search::search(
        shell.session(None).await?,
        &search,
        request_for,
        &shell.lenses,
        shell.cancel(),
        &print,
    )
    .await;
    let coverage = coverage.map_err(|error| match error {
        SearchError::Schema(_) => Failure::new(USAGE, error),
        _ => Failure::failed(error),
    })?;
    let finished = match printing.into_inner() {
        Ok(printer) => shell.blocking(|| printer.flush()?.finish()).await?.map_err(Failure::from),
        Err(failure) => Err(failure),
    };
    coverage.notices().iter().for_each(tell);
    finished.map(|()| done_or_partly(coverage.is_complete()))
}
