//! Exit codes, and what is said on stderr.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::broker::amqp::ConnectError;
use crate::broker::management::ManagementError;
use crate::config::{ConfigError, EndpointError};
use crate::display;
use crate::ops::boards::BoardError;
use crate::ops::scan::ScanError;
use crate::ops::{Level, Notice, SchemaError};
use crate::query::{Halt, SyntaxError};

pub const FAILED: u8 = 1;
pub const USAGE: u8 = 2;
pub const REFUSED: u8 = 3;
pub const PARTLY_DONE: u8 = 4;
pub const UNWELL: u8 = 5;

#[derive(Debug)]
pub struct Failure {
    code: u8,
    /// The cause, then any details and next steps.
    lines: Vec<String>,
}

impl Failure {
    pub fn new(code: u8, cause: impl Display) -> Self {
        Self { code, lines: vec![cause.to_string()] }
    }

    pub fn failed(cause: impl Display) -> Self {
        Self::new(FAILED, cause)
    }

    pub fn usage(cause: impl Display) -> Self {
        Self::new(USAGE, cause)
    }

    /// For when all has been said already, or nobody is listening.
    pub fn silent(code: u8) -> Self {
        Self { code, lines: Vec::new() }
    }

    pub fn syntax(flag: &str) -> impl Fn(SyntaxError) -> Self {
        move |error| Self::new(USAGE, format!("{flag}: {error}")).and(error.pointer())
    }

    /// For a signal, whose own exit code takes this one's place.
    pub fn interrupted() -> Self {
        Self::silent(FAILED)
    }

    pub fn and(mut self, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.lines.extend(lines.into_iter().map(Into::into));
        self
    }

    pub fn report(self) -> ExitCode {
        self.lines.first().inspect(|cause| Notice::error(*cause).log());
        for (index, line) in self.lines.iter().enumerate() {
            say(if index == 0 { "qx: " } else { "    " }, line);
        }
        self.code.into()
    }
}

pub fn tell(notice: &Notice) {
    notice.log();
    let prefix = match notice.level {
        Level::Info => "qx: ",
        Level::Warning => "qx: note: ",
        Level::Error => "qx: warning: ",
    };
    say(prefix, &notice.text);
}

/// Unlike `eprintln!`, survives a terminal that has gone.
pub fn say(prefix: &str, text: &str) {
    let line = format!("{prefix}{}\n", display::line(&*display::without_typed_passwords(text)));
    _ = io::stderr().write_all(line.as_bytes());
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        // `qx ... | head` has what it wanted.
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::silent(0)
        } else {
            Self::failed(error)
        }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::new(USAGE, error)
    }
}

impl From<EndpointError> for Failure {
    fn from(error: EndpointError) -> Self {
        Self::new(USAGE, error)
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        Self::failed(error)
    }
}

impl From<ManagementError> for Failure {
    fn from(error: ManagementError) -> Self {
        Self::failed(error)
    }
}

impl From<BoardError> for Failure {
    fn from(error: BoardError) -> Self {
        Self::failed(error)
    }
}

impl From<SchemaError> for Failure {
    fn from(error: SchemaError) -> Self {
        Self::new(USAGE, error)
    }
}

impl From<ScanError> for Failure {
    fn from(error: ScanError) -> Self {
        match error {
            ScanError::Io(error) => error.into(),
            ScanError::Halted(Halt::Cancelled) => Self::interrupted(),
            error => Self::failed(error),
        }
    }
}

pub fn done_or_partly(is_complete: bool) -> ExitCode {
    if is_complete { ExitCode::SUCCESS } else { PARTLY_DONE.into() }
}
