//! The filters that were typed into the TUI, oldest first.

use std::{fs, io};

use super::Store;

const FOLDER: &str = "history";
const FILE: &str = "filters";
const KEPT: usize = 200;

impl Store {
    pub fn filter_history(&self) -> Vec<String> {
        let text = self.folder(FOLDER).and_then(|folder| fs::read_to_string(folder.join(FILE)));
        text.unwrap_or_default().lines().map(Into::into).collect()
    }

    pub fn remember_filter(&self, typed: &str) -> io::Result<()> {
        let mut history = self.filter_history();
        history.retain(|earlier| earlier != typed);
        history.push(typed.into());
        fs::write(
            self.create_folder(FOLDER)?.join(FILE),
            history[history.len().saturating_sub(KEPT)..].join("\n"),
        )
    }
}
