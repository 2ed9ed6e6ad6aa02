//! Whatever goes wrong in a change, each message is still somewhere.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Child, Command};
use std::time::Duration;

use rig::{Client, Draft, Relay, Value, each_broker_alone, eventually, newest_broker};
use serde_json::json;

use crate::user::{
    Ran, User, drain, each_kind, fill, list, numbered, padded, quorum, signal, sorted,
    wait_until_back,
};

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

fn wait_until_moving(client: &mut Client, to: &str) {
    eventually("some have been moved", || (client.counts(to).0 > 0).then_some(()));
}

/// The numbers in these queues, once nothing is held.
fn everywhere(user: &User, client: &mut Client, queues: [&str; 2], at_least: u64) -> Vec<u64> {
    eventually("nothing is held", || {
        (queues
            .map(|queue| client.counts(queue))
            .iter()
            .fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
            >= (at_least, 0)
            && client.counts(queues[0]).1 == 0)
            .then_some(())
    });
    sorted(
        queues
            .iter()
            .flat_map(|queue| user.peek(&format!("{queue} -n all --renew")).numbers())
            .collect(),
    )
}

/// An ack that was cut off on its way leaves messages twice, which the undo must say.
#[track_caller]
fn assert_is_back(undone: &Ran, mut found: Vec<u64>, count: u64) {
    if undone.err.contains("may now exist twice") {
        found.dedup();
    }
    assert!(found == list(0..count), "{} of {count}: {}", found.len(), undone.err);
}

#[test]
fn a_destination_that_would_lose_them_leaves_them_in_the_source() {
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", kind, 10));
        let with = |key, value: Value| [kind, &[(key, value)]].concat();
        fill(vhost, "full", &with("x-max-length", 2.into()), 2);
        fill(vhost, "instant", &with("x-message-ttl", 0.into()), 0);
        fill(vhost, "by-policy", kind, 3);
        vhost.set_policy("policies", "^by-policy$", &json!({"max-length": 3}));
        client.declare_exchange("void", "direct");
        client.declare_exchange("to-full", "fanout");
        client.bind("full", "to-full", "");
        for (flags, code, why) in [
            ("--to=", 2, "can't be empty"),
            ("--to missing", 1, "no queue 'missing'"),
            ("--exchange missing", 1, "no exchange 'missing'"),
            ("--exchange void --key k", 1, "to no queue"),
            ("--exchange void", 4, "routes it to no queue"),
            ("--exchange void --no-management --accept-risk", 4, "routed it to no queue"),
            ("--to full", 3, "'full' is full"),
            ("--exchange to-full", 3, "'full' is full"),
            ("--to by-policy", 3, "is full"),
            ("--to instant", 3, "TTL of 0"),
            ("--to full --no-management", 3, "--accept-risk"),
        ] {
            user.run(&format!("move q {flags} --yes")).exits(code).says(why);
        }
        User::at(vhost.user("management", ["", "", ".*"]))
            .run("move q --exchange void --yes")
            .exits(1)
            .says("may not publish");

        for (queue, limit) in [
            ("roomy", with("x-max-length", 4.into())),
            ("small", with("x-max-length-bytes", 22.into())),
        ] {
            fill(vhost, queue, &limit, 0);
            user.run(&format!("move q --to {queue} --yes")).exits(4).says("is full");
        }
        let contents = ["full", "roomy", "small", "q"].map(|queue| drain(&mut client, queue));
        // From 4.3 a quorum queue counts properties too.
        let split = if !kind.is_empty() && vhost.broker.is_at_least((4, 3)) { 5 } else { 7 };
        assert_eq!(contents, [0..2, 0..4, 4..split, split..10].map(list));
    });
}

#[test]
fn one_that_cannot_be_sent_is_named_and_left() {
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", kind, 2));
        client.declare("b", kind);
        client.declare_exchange("events", "fanout");
        client.bind("q", "events", "");
        let heavy = numbered("k", 2)
            .via("events")
            .property("message_id", "m-2")
            .header("h", "x".repeat((128 << 10) - 42).as_str());
        client.publish([heavy, numbered("q", 3)]);
        user.run("move q --to b --yes")
            .exits(4)
            .says("Moved 3 messages, 1 failed")
            .says("too large to publish: m-2");
        assert_eq!([drain(&mut client, "q"), drain(&mut client, "b")], [vec![2], vec![0, 1, 3]]);
    });
}

#[test]
fn one_that_the_destination_broker_finds_too_large_costs_the_rest_nothing() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 50);
        client.publish(padded("q", 1, 200_000).chain((50..99).map(|n| numbered("q", n))));
        vhost.broker.with_sibling("max_message_size = 100000", |strict| {
            let there = strict.new_vhost();
            let mut other = fill(&there, "q", &[], 0);
            User::of(vhost)
                .run(&format!("move q --to q --to-url {} --yes", there.url()))
                .exits(4)
                .says("Moved 99 messages, 1 failed.")
                .says("larger than");
            assert_eq!((drain(&mut other, "q"), client.counts("q").0), (list(0..99), 1));
        });
    });
}

#[test]
fn a_cancel_a_cut_link_or_a_vanishing_destination_loses_nothing() {
    each_kind(|vhost, kind| {
        let link = Relay::to(vhost.broker.port, Duration::ZERO);
        let (user, mut client) =
            (User::at(vhost.url_for("guest:guest", link.port)), fill(vhost, "q", kind, 400));
        let start = |to: &str, client: &mut Client| {
            client.declare(to, kind);
            let line = format!(
                "move q --to {to} --rate 100 --yes --management-url http://127.0.0.1:{}",
                vhost.broker.management_port()
            );
            let child = user.command(&line).spawn().unwrap();
            wait_until_moving(client, to);
            child
        };
        let plain = User::of(vhost);
        let moving = start("a", &mut client);
        signal("INT", moving.id());
        finish(moving).exits(130).says("not reached");
        assert_eq!(everywhere(&plain, &mut client, ["q", "a"], 400), list(0..400));
        plain.change("move a --to q");

        let moving = start("b", &mut client);
        link.cut();
        let (ran, found) =
            (finish(moving).exits(4), everywhere(&plain, &mut client, ["q", "b"], 400));
        assert_eq!(BTreeSet::from_iter(found.clone()), (0..400).collect());
        assert!(found.len() == 400 || ran.err.contains("may now exist twice"), "{}", ran.err);

        let before = client.counts("q").0;
        let moving = start("c", &mut client);
        vhost.broker.api("DELETE", &["queues", &vhost.name, "c"], &json!(null));
        finish(moving).exits(4);
        user.run(&format!(
            "undo --yes --management-url http://127.0.0.1:{}",
            vhost.broker.management_port()
        ))
        .exits(4)
        .says("Could not take");
        wait_until_back(&mut client, "q", before);
    });
}

#[test]
fn copies_sent_while_the_source_is_still_being_read_are_settled_or_reported() {
    const COUNT: u64 = 10_000;
    newest_broker(|vhost| {
        for (from, to, kind) in [("a", "b", vec![]), ("c", "d", quorum(None))] {
            let (link, mut client) =
                (Relay::to(vhost.broker.port, Duration::ZERO), fill(vhost, from, &kind, 0));
            client.publish(padded(from, COUNT, 200));
            client.declare(to, &kind);
            let (user, plain) =
                (User::at(vhost.url_for("guest:guest", link.port)), User::of(vhost));
            let api =
                format!("--management-url http://127.0.0.1:{}", vhost.broker.management_port());
            let start = |client: &mut Client| {
                link.limit_bandwidth(1_000_000);
                let child =
                    user.command(&format!("move {from} --to {to} --yes {api}")).spawn().unwrap();
                wait_until_moving(client, to);
                child
            };
            let is_whole = |client: &mut Client| {
                everywhere(&plain, client, [from, to], COUNT) == list(0..COUNT)
            };

            let moving = start(&mut client);
            signal("INT", moving.id());
            link.limit_bandwidth(100_000_000);
            finish(moving).exits(130).says("not reached");
            assert!(is_whole(&mut client));
            plain.change(&format!("move {to} --to {from}"));

            let moving = start(&mut client);
            link.cut();
            finish(moving).exits(4).says("may now exist twice");
            wait_until_back(&mut client, from, COUNT);
            link.limit_bandwidth(100_000_000);
            let undone = user.run(&format!("undo --yes {api}"));
            assert_is_back(&undone, everywhere(&plain, &mut client, [from, to], COUNT), COUNT);
            assert_eq!(client.counts(to).0, 0);
        }
    });
}

#[test]
fn a_kill_at_any_point_loses_nothing_is_reported_and_can_be_undone() {
    const COUNT: u64 = 6000;
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", kind, COUNT));
        client.declare("b", kind);
        let mut seed = 5672u64 + u64::from(vhost.broker.version().as_bytes()[2]);
        for _ in 0..3 {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let mut moving = user.command("move q --to b --rate 10000 --yes").spawn().unwrap();
            eventually("it is under way", || {
                (client.counts("b").0 > (seed >> 33) % (COUNT / 2)).then_some(())
            });
            std::thread::sleep(Duration::from_millis((seed >> 20) % 40));
            moving.kill().unwrap();
            if moving.wait().unwrap().success() {
                user.change("undo");
                continue;
            }
            // What was on the wire still lands.
            std::thread::sleep(Duration::from_millis(300));
            let history = user.run("history -o jsonl").says("was interrupted");
            let found = everywhere(&user, &mut client, ["q", "b"], COUNT);
            assert_eq!(BTreeSet::from_iter(found.clone()).len() as u64, COUNT);
            let named = user
                .run(&format!(
                    "history {} --uncertain -o jsonl",
                    history.rows()[0]["id"].as_str().unwrap()
                ))
                .numbers();
            assert!(
                found.windows(2).all(|pair| pair[0] != pair[1] || named.contains(&pair[0])),
                "a duplicate was not named"
            );
            let undone = user.change("undo --renew");
            let found = everywhere(&user, &mut client, ["q", "b"], COUNT);
            let is_exact = found.len() as u64 == COUNT;
            assert_is_back(&undone, found, COUNT);
            assert_eq!(client.counts("b").0, 0);
            if !is_exact {
                break;
            }
        }
    });
}

#[test]
fn a_journal_that_is_full_or_too_small_stops_it_first() {
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", kind, 0));
        client.publish(padded("q", 300, 10_000));
        let qx = user.command("delete q --yes");
        let mut limited = Command::new("sh");
        limited
            .args(["-c", r#"trap '' XFSZ; ulimit -f 200; exec "$@""#, "sh"])
            .arg(qx.get_program())
            .args(qx.get_args());
        Ran::from(
            limited
                .envs(qx.get_envs().filter_map(|(key, value)| Some((key, value?))))
                .output()
                .unwrap(),
        )
        .exits(4)
        .says("the journal can't be used");
        wait_until_back(&mut client, "q", 300);

        fs::write(user.path("config.toml"), "journal_mib = 1").unwrap();
        ["delete q --yes", "delete q --grep n --yes"]
            .into_iter()
            .for_each(|line| _ = user.run(line).exits(3).says("journal's limit"));
        user.change("delete q --accept-risk").says("Deleted 300");
        user.change("undo").says("Restored 300");
    });
}

#[test]
fn a_change_that_does_nothing_still_says_what_its_look_did() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &quorum(Some(1)), 0));
        client.publish(padded("q", 300, 10_000));
        user.configure("journal_mib = 1");
        vhost.fail_deliveries("q", 300);
        user.run("delete q --yes --renew")
            .exits(3)
            .says("journal's limit")
            .says("back of the queue");
        wait_until_back(&mut client, "q", 300);
    });
}

#[test]
fn an_alarm_leaves_them_in_the_source() {
    each_broker_alone(|vhost| {
        let mut runs = Vec::new();
        for (queue, kind) in [("classic", vec![]), ("quorum", quorum(None))] {
            let (user, mut client, to) =
                (User::of(vhost), fill(vhost, queue, &kind, 1000), format!("{queue}-to"));
            client.declare(&to, &kind);
            let moving =
                user.command(&format!("move {queue} --to {to} --rate 20 --yes")).spawn().unwrap();
            wait_until_moving(&mut client, &to);
            runs.push((user, client, queue, to, moving));
        }
        vhost.broker.ctl(&["set_disk_free_limit", "900000GB"]);
        let runs: Vec<_> = runs
            .into_iter()
            .map(|(user, client, queue, to, moving)| {
                (
                    finish(moving),
                    user.run(&format!("move {queue} --to {to} --yes")),
                    user,
                    client,
                    queue,
                    to,
                )
            })
            .collect();
        vhost.broker.ctl(&["set_disk_free_limit", "50MB"]);
        for (midway, at_the_start, user, mut client, queue, to) in runs {
            midway.exits(4).says("in alarm");
            at_the_start.exits(3).says("in alarm");
            assert_eq!(
                BTreeSet::from_iter(everywhere(&user, &mut client, [queue, &to], 1000)).len(),
                1000
            );
        }
    });
}

#[test]
fn two_at_once_share_the_journal() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 2000));
        fill(vhost, "b", &[], 0).publish([Draft::new("b", r#"{"n":5}"#)]);
        ["delete a --yes", "delete b --yes"]
            .map(|line| user.command(line).spawn().unwrap())
            .into_iter()
            .for_each(|child| _ = finish(child).exits(0));
        let history = user.run("history -o jsonl").rows();
        let id =
            history.iter().find(|entry| entry["queue"] == "a").unwrap()["id"].as_str().unwrap();
        [0, 1]
            .map(|_| user.command(&format!("undo {id} --yes")).spawn().unwrap())
            .into_iter()
            .for_each(|child| _ = finish(child));
        assert!(drain(&mut client, "a") == list(0..2000));
    });
}
