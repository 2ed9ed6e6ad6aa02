use std::process::ExitCode;

use qexplorer::cli::{self, Command, Failure, Invocation};
use qexplorer::tui::{self, Appearance};

/// The system's allocator hands large messages' pages back and forth, and is slow at jq's small values.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = cli::parse(std::env::args_os()).and_then(|invocation| match invocation {
        Invocation::Command(command, setup, options) => {
            if let Command::Config(_) = *command {
                Appearance::of(&setup).map_err(Failure::usage)?;
            }
            cli::run(*command, setup, options)
        }
        Invocation::Browse(setup, options) => {
            let appearance = Appearance::of(&setup).map_err(Failure::usage)?;
            tui::run(setup, options, appearance).map_err(Failure::failed)
        }
    });
    outcome.unwrap_or_else(Failure::report)
}
