//! A tap sees traffic, and changes nothing for it.

use std::io::{BufRead, BufReader};
use std::process::Child;

use rig::{Vhost, each_broker, eventually, newest_broker};
use serde_json::{Value, json};

use crate::user::{Ran, User, drain, fill, list, numbered, signal};

/// Returns once it is tapping.
fn start(user: &User, line: &str) -> Child {
    let mut child = user.command(&format!("tap {line} -o jsonl")).spawn().unwrap();
    let mut said = String::new();
    BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
    assert!(said.contains("Tapping"), "{said}");
    child
}

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

fn wait_until_its_queue_has_gone(vhost: &Vhost) {
    eventually("the tap's queue has gone", || {
        (!vhost
            .broker
            .api("GET", &["queues", &vhost.name], &Value::Null)
            .to_string()
            .contains("qx.tap"))
        .then_some(())
    });
}

#[test]
fn it_shows_filters_and_saves_what_is_routed_and_publishers_still_get_their_returns() {
    each_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 0), User::of(vhost));
        client.declare_exchange("onward", "direct");
        client.bind("q", "amq.topic", "order.*");
        client.bind_with(true, ["onward", "amq.topic", "#"], &[]);
        client.bind("q", "onward", "refund");
        let file = user.path("tapped.jsonl").display().to_string();
        let tap =
            start(&user, &format!("amq.topic --read-only --where .body.n!=1 -n 3 --save {file}"));
        let sent = [
            ("amq.topic", "order.a"),
            ("amq.topic", "order.b"),
            ("amq.topic", "typo"),
            ("onward", "refund"),
            ("amq.topic", "refund"),
            ("amq.topic", "order.c"),
        ];
        let returned: Vec<_> = (0..)
            .zip(sent)
            .map(|(n, (exchange, key))| client.is_returned(&numbered(key, n).via(exchange)))
            .collect();
        assert_eq!(returned, [false, false, true, false, false, false]);
        assert_eq!(finish(tap).exits(0).numbers(), [0, 4, 5]);
        assert_eq!(drain(&mut client, "q"), [0, 1, 3, 4, 5]);
        user.change(&format!("import {file} --to q"));
        assert_eq!(drain(&mut client, "q"), [0, 4, 5]);
        wait_until_its_queue_has_gone(vhost);
    });
}

#[test]
fn an_alternate_exchange_keeps_its_messages_and_a_hidden_return_is_a_risk() {
    each_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "unrouted", &[], 0), User::of(vhost));
        client.declare_exchange_with(
            "shop",
            "topic",
            &[("alternate-exchange", "amq.fanout".into())],
        );
        client.bind("unrouted", "amq.fanout", "");
        user.run("tap shop").exits(3).says("alternate exchange");
        let tap = start(&user, "shop --accept-risk -n 2");
        client.publish((0..2).map(|n| numbered("any", n).via("shop")));
        assert_eq!(
            [finish(tap).numbers(), drain(&mut client, "unrouted")],
            [list(0..2), list(0..2)]
        );

        user.run("tap amq.topic").exits(3).says("not returned");
        user.run("tap amq.topic --accept-risk --read-only").exits(3).says("read-only");
        user.run("tap amq.fanout --no-management").exits(3).says("can't tell");
        let tap = start(&user, "amq.topic a.* --accept-risk -n 1");
        client.publish([numbered("b.b", 0).via("amq.topic"), numbered("a.b", 1).via("amq.topic")]);
        assert_eq!(finish(tap).numbers(), [1]);
    });
}

#[test]
fn it_shows_what_passes_through_the_exchange_and_not_what_joins_further_on() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 0), User::of(vhost));
        let exchanges = ["beside", "after", "before", "watched"];
        exchanges.iter().for_each(|name| client.declare_exchange(name, "fanout"));
        for [from, to] in [["before", "watched"], ["watched", "after"], ["beside", "after"]] {
            client.bind_with(true, [to, from, ""], &[]);
        }
        client.bind("q", "after", "");
        let tap = start(&user, "watched -n 2");
        client.publish((0..).zip(exchanges).map(|(n, exchange)| numbered("", n).via(exchange)));
        assert_eq!(finish(tap).exits(0).numbers(), [2, 3]);
    });
}

#[test]
fn it_follows_bindings_that_come_and_go() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 0), User::of(vhost));
        client.bind("q", "amq.direct", "old");
        let tap = start(&user, "amq.direct");
        client.bind("q", "amq.direct", "new");
        user.change("bindings delete amq.direct q old");
        eventually("returns are back", || {
            client.is_returned(&numbered("old", 0).via("amq.direct")).then_some(())
        });
        user.rows_when("route amq.direct new", |queues| queues.len() == 2);
        signal("INT", tap.id());
        finish(tap).exits(130).says("key 'old' has gone");
    });
}

#[test]
fn a_stalled_tap_drops_its_own_copies_says_so_and_leaves_nothing_when_killed() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 0), User::of(vhost));
        fill(vhost, "dead", &[], 0);
        vhost.set_policy("policies", ".*", &json!({"overflow": "reject-publish", "dead-letter-exchange": "", "dead-letter-routing-key": "dead"}));
        client.bind("q", "amq.fanout", "");
        let mut tap = start(&user, "amq.fanout");
        client.publish((0..20_000).map(|n| numbered("", n).via("amq.fanout")));
        assert_eq!([client.counts("q").0, client.counts("dead").0], [20_000, 0]);
        let mut said = BufReader::new(tap.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(
            said.next().unwrap().contains("dropping")
                && said.next().unwrap().contains("dropped at least")
        );
        tap.kill().unwrap();
        tap.wait().unwrap();
        wait_until_its_queue_has_gone(vhost);
    });
}
