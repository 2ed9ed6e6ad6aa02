//! Changes from the TUI.

use rig::{Terminal, newest_broker};

use crate::tui::ESC;
use crate::user::{User, drain, failed, fill, list, numbered, sorted};

#[test]
fn marked_rows_are_moved_deleted_and_restored() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 0);
        client.declare("parking", &[]);
        client.publish([7, 1, 7, 2, 7, 3].map(|n| numbered("q", n)));
        let user = User::of(vhost);
        let mut terminal = user.tui("browse q");
        terminal
            .see("read 6")
            .press("jj d")
            .see("Delete 1 message from q")
            .press(ESC)
            .see_no("Plan")
            .press("d")
            .see("go on")
            .answer_dialog("y")
            .see("Deleted 1")
            .see("1 removed since");
        terminal
            .press("G kkkk m")
            .see("Move to")
            .press("parking")
            .see("▸ parking")
            .press("\r")
            .see("Move 2 messages from q to parking")
            .answer_dialog("y")
            .see("Moved 2");
        assert_eq!(
            [user.peek("q").numbers(), user.peek("parking").numbers()],
            [vec![1, 2, 7], vec![7, 3]]
        );
        terminal
            .press("u")
            .see("Undo the move")
            .answer_dialog("y")
            .see("Restored 2")
            .press("H")
            .see("delete 1 q")
            .press("delete\r")
            .see("Undo the delete")
            .answer_dialog("y")
            .see("Restored 1");
        assert_eq!(
            [drain(&mut client, "q"), drain(&mut client, "parking")],
            [vec![1, 2, 7, 7, 3, 7], vec![]]
        );
    });
}

#[test]
fn one_is_fixed_and_sent_back_and_then_a_whole_group() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "billing", &[], 0);
        fill(vhost, "dlq", &[], 0).publish((0..300).map(|n| failed("dlq", n)));
        let user = User::of(vhost);
        let mut command = user.command("browse dlq");
        let mut terminal = Terminal::run(
            command.env_remove("VISUAL").env("EDITOR", "sed -i.old 's/\"n\": 0/\"n\": 1000/'"),
            (80, 24),
        );
        terminal
            .see("read 100")
            .press("e")
            .see("Send it to its origin")
            .press("\r")
            .see("+   \"n\": 1000")
            .see("1 to billing")
            .answer_dialog("y")
            .see("Edited 1");
        terminal
            .press("g")
            .see("51%")
            .press("R")
            .see("only from the part")
            .press(ESC)
            .see_no("Plan")
            .press("a")
            .see("read 299")
            .see("150")
            .press("R")
            .see("Replay 150")
            .answer_dialog("y")
            .see("Replayed 150");
        assert_eq!(
            drain(&mut client, "billing"),
            [1000].into_iter().chain((1..300).step_by(2)).collect::<Vec<_>>()
        );
    });
}

#[test]
fn a_queue_is_saved_and_loaded_on_another_broker_in_six_keys() {
    newest_broker(|vhost| {
        let (other, user) = (vhost.broker.new_vhost(), User::of(vhost));
        fill(vhost, "q", &[], 5);
        let mut there = fill(&other, "q", &[], 0);
        user.configure(&format!("[profiles.staging]\nurl = '{}'", other.url()));
        let mut terminal = user.tui("");
        terminal
            .see("Queues 1")
            .press("O\r")
            .see("Exported 5")
            .press("I\r")
            .see("Import to")
            .press("staging\x1b[B\r")
            .see("go on")
            .answer_dialog("y")
            .see("Imported 5");
        assert_eq!(drain(&mut there, "q"), list(0..5));
    });
}

#[test]
fn a_queue_is_exported_purged_imported_and_published_to() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 5);
        let user = User::of(vhost);
        let file = user.path("q.jsonl.gz").display().to_string();
        user.tui("--read-only").see("Queues 1").press("X").see("read-only mode");
        let mut terminal = user.tui("");
        terminal.see("Queues 1").press(&format!("O{file}\r")).see("Exported 5");
        terminal
            .press("X")
            .see("Purge q of 5")
            .press("y\r")
            .see("not its name")
            .press("\x15q\r")
            .see("Purged 5");
        terminal
            .press(&format!("I{file}\r"))
            .see("Import to")
            .press("q\r")
            .see("Import 5")
            .press("t1\r")
            .see("about 5 s")
            .answer_dialog("y")
            .see("1 of 5")
            .press(ESC)
            .see("not reached");
        terminal.press("\ru").see("Undo the import").answer_dialog("y").see("Took back");
        terminal.press(&format!("I{file}\rq\r")).see("go on").answer_dialog("y").see("Imported 5");
        terminal
            .press("n{\"n\":5}\r")
            .see("Publish 1 message to q")
            .answer_dialog("y")
            .see("Published 1");
        assert_eq!(sorted(drain(&mut client, "q")), list(0..6));
    });
}

#[test]
fn a_missing_destination_can_be_created_and_the_cursor_stays_on_its_message() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 6), User::of(vhost));
        // `localhost` and `127.0.0.1` are the same broker.
        user.change(&format!(
            "copy q --to q -n 1 --url {}",
            vhost.url().replace("127.0.0.1", "localhost")
        ));
        let mut terminal = user.tui("browse q");
        terminal
            .see("read 7")
            .press("  m")
            .see("Move to")
            .press("fresh")
            .see("as typed")
            .press("\r");
        // The key that confirms any other plan must not make a queue of a mistyped name.
        terminal.see("Move 2 messages from q to fresh").see("create it and go on").press("y?");
        terminal
            .see_no("create it")
            .press("mfresh\r")
            .see("create it")
            .answer_dialog("+")
            .see("Moved 2");
        terminal.press("d").see("Delete 1 message").answer_dialog("y").see("Deleted 1");
        terminal.press("H").see("move 2 q to fresh").see("Create queue fresh").see("copy 1");
        assert_eq!(
            [drain(&mut client, "fresh"), drain(&mut client, "q")],
            [vec![0, 1], vec![3, 4, 5, 0]]
        );
    });
}

#[test]
fn six_keys_save_a_queue_and_load_it_where_there_is_no_profile_and_no_queue() {
    newest_broker(|vhost| {
        let (_client, user) = (fill(vhost, "q", &[], 6), User::of(vhost));
        let (there, file) = (vhost.broker.new_vhost(), user.path("q.jsonl").display().to_string());
        let mut terminal = user.tui("browse");
        terminal.see("classic").press(&format!("O{file}\r")).see("Exported 6").press("I\r");
        terminal
            .see("Import to")
            .press(&there.url().replace("127.0.0.1", "localhost"))
            .see("as typed")
            .see("guest:•••••@");
        assert!(!terminal.text().contains("guest:guest"));
        terminal.press("\r").see("Import 6 messages to q").answer_dialog("+").see("Imported 6");
        assert_eq!(User::of(&there).peek("q").numbers(), list(0..6));
        terminal.press("u").see("6 messages out of q").answer_dialog("y").see("Took back 6");
        assert_eq!(there.client().counts("q").0, 0);
    });
}

#[test]
fn tab_completes_files_and_exchanges_and_a_file_names_its_own_queue() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "later", &[], 2), User::of(vhost));
        client.declare("first", &[]);
        client.declare_exchange("shipping", "fanout");
        let file = user.path("saved.jsonl").display().to_string();
        user.run(&format!("export later {file}")).exits(0);
        user.configure(&format!("[profiles.other]\nurl = \"{}\"", vhost.url()));
        let mut terminal = user.tui("browse");
        terminal.see("first").press("I").press(file.trim_end_matches("ved.jsonl"));
        terminal.see("Tab complete").press("\t\r").see("later on other").press("\x1b");
        terminal.see_no("Import to").press("T").see("amq.topic").see("shipping").press("sh");
        terminal.see("Tab complete").see_no("amq.topic").press("\t").see("Exchange     shipping");
    });
}

#[test]
fn one_key_restores_the_originals_of_consumed_copies() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 3), User::of(vhost));
        client.declare("b", &[]);
        user.change("move q --to b");
        drain(&mut client, "b");
        let mut terminal = user.tui("browse q");
        terminal.see("read 0").press("u").see("At least 3 originals").see("restore consumed too");
        terminal
            .answer_dialog("c")
            .see("3 originals to the back")
            .answer_dialog("y")
            .see("Restored 3");
        assert_eq!(drain(&mut client, "q"), list(0..3));
    });
}
