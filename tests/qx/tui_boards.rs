//! The broker's objects, the doctor and the tap, in the TUI.

use rig::newest_broker;

use crate::tui::ESC;
use crate::user::{User, fill, numbered, wait_until_back};

#[test]
fn from_the_doctor_to_the_connection_that_holds_the_messages_and_closing_it() {
    newest_broker(|vhost| {
        let (mut client, mut hung) = (fill(vhost, "orders", &[], 9), vhost.app("hung-worker"));
        hung.consume("orders", 4, false);
        let user = User::of(vhost);
        let mut terminal = user.tui("");
        terminal
            .see("Queues 1")
            .see("Doctor (?)")
            .press("5")
            .see("stuck_consumer")
            .see_no("Doctor (?)")
            .see("Next: See who holds them")
            .press("/orders\r");
        terminal
            .see("queue orders")
            .see("hung-worker")
            .see("d close")
            .press(ESC)
            .see("Findings")
            .press("1")
            .see("Queues 1");
        terminal
            .press("U")
            .see("hung-worker")
            .press("d")
            .see("4 unacked messages will be requeued")
            .press("e")
            .see("Reason")
            .press("it hangs\r")
            .see("told: it hangs")
            .answer_dialog("y")
            .see("Closed the connection");
        assert!(hung.reason_for_closing().contains("it hangs"));
        wait_until_back(&mut client, "orders", 9);
        terminal.press("b").see("read 9 of 9");
    });
}

#[test]
fn objects_are_created_followed_and_deleted() {
    newest_broker(|vhost| {
        ["shop.a", "shop.b"].into_iter().for_each(|queue| _ = fill(vhost, queue, &[], 2));
        let user = User::of(vhost);
        let mut terminal = user.tui("");
        terminal
            .see("Queues 2")
            .press("g\r")
            .see("shop*")
            .see_no("shop.a")
            .press("\r")
            .see("shop.b");
        terminal
            .press("2")
            .see("amq.topic")
            .press("+events\r")
            .see("Create exchange events")
            .answer_dialog("y")
            .see("topic")
            .see("Set up")
            .see("│ events");
        terminal
            .press("/events\r")
            .see("exchange events")
            .press("+\tshop.a\torder.*\r")
            .see("go on")
            .answer_dialog("y")
            .see("└─ shop.a");
        terminal
            .press("Rorder.paid\r")
            .see("events -[order.*]-> shop.a")
            .press("\r")
            .see("queue shop.a")
            .see("Ready 2");
        terminal
            .press("4")
            .see("Nodes")
            .see("rabbitmq_management")
            .click("Users")
            .see("User ")
            .see("administrator");
        terminal
            .press("1")
            .see("shop.b")
            .press("D")
            .see("Delete queue shop.a")
            .press("shop.a\r")
            .see("Deleted queue shop.a and its 2");
        terminal.press("u").see("Creates queue shop.a again").answer_dialog("y").see("Restored 2");
        assert_eq!(user.run("route events order.paid -o jsonl").rows().len(), 1);
    });
}

#[test]
fn a_tap_is_paused_filtered_saved_and_stopped() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 0), User::of(vhost));
        client.bind("q", "amq.fanout", "");
        let mut send = |numbers: std::ops::Range<u64>| {
            client.publish(numbers.map(|n| numbered("k", n).via("amq.fanout")))
        };
        let (mut terminal, file) = (user.tui(""), user.path("tapped.jsonl"));
        terminal.see("Queues 1").press("Tamq.fanout\r").see("live, 0");
        send(0..50);
        terminal.see("live, 50").see("\"n\": 49").press("p").see("PAUSED at 50");
        send(50..60);
        terminal.press("p").see("live, 60").press("/.body.n > 57\r").see("2 match");
        send(60..61);
        terminal.see("3 match").press(&format!("O{}\r", file.display())).see("Exported 3");
        send(61..62);
        terminal.see("4 match").press(ESC).see_no("4 match").press(ESC).see("tapped 62, stopped");
        assert_eq!(std::fs::read_to_string(file).unwrap().lines().count(), 3);
    });
}

#[test]
fn errors_of_a_tap_and_of_the_history_are_shown() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 1), User::of(vhost));
        client.bind("q", "amq.fanout", "");
        user.change("purge q");
        let journal_directory = user.path("state/qx/journal");
        for entry in std::fs::read_dir(journal_directory).unwrap() {
            std::fs::write(entry.unwrap().path(), "corrupt\n").unwrap();
        }
        let mut terminal = user.tui("");
        terminal.see("Queues 1").press("H").see("Cannot read 1 journal file");
        terminal
            .see("Enter plans an undo")
            .press(ESC)
            .see_no("History")
            .press("Tamq.fanout\r")
            .see("live, 0");
        terminal.press("/.body | last(repeat(1))\r").see("repeat(1))").press("a");
        terminal.wait_until("the tap's filter fails", |terminal| {
            client.publish_blindly(&numbered("k", 0).via("amq.fanout"));
            terminal.text().contains("What was done")
        });
        terminal.see("loops or recurses");
    });
}
