//! Copy, move, delete, purge, edit, publish and undo, when nothing goes wrong.

use std::fs;

use rig::{Draft, Terminal, Value, each_broker, newest_broker};
use serde_json::json;

use crate::messages::every_header_type;
use crate::user::{
    Ran, User, drain, each_kind, fill, list, numbered, quorum, sorted, wait_until_back,
};

#[test]
fn every_byte_survives_move_copy_export_and_import() {
    each_kind(|vhost, kind| {
        let mut client = fill(vhost, "a", kind, 0);
        ["b", "c", "d", "untouched"].into_iter().for_each(|queue| client.declare(queue, kind));
        client.declare_exchange("events", "fanout");
        ["a", "untouched"].into_iter().for_each(|queue| client.bind(queue, "events", ""));
        let odd = Draft::new(b"key.\xff", b"\0\xff")
            .property("correlation_id", b"\xfe\0")
            .header(b"k\xff", 1)
            .timestamp(1_700_000_000_123)
            .priority(3);
        client.publish(
            [every_header_type("order.paid"), odd, Draft::new("", "no headers")]
                .map(|draft| draft.via("events")),
        );
        let (user, file) = (User::of(vhost), tempfile::tempdir().unwrap());
        let file = file.path().join("saved.jsonl.zst").display().to_string();
        user.change("move a --to b").says("Moved 3 messages.");
        user.change("copy b --to c");
        user.run(&format!("export b {file}")).exits(0).says("Exported 3");
        user.change(&format!("import {file} --to d"));

        assert_eq!(client.counts("a").0, 0);
        let mut content = |queue| {
            client
                .drain(queue)
                .into_iter()
                .map(|message| (message.key.clone(), message.sorted_properties(), message.body))
                .collect::<Vec<_>>()
        };
        let expected = content("untouched");
        assert_eq!(expected.len(), 3);
        ["b", "c", "d"]
            .into_iter()
            .for_each(|queue| assert_eq!(content(queue), expected, "{queue}"));
    });
}

#[test]
fn delete_and_move_leave_the_rest_in_order_and_undo_puts_them_back_once() {
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", kind, 300));
        fill(vhost, "b", kind, 2);
        user.change("delete a --where .body.n%3==1").says("Deleted 100");
        user.change("move a --to b --where .body.n%3==2").says("Moved 100");
        let thirds = |rest: u64| (0..300).filter(|n| n % 3 == rest).collect::<Vec<_>>();
        assert_eq!(
            [user.peek("a -n all").numbers(), user.peek("b -n all").numbers()],
            [thirds(0), [list(0..2), thirds(2)].concat()]
        );

        user.change("undo").says("Restored 100").says("b: Took back 100");
        user.change("undo").says("undone already");
        assert_eq!(drain(&mut client, "b"), list(0..2));
        let history = user.run("history -o jsonl");
        assert_eq!(
            json!([history.column("/operation"), history.column("/result")]),
            json!([["take_back", "move", "delete"], ["done", "undone", "done"]])
        );
        user.change(&format!("undo {}", history.rows()[2]["id"].as_str().unwrap()));
        assert_eq!(drain(&mut client, "a"), [thirds(0), thirds(2), thirds(1)].concat());
    });
}

#[test]
fn a_move_of_several_rounds_keeps_order_and_leaves_no_duplicate() {
    newest_broker(|vhost| {
        for (kind, line) in
            [(vec![], "move a --to b"), (quorum(Some(20)), "move a --to b --grep n")]
        {
            let vhost = vhost.broker.new_vhost();
            let (user, mut client) = (User::of(&vhost), fill(&vhost, "a", &kind, 60_000));
            client.declare("b", &kind);
            user.change(&format!("{line} -n 59990")).says("Moved 59,990 messages.");
            assert!(user.peek("b -n all").numbers() == list(0..59_990));
            assert_eq!(drain(&mut client, "a"), list(59_990..60_000));
        }
    });
}

#[test]
fn what_was_confirmed_is_what_is_done() {
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", kind, 0));
        client.publish([7, 1, 7, 2, 7].map(|n| numbered("q", n)));
        user.change("delete q --where .position==3");
        assert_eq!(user.peek("q").numbers(), [7, 1, 2, 7]);

        let mut terminal = Terminal::run(&user.command("delete q --where .body.n==7"), (100, 24));
        terminal.see("Delete 2 messages from q").see("[y/N]");
        client.get("q", true);
        client.publish([numbered("q", 9), numbered("q", 7).header("newer", 1)]);
        assert_eq!(terminal.press("y\r").exit_code(), 4);
        terminal.see("Deleted 1 message, 1 gone");
        assert_eq!(user.peek("q").numbers(), [1, 2, 9, 7]);
    });
}

#[test]
fn nothing_changes_unconfirmed_in_a_dry_run_or_read_only() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &[], 3));
        client.declare("b", &[]);
        user.run("export q -").exits(0);
        let file = user.path("f").display().to_string();
        user.run(&format!("export q {file} --read-only")).exits(0);
        let import = format!("import {file} --to b");
        for line in [
            "move q --to b",
            "copy q --to b",
            "delete q",
            "purge q",
            "purge q --no-undo",
            "edit q --jq .body=1",
            "publish --to b --body x",
            "call --to b --body x",
            &import,
        ] {
            user.run(line).exits(3).says("--yes");
            user.run(&format!("{line} --yes --read-only")).exits(3).says("read-only");
            user.run(&format!("{line} --dry-run")).exits(0).says("Dry run");
        }
        let mut terminal = Terminal::run(&user.command("purge q"), (100, 24));
        assert_eq!(terminal.see("Type q to confirm").press("y\r").exit_code(), 1);
        assert_eq!([client.counts("q").0, client.counts("b").0], [3, 0]);

        let mut terminal = Terminal::run(&user.command("purge q"), (100, 24));
        assert_eq!(terminal.see("Type q").press("q\r").exit_code(), 0);
        assert_eq!(client.counts("q").0, 0);
        user.change("undo");
        user.change("purge q --no-undo").says("Purged 3");
    });
}

#[test]
fn to_an_exchange_another_vhost_another_broker_and_from_a_stream() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &[], 9));
        client.declare_exchange("events", "topic");
        for queue in ["x", "y"] {
            client.declare(queue, &[]);
            client.bind(queue, "events", "order.*");
        }
        user.change("move q -n 2 --exchange events --key order.paid").says("to x").says("to y");
        user.change("undo").says("x: Took back 2").says("y: Took back 2");

        let (near, far) = (vhost.broker.new_vhost(), rig::brokers()[0].new_vhost());
        let [mut near_client, mut far_client] = [&near, &far].map(|there| fill(there, "q", &[], 0));
        user.change(&format!("move q -n 3 --to q --to-vhost {}", near.name));
        user.change(&format!("move q -n 2 --to q --to-url {}", far.url()));
        assert_eq!(
            [drain(&mut near_client, "q"), User::of(&far).peek("q").numbers()],
            [list(2..5), list(5..7)]
        );
        user.change(&format!("undo --to-url {}", far.url()));
        assert_eq!(
            [drain(&mut far_client, "q"), drain(&mut client, "q")],
            [vec![], vec![7, 8, 0, 1, 5, 6]]
        );

        fill(vhost, "stream", &[("x-queue-type", "stream".into())], 4);
        user.run("move stream --to q --yes").exits(1).says("can be copied");
        user.change("copy stream --to q --from 2");
        assert_eq!(user.peek("q").column("/headers"), json!([{}, {}]));
    });
}

#[test]
fn a_moved_or_renewed_message_still_dead_letters_to_where_it_would_have() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "source", &[], 0);
        client.declare_exchange("events", "fanout");
        client.declare_exchange("dlx", "direct");
        client.declare(
            "work",
            &[quorum(Some(1)), vec![("x-dead-letter-exchange", Value::from("dlx"))]].concat(),
        );
        client.bind("source", "events", "");
        for (queue, key) in [("dead", "source"), ("dead", "order.paid"), ("bystander", "work")] {
            client.declare(queue, &[]);
            client.bind(queue, "dlx", key);
        }
        client.publish([
            numbered("source", 0).via("events"),
            numbered("order.paid", 1).via("events"),
        ]);
        let user = User::of(vhost);
        user.change("move source --to work");
        let peek = user.peek("work --renew");
        // From 4.3 a nack spends no delivery.
        assert_eq!(
            peek.err.contains("Renewed 2"),
            vhost.broker.version().as_str() < "4.3",
            "{}",
            peek.err
        );
        assert_eq!(peek.column("/routing_key"), json!(["source", "order.paid"]));
        client.consume("work", 2, false);
        client.skip(2);
        client.nack_all(false);
        wait_until_back(&mut client, "dead", 2);
        assert_eq!([client.counts("bystander").0, client.counts("source").0], [0, 0]);
        assert!(
            !vhost
                .broker
                .api("GET", &["exchanges", &vhost.name], &json!(null))
                .to_string()
                .contains("qx.to.")
        );
    });
}

#[test]
fn edit_by_jq_and_in_an_editor_that_first_gets_it_wrong() {
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", kind, 0));
        client.publish((0..3).map(|n| {
            Draft::new("q", format!(r#"{{"n":{n}, "price":1.50}}"#))
                .header("attempt", Value::tagged(b'B', &[3]))
        }));
        user.change("edit q --where .body.n==0 --jq .body.n=10|.headers.attempt=4")
            .says(r#"+   "n": 10,"#);
        let editor = user.path("editor");
        fs::write(&editor, "if grep -q '^# qx: .*not valid JSON' \"$1\"; then sed -i.old 's/oops//' \"$1\"; else sed -i.old 's/\"n\": 1,/\"n\": 11oops,/' \"$1\"; fi").unwrap();
        let edit = user
            .command("edit q --where .body.n==1 --yes")
            .env_remove("VISUAL")
            .env("EDITOR", format!("sh {}", editor.display()))
            .output();
        Ran::from(edit.unwrap()).exits(0).says("Edited 1 message");
        let exported = user.run("export q -").exits(0);
        assert_eq!(
            exported.column("/body"),
            json!([2, 10, 11].map(|n| format!(r#"{{"n":{n}, "price":1.50}}"#)))
        );
        assert_eq!(exported.column("/headers/attempt/u8"), json!([3, 4, 3]));
        user.change("undo");
        assert_eq!(sorted(drain(&mut client, "q")), [1, 2, 10]);
    });
}

#[test]
fn publish_and_call() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &[], 0));
        user.change(r#"publish --to q --body {"n":1} -H tenant=north -H attempt:=3 -p priority=5 --count 2"#);
        user.run_with_input(
            "publish --to q --lines --yes",
            b"\xef\xbb\xbf{\"n\":2}\r\n\r\n{\"n\":3}",
        )
        .exits(0);
        let ran = user.peek("q");
        assert_eq!(ran.numbers(), [1, 1, 2, 3]);
        assert_eq!(
            json!([ran.rows()[0]["headers"], ran.rows()[0]["properties"]]),
            json!([{"tenant": "north", "attempt": 3}, {"content_type": "application/json", "delivery_mode": 2, "priority": 5}])
        );
        user.change("undo");
        assert_eq!(drain(&mut client, "q"), [1, 1]);
        user.run("publish --to q --body x -p expiration=soon --yes").exits(2).says("milliseconds");
        user.run("publish --exchange amq.direct --key nowhere --body x --yes")
            .exits(1)
            .says("to no queue");

        user.run("call --to q --body ping --timeout 50ms --yes").exits(1).says("timed out");
        wait_until_back(&mut client, "q", 0);
        client.consume("q", 1, false);
        let call =
            user.command("call --to q --body ping -p correlation_id=c1 --yes").spawn().unwrap();
        let reply_to = client.receive().reply_to();
        client.publish([
            Draft::new(&reply_to, "stale").property("correlation_id", "c0"),
            Draft::new(&reply_to, "pong").property("correlation_id", "c1"),
        ]);
        assert_eq!(Ran::from(call.wait_with_output().unwrap()).exits(0).out, "pong\n");
    });
}

#[test]
fn a_destination_is_created_only_when_asked_and_gets_nothing_that_a_policy_would_expire() {
    each_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 5), User::of(vhost));
        user.run("move q --to new --yes").exits(1).says("there is no queue 'new'");
        user.run("move q --to new --create --dry-run").exits(0).says("first creates it");
        user.run("peek new").exits(1);
        user.change("move q --to new -n 2 --create").says("Created the queue new").says("Moved 2");
        user.change("undo");
        for (queue, key, why) in
            [("a", "message-ttl", "expire from a"), ("b", "expires", "b is deleted")]
        {
            vhost.set_policy("policies", &format!("^{queue}$"), &serde_json::json!({key: 600_000}));
            let line = format!("move q --to {queue} --create");
            let stopped = user.run(&format!("{line} --yes -o jsonl")).exits(4).says(why);
            assert_eq!(stopped.rows()[0]["not_reached"], 5);
            user.run(&format!("{line} --dry-run")).exits(0).says(why);
        }
        client.declare("busy", &[]);
        client.publish([crate::user::numbered("busy", 0), crate::user::numbered("busy", 1)]);
        let mut application = vhost.client();
        application.consume("busy", 1, false);
        user.run("move busy --to c --create --yes").exits(3).says("Created the queue c");
        assert_eq!(
            [drain(&mut client, "q"), drain(&mut client, "new")],
            [vec![2, 3, 4, 0, 1], vec![]]
        );
    });
}

#[test]
fn a_lone_message_that_the_broker_rejects_has_failed_and_is_not_in_doubt() {
    each_broker(|vhost| {
        let (_client, user) = (fill(vhost, "q", &[], 0), User::of(vhost));
        let line = "publish --to q --body x -p reply_to=amq.rabbitmq.reply-to --yes -o jsonl";
        let report = &user.run(line).exits(4).rows()[0];
        assert_eq!([&report["failed"], &report["uncertain"]], [1, 0]);
    });
}
