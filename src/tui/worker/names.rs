//! Looks up the names that a form offers. Where it can't, there are none.

use super::Shared;
use crate::tui::dialogs::prompt;
use crate::tui::widgets::completion::Names;

const MOST_FILES: usize = 10_000;

impl Shared {
    pub(super) async fn names(&self, of: Names) -> Option<Vec<String>> {
        match of {
            Names::Exchanges => self.session()?.1.api().ok()?.exchange_names().await.ok(),
            Names::Files(folder) => {
                tokio::task::spawn_blocking(move || files(&folder)).await.ok()?
            }
        }
    }
}

fn files(folder: &str) -> Option<Vec<String>> {
    let entries = prompt::path(folder).unwrap_or(".".into()).read_dir().ok()?;
    let names = entries.flatten().take(MOST_FILES).filter_map(|entry| {
        let end = if entry.path().is_dir() { "/" } else { "" };
        Some(format!("{folder}{}{end}", entry.file_name().to_str()?))
    });
    Some(names.collect())
}
