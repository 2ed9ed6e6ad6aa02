//! The TUI, through a real pty at 80x24.

use std::fs;
use std::time::Duration;

use rig::{Client, Draft, Relay, Terminal, each_broker, newest_broker};

use crate::messages::every_header_type;
use crate::user::{User, drain, each_broker_before_4_3, fill, list, padded, quorum};

pub const ESC: &str = "\x1b";

fn quit(mut terminal: Terminal) {
    assert_eq!(terminal.press("\x03").exit_code(), 0);
    assert!(terminal.is_restored());
}

#[test]
fn pick_a_queue_read_it_inspect_a_message_and_quit() {
    each_broker(|vhost| {
        fill(vhost, "emails", &[], 1);
        let mut client = fill(vhost, "orders.dlq", &[], 250);
        let user = User::of(vhost);
        let mut terminal = Terminal::run(&user.command(&vhost.url()), (80, 24));
        terminal.see("emails").press("/odlq").see_no("emails").press("\r").see("read 100 of 250");
        assert_eq!(client.counts("orders.dlq"), (250, 0));
        terminal.press("jj").see("\"n\": 2").press("G").see("\"n\": 99");
        terminal
            .press("t")
            .see("10,000")
            .press("120\r")
            .see("Show Top: 120")
            .press("r")
            .see("read 120 of 250");
        terminal
            .press("t")
            .click("all")
            .see("Show Top: all")
            .press("r")
            .see("to the end of the queue");
        assert_eq!(terminal.press("q").exit_code(), 0);
        assert_eq!(drain(&mut client, "orders.dlq"), list(0..250));
    });
}

#[test]
fn the_toolbar_is_temporary_and_preferences_last() {
    newest_broker(|vhost| {
        let user = User::of(vhost);
        let config = user.path("config.toml");
        let original = "# my notes\nexclusive = true # be careful\nshow_top = 100\n";
        fs::write(&config, original).unwrap();

        let mut terminal = user.tui("");
        terminal.see("Mode: Exclusive").press("x").see("Mode: Shared (temporary)");
        terminal
            .click("Mode:")
            .see("Mode: Exclusive")
            .see_no("(temporary)")
            .click("Mode:")
            .see("(temporary)");
        terminal.click("Show Top:").click("1,000").see("Show Top: 1,000");
        assert_eq!(fs::read_to_string(&config).unwrap(), original);

        terminal.press(",").see("[x] Exclusive consumer").press("\t\t64\r").see("Saved");
        terminal.see("Mode: Shared (temporary)").see("Show Top: 1,000");
        assert_eq!(fs::read_to_string(&config).unwrap(), format!("{original}snapshot_mib = 64\n"));
        quit(terminal);

        let mut terminal = user.tui("");
        terminal.see("Mode: Exclusive").see("Show Top: 100 ");
        terminal.press(", \tnone\r").see("expected a whole number").press("\x1525\r").see("Saved");
        terminal.see("Mode: Shared").see_no("(temporary)");
        quit(terminal);
        assert!(
            fs::read_to_string(&config)
                .unwrap()
                .starts_with("# my notes\nexclusive = false # be careful\nshow_top = 25\n")
        );

        let mut terminal = user.tui("");
        terminal.see("Mode: Shared").see("Show Top: 25 ").see_no("(temporary)");
        fs::write(&config, "show_top = oops").unwrap();
        terminal.press(", \r").see("Not saved").see("`show_top`");
        assert_eq!(fs::read_to_string(&config).unwrap(), "show_top = oops");
    });
}

#[test]
fn a_busy_queue_names_its_consumer_and_one_key_reads_it_once_in_shared_mode() {
    newest_broker(|vhost| {
        fill(vhost, "q", &[], 5);
        let mut app = Client::connect(vhost.broker.port, &vhost.name, "billing-service");
        app.consume("q", 1, false);
        let user = User::of(vhost);
        let mut terminal = user.tui("browse q");
        terminal
            .see("q is in use")
            .see("billing-service")
            .answer_dialog("s")
            .see("read 4 of 4")
            .see("partial")
            .see("Mode: Exclusive");
        terminal.press("r").see("q is in use").press(ESC).see_no("q is in use").see("\"n\": 1");
    });
}

#[test]
fn renewal_and_risk_are_asked_about_first() {
    each_broker_before_4_3(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(2)), 3);
        fill(vhost, "zero", &quorum(Some(0)), 3);
        let user = User::of(vhost);
        let mut terminal = user.tui("browse q");
        terminal
            .see("0 peeks left")
            .press("r")
            .see("needs renewal")
            .press(ESC)
            .see_no("needs renewal");
        assert_eq!(user.run("history -o jsonl").out, "");
        terminal.press("r").see("needs renewal").answer_dialog("y").see("Renewed 3 messages");
        terminal
            .press("ozero\r")
            .see("can't be read safely")
            .answer_dialog("A")
            .see("zero needs renewal")
            .answer_dialog("y")
            .see("Risk accepted");
        assert_eq!([drain(&mut client, "q"), drain(&mut client, "zero")], [list(0..3), list(0..3)]);
    });
}

#[test]
fn the_budget_stops_a_look() {
    each_broker(|vhost| {
        let user = User::of(vhost);
        fs::write(user.path("config.toml"), "snapshot_mib = 1\nshow_top = 'all'").unwrap();
        for (queue, settings) in [("classic", vec![]), ("quorum", quorum(Some(9)))] {
            let mut client = fill(vhost, queue, &settings, 0);
            client.publish(padded(queue, 400, 10_000));
            user.tui(&format!("browse {queue}"))
                .see(" of 400, up to the memory budget")
                .see("Read 10");
            assert!(drain(&mut client, queue) == list(0..400));
        }
    });
}

#[test]
fn the_connect_form_says_what_failed_and_can_put_it_right() {
    newest_broker(|vhost| {
        fill(vhost, "found-it", &[], 1);
        let closed =
            std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let user = User::at(format!("amqp://guest:wr0ng@127.0.0.1:{closed}/nowhere"));
        let mut terminal = user.tui("--no-management");
        terminal
            .see("Connection refused")
            .press(&format!("\x15127.0.0.1:{}\r", vhost.broker.port))
            .see("Login refused");
        terminal.press("\t\t\tguest\r").see("No such vhost");
        terminal.click("Vhost").press(&format!("{}\r", vhost.name)).see("No queue list");
        terminal.press("\r").see("Type its name").press("found-it\r").see("read 1 of 1");
        terminal.press("C").click("Management").press("\x15\r").see("Queues 1").see("found-it");
        assert!(!String::from_utf8_lossy(&terminal.output).contains("wr0ng"));
    });
}

#[test]
fn the_list_refreshes_sorts_and_switches_vhost_without_looking() {
    newest_broker(|vhost| {
        let other = vhost.broker.vhost(&format!("other-{}", vhost.name));
        fill(&other, "elsewhere", &[], 0);
        fill(vhost, "a-short", &[], 1);
        let user = User::of(vhost);
        fs::write(user.path("config.toml"), "refresh_seconds = 1").unwrap();
        let mut terminal = user.tui("");
        terminal.see("a-short");
        fill(vhost, "z-long", &[], 1234);
        terminal.see("1,234").press("jksready\r").see("Ready↓").see("▸z-long");
        terminal.click("Ready").see("▸a-short").press(":switch vhost\r").see("current");
        terminal.press(&format!("{}\r", other.name)).see("elsewhere");
        assert_eq!(user.peek("z-long -n 1").rows()[0]["redelivered"], false);
    });
}

#[test]
fn the_detail_pane_shows_any_message_safely() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 0);
        client.publish([
            Draft::new("q", r#"{"z":1.50,"a":[12345678901234567890]}"#),
            Draft::new("q", "a\tb\rc\x1b]0;owned\x07 注文")
                .property("message_id", "\x1b[2J")
                .timestamp(1_700_000_000_123),
            every_header_type("q"),
            Draft::new("q", format!("start{}end", "-".repeat(16 << 20).split_at(8).1)),
        ]);
        let user = User::of(vhost);
        let mut command = user.command("browse q");
        let mut terminal = Terminal::run(command.env("NO_COLOR", "1"), (80, 24));
        terminal.see("read 4 of 4").see("\"z\": 1.50,").see("    12345678901234567890");
        terminal.press("j").see(r"a   b\rc\x1b]0;owned\x07 注文");
        terminal.click("Properties").see("2023-11-14 22:13:20.123").click("Hex").see("61 09 62 0d");
        terminal
            .press("j")
            .click("Headers")
            .press("\rz")
            .see("decimal decimal  1.50")
            .see("u16 u16  65535");
        terminal.press("[J").see("start---").press("G").see("-end");
        terminal.press("w").press("\x1b[H").see("start---").press("l").see_no("start");
        let output = String::from_utf8_lossy(&terminal.output);
        assert!(
            !output.contains("\x1b]0;")
                && !output.contains("\x1b[38;")
                && !output.contains("\x1b[48;")
        );
    });
}

#[test]
fn any_size_is_survived_and_a_lost_connection_is_reopened_by_the_next_look() {
    newest_broker(|vhost| {
        fill(vhost, "q", &[], 30);
        let link = Relay::to(vhost.broker.port, Duration::ZERO);
        let user = User::at(vhost.url_for("guest:guest", link.port));
        let mut terminal = user.tui("browse q --no-management");
        terminal.see("read 30 of 30");
        for size in [(1, 1), (200, 60), (3, 40), (120, 2), (20, 6), (100, 30)] {
            terminal.resize(size);
            terminal.read(Duration::from_millis(50));
        }
        link.cut();
        fill(vhost, "q", &[], 1);
        terminal.press("r").see("read 31 of 31");
        quit(terminal);
    });
}
