use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use super::Shell;
use super::confirm::ConfirmArgs;
use super::failure::{Failure, REFUSED, USAGE, tell};
use super::output::{Cell, OutputArgs, Printer};
use super::transfer::ElsewhereArgs;
use crate::broker::QueueName;
use crate::broker::management::Management;
use crate::display::counted;
use crate::ops::definitions::{Definitions, Difference, changes};
use crate::ops::{Notice, Session, admin};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Save the broker's definitions, in RabbitMQ's own format
    Export {
        /// - is stdout
        file: PathBuf,
        /// Only this vhost's, in a form that imports into any vhost
        #[arg(long)]
        this_vhost: bool,
        /// Keep users' password hashes, and the passwords in shovel and federation URIs
        #[arg(long)]
        with_secrets: bool,
        /// Replace the file if it exists
        #[arg(long, short, visible_alias = "force")]
        yes: bool,
    },
    /// Compare the broker's definitions with a file's, or with another vhost's or broker's
    Diff {
        file: Option<PathBuf>,
        /// Compare this vhost with the other URL's, and not the whole brokers
        #[arg(long)]
        this_vhost: bool,
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        elsewhere: ElsewhereArgs,
    },
    /// Create what a file defines and the broker lacks, and never delete
    Import {
        /// - is stdin
        file: PathBuf,
        #[command(flatten)]
        confirm: ConfirmArgs,
    },
}

async fn fetch(
    shell: &Shell,
    api: &Management,
    only_its_vhost: bool,
) -> Result<Definitions, Failure> {
    let all = Definitions::of(shell.interruptibly(api.definitions()).await??.0, api.vhost())
        .map_err(Failure::failed)?;
    Ok(if only_its_vhost { all.only(api.vhost()) } else { all })
}

async fn read(shell: &Shell, file: PathBuf) -> Result<Definitions, Failure> {
    let vhost = shell.setup.endpoint.vhost.clone();
    Ok(shell.blocking(move || Definitions::read(&file, &vhost)).await??)
}

pub async fn run(verb: Verb, shell: &Shell) -> Result<ExitCode, Failure> {
    match verb {
        Verb::Export { file, this_vhost, with_secrets, yes } => {
            let mut definitions = fetch(shell, shell.api().await?, this_vhost).await?;
            let stripped = if with_secrets { 0 } else { definitions.remove_secrets() };
            definitions.write(&file, yes).map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => {
                    Failure::new(REFUSED, error).and(["--force replaces it."])
                }
                _ => error.into(),
            })?;
            tell(&Notice::info(format!(
                "Exported {} to {}.",
                counted(definitions.objects.len() as u64, "definition"),
                file.display()
            )));
            if stripped > 0 {
                tell(&Notice::warning(format!(
                    "The passwords of {} are left out; --with-secrets keeps them.",
                    counted(stripped, "definition")
                )));
            }
            Ok(ExitCode::SUCCESS)
        }
        Verb::Diff { file, this_vhost, output, elsewhere } => {
            let here = &shell.setup.endpoint;
            let there = match (file, elsewhere.endpoint(shell)?) {
                (Some(file), None) if this_vhost => read(shell, file).await?.only(&here.vhost),
                (Some(file), None) => read(shell, file).await?,
                (None, Some(endpoint)) => {
                    let is_by_vhost = this_vhost || endpoint.vhost != here.vhost;
                    let session = shell
                        .interruptibly(Session::connect(endpoint, shell.setup.local.clone(), None))
                        .await??;
                    let there = fetch(shell, session.api()?, is_by_vhost).await?;
                    session.close().await;
                    if is_by_vhost { there.moved_to(&here.vhost) } else { there }
                }
                _ => {
                    return Err(Failure::new(
                        USAGE,
                        "name either a file, or --to-profile, --to-url or --to-vhost",
                    ));
                }
            };
            print(
                fetch(shell, shell.api().await?, there.is_of_one_vhost).await?.compare(there),
                output,
            )
        }
        Verb::Import { file, confirm } => {
            confirm.check(shell)?;
            let definitions = read(shell, file).await?;
            confirm
                .alter(shell, &QueueName::placeholder(), async |session, request| {
                    admin::Plan::importing(session, definitions, request).await
                })
                .await
        }
    }
}

fn print(differences: Vec<Difference>, output: OutputArgs) -> Result<ExitCode, Failure> {
    let mut printer = Printer::stdout(output.format, &["difference", "vhost", "object", "detail"]);
    for difference in &differences {
        let (how, object, detail) = match difference {
            Difference::OnlyHere(object) => ("only here", object, Vec::new()),
            Difference::OnlyThere(object) => ("only there", object, Vec::new()),
            Difference::Differs { here, there } => ("differs", here, changes(here, there)),
        };
        printer.row(&[
            Cell::text(how),
            Cell::text(object.fields.text("vhost")),
            Cell::text(object.to_string()),
            Cell::text(detail.join("; ")),
        ])?;
    }
    printer.finish()?;
    tell(&Notice::info(format!("{}.", counted(differences.len() as u64, "difference"))));
    Ok(ExitCode::SUCCESS)
}
