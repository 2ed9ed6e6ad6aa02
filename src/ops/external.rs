//! The user's own programs.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use crate::archive::NewFile;
use crate::config::SECRET_VARIABLES;
use crate::decode::Lens;
use crate::display;
use crate::encode::edit;
use crate::message::Message;
use crate::query::Placed;

/// The first of `variables` that is set. It is the user's own text, which may have arguments, so
/// a shell reads it. Nothing from a message is ever part of it.
fn program(variables: &[&str], default: &str) -> (Command, String) {
    let line = variables
        .iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|line| !line.trim().is_empty())
        .unwrap_or(default.into());
    (shell(&format!("{line} \"$@\"")), line)
}

pub(super) fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line, "sh"]);
    SECRET_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
    command
}

pub fn page(text: &str) -> io::Result<()> {
    let (mut command, name) = program(&["PAGER"], "less");
    let mut pager = command.stdin(Stdio::piped()).spawn()?;
    // A pager that is left early closes its input.
    _ = pager.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
    match pager.wait()?.code() {
        Some(126 | 127) => {
            Err(io::Error::other(format!("can't run the pager '{name}'; set PAGER")))
        }
        _ => Ok(()),
    }
}

/// What a person made of a message in their editor.
pub enum Edited {
    Unchanged,
    /// With the text, in case the change doesn't go through.
    Changed(Message, String),
    /// They left the editor with the text still wrong.
    Abandoned {
        text: String,
        problem: String,
    },
}

/// Opens the editor again, with the problem on top, for as long as the text is changed but wrong.
pub fn edit(lens: &Lens, row: &Placed, earlier: Option<String>) -> io::Result<Edited> {
    let lens = lens.for_editing();
    let message = &row.inspect(&lens);
    const NOTE: &str = "# qx: ";
    let folder = tempfile::Builder::new().prefix("qx-edit-").tempdir()?;
    let path = folder.path().join("message.txt");
    let (mut text, mut problem) = (earlier.unwrap_or_else(|| edit::text(message)), None::<String>);
    loop {
        let note = problem.as_ref().map(|problem| {
            format!("{NOTE}{}. Put it right, or quit without a change.\n", display::line(problem))
        });
        let mut file = NewFile::create(&path, true)?;
        file.write_all((note.unwrap_or_default() + &text).as_bytes())
            .and_then(|()| file.finish())?;
        let (mut command, name) = program(&["VISUAL", "EDITOR"], "vi");
        let status = command.arg(&path).status()?;
        if matches!(status.code(), Some(126 | 127)) {
            return Err(io::Error::other(format!("can't run the editor '{name}'; set EDITOR")));
        }
        let bytes = std::fs::read(&path)?;
        let (saved, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        let outcome = if is_damaged {
            Err("the file is not UTF-8".into())
        } else {
            edit::from_text(message, &saved)
        };
        let saved = if saved.starts_with(NOTE) {
            saved.split_once('\n').map_or("", |(_, rest)| rest)
        } else {
            &saved
        }
        .to_owned();
        match outcome {
            Ok(None) => return Ok(Edited::Unchanged),
            _ if !status.success() => {
                return Ok(Edited::Abandoned {
                    text: saved,
                    problem: format!("the editor ended with {status}"),
                });
            }
            Ok(Some(edited)) => return Ok(Edited::Changed(edited, saved)),
            Err(why) if problem.is_some() && saved == text => {
                return Ok(Edited::Abandoned { text, problem: why });
            }
            Err(why) => (text, problem) = (saved, Some(why)),
        }
    }
}
