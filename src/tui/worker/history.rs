//! Lists the journal's entries, and reports those that cannot be read.

use super::Shared;
use crate::display::counted;
use crate::ops::Notice;
use crate::tui::event::Event;

impl Shared {
    pub(super) fn list_history(&self) -> Event {
        let entries = match self.setup.local.store.journal().entries() {
            Ok(entries) => entries,
            Err(error) => {
                return Event::Done(Notice::failure(format!("cannot read the journal: {error}")));
            }
        };
        let errors: Vec<_> = entries.iter().filter_map(|entry| entry.as_ref().err()).collect();
        if let Some(first_error) = errors.first() {
            let files = counted(errors.len() as u64, "journal file");
            self.send(Event::Done(Notice::failure(format!("cannot read {files}: {first_error}"))));
        }
        Event::History(entries.into_iter().flatten().collect(), jiff::ZonedDateTime::now())
    }
}
