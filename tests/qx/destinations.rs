//! Destination capacity, routing and header rewriting by the broker.

use rig::{Vhost, each_broker, eventually as wait_until, newest_broker};
use serde_json::{Value, json};

use crate::user::{User, drain, each_broker_from_4_3, fill, list, numbered, quorum, sorted};

fn has_version(vhost: &Vhost, minimum: [u32; 2]) -> bool {
    let version = vhost.broker.version();
    version.split('.').take(2).map(|part| part.parse::<u32>().unwrap()).ge(minimum)
}

fn fetch_queue_view(user: &User, queue: &str) -> Value {
    user.run(&format!("queues show {queue} -o json")).exits(0).rows().remove(0)
}

#[test]
fn headers_count_toward_max_length_bytes_where_the_broker_counts_them() {
    each_broker(|vhost| {
        let arguments = [quorum(None), vec![("x-max-length-bytes", 10_000.into())]].concat();
        let (mut client, user) = (fill(vhost, "to", &arguments, 0), User::of(vhost));
        client.declare("from", &[]);
        client.publish((0..100).map(|n| numbered("from", n).header("trace", &*"x".repeat(300))));
        let counts_headers = has_version(vhost, [4, 3]);
        user.run("move from --to to --yes").exits(if counts_headers { 4 } else { 0 });
        let moved = drain(&mut client, "to");
        assert!(if counts_headers { 28..32 } else { 100..101 }.contains(&moved.len()), "{moved:?}");
        assert_eq!([moved, drain(&mut client, "from")].concat(), list(0..100));
    });
}

#[test]
fn messages_that_were_just_delayed_count_toward_max_length() {
    each_broker(|vhost| {
        let (mut arguments, can_delay) = (quorum(Some(20)), has_version(vhost, [4, 3]));
        arguments.push(("x-max-length", 10.into()));
        if can_delay {
            arguments.push(("x-delayed-retry-type", "all".into()));
            arguments.push(("x-delayed-retry-min", 600_000.into()));
        }
        let (mut client, user) = (fill(vhost, "to", &arguments, 8), User::of(vhost));
        fill(vhost, "from", &[], 10);
        client.consume("to", 8, false);
        client.skip(8);
        client.cancel();
        client.nack_all(true);
        let expected_ready = if can_delay { 0 } else { 8 };
        wait_until("the nack is applied", || {
            (client.counts("to").0 == expected_ready).then_some(())
        });
        user.run("move from --to to --yes").exits(4).says("'to' is full");
        assert_eq!([client.counts("from").0, client.counts("to").0], [8, expected_ready + 2]);
        assert_eq!(fetch_queue_view(&user, "to")["delayed"], json!(can_delay.then_some(8)));
    });
}

#[test]
fn pending_dead_letters_are_shown_and_count_toward_max_length() {
    each_broker(|vhost| {
        let mut arguments = quorum(None);
        arguments.extend([
            ("x-max-length", 10.into()),
            ("x-overflow", "reject-publish".into()),
            ("x-dead-letter-strategy", "at-least-once".into()),
            ("x-dead-letter-exchange", "missing".into()),
        ]);
        let (mut client, user) = (fill(vhost, "to", &arguments, 8), User::of(vhost));
        fill(vhost, "from", &[], 10);
        client.consume("to", 8, false);
        client.skip(8);
        client.cancel();
        client.nack_all(false);
        user.rows_when("queues show to", |rows| rows[0]["pending_dead_letters"] == 8);
        user.tui("").see("Queues 2").press("/to\tv").see("Pending dead letters 8");
        user.run("move from --to to --yes").exits(4).says("counting 8 not ready");
        assert_eq!([client.counts("from").0, client.counts("to").0], [8, 2]);
    });
}

#[test]
fn a_header_that_changes_on_each_delivery_does_not_defeat_a_filtered_move_or_its_undo() {
    // RabbitMQ 4.1 and earlier have no outgoing interceptors.
    each_broker_from_4_3(|vhost| {
        let conf = "message_interceptors.outgoing.timestamp.enabled = true";
        vhost.broker.with_sibling(conf, |broker| {
            let vhost = &broker.new_vhost();
            let (mut client, user) = (fill(vhost, "from", &[], 6), User::of(vhost));
            client.declare("to", &[]);
            assert!(user.peek("from").rows()[0]["headers"]["x-opt-rabbitmq-sent-time"].is_number());
            let mut terminal = user.tui("browse from");
            terminal
                .see("read 6")
                .press("j  mto\r")
                .see("Move 2")
                .answer_dialog("y")
                .see("Moved 2");
            assert_eq!(user.peek("to").numbers(), [1, 2]);
            user.change("undo");
            assert_eq!(client.counts("to").0, 0);
            assert_eq!(sorted(drain(&mut client, "from")), list(0..6));
        });
    });
}

#[test]
fn without_the_api_a_returned_message_with_x_delay_is_uncertain() {
    each_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "from", &[], 0), User::of(vhost));
        client.publish([numbered("from", 0).header("x-delay", 5000)]);
        user.run("move from --exchange amq.direct --no-management --accept-risk --yes")
            .exits(4)
            .says("delayed-message exchange");
        assert_eq!(drain(&mut client, "from"), [0]);
    });
}

#[test]
fn undo_finds_copies_whose_timestamp_and_headers_were_rewritten_on_publish() {
    newest_broker(|vhost| {
        for overwrite in [true, false] {
            let conf = ["set_header_timestamp", "set_header_routing_node"].map(|name| {
                format!("message_interceptors.incoming.{name}.overwrite = {overwrite}")
            });
            vhost.broker.with_sibling(&conf.join("\n"), |broker| {
                let vhost = &broker.new_vhost();
                let (mut client, user) = (fill(vhost, "from", &[], 6), User::of(vhost));
                client.declare("to", &[]);
                std::thread::sleep(std::time::Duration::from_secs(1));
                for line in [
                    "move from --to to --where .body.n>2",
                    "publish --to to --body hello",
                    "publish --to to --body hello --property timestamp=1700000000",
                ] {
                    user.change(line);
                    assert_ne!(client.counts("to").0, 0);
                    user.change("undo");
                    assert_eq!(client.counts("to").0, 0, "{line}");
                }
                assert_eq!(sorted(drain(&mut client, "from")), list(0..6));
            });
        }
    });
}
