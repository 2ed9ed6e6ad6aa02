use std::time::Duration;

use rig::{Client, Value, newest_broker};
use serde_json::json;

use crate::producers::produce;
use crate::user::{Ran, User, drain, each_kind, fill, list, numbered, wait_until_back};

fn reject(client: &mut Client, queue: &str, count: u64) {
    client.consume(queue, count as u16, false);
    client.skip(count);
    client.cancel();
    client.nack_all(false);
}

#[test]
fn each_goes_to_its_own_origin_only_and_dead_letters_again() {
    each_kind(|vhost, kind| {
        let mut client = fill(vhost, "dead", kind, 1);
        client.declare_exchange("shop", "topic");
        client.declare_exchange("dlx", "direct");
        client.bind("dead", "dlx", "order.paid");
        for queue in ["billing", "shipping", "healthy"] {
            client.declare(
                queue,
                &[kind, &[("x-dead-letter-exchange", Value::from("dlx"))]].concat(),
            );
            client.bind(queue, "shop", "order.*");
        }
        client.publish((1..4).map(|n| numbered("order.paid", n).via("shop")));
        reject(&mut client, "billing", 3);
        wait_until_back(&mut client, "dead", 4);
        reject(&mut client, "shipping", 3);
        wait_until_back(&mut client, "dead", 7);

        let user = User::of(vhost);
        user.run("replay dead --yes")
            .exits(4)
            .says("3 to billing")
            .says("Replayed 6 messages, 1 skipped")
            .says("origin is not known");
        assert_eq!(
            ["dead", "billing", "shipping", "healthy"].map(|queue| client.counts(queue).0),
            [1, 3, 3, 3]
        );
        let row = &user.peek("shipping").rows()[0];
        assert_eq!(
            (&row["routing_key"], &row["failure"], &row["headers"]["x-qx-replays"]),
            (&json!("order.paid"), &json!(null), &json!(1))
        );

        reject(&mut client, "billing", 3);
        wait_until_back(&mut client, "dead", 4);
        client.consume("billing", 0, false);
        let replay = user.command("replay dead --grep billing --yes").spawn().unwrap();
        client.skip(3);
        client.nack_all(false);
        Ran::from(replay.wait_with_output().unwrap())
            .exits(0)
            .says("Replayed 3 messages.")
            .says("3 messages failed again and came back");
        assert_eq!(user.peek("dead").column("/headers/x-qx-replays"), json!([null, 2, 2, 2]));
    });
}

#[test]
fn with_no_queue_on_record_only_a_single_subscriber_counts_as_the_origin() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "errors", &[], 0);
        client.declare_exchange("shop", "direct");
        for (queue, key) in
            [("one", "single"), ("one", "shared"), ("two", "shared"), ("rest", "none")]
        {
            client.declare(queue, &[]);
            client.bind(queue, "shop", key);
        }
        let failed = |n, key: &str| {
            numbered("errors", n)
                .header("x-exception-message", "boom")
                .header("x-original-exchange", "shop")
                .header("x-original-routingKey", key)
        };
        client.publish((0..20).map(|n| failed(n, "single")).chain([failed(20, "shared")]));
        let (user, started) = (User::of(vhost), std::time::Instant::now());
        user.run("replay errors --rate 40 --yes").exits(4).says("1 skipped");
        assert!(started.elapsed() > Duration::from_millis(390));
        user.change("edit errors --to-origin --jq .body.n=21|.headers[\"x-original-routingKey\"]=\"single\"");
        client.publish([failed(22, "shared")]);
        user.change("replay errors --fallback rest");
        assert_eq!(
            ["one", "two", "rest"].map(|queue| drain(&mut client, queue)),
            [[list(0..20), vec![21]].concat(), vec![], vec![22]]
        );
    });
}

#[test]
fn a_real_dramatiq_worker_takes_its_replayed_messages() {
    newest_broker(|vhost| {
        produce(vhost, "dramatiq_actor.py", &["fail"]);
        wait_until_back(&mut vhost.client(), "billing.XQ", 2);
        User::of(vhost).change("replay billing.XQ --grep 48213");
        assert_eq!(produce(vhost, "dramatiq_actor.py", &["succeed"]).out, "48213\n");
    });
}
