//! Input for the TUI's confirmation dialogs.

use crate::Terminal;

impl Terminal {
    /// Answers the dialog on screen without a pause: the Right arrow unlocks it, then `key` follows.
    pub fn answer_dialog(&mut self, key: &str) -> &mut Self {
        self.press("\x1b[C").press(key)
    }
}
