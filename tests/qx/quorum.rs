//! Delivery limits: renewal, its journal, and the refusals where it can't be relied on.

use std::os::unix::fs::PermissionsExt;

use rig::{Draft, Value, each_broker, each_broker_alone};
use serde_json::json;

use crate::user::{
    User, drain, each_broker_before_4_3, fill, list, numbered, quorum, sorted, wait_until_back,
};

#[test]
fn peeks_count_down_to_a_journaled_renewal() {
    each_broker_before_4_3(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &quorum(Some(4)), 5));
        user.peek("q --renew").says("Delivery count 1 of 4; 1 peek left");
        user.peek("q --renew").says("0 peeks left");
        assert_eq!(user.run("history -o jsonl").out, "");
        user.peek("q --read-only --renew").says("Renewed 5 messages").says("2 peeks left");

        let entry = &user.run("history -o jsonl").exits(0).rows()[0];
        assert_eq!(
            [&entry["operation"], &entry["queue"], &entry["messages"], &entry["result"]],
            [&json!("renew"), &json!("q"), &json!(5), &json!("done")]
        );
        let id = entry["id"].as_str().unwrap();
        assert_eq!(user.run(&format!("history {id} -o jsonl")).numbers(), list(0..5));
        let mode = |path: &str| user.path(path).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(
            [mode("state/qx/journal"), mode(&format!("state/qx/journal/{id}.jsonl"))],
            [0o700, 0o600]
        );
        assert_eq!(drain(&mut client, "q"), list(0..5));
    });
}

#[test]
fn messages_that_others_left_on_their_last_delivery_survive() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(2)), 5);
        (0..2).for_each(|_| vhost.fail_deliveries("q", 5));
        let ran = User::of(vhost).peek("q -n 2");
        assert_eq!(ran.numbers(), [0, 1]);
        assert_eq!(ran.err.contains("Rescued 5"), !vhost.broker.is_at_least((4, 3)), "{}", ran.err);
        assert_eq!(drain(&mut client, "q"), list(0..5));
    });
}

#[test]
fn a_large_renewal_leaves_no_duplicate() {
    each_broker_before_4_3(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &quorum(Some(1)), 9000));
        for _ in 0..3 {
            assert!(user.peek("q -n all --renew").says("Renewed 9,000").numbers() == list(0..9000));
        }
        assert_eq!(client.counts("q"), (9000, 0));
    });
}

#[test]
fn a_renewed_message_is_the_same_and_reaches_no_other_queue() {
    each_broker_before_4_3(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(1)), 0);
        client.declare_exchange("events", "fanout");
        client.bind("q", "events", "");
        client.declare("bystander", &[]);
        let exotic = Draft::new(b"key.\xff", b"\0body")
            .via("events")
            .property("correlation_id", b"\xfe\0")
            .timestamp(u64::MAX / 4000);
        client.publish([
            exotic
                .clone()
                .header("a", Value::tagged(b'D', &[2, 0, 0, 0, 150]))
                .header("b", Value::sized(b'x', b"\xff")),
            Draft::new("bystander", "its key names a queue").via("events"),
            Draft::new("k", "cc")
                .via("events")
                .header("CC", Value::Array(vec!["bystander".into()]))
                .property("user_id", "guest"),
            Draft::new("k", "forged count").via("events").header("x-delivery-count", 7),
        ]);
        let user = User::at(vhost.user("management", ["", ".*", ".*"]));
        let before =
            user.peek("q --renew").says("Renewed 4").says("x-qx-cc").says("x-qx-user-id").rows();
        let after = user.peek("q --renew").rows();

        for field in ["routing_key", "properties", "headers", "body"] {
            assert_eq!(before[0][field], after[0][field], "{field}");
        }
        assert_eq!(
            [&after[1]["routing_key"], &after[1]["headers"]["x-qx-routing-key"]],
            ["q", "bystander"]
        );
        assert_eq!(
            [&after[2]["headers"]["x-qx-cc"][0], &after[2]["headers"]["x-qx-user-id"]],
            ["bystander", "guest"]
        );
        assert_ne!(after[3]["headers"]["x-delivery-count"], 7);
        assert_eq!([client.counts("q").0, client.counts("bystander").0], [4, 0]);
    });
}

#[test]
fn where_renewal_cannot_be_relied_on_nothing_is_taken() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(5)), 3);
        fill(vhost, "zero", &quorum(Some(0)), 3);
        fill(vhost, "full", &[quorum(Some(5)), vec![("x-max-length", 3.into())]].concat(), 3);
        let (user, no_disk) = (User::of(vhost), User::of(vhost));
        std::fs::write(no_disk.path("state"), "a file, not a folder").unwrap();

        let refuses = |user: &User, line, why| {
            assert_eq!(user.run(line).exits(3).says(why).says("--accept-risk").out, "")
        };
        refuses(&User::at(vhost.user("management", ["", "", ".*"])), "peek q", "may not publish");
        refuses(&user, "peek q --no-management", "can't learn this one's delivery limit");
        refuses(&user, "peek zero", "allows no return");
        refuses(&user, "peek full", "the queue is full");
        refuses(&no_disk, "peek q", "could not save them first");

        for queue in ["q", "zero", "full"] {
            let rows = user.peek(&format!("{queue} --accept-risk")).rows();
            assert!(
                rows.len() == 3 && rows.iter().all(|row| row["redelivered"] == false),
                "{queue}"
            );
            assert_eq!(drain(&mut client, queue), list(0..3));
        }
    });
}

#[test]
fn an_accepted_risk_still_saves_what_the_broker_drops() {
    each_broker_before_4_3(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(0)), 3);
        let user = User::at(vhost.user("management", ["", "", ".*"]));
        let ran =
            user.run("peek q --accept-risk").exits(4).says("3 messages passed the delivery limit");
        wait_until_back(&mut client, "q", 0);
        let command = ran.err.split('`').find(|text| text.starts_with("qx undo ")).unwrap();
        user.change(&format!("{} --url {}", &command["qx ".len()..], vhost.url()))
            .says("Restored 3");
        assert_eq!(drain(&mut client, "q"), list(0..3));
    });
}

#[test]
fn without_the_management_api_an_accepted_risk_outlives_the_default_limit() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &quorum(None), 0));
        client.declare_exchange("events", "fanout");
        client.bind("q", "events", "");
        client.publish((0..3).map(|n| numbered("some.key", n).via("events")));
        for _ in 0..25 {
            assert_eq!(
                user.peek("q --no-management --accept-risk").rows()[0]["routing_key"],
                "some.key"
            );
        }
        assert_eq!(drain(&mut client, "q"), list(0..3));
    });
}

#[test]
fn a_message_too_large_to_renew_stops_the_next_look() {
    each_broker_before_4_3(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(1)), 2);
        client.declare_exchange("events", "fanout");
        client.bind("q", "events", "");
        // Fits one frame as published, but not with the header that addresses its copy.
        let filler = "x".repeat((128 << 10) - 40);
        client.publish([numbered("k", 2).via("events").header("h", filler.as_str())]);
        let user = User::of(vhost);
        user.run("peek q --renew").exits(4).says("Renewed 2").says("too large to publish");
        user.run("peek q --renew").exits(3).says("could not be renewed");
        assert_eq!(sorted(drain(&mut client, "q")), list(0..3));
    });
}

#[test]
fn an_alarm_refuses_only_the_looks_that_might_publish() {
    each_broker_alone(|vhost| {
        let mut client = fill(vhost, "limited", &quorum(Some(1)), 3);
        fill(vhost, "classic", &[], 3);
        let user = User::of(vhost);
        vhost.broker.ctl(&["set_disk_free_limit", "900000GB"]);
        let [limited, classic] =
            ["peek limited", "peek classic -o jsonl"].map(|line| user.run(line));
        vhost.broker.ctl(&["set_disk_free_limit", "50MB"]);
        limited.exits(3).says("in alarm");
        assert_eq!(classic.exits(0).numbers(), list(0..3));
        assert_eq!(drain(&mut client, "limited"), list(0..3));
    });
}
