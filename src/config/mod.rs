//! What the user has told qx: preferences, and where the broker is.

mod change;
mod endpoint;
mod file;
mod parse;
mod preferences;
mod profile;
mod sections;

use std::path::PathBuf;

use directories::ProjectDirs;

pub use change::Change;
pub use endpoint::{
    Endpoint, EndpointError, Login, ManagementChoice, ManagementEndpoint, Password,
};
pub use file::{ConfigError, ConfigFile};
pub use preferences::{Mode, Preferences, Setting, Top};
pub use profile::{NO_MANAGEMENT, Profile};
pub use sections::{Assignment, Config, ProtobufSource, QueueGlob};

fn project_dirs() -> Option<ProjectDirs> {
    ProjectDirs::from("", "", "qx")
}

/// Where the journal and the notes on earlier looks live; `None` for a user with no home.
pub fn state_dir() -> Option<PathBuf> {
    project_dirs().map(|dirs| dirs.state_dir().unwrap_or(dirs.data_local_dir()).to_owned())
}

/// No program that qx starts gets these.
pub const SECRET_VARIABLES: [&str; 6] = [
    "QX_URL",
    "QX_PASSWORD",
    "QX_MANAGEMENT_PASSWORD",
    "QX_MANAGEMENT_URL",
    "QX_TO_URL",
    "QX_TO_MANAGEMENT_URL",
];

/// A key without what people vary in it: letter case, word separators and spelling.
fn letters(key: &str) -> String {
    key.to_lowercase().replace(['_', '-', ' '], "").replace("color", "colour")
}
