//! The lists and reports of a broker's objects, and routes.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rig::{Draft, Load, Value, each_broker, newest_broker};
use serde_json::json;

use crate::user::{Ran, User, dead_letters_to, fill, list, numbered, sorted};

#[test]
fn a_queue_shows_its_consumers_and_who_holds_its_messages_until_that_is_closed() {
    each_broker(|vhost| {
        let (mut client, load, user) = (
            fill(vhost, "q", &[("x-max-length", 9000.into())], 2000),
            Load::default(),
            User::of(vhost),
        );
        vhost.set_policy("policies", "^q$", &json!({"message-ttl": 3_600_000}));
        client.bind("q", "amq.topic", "order.#");
        let name = format!("hung-{}", vhost.name);
        let mut hung = vhost.app(&name);
        hung.consume("q", 7, false);
        load.work(vhost.app("worker"), "q", 2, 40);
        let shown = &user.rows_when("queues show q", |rows| {
            rows[0]["drain_seconds"].is_u64()
                && rows[0]["holders"][1]["ack_rate"].as_f64() > Some(0.0)
                && rows[0]["holders"][0]["client"] == name
                && rows[0]["policy"] == "^q$"
        })[0];
        assert_eq!(
            [
                &shown["durable"],
                &shown["arguments"]["x-max-length"],
                &shown["effective_policy"]["message-ttl"],
                &shown["bindings"][0]["routing_key"]
            ],
            [&json!(true), &json!(9000), &json!(3_600_000), &json!("order.#")]
        );
        assert!(
            shown["charts"]["queued"]["ready"]
                .as_array()
                .unwrap()
                .iter()
                .any(|ready| ready.as_f64() > Some(1000.0))
        );
        let consumer = shown["consumer_details"]
            .as_array()
            .unwrap()
            .iter()
            .find(|consumer| consumer["client"] == name)
            .unwrap();
        assert_eq!(
            json!([consumer["prefetch"], consumer["ack_mode"], consumer["unacked"]]),
            json!([7, "manual", 7])
        );
        assert!(consumer["share"].as_f64().unwrap() < 0.5);

        let connection =
            &user.run(&format!("connections --find {name} -o jsonl")).exits(0).rows()[0];
        assert_eq!(
            json!([
                connection["user"],
                connection["tls"],
                connection["protocol"],
                connection["channels"],
                connection["client_properties"]["connection_name"]
            ]),
            json!(["guest", false, "AMQP 0-9-1", 1, name])
        );
        let channel = &user.run(&format!("channels --find {name} -o jsonl")).exits(0).rows()[0];
        assert_eq!(
            json!([channel["mode"], channel["prefetch"], channel["unacked"]]),
            json!(["plain", 7, 7])
        );
        user.run(&format!("connections close {name}")).exits(3).says("no terminal");
        user.change(&format!("connections close {name} --reason stuck-since-noon"))
            .says("7 unacked messages will be requeued");
        assert!(hung.reason_for_closing().contains("stuck-since-noon"));
    });
}

#[test]
fn the_broker_is_listed_and_a_limited_login_is_told_what_it_lacks() {
    each_broker(|vhost| {
        let user = User::of(vhost);
        let overview = &user.run("overview -o json").exits(0).rows()[0];
        assert!(
            overview["nodes"][0]["memory"].as_u64() > Some(0)
                && overview["nodes"][0]["plugins"].to_string().contains("rabbitmq_management")
        );
        assert_eq!(overview["alarms"], json!([]));
        let limited = User::at(vhost.user("management", ["", "", ".*"]));
        limited.run("overview").exits(0).says("Nodes are not shown").says("the monitoring tag");
        limited.run("connections").exits(0).says("are hidden");
        limited.run("users").exits(1).says("the administrator tag");
        let listed = user.run("users -o json").exits(0).out;
        assert!(listed.contains("has_password") && !listed.contains("hash"));
        assert_eq!(
            user.run(&format!("permissions --find {}-management -o jsonl", vhost.name))
                .column("/read"),
            json!([".*"])
        );
        user.run("federation").exits(1).says("no rabbitmq_federation_management plugin");
        ["a.1", "a.2", "b"]
            .into_iter()
            .zip(1..)
            .for_each(|(queue, count)| _ = fill(vhost, queue, &[], count));
        assert_eq!(
            user.run("queues --sort ready -o jsonl").column("/name"),
            json!(["b", "a.2", "a.1"])
        );
        assert_eq!(user.run("queues --group -o jsonl").column("/ready"), json!([3, 3]));
        user.run("queues --sort nope").exits(2).says("the columns are");
    });
}

#[test]
fn more_queues_than_a_page_are_all_listed_with_their_consumers() {
    newest_broker(|vhost| {
        let mut client = vhost.client();
        (0..620).for_each(|n| client.declare_transient(&format!("q{n:03}")));
        client.publish([numbered("q619", 0)]);
        client.consume("q600", 1, false);
        let rows = User::of(vhost).rows_when("queues", |rows| {
            rows[600]["consumers"] == 1 && rows[619]["publish_rate"].is_number()
        });
        assert_eq!(
            json!([rows.len(), rows[619]["ready"], rows[0]["consumers"]]),
            json!([620, 1, 0])
        );
    });
}

#[test]
fn links_are_listed_without_their_passwords() {
    newest_broker(|vhost| {
        vhost.broker.with_plugins("rabbitmq_management,rabbitmq_federation_management,rabbitmq_shovel_management", "", |broker| {
            let (vhost, upstream) = (broker.new_vhost(), broker.new_vhost());
            let uri = upstream.user("", [".*"; 3]);
            fill(&upstream, "q", &[], 0);
            fill(&vhost, "q", &[], 0);
            broker.api("PUT", &["parameters", "federation-upstream", &vhost.name, "up"], &json!({"value": {"uri": uri}}));
            broker.api("PUT", &["parameters", "shovel", &vhost.name, "s"], &json!({"value": {"src-uri": uri, "src-queue": "q", "dest-uri": uri, "dest-queue": "r"}}));
            vhost.set_policy("policies", "^q$", &json!({"federation-upstream": "up"}));
            let user = User::of(&vhost);
            let links = ["federation", "shovels"].map(|list| user.rows_when(list, |rows| rows.first().is_some_and(|row| row["state"] == "running")));
            assert_eq!([&links[0][0]["upstream"], &links[1][0]["destination"]], ["up", "r"]);
            let exported = user.run("definitions export -").exits(0).out;
            assert!(exported.contains(":***@") && !(json!(links).to_string() + &exported).contains("s3cret"));
        });
    });
}

#[test]
fn the_tree_follows_dead_letters_and_alternates_and_ends_at_a_cycle() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "work", &dead_letters_to("retry", None), 0);
        client.declare_exchange_with("shop", "topic", &[("alternate-exchange", "lost".into())]);
        client.declare_exchange("retry", "fanout");
        client.declare("wait", &dead_letters_to("shop", None));
        client.bind("work", "shop", "order.*");
        client.bind("wait", "retry", "");
        let shown = &User::of(vhost).run("exchanges show shop -o json").exits(0).rows()[0];
        let rows: Vec<_> = shown["tree"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| json!([row["name"], row["via"], row["depth"]]))
            .collect();
        assert_eq!(
            json!(rows),
            json!([
                ["shop", "", 0],
                ["work", "order.*", 1],
                ["retry", "dead letters", 2],
                ["wait", "", 3],
                ["shop", "dead letters", 4],
                ["lost", "unroutable", 1]
            ])
        );
        assert_eq!(shown["tree"][5]["type"], "missing");
    });
}

#[test]
fn routes_are_those_of_the_real_broker_in_random_topologies() {
    let words = |words: &'static [&str]| {
        prop::collection::vec(prop::sample::select(words), 0..4).prop_map(|words| words.join("."))
    };
    let headers =
        || prop::collection::btree_map(prop::sample::select(&["h", "i", "x-j"][..]), 0..3i64, 0..3);
    let rule = prop::sample::select(&["all", "any", "all-with-x", "any-with-x"][..]);
    let exchanges = prop::collection::vec(
        (
            prop::sample::select(&["direct", "topic", "topic", "fanout", "headers"][..]),
            prop::option::weighted(0.4, 0..6usize),
        ),
        5,
    );
    let bindings = prop::collection::vec(
        (0..5usize, 0..10usize, words(&["a", "b", "*", "#", ""]), headers(), rule),
        16,
    );
    let messages = prop::collection::vec((0..5usize, words(&["a", "b", ""]), headers()), 14);
    let cases = prop::collection::vec((exchanges, bindings, messages), 5)
        .new_tree(&mut TestRunner::deterministic())
        .unwrap()
        .current();
    // 2 is the text "1", which must not match the number.
    let typed = |value: i64| if value == 2 { Value::from("1") } else { value.into() };
    each_broker(|vhost| {
        let mut routed = 0;
        for (exchanges, bindings, messages) in &cases {
            let vhost = vhost.broker.new_vhost();
            let (mut client, user) = (vhost.client(), User::of(&vhost));
            for (index, (kind, alternate)) in exchanges.iter().enumerate() {
                client.declare_exchange_with(
                    &format!("n{index}"),
                    kind,
                    &Vec::from_iter(
                        alternate
                            .map(|to| ("alternate-exchange", format!("n{to}").as_str().into())),
                    ),
                );
                client.declare_transient(&format!("n{}", index + 5));
            }
            for (from, to, key, headers, rule) in bindings {
                let settings: Vec<_> = headers
                    .iter()
                    .map(|(name, value)| (*name, typed(*value)))
                    .chain([("x-match", (*rule).into())])
                    .collect();
                client.bind_with(*to < 5, [&format!("n{to}"), &format!("n{from}"), key], &settings);
            }
            for (exchange, key, headers) in messages {
                let exchange = format!("n{exchange}");
                client.publish([headers
                    .iter()
                    .fold(Draft::new(key, "").via(&exchange), |draft, (name, value)| {
                        draft.header(name, typed(*value))
                    })]);
                let reached: BTreeSet<_> = (5..10)
                    .map(|n| format!("n{n}"))
                    .filter(|queue| !client.drain(queue).is_empty())
                    .collect();
                let flags = headers.iter().map(|(name, value)| {
                    if *value == 2 { format!("-H{name}=1") } else { format!("-H{name}:={value}") }
                });
                let ran: Ran = user
                    .command("route -o jsonl")
                    .args([&exchange, key])
                    .args(flags)
                    .output()
                    .unwrap()
                    .into();
                assert_eq!(
                    ran.exits(0).column("/queue"),
                    json!(reached),
                    "{exchange} {key:?} {headers:?} in {exchanges:?} {bindings:?}"
                );
                routed += reached.len();
            }
        }
        assert!(routed > 20);
    });
}

#[test]
fn a_route_sends_nothing_and_knows_the_default_exchange() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 2), User::of(vhost));
        assert_eq!(
            user.run("route amq.default q -o jsonl").exits(0).column("/queue"),
            json!(["q"])
        );
        user.run("route amq.default other").exits(0).says("no queue");
        user.run("route nope k").exits(1).says("there is no exchange nope");
        assert_eq!(sorted(crate::user::drain(&mut client, "q")), list(0..2));
    });
}
