//! Changes that take a queue's head, and ack while they are still reading it.

use rig::{Client, newest_broker};
use serde_json::Value as Json;

use crate::user::{User, drain, each_kind, fill, numbered, wait_until_back};

/// The first number and the length of each stretch that is in order.
fn runs(numbers: &[u64]) -> Vec<(u64, usize)> {
    numbers.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len())).collect()
}

/// Its headers leave no room for the one that would address it.
fn publish_one_too_large_to_move(client: &mut Client, n: u64) {
    client.bind("q", "amq.direct", "k");
    let header = "x".repeat((128 << 10) - 38);
    client.publish([numbered("k", n).via("amq.direct").header("h", header.as_str())]);
}

#[test]
fn it_takes_just_as_many_as_asked_for_and_touches_no_other() {
    each_kind(|vhost, kind| {
        let (mut client, user) = (fill(vhost, "q", kind, 13_000), User::of(vhost));
        client.declare("b", kind);
        user.change("move q --to b -n 7777").says("Moved 7,777");
        assert_eq!(runs(&drain(&mut client, "b")), [(0, 7777)]);
        user.change("delete q -n 4444").says("Deleted 4,444");
        let rest = user.peek("q -n all");
        assert_eq!(runs(&rest.numbers()), [(12_221, 779)]);
        assert!(rest.rows().iter().all(|row| row["redelivered"] == false));
    });
}

#[test]
fn a_confirmed_change_reads_no_deeper_for_a_message_that_stays() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 1500), User::of(vhost));
        client.declare("b", &[]);
        publish_one_too_large_to_move(&mut client, 1500);
        client.publish((1501..14_000).map(|n| numbered("q", n)));
        let mut asked = user.tui("move q --to b -n 12000");
        assert_eq!(asked.see("[y/N]").press("y\r").see("Moved 11,999").exit_code(), 4);
        let rest = user.peek("q -n all --where .redelivered==false").numbers();
        assert_eq!(runs(&rest), [(12_000, 2000)]);
    });
}

#[test]
fn it_goes_on_past_a_message_that_stays_and_stops_at_a_full_destination() {
    each_kind(|vhost, kind| {
        let (mut client, user) = (fill(vhost, "q", kind, 1500), User::of(vhost));
        client.declare("b", &[("x-max-length", 9000.into())]);
        publish_one_too_large_to_move(&mut client, 1500);
        client.publish((1501..15_000).map(|n| numbered("q", n)));
        user.run("move q --to b --yes")
            .exits(4)
            .says("Moved 9,000")
            .says("too large")
            .says("is full");
        assert_eq!(runs(&drain(&mut client, "b")), [(0, 1500), (1501, 7500)]);
        wait_until_back(&mut client, "q", 6000);
        assert_eq!(runs(&user.peek("q -n all").numbers()), [(1500, 1), (9001, 5999)]);
    });
}

#[test]
fn it_finds_what_was_confirmed_behind_others_that_have_taken_the_head() {
    each_kind(|vhost, kind| {
        let (mut client, user) = (fill(vhost, "q", kind, 8000), User::of(vhost));
        client.declare("b", &[]);
        let mut asked = user.tui("move q --to b");
        asked.see("[y/N]");
        wait_until_back(&mut client, "q", 8000);
        vhost.broker.api("DELETE", &["queues", &vhost.name, "q", "contents"], &Json::Null);
        client.publish((8000..16_000).chain(0..8000).map(|n| numbered("q", n)));
        assert_eq!(asked.press("y\r").see("Moved 8,000").exit_code(), 0);
        assert_eq!(runs(&drain(&mut client, "b")), [(0, 8000)]);
        assert_eq!(runs(&user.peek("q -n all").numbers()), [(8000, 8000)]);
    });
}
