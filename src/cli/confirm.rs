//! The steps that every change goes through: show the plan, ask, run with progress, report.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::Shell;
use super::failure::{FAILED, Failure, PARTLY_DONE, REFUSED, done_or_partly, say, tell};
use super::output::{Cell, Format, OutputArgs, Printer};
use super::shell::{print_peek_notices, print_selection_notices};
use crate::archive::journal::Operation;
use crate::broker::QueueName;
use crate::config::Top;
use crate::display;
use crate::ops::Planned;
use crate::ops::peek::Request;
use crate::ops::transfer::{
    ChangeError, Description, Intent, Plan, Progress, Report, Survey, plan_and_run,
};
use crate::ops::{Notice, Session, admin};

#[derive(Clone, Copy, clap::Args)]
pub struct ConfirmArgs {
    /// Don't ask
    #[arg(long, short)]
    pub yes: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(PartialEq)]
pub enum Answer {
    /// By `--yes`, or since there is nothing to ask about.
    Unasked,
    Confirmed,
    NothingToDo,
}

fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

fn print_plan(plan: &Description) {
    say("qx: ", &format!("{}.", plan.headline));
    let lines = if plan.diff.is_empty() { &plan.samples } else { &plan.diff };
    lines.iter().for_each(|line| say("      ", line));
    plan.notices.iter().for_each(|notice| say("    ", &notice.text));
    plan.risks.iter().for_each(|risk| say("    ", &format!("Risk: {risk} ({}).", risk.kind)));
}

impl ConfirmArgs {
    /// Before any look, so that a refusal costs the queue nothing.
    pub fn check(self, shell: &Shell) -> Result<(), Failure> {
        if shell.setup.local.read_only || shell.setup.endpoint.profile.read_only {
            return Err(Failure::new(REFUSED, ChangeError::ReadOnly));
        }
        if self.yes || self.dry_run || has_terminal() {
            return Ok(());
        }
        Err(Failure::new(REFUSED, "there is no terminal to ask on, so nothing was changed")
            .and(["--dry-run shows the plan, and --yes carries it out."]))
    }

    pub async fn ask(self, shell: &Shell, plan: &Description) -> Result<Answer, Failure> {
        print_plan(plan);
        if self.dry_run {
            tell(&Notice::info("Dry run: nothing was changed."));
            return self.print(&[("planned", plan.count)], None).map(|()| Answer::NothingToDo);
        } else if self.yes || plan.count == 0 {
            return Ok(Answer::Unasked);
        }
        let passphrase = plan.passphrase.clone().or_else(|| {
            shell.options.accepted_risks.find_unaccepted(&plan.risks).map(|_| "accept".into())
        });
        if !ask(shell, "Go on?", passphrase).await? {
            return Err(Failure::new(FAILED, "not confirmed, so nothing was changed"));
        }
        Ok(Answer::Confirmed)
    }

    /// Plans, asks, runs and reports.
    pub async fn carry_out(
        self,
        shell: &Shell,
        intent: Intent,
        survey: Option<Survey>,
    ) -> Result<ExitCode, Failure> {
        let (queue, operation) = (intent.request.queue.clone(), intent.verb.operation());
        let session = shell.session(operation.removes().then_some(&queue)).await?;
        let is_count_only = survey.is_none();
        let planned = shell.interruptibly(Plan::make(session, intent, survey)).await?;
        let plan = explained(shell, &queue, planned).await?;
        if !(is_count_only && self.yes && !self.dry_run) {
            return self.ask_and_run(shell, Planned::Transfer(plan.into()), &queue).await;
        }
        // Which messages it is for is fixed only by the first read, so the plan is printed then.
        let report = with_progress(async |progress| {
            progress.set_plan(plan.description.clone());
            plan.run(session, progress, shell.cancel()).await
        })
        .await;
        self.report(&explained(shell, &queue, report).await?, Some(operation))
    }

    /// For `--yes`: plans and runs within one read of the queue.
    pub async fn carry_out_in_one_read(
        self,
        shell: &Shell,
        intent: Intent,
    ) -> Result<ExitCode, Failure> {
        let (request, operation) = (intent.request.clone(), intent.verb.operation());
        let (queue, filter) = (&request.queue, &shell.options.filter);
        let lens = shell.lenses.for_queue(queue.as_str())?;
        let session = shell.session(Some(queue)).await?;
        let outcome = with_progress(async |progress| {
            plan_and_run(session, intent, filter.clone(), lens, progress, shell.cancel()).await
        })
        .await;
        let outcome = explained(shell, queue, outcome).await?;
        print_peek_notices(&outcome.look, &request);
        if let Some(selection) = &outcome.selection {
            print_selection_notices(&outcome.look, &request, selection, filter);
        }
        if outcome.report.is_err() && !outcome.look.is_sound() {
            return Err(Failure::new(PARTLY_DONE, "the read fell short, so nothing was changed"));
        }
        self.report(&explained(shell, queue, outcome.report).await?, Some(operation))
    }

    /// `queue` is the one that a refusal would be about.
    pub async fn ask_and_run(
        self,
        shell: &Shell,
        mut planned: Planned,
        queue: &QueueName,
    ) -> Result<ExitCode, Failure> {
        match self.ask(shell, planned.description()).await? {
            Answer::NothingToDo => return Ok(ExitCode::SUCCESS),
            Answer::Confirmed => planned.accept_described_risks(),
            Answer::Unasked => {}
        }
        let (session, operation) = (shell.session(None).await?, planned.operation());
        let report =
            with_progress(async |progress| planned.run(session, progress, shell.cancel()).await)
                .await;
        self.report(&explained(shell, queue, report).await?, operation)
    }

    /// Plans, asks, runs and reports a change to the broker's objects.
    pub async fn alter(
        self,
        shell: &Shell,
        queue: &QueueName,
        planning: impl AsyncFnOnce(&Session, Request) -> Result<admin::Plan, ChangeError>,
    ) -> Result<ExitCode, Failure> {
        self.check(shell)?;
        let session = shell.session(None).await?;
        let planned =
            shell.interruptibly(planning(session, shell.request(queue.clone(), Top::All))).await?;
        let plan = explained(shell, queue, planned).await?;
        self.ask_and_run(shell, Planned::Alteration(plan.into()), queue).await
    }

    pub fn report(
        self,
        report: &Report,
        operation: Option<Operation>,
    ) -> Result<ExitCode, Failure> {
        report.notices(operation).iter().for_each(tell);
        match &report.journal_id {
            Some(id) if !report.has_stream_copies => {
                tell(&Notice::info(format!("`qx undo` reverses it ({id}).")))
            }
            Some(id) if operation.is_some_and(Operation::removes) => tell(&Notice::info(format!(
                "Copies in a stream cannot be removed; `qx undo {id} --restore-consumed` restores the originals."
            ))),
            _ => {}
        }
        let counts: Vec<_> = report
            .counts()
            .into_iter()
            .chain(report.came_back.map(|number| ("came_back", number)))
            .collect();
        self.print(&counts, report.journal_id.as_deref())?;
        Ok(done_or_partly(report.is_complete()))
    }

    /// For scripts; a person has read it on stderr.
    fn print(self, counts: &[(&str, u64)], id: Option<&str>) -> Result<(), Failure> {
        if self.output.format != Format::Table {
            let columns: Vec<_> = counts.iter().map(|(name, _)| *name).chain(["id"]).collect();
            let cells: Vec<_> = counts
                .iter()
                .map(|(_, number)| Cell::Count(*number))
                .chain([Cell::known(id, Cell::text)])
                .collect();
            let mut printer = Printer::stdout(self.output.format, &columns);
            printer.row(&cells).and_then(|()| printer.finish())?;
        }
        Ok(())
    }
}

/// No, without a terminal. With a `passphrase`, only that is a yes.
pub async fn ask(
    shell: &Shell,
    question: &str,
    passphrase: Option<String>,
) -> Result<bool, Failure> {
    if !has_terminal() {
        return Ok(false);
    }
    let hint = passphrase
        .as_ref()
        .map_or("[y/N]".into(), |phrase| format!("Type {} to confirm:", display::line(phrase)));
    write!(io::stderr(), "{} {hint} ", display::line(question))?;
    let answer =
        shell.blocking(|| io::stdin().lines().next()).await?.transpose()?.unwrap_or_default();
    Ok(passphrase.map_or_else(
        || matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        |phrase| answer.trim() == phrase.trim(),
    ))
}

pub async fn explained<T>(
    shell: &Shell,
    queue: &QueueName,
    outcome: Result<T, ChangeError>,
) -> Result<T, Failure> {
    Err(match outcome {
        Ok(value) => return Ok(value),
        Err(ChangeError::Peek(error)) => shell.explain(error, queue).await,
        Err(ChangeError::At(queue, error)) => shell.explain(error, &queue).await,
        Err(error @ (ChangeError::ReadOnly | ChangeError::Harmful(_))) => {
            Failure::new(REFUSED, format!("nothing was changed: {error}"))
        }
        Err(ChangeError::Risky(risk)) => {
            Failure::new(REFUSED, format!("nothing was changed: {risk}"))
                .and([format!("--accept-risk={} goes on anyway.", risk.kind)])
        }
        Err(error) => Failure::failed(format!("nothing was changed: {error}")),
    })
}

/// Another thread shows it, so that a terminal that stalls can't prolong a hold.
pub async fn with_progress<T>(work: impl AsyncFnOnce(&Progress) -> T) -> T {
    let (progress, (running, ended)) = (Arc::new(Progress::default()), mpsc::channel::<()>());
    let shown = progress.clone();
    let showing = tokio::task::spawn_blocking(move || {
        let (is_terminal, mut has_drawn) = (io::stderr().is_terminal(), false);
        loop {
            let is_running = ended.recv_timeout(Duration::from_millis(100))
                == Err(mpsc::RecvTimeoutError::Timeout);
            if std::mem::take(&mut has_drawn) {
                _ = write!(io::stderr(), "\r\x1b[K");
            }
            shown.take_final_plan().inspect(print_plan);
            if !is_running {
                return;
            }
            if let (true, (settled, total @ 1..)) = (is_terminal, shown.get()) {
                _ = write!(
                    io::stderr(),
                    "{} of {}; Ctrl-C stops",
                    display::count(settled),
                    display::count(total)
                );
                has_drawn = true;
            }
        }
    });
    let result = work(&progress).await;
    progress.finalize_plan();
    drop(running);
    _ = showing.await;
    result
}
