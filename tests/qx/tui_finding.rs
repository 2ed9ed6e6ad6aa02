//! Finding and inspecting in the TUI.

use std::fs;

use rig::{Draft, Terminal, newest_broker};

use crate::tui::ESC;
use crate::user::{User, failed, fill, numbered};

#[test]
fn find_one_order_and_learn_the_errors() {
    newest_broker(|vhost| {
        fill(vhost, "q", &[], 0).publish((0..5000).map(|n| failed("q", n)));
        let user = User::of(vhost);
        let mut terminal = user.tui("browse q");
        terminal
            .see("read 100 of 5,000")
            .see("billing")
            .press("/stock")
            .see("50 match, read 100 of 5,000");
        terminal.wait_until("a match is highlighted", |terminal| {
            String::from_utf8_lossy(&terminal.output).contains("48;5;11")
        });
        terminal
            .press("\x154821\r")
            .see("0 match")
            .see("scans it all")
            .press("a")
            .see("1 match, read 5,000 of 5,000")
            .see("\"n\": 4821");
        terminal.press("/.body.n ==").see("Expected term").press(ESC).see_no("Expected term");
        terminal.see("1 of the 1 kept");
        terminal
            .press("ag")
            .see("2,500")
            .see("50%")
            .see("item # is out of stock")
            .see("at shop.Billing");
        terminal.press("j\r").see("2,500 of: item #").see("item 3 is").press(ESC).see("By error");
        terminal.press("g.body.n < 10\r").see("4,990");
        terminal.press("q").exit_code();

        let mut terminal = user.tui("browse q");
        terminal.see("read 100").press("/\x1b[A").see("Filter: 4821");
        terminal
            .press("\x15. | last(repeat(1))")
            .see("loops or recurses")
            .press(ESC)
            .see("\"n\": 0");
    });
}

#[test]
fn a_picked_column_is_sorted_and_saved_as_a_view() {
    newest_broker(|vhost| {
        fill(vhost, "a.dlq", &[], 12);
        fill(vhost, "b.dlq", &[], 3);
        let user = User::of(vhost);
        let mut terminal = user.tui("browse a.dlq");
        terminal
            .see("read 12")
            .press("\r")
            .see("\"n\": 0")
            .press("j")
            .see(".body.n")
            .press("+\x1b[Zsn\r")
            .see("n↑")
            .click("n↑")
            .see("n↓")
            .see("\"n\": 11");
        terminal.press("W*.dlq\r").see("Saved").press("q").exit_code();
        user.tui("browse b.dlq").see("n↓").see("\"n\": 2");
    });
}

#[test]
fn the_detail_pane_folds_finds_copies_saves_pages_and_compares() {
    newest_broker(|vhost| {
        let long =
            format!(r#"{{"items":[{}"needle"],"inner":"{{\"deep\":1}}"}}"#, "\"hay\",".repeat(500));
        fill(vhost, "q", &[], 0).publish([
            Draft::new("q", &long),
            numbered("q", 1),
            numbered("q", 2),
        ]);
        let user = User::of(vhost);
        let mut command = user.command("browse q");
        command.env(
            "PAGER",
            format!(
                "sh -c 'read -r line </dev/tty; cat >{}; echo $line >>{0}'",
                user.path("paged").display()
            ),
        );
        let mut terminal = Terminal::run(&command, (80, 24));
        terminal
            .see("read 3")
            .press("\r")
            .see("\"items\": [")
            .press("j ")
            .see("… 502 lines")
            .see("\"inner\"");
        terminal
            .press("/needle\r")
            .see("▸    \"needle\"")
            .press("y")
            .see("Sent .body.items[500]")
            .press("p")
            .see("Sent the path");
        let output = String::from_utf8_lossy(&terminal.output).into_owned();
        assert!(
            output.contains("\x1b]52;c;bmVlZGxl")
                && output.contains("\x1b]52;c;LmJvZHkuaXRlbXNbNTAwXQ==")
        );

        let save = format!("S{}\r", user.path("body").display());
        terminal.press(&save).see("Saved 3").press(&save).see("exists already");
        assert_eq!(fs::read_to_string(user.path("body")).unwrap(), long);
        terminal
            .press("P")
            .wait_until("the pager has the terminal", |terminal| terminal.is_restored())
            .press("for the pager\r")
            .see("Show Top");
        let paged = fs::read_to_string(user.path("paged")).unwrap();
        assert!(paged.starts_with("{\n  \"items\": [\n") && paged.ends_with("}\nfor the pager\n"));

        terminal
            .press("\"")
            .see("of 508")
            .press("G")
            .see("\"deep\": 1")
            .press("Dbinary\r")
            .see("6e 65 65 64")
            .press("Dauto\r");
        terminal.press("\x1b[Zj  =").see("-   \"n\": 1").see("+   \"n\": 2");
    });
}

#[test]
fn from_a_message_to_its_relatives_and_its_reply_queue() {
    newest_broker(|vhost| {
        let trace = |parent: u8| format!("00-{}-{parent:016}-01", "ab".repeat(16));
        let mut client = fill(vhost, "replies", &[], 2);
        client.declare("q", &[]);
        client.publish([
            numbered("q", 10)
                .property("correlation_id", "c1")
                .property("reply_to", "replies")
                .header("traceparent", trace(1).as_str()),
            numbered("q", 11).property("correlation_id", "c10"),
            numbered("q", 12).header("traceparent", trace(2).as_str()),
            numbered("replies", 13).property("correlation_id", "c1"),
        ]);
        fill(vhost, "busy", &[], 1).close();
        client.consume("busy", 1, false);
        let user = User::of(vhost);
        let mut terminal = user.tui("browse q");
        terminal.see("read 3").press("*").see("2 match").see_no(":11}");
        terminal
            .press("F\r")
            .see("3 match, read 6 in 2 queues, 1 skipped")
            .see("Skipped busy")
            .see(":13}");
        let file = user.path("found.jsonl");
        terminal.press(&format!("O\x15{}\r", file.display())).see("Exported 3");
        let exported = std::fs::read_to_string(file).unwrap();
        assert_eq!(
            [r#""queue":"q""#, r#""queue":"replies""#].map(|name| exported.matches(name).count()),
            [2, 1]
        );
        terminal.press(">").see("replies classic");
    });
}
