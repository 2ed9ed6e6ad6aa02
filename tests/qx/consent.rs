//! Input that must not be taken as consent or as another selection.

use std::thread::sleep;
use std::time::Duration;

use rig::{Terminal, each_broker, newest_broker};
use serde_json::json;

use crate::tui::ESC;
use crate::user::{User, fill, quorum};

fn type_text(terminal: &mut Terminal, text: &str, interval: Duration) {
    for character in text.chars() {
        terminal.press(&character.to_string());
        sleep(interval);
        while terminal.read(Duration::ZERO) {}
    }
}

#[test]
fn stray_typing_deletes_nothing_and_a_deliberate_answer_does() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 100), User::of(vhost));
        for (text, interval_ms) in
            [("Address already", 150), ("Address already", 0), ("Ady", 700), ("dy", 150)]
        {
            let mut terminal = user.tui("browse q");
            terminal.see("read 100");
            type_text(&mut terminal, text, Duration::from_millis(interval_ms));
            terminal.see("Locked against stray typing").press("y").press(ESC).see_no("Plan");
            assert_eq!(client.counts("q").0, 100, "{text}");
        }
        let mut terminal = user.tui("browse q");
        terminal.see("read 100").press("d").see("Delete 1 message");
        sleep(Duration::from_millis(600));
        terminal.press("y").see("Deleted 1");
        terminal.press("dx").see("Locked").click("y go on").see("2 removed since");
        terminal.press("Ad").see("Locked").answer_dialog("y").see("Deleted 98");
    });
}

#[test]
fn stray_typing_accepts_no_risk() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &quorum(Some(0)), 3), User::of(vhost));
        let mut terminal = user.tui("browse q");
        terminal.see("can't be read safely");
        type_text(&mut terminal, "NACK", Duration::from_millis(600));
        terminal.see("Locked against stray typing").see("can't be read safely");
        assert_eq!((client.counts("q").0, user.run("history -o jsonl").out), (3, String::new()));
    });
}

#[test]
fn typing_never_selects_another_broker_in_the_destination_picker() {
    newest_broker(|vhost| {
        let (other, user) = (vhost.broker.new_vhost(), User::of(vhost));
        fill(vhost, "q", &[], 1);
        user.configure(&format!("[profiles.prod]\nurl = '{}'", other.url()));
        let mut terminal = user.tui("browse q");
        terminal.see("read 1");
        for text in ["prod", "pd", "q on prod"] {
            terminal.press(&format!("m{text}")).see("as typed").see("  q on prod").press("\r");
            terminal.see(&format!("from q to {text}.")).press(ESC).see_no("Plan");
        }
        terminal.press("mprod\x1b[B\r").see(&format!("to q in vhost {}", other.name));
    });
}

#[test]
fn find_in_the_shell_matches_a_substring() {
    each_broker(|vhost| {
        for queue in ["test.a", "Test.b", "tenant.east.orders"] {
            fill(vhost, queue, &[], 0);
        }
        let user = User::of(vhost);
        let find_names = |text| {
            user.run(&format!("queues --find {text} --sort name -o jsonl")).exits(0).column("/name")
        };
        assert_eq!(find_names("test."), json!(["Test.b", "test.a"]));
        assert_eq!(find_names("Test."), json!(["Test.b"]));
    });
}

#[test]
fn an_assignment_is_no_filter_but_still_an_edit() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 3), User::of(vhost));
        for code in
            [".body.n=1", ".body.n|=1", ".body.n+=1", "select(.body.n=1)", "(.size>1)and(.a=1)"]
        {
            user.run(&format!("delete q --yes --where {code}")).exits(2).says("use == to compare");
        }
        assert_eq!(client.counts("q").0, 3);
        user.change("edit q --where .body.n==1 --jq .body.n=7");
        assert_eq!(user.peek("q").numbers(), [0, 2, 7]);
        for filter in [".body.n = 1", "n && .body.n = 1"] {
            user.tui("browse q").see("read 3").press(&format!("/{filter}\r")).see("use ==");
        }
    });
}
