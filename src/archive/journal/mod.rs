//! Messages saved before qx does anything that could cost them: one private file an operation.

mod corruption;
mod format;
mod index;
mod ledger;
mod reader;
mod upkeep;
mod writer;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use format::{
    ClusterIdentity, Copies, Heading, Items, Operation, Outcome, PendingTakeBack, Step, read_line,
};
pub use index::MessageIndex;
pub use ledger::{Ledger, Place, SentCopy};
pub use reader::Reader;
pub use upkeep::{Interruption, RecentEntries, Retention};
pub use writer::Writer;

use super::{Store, at};

const FOLDER: &str = "journal";
const EXTENSION: &str = "jsonl";
/// An empty file beside one that is being written, so that finding crashes takes no reading.
const OPEN_MARK: &str = "open";

#[derive(Clone, Debug)]
pub struct Journal(pub(super) Store);

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: String,
    pub heading: Heading,
    pub saved: u64,
    pub bytes: u64,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Running,
    Interrupted,
    Ended(Outcome),
}

/// About what so many messages, of so many bytes in all, take: base64, and a little around each.
pub fn size_of(bytes: u64, count: u64) -> u64 {
    bytes / 3 * 4 + count * 50
}

impl Journal {
    pub fn check_writable(&self) -> io::Result<()> {
        let folder = self.0.create_folder(FOLDER)?;
        tempfile::tempfile_in(&folder)
            .and_then(|mut file| file.write_all(b"\n"))
            .map_err(at(&folder))
    }

    pub fn begin(&self, heading: Heading) -> io::Result<Writer> {
        Writer::create(&self.0.create_folder(FOLDER)?, heading)
    }

    /// Newest first. One unreadable file doesn't hide the others.
    pub fn entries(&self) -> io::Result<Vec<io::Result<Entry>>> {
        let mut entries: Vec<_> =
            self.files(EXTENSION)?.iter().map(|path| Reader::open(path)?.into_entry()).collect();
        entries.sort_by_key(|entry| {
            std::cmp::Reverse(entry.as_ref().ok().map(|entry| entry.heading.started))
        });
        Ok(entries)
    }

    /// The newest file with an unreadable header that was not started before `since`.
    pub fn find_unreadable_entry(
        &self,
        since: Option<jiff::Timestamp>,
    ) -> io::Result<Option<(PathBuf, io::Error)>> {
        let cutoff = since.map(id_prefix).unwrap_or_default();
        let mut paths = self.files(EXTENSION)?;
        // An empty file belongs to an operation that has not changed anything.
        paths.retain(|path| {
            id_of(path) >= cutoff && path.metadata().is_ok_and(|file| file.len() > 0)
        });
        paths.sort_unstable();
        Ok(paths.into_iter().rev().find_map(|path| {
            let error = Reader::open(&path).and_then(Reader::into_entry).err()?;
            (error.kind() != io::ErrorKind::NotFound).then_some((path, error))
        }))
    }

    pub fn open(&self, id: &str) -> io::Result<Reader> {
        Reader::open(&self.path_of(id)?)
    }

    pub fn entry(&self, id: &str) -> io::Result<Entry> {
        self.open(id)?.into_entry()
    }

    /// To add to an entry. It fails while another qx is doing so.
    pub fn reopen(&self, id: &str) -> io::Result<Writer> {
        Writer::reopen(&self.path_of(id)?)?
            .ok_or_else(|| io::Error::other(format!("another qx is working on {id}")))
    }

    /// Looks `id` up among the files, so that it is never taken as a path.
    fn path_of(&self, id: &str) -> io::Result<PathBuf> {
        let path = self.files(EXTENSION)?.into_iter().find(|path| id_of(path) == id);
        path.ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::NotFound,
                format!("the journal has no entry '{id}'; `qx history` lists them"),
            )
        })
    }

    fn files(&self, of_kind: &str) -> io::Result<Vec<PathBuf>> {
        let folder = self.0.folder(FOLDER)?;
        let files = match folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files.map_err(at(&folder))?,
        };
        let paths = files.filter_map(|file| Some(file.ok()?.path()));
        Ok(paths
            .filter(|path| path.extension().is_some_and(|extension| extension == of_kind))
            .collect())
    }
}

fn id_prefix(started: jiff::Timestamp) -> String {
    started.strftime("%Y%m%d-%H%M%S-").to_string()
}

fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::message::Message;

    fn begin() -> (tempfile::TempDir, Journal, Writer) {
        let folder = tempfile::tempdir().unwrap();
        let journal = Store::at(Some(folder.path().into())).journal();
        let heading = Heading {
            operation: Operation::Renew,
            started: jiff::Timestamp::now(),
            broker: "host:5672".into(),
            vhost: "/".into(),
            queue: "../orders".into(),
            to: String::new(),
            elsewhere: None,
            definitions: None,
            cluster: None,
            destination_cluster: None,
        };
        let writer = journal.begin(heading).unwrap();
        (folder, journal, writer)
    }

    fn only_entry(journal: &Journal) -> io::Result<Entry> {
        journal.entries().unwrap().pop().unwrap()
    }

    #[test]
    fn an_entry_is_running_until_it_ends_or_its_process_does() {
        let (_folder, journal, mut writer) = begin();
        writer.append([&Message::new(b"", b"k", b"", b"body").unwrap()]).unwrap();
        assert_eq!(only_entry(&journal).unwrap().state, State::Running);
        drop(writer);
        let path = &journal.files(EXTENSION).unwrap()[0];
        std::fs::File::options().append(true).open(path).unwrap().write_all(b"{\"mess").unwrap();
        let entry = only_entry(&journal).unwrap();
        assert_eq!((entry.saved, entry.state), (1, State::Interrupted));
    }

    #[test]
    fn only_finished_entries_are_evicted_and_a_crash_is_reported_once() {
        let (_folder, mut journal, mut crashed) = begin();
        crashed.append([&Message::new(b"", b"k", b"", b"body").unwrap()]).unwrap();
        let heading = crashed.read_back().unwrap().heading;
        let start = |operation| {
            journal
                .begin(Heading { operation, started: jiff::Timestamp::now(), ..heading.clone() })
                .unwrap()
        };
        let [old, dropped, running, latest] =
            [Operation::Move, Operation::Safeguard, Operation::Move, Operation::Move].map(start);
        let kept = [&latest, &running, &dropped, &crashed].map(Writer::id);
        dropped.finish(Outcome { dropped: 1, ..Outcome::default() }).unwrap();
        [old, latest].into_iter().for_each(|writer| writer.finish(Outcome::default()).unwrap());
        drop(crashed);
        assert_eq!([journal.interruptions().len(), journal.interruptions().len()], [1, 0]);

        let ids = |journal: &Journal| {
            journal
                .entries()
                .unwrap()
                .into_iter()
                .map(|entry| entry.unwrap().id)
                .collect::<Vec<_>>()
        };
        journal.evict();
        assert_eq!(ids(&journal).len(), 5);
        journal.0.retention.bytes = 1;
        journal.evict();
        assert_eq!(ids(&journal).len(), 5, "recent entries were evicted without consent");
        journal.evict_with(RecentEntries::Evict);
        assert_eq!(ids(&journal), kept);
    }

    #[test]
    fn an_entry_past_its_age_is_evicted_from_a_journal_with_room() {
        let (_folder, mut journal, recent) = begin();
        let heading = recent.read_back().unwrap().heading;
        let (now, age) = (jiff::Timestamp::now(), std::time::Duration::from_secs(86_400));
        journal.0.retention.age = age;
        recent.discard();
        let [_, kept] = [now - age, now - age / 2].map(|started| {
            let writer = journal.begin(Heading { started, ..heading.clone() }).unwrap();
            let id = writer.id();
            writer.finish(Outcome::default()).map(|()| id).unwrap()
        });
        journal.evict();
        let files = journal.files(EXTENSION).unwrap();
        assert_eq!(files.iter().map(|path| id_of(path)).collect::<Vec<_>>(), [kept]);
    }

    #[test]
    fn version_1_opens_and_a_newer_one_says_so() {
        const VERSION_1: &str = include_str!("../../../tests/fixtures/journal-v1.jsonl");
        let (_folder, journal, writer) = begin();
        let (id, path) = (writer.id(), &journal.files(EXTENSION).unwrap()[0]);
        drop(writer);
        std::fs::write(path, VERSION_1).unwrap();
        let messages: Vec<_> = journal.open(&id).unwrap().map(Result::unwrap).collect();
        assert_eq!(
            (messages[0].routing_key(), messages[0].body()),
            (&b"order.paid"[..], &b"{}"[..])
        );
        assert!(matches!(
            only_entry(&journal).unwrap().state,
            State::Ended(Outcome { done: 1, .. })
        ));

        std::fs::write(path, "{\"qx_journal\":99}\n").unwrap();
        assert!(only_entry(&journal).unwrap_err().to_string().contains("newer qx"));
    }

    #[test]
    fn the_size_limit_evicts_an_entry_older_than_a_day_without_consent() {
        let (_directory, mut journal, writer) = begin();
        let heading = writer.read_back().unwrap().heading;
        writer.discard();
        let ids = [25, 23, 0].map(|hours| {
            let started = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours);
            let writer = journal.begin(Heading { started, ..heading.clone() }).unwrap();
            let id = writer.id();
            writer.finish(Outcome::default()).map(|()| id).unwrap()
        });
        journal.0.retention.bytes = 1;
        journal.evict();
        assert_eq!(ids.map(|id| journal.entry(&id).is_ok()), [false, true, true]);
    }

    #[test]
    fn corrupt_lines_do_not_shift_item_numbers() {
        let (_directory, journal, mut writer) = begin();
        for body in 0..4 {
            writer.append([&Message::new(b"", b"k", b"", &[body]).unwrap()]).unwrap();
            writer.note(Step::Depth(0)).unwrap();
        }
        let (id, path) = (writer.id(), &journal.files(EXTENSION).unwrap()[0]);
        writer.finish(Outcome { saved: 4, ..Outcome::default() }).unwrap();
        let numbered = std::fs::read_to_string(path).unwrap();
        let unnumbered = regex::Regex::new(r#","item":\d+"#).unwrap().replace_all(&numbered, "");
        // Lines 1, 3, 5 and 7 are the messages.
        let cases: [(&[usize], &str, _); 6] = [
            (&[3], "garbage", [Some(0), None, Some(2), Some(3)]),
            (&[2], "garbage", [Some(0), Some(1), Some(2), Some(3)]),
            (&[3], "two\nlines", [Some(0), None, Some(2), Some(3)]),
            (&[3, 4, 5], "", [Some(0), None, None, Some(3)]),
            (&[7], "garbage", [Some(0), Some(1), Some(2), None]),
            (&[1, 5], r#"{"message":{"redel"#, [None, Some(1), None, Some(3)]),
        ];
        for text in [numbered.as_str(), &unnumbered] {
            for (line_indexes, replacement, expected) in cases {
                let mut lines: Vec<_> = text.lines().collect();
                line_indexes.iter().for_each(|&index| lines[index] = replacement);
                std::fs::write(path, lines.join("\n") + "\n").unwrap();
                let get_body = |message: io::Result<Message>| Some(message.ok()?.body()[0]);
                let bodies: Vec<_> = journal.open(&id).unwrap().map(get_body).collect();
                assert_eq!(bodies, expected, "{line_indexes:?} in {text}");
                let mut index = MessageIndex::build(journal.open(&id).unwrap()).unwrap();
                assert_eq!([0, 1, 2, 3].map(|item| get_body(index.read_message(item))), expected);
                assert_eq!(index.corrupt_lines[0], line_indexes[0] as u64 + 1);
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn messages_round_trip(parts in prop::collection::vec(any::<[Vec<u8>; 4]>(), 0..5)) {
            let messages: Vec<_> = parts.iter().map(|[a, b, c, d]| Message::new(a, b, c, d).unwrap()).collect();
            let (_folder, journal, mut writer) = begin();
            writer.append(&messages).unwrap();
            let id = writer.id();
            writer.finish(Outcome::default()).unwrap();
            prop_assert_eq!(journal.open(&id).unwrap().map(Result::unwrap).collect::<Vec<_>>(), messages);
        }
    }
}
