//! Corrupt journal entries, the entries that peeks write, and eviction.

use std::fs;
use std::path::{Path, PathBuf};

use rig::{each_broker, newest_broker};

use crate::user::{User, drain, fill, list, numbered, padded, quorum, sorted, wait_until_back};

/// Returns the id of the change's journal entry.
#[track_caller]
pub fn run_change(user: &User, command: &str) -> String {
    user.change(&format!("{command} -o jsonl")).rows()[0]["id"].as_str().unwrap().into()
}

pub fn get_entry_path(user: &User, id: &str) -> PathBuf {
    user.path(&format!("state/qx/journal/{id}.jsonl"))
}

/// Simulates a crash before the first `step` was written.
pub fn truncate_before_step(path: &Path, step: &str) {
    let entry = fs::read_to_string(path).unwrap();
    fs::write(path, &entry[..entry.find(&format!(r#"{{"step":{{"{step}""#)).unwrap()]).unwrap();
}

fn corrupt_line(path: &Path, line_index: usize) {
    let entry = fs::read_to_string(path).unwrap();
    let mut lines: Vec<_> = entry.lines().collect();
    lines[line_index] = "\0\0garbage";
    fs::write(path, lines.join("\n") + "\n").unwrap();
}

/// Turns the entry of a delete into one that a peek wrote, with these `steps`.
fn convert_to_backup(path: &Path, operation: &str, steps: &str) {
    let entry =
        fs::read_to_string(path).unwrap().replacen(r#""delete""#, &format!("{operation:?}"), 1);
    let lines = entry
        .lines()
        .filter(|line| !line.starts_with(r#"{"step""#) && !line.starts_with(r#"{"outcome""#));
    fs::write(path, lines.collect::<Vec<_>>().join("\n") + "\n" + steps).unwrap();
}

#[test]
fn a_corrupt_line_costs_only_its_own_message() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 5));
        client.declare("b", &[]);
        let id = run_change(&user, "move a --to b");
        corrupt_line(&get_entry_path(&user, &id), 2);
        let history = user.run(&format!("history {id} -o jsonl")).exits(4);
        assert_eq!(history.says("1 corrupt line").says("line 3").numbers(), [0, 2, 3, 4]);
        user.run("undo --yes").exits(4).says("Restored 4 messages, 1 skipped").says("line 3");
        assert_eq!([drain(&mut client, "a"), drain(&mut client, "b")], [vec![0, 2, 3, 4], vec![1]]);

        client.publish((0..5).map(|n| numbered("a", n)));
        let path = get_entry_path(&user, &run_change(&user, "delete a"));
        let settled =
            fs::read_to_string(&path).unwrap().lines().position(|line| line.contains("settled"));
        corrupt_line(&path, settled.unwrap());
        user.run("undo --yes").exits(4).says("Restored 5").says("1 corrupt line");
        assert_eq!(drain(&mut client, "a"), list(0..5));
    });
}

#[test]
fn undo_does_not_skip_an_unreadable_newer_entry() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &[], 5));
        let older = run_change(&user, "delete q -n 2");
        let newer = run_change(&user, "delete q -n 2");
        let path = get_entry_path(&user, &newer);
        corrupt_line(&path, 0);
        user.run("undo --yes").exits(1).says(&newer).says("qx import");
        assert_eq!(client.counts("q").0, 1);
        user.change(&format!("undo {older}"));
        let entry = fs::read_to_string(path).unwrap();
        user.run_with_input("import - --to q --yes", entry.split_once('\n').unwrap().1.as_bytes())
            .exits(0);
        assert_eq!(drain(&mut client, "q"), [4, 0, 1, 2, 3]);
    });
}

#[test]
fn undo_restores_the_messages_that_a_peek_recorded_as_dropped_or_in_doubt() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &quorum(Some(20)), 6));
        let id = run_change(&user, "delete q");
        let steps = concat!(
            r#"{"step":{"settled":{"done":[[0,2]],"left":[]}}}"#,
            "\n",
            r#"{"step":{"sending":{"items":[[2,4]],"copies":[]}}}"#,
            "\n",
        );
        convert_to_backup(&get_entry_path(&user, &id), "safeguard", steps);
        client.publish([numbered("q", 3)]);
        user.run("undo --yes").exits(1).says("has no operation");
        user.change(&format!("undo {id}")).says("Restored 3");
        user.change(&format!("undo {id}")).says("No message is recorded as missing");
        wait_until_back(&mut client, "q", 4);
        assert_eq!(sorted(drain(&mut client, "q")), list(0..4));
        user.change(&format!("undo {id} --restore-consumed"));
        assert_eq!(drain(&mut client, "q"), list(3..6));
    });
}

#[test]
fn undo_restores_the_missing_messages_of_a_peek_entry_without_steps() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &quorum(Some(20)), 3));
        client.publish(vec![numbered("q", 7); 3]);
        let id = run_change(&user, "delete q");
        convert_to_backup(&get_entry_path(&user, &id), "renew", "");
        client.publish([1, 7].map(|n| numbered("q", n)));
        user.change(&format!("undo {id}")).says("Restored 4");
        user.change(&format!("undo {id}")).says("Nothing was changed");
        wait_until_back(&mut client, "q", 6);
        assert_eq!(sorted(drain(&mut client, "q")), [0, 1, 2, 7, 7, 7]);
    });
}

#[test]
fn evicting_a_recent_entry_is_a_risk() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 0));
        client.declare("b", &[]);
        client.publish(padded("a", 1000, 800).chain(padded("b", 1000, 800)));
        user.configure("journal_mib = 2");
        let first = run_change(&user, "purge a");
        for command in ["purge b", "delete b --grep n"] {
            user.run(&format!("{command} --yes"))
                .exits(3)
                .says(&first)
                .says("--accept-risk=journal-eviction");
            wait_until_back(&mut client, "b", 1000);
        }
        assert!(get_entry_path(&user, &first).exists());
        user.change("purge b --accept-risk=journal-eviction").says("Purged 1,000");
        assert!(!get_entry_path(&user, &first).exists());
    });
}

#[test]
fn an_undo_or_a_copy_evicts_no_recent_entry() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 3));
        client.declare("b", &[]);
        let first = run_change(&user, "delete a");
        client.publish(padded("a", 1000, 900));
        user.configure("journal_mib = 1");
        user.change("copy a --to b");
        // Its take_back entry exceeds the limit.
        user.change("undo").says("Took back 1,000");
        user.change("copy a --to b -n 1");
        user.change(&format!("undo {first}")).says("Restored 3");
    });
}
