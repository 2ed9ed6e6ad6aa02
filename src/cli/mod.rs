//! The subcommands, for shells and scripts. Data goes to stdout, everything else to stderr.

mod args;
mod boards;
mod config;
mod confirm;
mod definitions;
mod doctor;
mod edit;
mod failure;
mod files;
mod group;
mod history;
mod manual;
mod messages;
mod objects;
mod output;
mod peek;
mod profile;
mod publish;
mod search;
mod setup;
mod shell;
mod table;
mod tap;
mod transfer;

use std::process::ExitCode;

pub use args::{Command, Invocation, parse};
pub use failure::Failure;

use crate::ops::{self, LookOptions, Setup};
use shell::Shell;

pub fn run(command: Command, mut setup: Setup, options: LookOptions) -> Result<ExitCode, Failure> {
    setup.local.access.may_prompt = true;
    setup.local.expects_to_publish = matches!(
        command,
        Command::Copy(_) | Command::Move(_) | Command::Replay(_) | Command::Edit(_)
    );
    let shutdown = setup.local.shutdown.clone();
    shutdown.watch_signals()?;
    ops::history::interruptions(&setup.local.store.journal()).iter().for_each(failure::tell);
    let (runtime, shell) = (ops::runtime()?, Shell::new(setup, options));
    let outcome = runtime.block_on(async {
        let outcome = match command {
            Command::Objects(command) => objects::run(command, &shell).await,
            Command::Definitions(verb) => definitions::run(verb, &shell).await,
            Command::Doctor(args) => doctor::run(args, &shell).await,
            Command::Profile(args) => profile::run(args, &shell).await,
            Command::Config(output) => config::show(&shell, output),
            Command::Tap(args) => tap::run(args, &shell).await,
            Command::Peek(args) => peek::run(args, &shell).await,
            Command::Group(args) => group::run(args, &shell).await,
            Command::Search(args) => search::run(args, &shell).await,
            Command::Copy(args) => args.copy(&shell).await,
            Command::Move(args) => args.run(&shell).await,
            Command::Delete(args) => args.run(&shell).await,
            Command::Purge(args) => args.run(&shell).await,
            Command::Replay(args) => args.run(&shell).await,
            Command::Edit(args) => edit::run(args, &shell).await,
            Command::Publish(args) => publish::run(args, &shell).await,
            Command::Call(args) => publish::call(args, &shell).await,
            Command::Export(args) => files::export(args, &shell).await,
            Command::Import(args) => files::import(args, &shell).await,
            Command::Undo(args) => history::undo(args, &shell).await,
            Command::History(args) => history::run(args, &shell).await,
        };
        shell.disconnect().await;
        outcome
    });
    // A name lookup or a write to a stalled pipe can't be cancelled, and must not keep qx alive.
    runtime.shutdown_background();
    shutdown.abandon_prompt();
    shell.setup.local.access.close_tunnels();
    let code = outcome.unwrap_or_else(Failure::report);
    Ok(shutdown.exit_code().map_or(code, Into::into))
}
