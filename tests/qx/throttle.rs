//! A throttled change holds nothing while it waits, and locks no consumer out.

use std::process::Child;

use rig::{
    Client, Direction, Vhost, each_broker, eventually, get_method, newest_broker,
    start_rewriting_proxy,
};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::user::{
    Ran, User, create_proxied_user, drain, drain_highest_delivery_count, each_kind, fill, list,
    quorum, signal, sorted,
};

const CONSUME: (u8, u8) = (60, 20);

fn start_filtered_move(vhost: &Vhost, user: &User, client: &mut Client) -> Child {
    client.declare("b", &[]);
    let change =
        user.command("move q --to b --where .body.n%2==0 --rate 10 --yes").spawn().unwrap();
    eventually("it is under way", || (client.counts("b").0 > 5).then_some(()));
    assert_eq!(vhost.list_queue_names().len(), 3);
    change
}

#[test]
fn it_outlasts_the_consumer_timeout_and_spends_no_more_deliveries() {
    each_broker(|vhost| {
        let settings = [quorum(Some(20)), vec![("x-consumer-timeout", 1500.into())]].concat();
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &settings, 30));
        client.declare("b", &[]);
        user.change("move q --to b -n 10 --rate 4").says("Moved 10 ");
        user.change("move q --to b --where .body.n%2==0 --rate 4").says("Moved 10 ");
        assert_eq!(drain(&mut client, "b"), (0..10).chain((10..30).step_by(2)).collect::<Vec<_>>());
        assert_eq!(vhost.list_queue_names().len(), 2);
        assert!(drain_highest_delivery_count(&mut client, "q") <= 1);
    });
}

#[test]
fn the_other_messages_are_ready_meanwhile_and_a_cancel_returns_the_staged_ones() {
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", kind, 200));
        let change = start_filtered_move(vhost, &user, &mut client);
        assert_eq!(client.counts("q"), (100, 0));
        signal("INT", change.id());
        Ran::from(change.wait_with_output().unwrap()).exits(130).says("went to the back of q");
        assert_eq!(vhost.list_queue_names().len(), 2);
        assert_eq!(
            sorted([drain(&mut client, "q"), drain(&mut client, "b")].concat()),
            list(0..200)
        );
    });
}

#[test]
fn after_a_kill_the_next_run_names_the_staging_queue_and_undo_empties_it() {
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", kind, 200));
        let mut change = start_filtered_move(vhost, &user, &mut client);
        change.kill().unwrap();
        change.wait().unwrap();
        user.run("history").says("qx.staging.").says("qx undo");
        let undo = user.run("undo --yes");
        let mut numbers = sorted(drain(&mut client, "q"));
        if undo.err.contains("may now exist twice") {
            numbers.dedup();
        }
        assert_eq!(numbers, list(0..200), "{}", undo.err);
        assert_eq!((client.counts("b").0, vhost.list_queue_names().len()), (0, 2), "{}", undo.err);
    });
}

#[test]
fn undo_restores_what_a_staging_queue_has_lost() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &[], 200));
        let mut change = start_filtered_move(vhost, &user, &mut client);
        change.kill().unwrap();
        change.wait().unwrap();
        let names = vhost.list_queue_names();
        let staging_queue = names.iter().find(|name| name.starts_with("qx.staging.")).unwrap();
        assert!(!drain(&mut client, staging_queue).is_empty());
        let undo = user.run("undo --yes");
        let mut numbers = sorted(drain(&mut client, "q"));
        numbers.dedup();
        assert_eq!(numbers, list(0..200), "{}", undo.err);
    });
}

#[test]
fn a_login_that_cannot_declare_a_staging_queue_is_told_so() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 20);
        client.declare("b", &[]);
        let user = User::at(vhost.user("management", ["^(q|b)$", ".*", ".*"]));
        user.change("move q --to b --where .body.n%2==0 --rate 10")
            .says("could not use a staging queue");
        assert_eq!([client.counts("q").0, client.counts("b").0], [10, 10]);
    });
}

#[test]
fn search_and_throttled_changes_check_for_consumers_but_take_no_lock() {
    newest_broker(|vhost| {
        let exclusive_count = Arc::new(AtomicU64::new(0));
        let counter = exclusive_count.clone();
        let port = start_rewriting_proxy(vhost.broker.port, move |direction, frame| {
            if direction == Direction::ToBroker && get_method(frame) == Some(CONSUME) {
                // The flags follow the queue's name and the consumer tag.
                let tag_index = 14 + usize::from(frame[13]);
                let flags = frame[tag_index + 1 + usize::from(frame[tag_index])];
                counter.fetch_add(u64::from(flags & 0b100 != 0), Relaxed);
            }
        });
        let (user, mut client) = (create_proxied_user(vhost, port), fill(vhost, "q", &[], 10));
        client.declare("b", &[]);
        user.run("search q --grep n").exits(0);
        user.change("move q --to b -n 2 --rate 100");
        user.change("move q --to b --grep 5 --rate 100");
        assert_eq!(exclusive_count.load(Relaxed), 0);
        user.peek("q");
        assert_eq!(exclusive_count.load(Relaxed), 1);

        client.consume("q", 1, false);
        user.run("search q --grep n").exits(4).says("1 consumer");
        user.run("move q --to b --rate 100 --yes").exits(3).says("1 consumer");
    });
}
