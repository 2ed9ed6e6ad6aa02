//! The tables of `config.toml`: what is set for some queues and not for others.

use std::path::PathBuf;

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

use super::{Preferences, Profile};
use crate::decode::failure::Convention;
use crate::query::SavedView;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub preferences: Preferences,
    pub views: Vec<(QueueGlob, SavedView)>,
    pub protobuf: Vec<ProtobufSource>,
    pub failures: Vec<Convention>,
    pub profiles: Vec<Profile>,
    /// The one to use when nothing else names a broker.
    pub default_profile: Option<String>,
    /// An action's name, and its keys. The TUI gives them meaning, as it does the theme.
    pub keys: Vec<Assignment>,
    pub theme: Vec<Assignment>,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    /// A list's items have spaces between them.
    pub value: String,
    pub line: usize,
}

/// Queue names, with `*`, `?`, `[a-z]` and `{a,b}`. A name also stands for itself.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct QueueGlob {
    text: String,
    matcher: Option<GlobMatcher>,
}

/// Paths are from the config file's folder.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProtobufSource {
    pub queues: QueueGlob,
    /// `.proto` files, or descriptor sets.
    pub files: Vec<PathBuf>,
    /// Where imports are; by default, each file's folder.
    #[serde(default)]
    pub include: Vec<PathBuf>,
    pub message: Option<String>,
}

impl From<String> for QueueGlob {
    fn from(text: String) -> Self {
        let matcher = GlobBuilder::new(&text)
            .backslash_escape(true)
            .build()
            .ok()
            .map(|glob| glob.compile_matcher());
        Self { text, matcher }
    }
}

impl QueueGlob {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, queue: &str) -> bool {
        self.text == queue || self.matcher.as_ref().is_some_and(|matcher| matcher.is_match(queue))
    }
}

impl PartialEq for QueueGlob {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Config {
    pub fn profile(&self, name: &str) -> Result<&Profile, String> {
        self.profiles.iter().find(|profile| profile.name == name).ok_or_else(|| {
            match &self.profiles[..] {
                [] => format!("there is no profile '{name}'; `qx profile add` makes one"),
                all => format!(
                    "there is no profile '{name}'; there are {}",
                    all.iter().map(|profile| &*profile.name).collect::<Vec<_>>().join(", ")
                ),
            }
        })
    }

    /// The view of that very name, or else that of the longest glob that matches.
    pub fn view_for(&self, queue: &str) -> Option<&(QueueGlob, SavedView)> {
        self.views
            .iter()
            .filter(|(glob, _)| glob.matches(queue))
            .max_by_key(|(glob, _)| (glob.text == queue, glob.text.len()))
    }
}
