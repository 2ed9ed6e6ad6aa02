//! `move --shovel`: its risks, and the count at the destination.

use std::process::Child;

use rig::{Client, Load, Vhost, each_broker, eventually, newest_broker};
use serde_json::Value;

use crate::user::{Ran, User, dead_letters_to, fill, numbered, quorum, signal, wait_until_back};

const LARGE_COUNT: u64 = 30_000;

/// Starts moving `LARGE_COUNT` messages from `a` to `b`, and returns once the first has arrived.
fn start_large_move(vhost: &Vhost, user: &User) -> (Client, Child) {
    let mut client = fill(vhost, "a", &[], LARGE_COUNT);
    client.declare("b", &[]);
    let process = user.command("move a --to b --shovel --yes -o jsonl").spawn().unwrap();
    eventually("the first message has arrived", || (client.counts("b").0 > 0).then_some(()));
    (client, process)
}

fn list_names(vhost: &Vhost, path: &[&str]) -> Vec<String> {
    let objects = vhost.broker.api("GET", &[path, &[&vhost.name]].concat(), &Value::Null);
    objects
        .as_array()
        .unwrap()
        .iter()
        .map(|object| object["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_shovel_keeps_the_dead_letter_route_and_makes_no_cc_copy() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "work", &dead_letters_to("amq.direct", None), 0);
        ["failed", "audit"].iter().for_each(|queue| client.declare(queue, &[]));
        client.bind("failed", "amq.direct", "print");
        let cc = rig::Value::Array(vec!["audit".into()]);
        client.publish([numbered("print", 0).via("amq.direct").header("CC", cc)]);
        User::of(vhost).change("move failed --to work --shovel").says("moved 1 message");
        assert_eq!(client.get("work", false).unwrap().key, b"print");
        client.nack_all(false);
        wait_until_back(&mut client, "failed", 1);
        assert_eq!(client.counts("audit").0, 0);
        assert!(!list_names(vhost, &["exchanges"]).iter().any(|name| name.starts_with("qx.")));
    });
}

#[test]
fn a_source_with_a_delivery_limit_and_a_destination_that_drops_messages_are_risks() {
    each_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "limited", &quorum(Some(3)), 5), User::of(vhost));
        fill(vhost, "a", &[], 5);
        user.run("move limited --to a --shovel --yes")
            .exits(3)
            .says("--accept-risk=delivery-limit");
        client.declare("ttl", &[("x-message-ttl", 60_000.into())]);
        client.declare("expires", &[("x-expires", 600_000.into())]);
        client.declare("stream", &[("x-queue-type", "stream".into())]);
        client.declare_auto_delete("auto-delete");
        for destination in ["ttl", "expires", "stream", "auto-delete"] {
            user.run(&format!(
                "move a --to {destination} --shovel --yes --accept-risk=delivery-limit"
            ))
            .exits(3)
            .says("--accept-risk=destination-limits");
        }
        assert_eq!([client.counts("limited").0, client.counts("a").0], [5, 5]);
    });
}

#[test]
fn a_shovel_whose_destination_refuses_a_message_is_not_restarted() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "a", &quorum(Some(1)), 0);
        client.publish((0..50).map(|n| numbered("a", n).property("user_id", "guest")));
        let other = vhost.broker.new_vhost();
        fill(&other, "b", &[], 0);
        // Under another host name the shovel logs in as this user, who may not publish as guest.
        let url = other.user("management", [".*"; 3]).replace("127.0.0.1", "localhost");
        User::of(vhost)
            .run(&format!(
                "move a --to b --to-url {url} --shovel --yes --accept-risk=delivery-limit"
            ))
            .exits(4)
            .says("moved 0 messages of 50");
        wait_until_back(&mut client, "a", 50);
    });
}

#[test]
fn a_shovel_that_is_deleted_or_cancelled_reports_the_count_at_the_destination() {
    each_broker(|vhost| {
        for is_deleted in [true, false] {
            let vhost = &vhost.broker.new_vhost();
            let user = User::of(vhost);
            let (mut client, process) = start_large_move(vhost, &user);
            if is_deleted {
                let name = list_names(vhost, &["parameters", "shovel"]).remove(0);
                vhost.broker.api(
                    "DELETE",
                    &["parameters", "shovel", &vhost.name, &name],
                    &Value::Null,
                );
            } else {
                signal("INT", process.id());
            }
            let result = Ran::from(process.wait_with_output().unwrap());
            let result = result.exits(if is_deleted { 4 } else { 130 }).says("of 30,000");
            let moved_count = client.counts("b").0;
            assert_eq!(result.rows()[0]["done"], moved_count, "{}", result.err);
            assert!(client.counts("a").0 + moved_count >= LARGE_COUNT);
            assert!(list_names(vhost, &["parameters", "shovel"]).is_empty());
        }
    });
}

#[test]
fn a_shovel_stops_by_itself_when_its_destination_is_deleted() {
    each_broker(|vhost| {
        let user = User::of(vhost);
        let (mut client, process) = start_large_move(vhost, &user);
        signal("STOP", process.id());
        vhost.broker.api("DELETE", &["queues", &vhost.name, "b"], &Value::Null);
        eventually("the shovel has stopped", || (client.counts("a").1 == 0).then_some(()));
        signal("CONT", process.id());
        Ran::from(process.wait_with_output().unwrap()).exits(4).says("may be lost");
        assert!(client.counts("a").0 > 0);
    });
}

#[test]
fn messages_that_are_consumed_at_the_destination_are_counted() {
    each_broker(|vhost| {
        fill(vhost, "a", &[], 200);
        fill(vhost, "b", &[], 0);
        let load = Load::default();
        load.work(vhost.client(), "b", 100, 0);
        User::of(vhost).change("move a --to b --shovel").says("moved 200 messages.");
    });
}

#[test]
fn a_login_that_may_not_declare_the_shovels_exchange_is_refused() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "a", &[], 5);
        client.declare("b", &[]);
        let user = User::at(vhost.user("administrator", ["^[ab]$", ".*", ".*"]));
        user.run("move a --to b --shovel --yes").exits(3).says("qx.to.*");
        assert_eq!(client.counts("a").0, 5);
    });
}
