//! The command line. Names, flags and their meanings are a public contract.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use strum::VariantNames;

use super::failure::{Failure, USAGE, say};
use super::output::OutputArgs;
use super::setup::SetupArgs;
use super::{
    definitions, doctor, edit, files, group, history, manual, objects, peek, profile, publish,
    search, tap, transfer,
};
use crate::broker::QueueName;
use crate::config::{Mode, Top};
use crate::decode::Recipe;
use crate::ops::peek::StreamStart;
use crate::ops::{AcceptedRisks, LookOptions, RiskKind, Setup};
use crate::query::{Filter, Test};

/// Explore RabbitMQ queues without losing a message. With no command, opens the TUI.
#[derive(Parser)]
#[command(name = "qx", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    face: Option<Face>,
    #[command(flatten)]
    look: LookArgs,
    #[command(flatten)]
    global: SetupArgs,
}

#[derive(Subcommand)]
enum Face {
    /// Open the TUI
    Browse {
        /// Read this queue at once
        queue: Option<QueueName>,
    },
    /// Browse a file of messages in the TUI, with no broker
    Open {
        /// An export, or what rabtap, rabbitmq-dump-queue or the management API saved
        file: PathBuf,
    },
    #[command(flatten)]
    Command(Command),
    #[command(flatten)]
    Offline(Offline),
}

/// What needs no broker, and so works even where the settings name none that makes sense.
#[derive(Subcommand)]
enum Offline {
    /// Print the script that makes a shell complete commands, flags and profile names
    Completions {
        #[arg(value_parser = ["bash", "zsh", "fish", "elvish", "powershell"])]
        shell: String,
    },
    /// Print the man page
    Man,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Say what is wrong with the broker, worst first
    Doctor(doctor::Args),
    /// Print messages and leave them in the queue
    Peek(peek::Args),
    /// Count a queue's messages by error, origin, type, duplicates or any jq key
    Group(group::Args),
    /// Print the matching messages of every queue whose name matches a glob
    Search(search::Args),
    /// Copy messages to a queue or an exchange
    Copy(transfer::SendArgs),
    /// Move messages to a queue or an exchange
    Move(transfer::MoveArgs),
    /// Delete messages, and leave the rest in order
    Delete(transfer::DeleteArgs),
    /// Delete all of a queue's messages
    Purge(transfer::PurgeArgs),
    /// Send dead letters back to the queues that they failed in
    Replay(transfer::ReplayArgs),
    /// Change messages in $EDITOR, or with jq
    Edit(edit::Args),
    /// Publish a message, or one for each line
    Publish(publish::Args),
    /// Send an RPC request and print its reply
    Call(publish::CallArgs),
    /// Save messages to a file, and leave them in the queue
    Export(files::ExportArgs),
    /// Publish the messages of an export, or of another tool's files
    Import(files::ImportArgs),
    /// Reverse the last change to messages, or a chosen one
    Undo(history::UndoArgs),
    /// List what qx has saved in its journal, or print one entry's messages
    History(history::Args),
    /// Print an exchange's traffic as it passes
    Tap(tap::Args),
    #[command(flatten)]
    Objects(objects::Command),
    /// Export, compare or import the broker's definitions
    #[command(subcommand)]
    Definitions(definitions::Verb),
    /// List, add, test or remove profiles
    #[command(alias = "profiles")]
    Profile(profile::Args),
    /// Show the config file's path and the settings in effect, and check the file
    Config(OutputArgs),
}

#[derive(Args)]
#[command(next_help_heading = "Reading")]
struct LookArgs {
    /// How many messages to read [default: the show_top preference for peek and the TUI, else all]
    #[arg(short = 'n', long, global = true, value_name = "N|all", allow_negative_numbers = true)]
    top: Option<Top>,
    /// Lock other consumers out while reading, and refuse a queue that has one
    #[arg(long, global = true, conflicts_with = "shared")]
    exclusive: bool,
    /// Read beside other consumers (non-exclusive mode)
    #[arg(long, global = true)]
    shared: bool,
    /// Where to start in a stream: first, last (the last N), an offset, a time, or an age such as 15m
    #[arg(long, global = true, value_name = "START")]
    from: Option<StreamStart>,
    /// Go on despite the named risks. With no name, despite every risk
    #[arg(
        long, global = true, value_name = "RISK", num_args = 0.., require_equals = true, value_delimiter = ',',
        hide_possible_values = true,
        value_parser = PossibleValuesParser::new(RiskKind::VARIANTS).try_map(|name| name.parse::<RiskKind>()),
    )]
    accept_risk: Option<Vec<RiskKind>>,
    /// Republish quorum queue messages that would be left with less than half of their delivery limit. Changes their order and restarts their TTL
    #[arg(long, global = true)]
    renew: bool,
    /// Select messages with this text in their body, headers or properties. Ignores case unless it has a capital
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Vec<String>,
    /// Select messages that match this regular expression
    #[arg(long, global = true, value_name = "RE", allow_hyphen_values = true)]
    regex: Vec<String>,
    /// Select messages for which this jq expression is true, such as '.body.total > 100'
    #[arg(long = "where", global = true, value_name = "JQ")]
    condition: Vec<String>,
    /// Decode bodies this way instead of detecting it, such as 'zstd > msgpack' or 'latin1 > text'
    #[arg(long, global = true, value_name = "CHAIN")]
    decode: Option<Recipe>,
    /// Open strings that hold JSON
    #[arg(long, global = true)]
    nested_json: bool,
}

pub enum Invocation {
    Browse(Setup, LookOptions),
    Command(Box<Command>, Setup, LookOptions),
}

pub(super) fn command() -> clap::Command {
    manual::with_examples(Arguments::command())
}

/// A first argument that can only be a broker is its `--url`.
pub(super) fn matches(
    arguments: impl Iterator<Item = OsString>,
) -> Result<ArgMatches, clap::Error> {
    let mut arguments: Vec<_> = arguments.collect();
    let is_broker = |first: &str| {
        !first.starts_with('-') && (first.contains(['.', ':', '@']) || first == "localhost")
    };
    if arguments.get(1).is_some_and(|first| is_broker(&first.to_string_lossy())) {
        arguments.insert(1, "--url".into());
    }
    command().try_get_matches_from(arguments)
}

pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Invocation, Failure> {
    clap_complete::CompleteEnv::with_factory(command).var(manual::COMPLETION_VARIABLE).complete();
    let Arguments { face, look, global } = matches(arguments)
        .and_then(|matches| Arguments::from_arg_matches(&matches))
        .map_err(|error| {
            if !error.use_stderr() {
                return error.print().map_or_else(Failure::from, |()| Failure::silent(0));
            }
            crate::display::without_typed_passwords(&error.to_string())
                .lines()
                .for_each(|line| say("", line));
            Failure::silent(USAGE)
        })?;
    if let Some(Face::Offline(offline)) = &face {
        match offline {
            Offline::Completions { shell } => manual::print_completions(shell)?,
            Offline::Man => manual::print_man_page(command())?,
        }
        return Err(Failure::silent(0));
    }
    let is_making_a_profile = matches!(&face, Some(Face::Command(Command::Profile(_))));
    let (setup, options) = (global.resolve(is_making_a_profile)?, look.resolve()?);
    Ok(match face {
        None | Some(Face::Offline(_)) => Invocation::Browse(setup, options),
        Some(Face::Browse { queue }) => Invocation::Browse(setup, LookOptions { queue, ..options }),
        Some(Face::Open { file }) => {
            Invocation::Browse(setup, LookOptions { file: Some(file), ..options })
        }
        Some(Face::Command(command)) => Invocation::Command(command.into(), setup, options),
    })
}

impl LookArgs {
    fn resolve(self) -> Result<LookOptions, Failure> {
        let texts =
            self.grep.iter().map(|text| Test::text(text).map_err(Failure::syntax("--grep")));
        let patterns = self
            .regex
            .iter()
            .map(|pattern| Test::regex(pattern).map_err(Failure::syntax("--regex")));
        let conditions =
            self.condition.iter().map(|code| Test::jq(code).map_err(Failure::syntax("--where")));
        // In a script, this is an unset variable, and it would select everything.
        if self.grep.iter().chain(&self.regex).any(String::is_empty) {
            return Err(Failure::new(USAGE, "--grep and --regex can't be empty"));
        }
        Ok(LookOptions {
            queue: None,
            file: None,
            top: self.top,
            mode: self.shared.then_some(Mode::Shared).or(self.exclusive.then_some(Mode::Exclusive)),
            stream_start: self.from.unwrap_or_default(),
            accepted_risks: match self.accept_risk {
                None => AcceptedRisks::default(),
                Some(kinds) if kinds.is_empty() => AcceptedRisks::all(),
                Some(kinds) => AcceptedRisks::from_kinds(kinds),
            },
            may_renew: self.renew,
            filter: Filter(texts.chain(patterns).chain(conditions).collect::<Result<_, _>>()?),
            recipe: Recipe { nested_json: self.nested_json, ..self.decode.unwrap_or_default() },
        })
    }
}
