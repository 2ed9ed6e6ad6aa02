//! `qx profile`: lists, adds, tests and removes profiles.

use std::process::ExitCode;

use super::Shell;
use super::failure::{Failure, REFUSED, USAGE, tell};
use super::output::{Cell, OutputArgs, Printer};
use super::setup::{profile_names, with_ambient_password};
use crate::config::{Change, Profile};
use crate::display::without_typed_passwords;
use crate::ops::{Notice, Session};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the profiles
    List(OutputArgs),
    /// Test what --url and the other connection flags say, and save it
    Add {
        name: String,
        /// red, green, yellow, blue, magenta or cyan
        #[arg(long, alias = "color", default_value = "", hide_default_value = true)]
        colour: String,
        /// The environment variable that has the password
        #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
        password_env: String,
        /// Write the URL's password into the file
        #[arg(long)]
        save_password: bool,
        /// Save it without connecting
        #[arg(long)]
        no_test: bool,
        /// Replace a profile of the same name
        #[arg(long)]
        force: bool,
    },
    /// Connect to both ports, and say what answered
    Test(Chosen),
    /// Use this one when nothing else names a broker
    Default(Chosen),
    /// Remove a profile
    #[command(alias = "delete")]
    Remove(Chosen),
}

#[derive(clap::Args)]
struct Chosen {
    #[arg(add = profile_names())]
    name: String,
}

pub async fn run(args: Args, shell: &Shell) -> Result<ExitCode, Failure> {
    let setup = &shell.setup;
    let saved = |Chosen { name }| setup.config.profile(&name).map_err(Failure::usage);
    let change = match args.verb.unwrap_or(Verb::List(args.output)) {
        Verb::List(output) => return list(shell, output),
        Verb::Test(chosen) => return test(shell, saved(chosen)?).await,
        Verb::Default(chosen) => Change::DefaultProfile(saved(chosen)?.name.clone()),
        Verb::Remove(chosen) => Change::RemoveProfile(saved(chosen)?.name.clone()),
        Verb::Add { name, colour, password_env, save_password, no_test, force } => {
            let mut profile = Profile {
                name,
                ..(*setup.endpoint.profile)
                    .clone()
                    .overlaid(Profile { password_env, ..Profile::default() })
            };
            if !colour.is_empty() {
                profile
                    .set("colour", &colour)
                    .map_err(|problem| Failure::new(USAGE, format!("--colour: {problem}")))?;
            }
            if profile.url.is_empty() && profile.hosts.is_empty() || profile.name.is_empty() {
                return Err(Failure::new(USAGE, "a profile needs a name and a --url"));
            } else if without_typed_passwords(&profile.name) != profile.name {
                return Err(Failure::new(
                    USAGE,
                    "the profile name contains a password; pass the broker with --url",
                ));
            } else if setup.config.profile(&profile.name).is_ok() && !force {
                return Err(Failure::new(
                    REFUSED,
                    format!("there is a profile '{}' already", profile.name),
                )
                .and(["--force replaces it."]));
            } else if !no_test {
                test(shell, &profile).await.map_err(|failure| {
                    failure.and(["Nothing was saved; --no-test saves it anyway."])
                })?;
            }
            if profile.has_a_written_password() && !save_password {
                tell(&Notice::warning(
                    "The password is not saved: qx will take it from QX_PASSWORD (QX_MANAGEMENT_PASSWORD for the API's own login), or ask. --password-command fetches it, and --save-password saves it.",
                ));
            }
            Change::Profile(
                if save_password { profile } else { profile.without_passwords() }.into(),
            )
        }
    };
    setup.config_file.save(&change)?;
    tell(&Notice::info(format!("Saved to {}.", setup.config_file.path().display())));
    Ok(ExitCode::SUCCESS)
}

async fn test(shell: &Shell, profile: &Profile) -> Result<ExitCode, Failure> {
    let endpoint = with_ambient_password(profile.clone()).endpoint()?;
    let session =
        shell.interruptibly(Session::connect(endpoint, shell.setup.local.clone(), None)).await??;
    session.close().await;
    tell(&Notice::info(format!(
        "Connected to RabbitMQ {} as {}, in vhost {}.",
        session.broker_version(),
        session.endpoint,
        session.endpoint.vhost
    )));
    tell(&session.api().map_or_else(
        |error| Notice::warning(format!("Only AMQP works: {error}.")),
        |_| Notice::info("The management API works too."),
    ));
    Ok(ExitCode::SUCCESS)
}

fn list(shell: &Shell, output: OutputArgs) -> Result<ExitCode, Failure> {
    let (config, flag) =
        (&shell.setup.config, |is_on: bool| Cell::Value(crate::query::Value(is_on.to_string())));
    let mut printer =
        Printer::stdout(output.format, &["name", "default", "read_only", "colour", "ssh", "url"]);
    let redact = |text: &str| Cell::text(without_typed_passwords(text).into_owned());
    for profile in config.profiles.iter().cloned().map(Profile::without_passwords) {
        let is_default = config.default_profile.as_ref() == Some(&profile.name);
        printer.row(&[
            redact(&profile.name),
            flag(is_default),
            flag(profile.read_only),
            Cell::text(profile.colour),
            redact(&profile.ssh),
            redact(&profile.url),
        ])?;
    }
    printer.finish()?;
    config.profiles.is_empty().then(|| {
        tell(&Notice::info("There are no profiles; `qx profile add NAME --url URL` makes one."))
    });
    Ok(ExitCode::SUCCESS)
}
