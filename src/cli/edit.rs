use std::collections::HashMap;
use std::io::Write;
use std::ops::ControlFlow;
use std::process::ExitCode;

use super::confirm::ConfirmArgs;
use super::failure::{Failure, USAGE, tell};
use super::{Shell, transfer};
use crate::broker::QueueName;
use crate::config::Top;
use crate::ops::Notice;
use crate::ops::external::{self, Edited};
use crate::ops::scan::Feed;
use crate::ops::transfer::{Edits, Survey, Verb};
use crate::query::{Filter, Jq, Placed};

const MOST_BY_HAND: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    queue: QueueName,
    /// Change each message's document by this expression, such as '.body.currency = "EUR"'
    #[arg(long, value_name = "JQ")]
    jq: Option<String>,
    /// Replay the edited messages, instead of putting them back in this queue
    #[arg(long)]
    to_origin: bool,
    #[command(flatten)]
    confirm: ConfirmArgs,
}

pub async fn run(args: Args, shell: &Shell) -> Result<ExitCode, Failure> {
    let intent = |edits| {
        transfer::intent(shell, args.queue.clone(), Verb::Edit { edits, to_origin: args.to_origin })
    };
    if let Some(code) = &args.jq {
        return transfer::run(
            shell,
            intent(Edits::By(Jq::compile(code).map_err(Failure::syntax("--jq"))?)),
            args.confirm,
        )
        .await;
    }
    args.confirm.check(shell)?;
    let (rows, lens) =
        (select(shell, &args.queue).await?, shell.lenses.for_queue(args.queue.as_str())?);
    let (mut made, mut texts) = (HashMap::new(), Vec::new());
    let edit_and_run = async {
        for row in &rows {
            let (own, lens, shutdown) =
                (row.clone(), lens.clone(), shell.setup.local.shutdown.clone());
            match shell
                .blocking(move || shutdown.lend_terminal(|| external::edit(&lens, &own, None)))
                .await??
            {
                Edited::Unchanged => {}
                Edited::Changed(message, text) => {
                    made.insert(row.position, message);
                    texts.push(text);
                }
                Edited::Abandoned { text, problem } => {
                    texts.push(text);
                    return Err(Failure::failed(format!("nothing was changed: {problem}")));
                }
            }
        }
        let intent = intent(Edits::Made(std::mem::take(&mut made)));
        let (survey, _) = Survey::of(
            Feed::of_rows(lens.clone(), rows.clone().into_iter().map(Ok)),
            &Filter::default(),
            &intent,
            shell.cancel(),
        )?;
        args.confirm.carry_out(shell, intent, Some(survey)).await
    };
    let outcome = edit_and_run.await;
    if !texts.is_empty() && !matches!(outcome, Ok(ExitCode::SUCCESS)) {
        let (mut file, path) = tempfile::Builder::new()
            .prefix("qx-edit-")
            .suffix(".txt")
            .tempfile()?
            .keep()
            .map_err(Failure::failed)?;
        file.write_all(texts.join("\n").as_bytes())?;
        tell(&Notice::info(format!("What you typed is kept in {}.", path.display())));
    }
    outcome
}

async fn select(shell: &Shell, queue: &QueueName) -> Result<Vec<Placed>, Failure> {
    let (filter, cancel) = (shell.options.filter.clone(), shell.cancel().clone());
    let keep_few = move |feed: Feed| {
        let mut rows = Vec::new();
        let selection = feed.sift(
            &filter,
            &cancel,
            |message, _| Ok(Placed::from(message)),
            |more, _| {
                rows.extend(more);
                Ok(if rows.len() > MOST_BY_HAND {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            },
        )?;
        Ok((rows, selection))
    };
    let (rows, _) = shell
        .scan(&shell.request(queue.clone(), Top::All), &shell.options.filter, keep_few)
        .await?;
    if rows.len() > MOST_BY_HAND {
        return Err(Failure::new(
            USAGE,
            format!("the editor takes at most {MOST_BY_HAND} messages"),
        )
        .and(["Select fewer with --grep, --where or -n, or change them all with --jq."]));
    }
    Ok(rows)
}
