use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use futures_util::future::join_all;

use super::Shell;
use super::boards::RowArgs;
use super::failure::{Failure, UNWELL, tell};
use super::output::Format;
use crate::display::{self, counted};
use crate::ops::doctor::Finding;
use crate::ops::doctor::{Diagnosis, Doctor};
use crate::ops::{Level, Notice, boards};

#[derive(clap::Args)]
pub struct Args {
    /// Examine every vhost that this login may see, and not only this one
    #[arg(long)]
    all_vhosts: bool,
    /// Answer at once from the broker's last statistics, which can mistake a burst for a trend
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    rows: RowArgs,
}

pub async fn run(args: Args, shell: &Shell) -> Result<ExitCode, Failure> {
    let api = shell.api().await?;
    if !args.quick && io::stderr().is_terminal() {
        tell(&Notice::info(
            "Watching the broker for 11 s, to tell trends from bursts. No message is taken.",
        ));
    }
    let visible = api.vhosts().await?;
    let vhosts = if args.all_vhosts { visible.clone() } else { vec![api.vhost().into()] };
    let examine = async |vhost: &String| match api.in_vhost(vhost) {
        api if args.quick => Doctor::default().examine(&api).await,
        api => Doctor::watch(&api).await,
    };
    let (mut diagnoses, mut gaps) = (Vec::new(), Vec::new());
    for (vhost, outcome) in
        vhosts.iter().zip(shell.interruptibly(join_all(vhosts.iter().map(examine))).await?)
    {
        match outcome {
            Err(error) if vhost != api.vhost() => {
                gaps.push(format!("Not checked: vhost {vhost}, because {error}."))
            }
            outcome => diagnoses.push(outcome?),
        }
    }
    let diagnosis = diagnoses.into_iter().reduce(Diagnosis::merge).unwrap_or_default();
    let listing = boards::findings(&diagnosis.findings);
    match args.rows.output.format {
        Format::Table => print(
            args.rows.shown(shell, &listing)?.into_iter().map(|row| &diagnosis.findings[row]),
            args.all_vhosts,
        )?,
        _ => args.rows.print(shell, &listing)?,
    }
    diagnosis.gaps.iter().chain(&gaps).for_each(|gap| tell(&Notice::warning(gap)));
    let scope = if args.all_vhosts {
        counted(vhosts.len() as u64, "vhost")
    } else {
        format!("vhost {}", api.vhost())
    };
    let more = if visible.len() > vhosts.len() { " --all-vhosts examines the others." } else { "" };
    tell(&Notice::info(format!(
        "{} among {} in {scope}.{more}",
        counted(diagnosis.problems(), "problem"),
        counted(diagnosis.queues, "queue")
    )));
    Ok(if diagnosis.problems() > 0 { UNWELL.into() } else { ExitCode::SUCCESS })
}

/// A paragraph for each problem, and a line for each remark.
fn print<'a>(findings: impl Iterator<Item = &'a Finding>, names_vhosts: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for finding in findings {
        let (about, vhost) = (
            finding.fault.about(),
            if names_vhosts && !finding.vhost.is_empty() {
                format!(" in {}", finding.vhost)
            } else {
                String::new()
            },
        );
        let title = format!(
            "{:8}  {}{vhost}: {}",
            finding.severity().to_uppercase(),
            finding.object,
            about.kind.replace('_', " ")
        );
        if about.level == Level::Info {
            writeln!(out, "{}", display::line(&format!("{title}. {}", finding.evidence)))?;
            continue;
        }
        writeln!(out, "{}", display::line(&title))?;
        for text in [&finding.evidence, about.explanation, &format!("Next: {}", about.next_step)] {
            writeln!(
                out,
                "{}",
                textwrap::indent(&textwrap::fill(&display::line(text), 70), &" ".repeat(10))
            )?;
        }
        writeln!(out)?;
    }
    Ok(())
}
