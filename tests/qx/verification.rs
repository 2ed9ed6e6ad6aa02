//! Rules about the broker are predictions: qx checks each outcome, and restores what it dropped.

use rig::{
    Client, Direction, Vhost, each_broker, eventually, get_method, newest_broker, replace_bytes,
    start_rewriting_proxy,
};
use serde_json::{Value as Json, json};

use crate::user::{
    User, create_proxied_user, dead_letters_to, drain, each_broker_from_4_3, each_kind, fill, list,
    quorum, sorted, wait_until_back,
};

const CONNECTION_START: (u8, u8) = (10, 10);
const CANCEL: (u8, u8) = (60, 30);
const ACK: (u8, u8) = (60, 80);
const CHANNEL_CLOSE: (u8, u8) = (20, 40);

/// Five messages that `work` has dead-lettered to `dlq` at the default delivery limit.
fn fill_dead_letter_queue(vhost: &Vhost) -> Client {
    fill(vhost, "dlq", &quorum(None), 0);
    let mut client =
        fill(vhost, "work", &[quorum(None), dead_letters_to("", Some("dlq"))].concat(), 5);
    (0..21).for_each(|_| vhost.fail_deliveries("work", 5));
    wait_until_back(&mut client, "dlq", 5);
    client
}

#[test]
fn dead_letters_that_arrive_over_the_limit_survive_a_peek() {
    each_broker_from_4_3(|vhost| {
        let mut client = fill_dead_letter_queue(vhost);
        User::at(vhost.user("management", ["", "", ".*"]))
            .run("peek dlq")
            .exits(3)
            .says("may not publish");
        let user = User::of(vhost);
        assert_eq!(user.peek("dlq -n 1 --read-only").says("Rescued 5 messages").numbers(), [0]);
        assert!(!user.peek("dlq").err.contains("Rescued"));
        assert_eq!(drain(&mut client, "dlq"), list(0..5));
    });
}

#[test]
fn the_tui_leaves_a_dead_letter_queue_whole() {
    each_broker_from_4_3(|vhost| {
        let mut client = fill_dead_letter_queue(vhost);
        let user = User::of(vhost);
        let mut terminal = user.tui("");
        assert_eq!(terminal.see("dlq").press("\r").see("read 5 of 5").press("q").exit_code(), 0);
        assert_eq!(drain(&mut client, "dlq"), list(0..5));
    });
}

#[test]
fn messages_dropped_by_a_limit_that_qx_could_not_see_are_restored() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(1)), 5);
        vhost.fail_deliveries("q", 3);
        if vhost.broker.is_at_least((4, 3)) {
            vhost.set_policy("policies", "^q$", &json!({"delivery-limit": 0}));
        }
        let user = User::of(vhost);
        user.run("peek q --no-management --accept-risk")
            .exits(4)
            .says("Restored 3 messages from the journal");
        assert_eq!(sorted(drain(&mut client, "q")), list(0..5));
    });
}

#[test]
fn messages_dropped_by_a_limit_lowered_during_the_peek_are_restored() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(20)), 5);
        (0..2).for_each(|_| vhost.fail_deliveries("q", 5));
        let (broker, name) = (vhost.broker.clone(), vhost.name.clone());
        let port = start_rewriting_proxy(broker.port, move |_, frame| {
            if get_method(frame) == Some(CANCEL) {
                let policy = json!({"pattern": "q", "apply-to": "queues", "definition": {"delivery-limit": 1}});
                broker.api("PUT", &["policies", &name, "lower"], &policy);
                std::thread::sleep(std::time::Duration::from_millis(500));
            }
        });
        create_proxied_user(vhost, port)
            .run("peek q")
            .exits(4)
            .says("Restored 5 messages from the journal");
        assert_eq!(drain(&mut client, "q"), list(0..5));
    });
}

#[test]
fn an_unexplained_shortfall_is_exit_4() {
    newest_broker(|vhost| {
        fill(vhost, "q", &[], 10);
        let (broker, name) = (vhost.broker.clone(), vhost.name.clone());
        let port = start_rewriting_proxy(broker.port, move |direction, frame| {
            if direction == Direction::ToBroker && get_method(frame) == Some(CHANNEL_CLOSE) {
                std::thread::sleep(std::time::Duration::from_millis(100));
                broker.api("DELETE", &["queues", &name, "q", "contents"], &Json::Null);
            }
        });
        create_proxied_user(vhost, port)
            .run("peek q -n 3")
            .exits(4)
            .says("7 messages fewer than expected");
    });
}

#[test]
fn lost_acks_are_reported_as_possible_duplicates() {
    each_kind(|vhost, kind| {
        let port = start_rewriting_proxy(vhost.broker.port, |direction, frame| {
            if direction == Direction::ToBroker && get_method(frame) == Some(ACK) {
                frame.clear();
            }
        });
        let mut client = fill(vhost, "q", kind, 20);
        client.declare("b", &[]);
        let ran = create_proxied_user(vhost, port)
            .run("move q --to b --yes -o jsonl")
            .exits(4)
            .says("may now exist twice");
        assert_eq!([&ran.rows()[0]["done"], &ran.rows()[0]["uncertain"]], [0, 20]);
    });
}

#[test]
fn an_unrecognized_broker_gets_the_cautious_strategy_and_one_notice() {
    newest_broker(|vhost| {
        let version = vhost.broker.version();
        let newer = format!("9{}", &version[1..]);
        let mut client = fill(vhost, "classic", &[], 3);
        fill(vhost, "quorum", &quorum(Some(4)), 3);
        for (old, new) in [("\x08RabbitMQ".to_owned(), "\x08LavinMQ!".to_owned()), (version, newer)]
        {
            let port = start_rewriting_proxy(vhost.broker.port, move |_, frame| {
                if get_method(frame) == Some(CONNECTION_START) {
                    replace_bytes(frame, old.as_bytes(), new.as_bytes());
                }
            });
            let user = create_proxied_user(vhost, port);
            user.peek("classic").says("qx has no rules for").says("Read one by one");
            let search = user.run("search * --grep n").exits(0);
            assert_eq!(search.err.matches("qx has no rules for").count(), 1, "{}", search.err);
            user.run("peek quorum");
            user.run("peek quorum").exits(3).says("less than half");
            assert_eq!(user.run("history -o jsonl").out, "");
        }
        assert_eq!(
            [drain(&mut client, "classic"), drain(&mut client, "quorum")],
            [list(0..3), list(0..3)]
        );
    });
}

#[test]
fn a_shared_peek_says_how_many_are_unacked_elsewhere() {
    each_kind(|vhost, kind| {
        let mut consumer = fill(vhost, "q", kind, 12);
        consumer.consume("q", 7, false);
        consumer.skip(7);
        eventually("the statistics show them", || {
            let queue = vhost.broker.api("GET", &["queues", &vhost.name, "q"], &Json::Null);
            (kind.is_empty() || queue["messages_unacknowledged"] == 7).then_some(())
        });
        User::of(vhost).peek("q --shared").says("Read 5 of 5").says("7 unacked elsewhere");
    });
}

#[test]
fn an_unfiltered_change_leaves_a_message_that_overtakes_its_plan() {
    each_broker(|vhost| {
        let mut kinds = vec![("priority", vec![("x-max-priority", 9.into())])];
        if vhost.broker.is_at_least((4, 0)) {
            kinds.push(("quorum", quorum(None)));
        }
        for (queue, kind) in kinds {
            let (mut client, destination) = (fill(vhost, queue, &kind, 12), format!("{queue}-to"));
            client.declare(&destination, &[]);
            let user = User::of(vhost);
            let change = user
                .command(&format!("move {queue} --to {destination} --rate 6 --yes"))
                .spawn()
                .unwrap();
            eventually("it is under way", || (client.counts(&destination).0 > 0).then_some(()));
            client.publish([crate::user::numbered(queue, 99).priority(9)]);
            change.wait_with_output().unwrap();
            let (moved, left) = (drain(&mut client, &destination), drain(&mut client, queue));
            assert!(left.contains(&99), "{queue}: moved {moved:?}");
            assert_eq!(sorted([moved, left].concat()), [list(0..12), vec![99]].concat());
        }
    });
}

#[test]
fn the_trial_publish_uses_the_real_routing_key() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 3);
        client.declare("b", &[]);
        client.bind("b", "amq.topic", "#");
        let url = vhost.user("management", [".*"; 3]);
        let name = url["amqp://".len()..].split(':').next().unwrap();
        let permission = json!({"exchange": "amq.topic", "write": "^orders\\.", "read": ".*"});
        vhost.broker.api("PUT", &["topic-permissions", &vhost.name, name], &permission);
        let user = User::at(&url);
        for flags in ["--key billing.due", "--grep n"] {
            user.run(&format!("move q --exchange amq.topic {flags} --yes"))
                .exits(1)
                .says("topic permissions");
        }
        user.change("move q --exchange amq.topic --key orders.paid");
        assert_eq!(drain(&mut client, "b"), list(0..3));
    });
}
