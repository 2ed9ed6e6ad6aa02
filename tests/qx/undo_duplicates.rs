//! Undo when copies were consumed, expired, or cannot be read.

use rig::{Client, Value, each_broker, newest_broker};

use crate::undo_journal::{get_entry_path, run_change, truncate_before_step};
use crate::user::{
    User, dead_letters_to, drain, each_kind, fill, list, number, numbered, quorum, sorted,
    wait_until_back,
};

fn reject_all(client: &mut Client, queue: &str, count: u64) {
    wait_until_back(client, queue, count);
    client.consume(queue, count as u16, false);
    (0..count).for_each(|_| _ = client.receive());
    client.cancel();
    client.nack_all(false);
}

#[test]
fn undoing_a_replay_that_failed_again_adds_no_duplicates() {
    each_kind(|vhost, kind| {
        // With a length limit, a missing copy could also have been evicted.
        for (work, dlq, limit) in
            [("work", "dlq", None), ("bounded", "dlq2", Some(("x-max-length", 1000.into())))]
        {
            let (user, mut client) = (User::of(vhost), fill(vhost, dlq, kind, 0));
            let settings = [kind, &dead_letters_to("", Some(dlq)), limit.as_slice()].concat();
            fill(vhost, work, &settings, 300);
            reject_all(&mut client, work, 300);
            wait_until_back(&mut client, dlq, 300);
            let id = run_change(&user, &format!("replay {dlq}"));
            reject_all(&mut client, work, 300);
            wait_until_back(&mut client, dlq, 300);

            if limit.is_none() {
                user.run("undo --dry-run")
                    .exits(0)
                    .says("At least 300 originals will not be restored");
            }
            let undo = user.run("undo --yes -o jsonl").exits(4);
            let undo = undo.says(&format!("`qx undo {id} --restore-consumed`"));
            assert_eq!([&undo.rows()[0]["done"], &undo.rows()[0]["skipped"]], [0, 300]);
            wait_until_back(&mut client, dlq, 300);

            user.change("undo --restore-consumed").says("Restored 300");
            user.change("undo --restore-consumed").says("undone already");
            wait_until_back(&mut client, dlq, 600);
        }
    });
}

#[test]
fn undo_works_beside_a_consumer_and_finds_a_requeued_copy_later() {
    each_kind(|vhost, kind| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", kind, 20));
        let mut consumer = fill(vhost, "b", kind, 0);
        user.change("move a --to b");
        consumer.consume("b", 5, false);
        let held: Vec<_> = (0..5).map(|_| consumer.receive()).collect();
        user.run("undo --yes").exits(4).says("Restored 15 messages, 5 skipped").says("At least 5");
        assert_eq!(drain(&mut client, "a"), list(5..20));

        held[..3].iter().for_each(|message| consumer.ack(message.tag));
        rig::eventually("the consumer is attached", || {
            (consumer.counts("b") == (0, 1)).then_some(())
        });
        consumer.cancel();
        consumer.nack_all(true);
        wait_until_back(&mut client, "b", 2);
        user.run("undo --yes").exits(4).says("Restored 2 messages, 3 skipped");
        user.change("undo --restore-consumed").says("Restored 3");
        assert_eq!(sorted(drain(&mut client, "a")), list(0..5));
        assert_eq!(client.counts("b").0, 0);
    });
}

#[test]
fn undo_reads_a_quorum_queue_once_after_its_head_was_consumed() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 40));
        client.declare("b", &quorum(Some(20)));
        user.change("move a --to b");
        client.publish((100..110).map(|n| numbered("b", n)));
        (0..10).for_each(|_| _ = client.get("b", true).unwrap());
        user.run("undo --yes").exits(4).says("Restored 30 messages, 10 skipped");
        wait_until_back(&mut client, "b", 10);
        for row in user.peek("b").rows() {
            let counts =
                ["x-delivery-count", "x-acquired-count"].map(|name| row["headers"][name].as_u64());
            assert_eq!(counts.into_iter().max().flatten(), Some(1), "{row}");
        }
        assert_eq!(drain(&mut client, "a"), list(10..40));
    });
}

#[test]
fn originals_are_restored_if_the_broker_may_have_dropped_their_copies() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 4));
        client.declare("ttl", &[("x-message-ttl", 50.into())]);
        user.change("move a --to ttl");
        wait_until_back(&mut client, "ttl", 0);
        user.change("undo").says("TTL that has passed").says("Restored 4");

        client.declare("bounded", &[("x-max-length", 4.into())]);
        user.change("move a --to bounded");
        client.publish((10..12).map(|n| numbered("bounded", n)));
        user.change("undo").says("Restored 4").says("Took back 2");
        assert_eq!(drain(&mut client, "bounded"), [10, 11]);

        client.declare("deleted", &[]);
        user.change("move a --to deleted");
        vhost.broker.api("DELETE", &["queues", &vhost.name, "deleted"], &serde_json::Value::Null);
        user.run("undo --yes").exits(4).says("Restored 4").says("was deleted");
        assert_eq!(sorted(drain(&mut client, "a")), list(0..4));

        // Neither setting can have dropped a copy yet.
        let settings = [
            ("x-message-ttl", 3_600_000.into()),
            ("x-max-length", 9.into()),
            ("x-overflow", "reject-publish".into()),
        ];
        client.declare("safe", &settings);
        client.publish([numbered("a", 0), numbered("a", 1).property("expiration", "1500")]);
        user.change("move a --to safe");
        client.get("safe", true).unwrap();
        wait_until_back(&mut client, "safe", 0);
        user.run("undo --yes").exits(4).says("Restored 1 message, 1 skipped");
        assert_eq!(drain(&mut client, "a"), [1]);
    });
}

#[test]
fn a_refusal_to_read_the_copies_changes_nothing() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 3));
        client.declare("b", &quorum(Some(0)));
        user.change("move a --to b");
        for flag in ["", "--restore-consumed"] {
            user.run(&format!("undo --yes {flag}")).exits(3).says("not reading 'b'");
            assert_eq!([client.counts("a").0, client.counts("b").0], [0, 3]);
        }
        user.change("undo --accept-risk").says("Restored 3");
        assert_eq!([drain(&mut client, "a"), drain(&mut client, "b")], [list(0..3), vec![]]);
    });
}

#[test]
fn undo_checks_the_capacity_and_ttl_of_the_source_and_keeps_the_remaining_copies() {
    each_broker(|vhost| {
        let (user, mut client) =
            (User::of(vhost), fill(vhost, "a", &[("x-max-length", 4.into())], 4));
        client.declare("b", &[]);
        user.change("move a --to b");
        client.publish((10..13).map(|n| numbered("a", n)));
        user.run("undo --yes").exits(4).says("room for only 1").says("Restored 1");
        user.run("undo --yes").exits(3).says("'a' is full");
        assert_eq!(drain(&mut client, "a"), [10, 11, 12, 0]);
        wait_until_back(&mut client, "b", 3);

        vhost.set_policy("policies", "^a$", &serde_json::json!({"message-ttl": 0}));
        user.run("undo --yes").exits(3).says("TTL of 0");
        vhost.set_policy("policies", "^a$", &serde_json::json!({"message-ttl": 600_000}));
        user.change("undo").says("expire from a");
        assert_eq!([drain(&mut client, "a"), drain(&mut client, "b")], [list(1..4), vec![]]);
    });
}

#[test]
fn undo_is_refused_if_the_copies_are_in_a_stream() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 3));
        client.declare("s", &[("x-queue-type", "stream".into())]);
        user.change("copy a --to s");
        user.run("undo --yes").exits(3).says("in the stream 's'");
        let moved = user.change("move a --to s").says("--restore-consumed");
        assert!(!moved.err.contains("reverses it"), "{}", moved.err);
        user.run("undo --yes").exits(3).says("--restore-consumed");
        assert_eq!(client.counts("a").0, 0);
        user.run("undo --yes --restore-consumed").exits(4).says("Restored 3");
        assert_eq!(drain(&mut client, "a"), list(0..3));
    });
}

#[test]
fn an_interrupted_undo_resumes_without_duplicates() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 6));
        client.declare("b", &[]);
        // Killed after the ack, before the ack, and before the publisher confirm.
        for (first_lost_step, has_copies) in
            [("settled", false), ("settled", true), ("removing", true)]
        {
            let id = run_change(&user, "move a --to b");
            user.change("undo");
            let take_back =
                user.run("history -o jsonl").rows()[0]["id"].as_str().unwrap().to_owned();
            truncate_before_step(&get_entry_path(&user, &id), "restored");
            truncate_before_step(&get_entry_path(&user, &take_back), first_lost_step);
            if has_copies {
                User::of(vhost).change("copy a --to b");
            }
            user.change("undo --restore-consumed");
            assert_eq!([client.counts("a").0, client.counts("b").0], [6, 0], "{first_lost_step}");
        }
    });
}

#[test]
fn a_killed_undo_loses_nothing() {
    const COUNT: u64 = 12_000;
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], COUNT));
        client.declare("b", &[]);
        user.change("move a --to b");
        let mut undo = user.command("undo --yes").spawn().unwrap();
        rig::eventually("the undo has started", || (client.counts("a").0 > 0).then_some(()));
        undo.kill().unwrap();
        undo.wait().unwrap();
        rig::eventually("every message is in a queue", || {
            let (source, copies) = (client.counts("a"), client.counts("b"));
            (copies.1 == 0 && source.0 + copies.0 >= COUNT).then_some(())
        });
        // Unconfirmed publishes can still arrive.
        std::thread::sleep(std::time::Duration::from_millis(500));
        user.change("undo");
        assert_eq!(client.counts("b").0, 0);
        assert!(sorted(user.peek("a -n all").numbers()) == list(0..COUNT));
    });
}

#[test]
fn an_original_with_several_copies_is_restored_once() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &[], 3));
        for queue in ["x", "y"] {
            client.declare(queue, &[]);
            client.bind(queue, "amq.fanout", "");
        }
        user.change("move q --exchange amq.fanout");
        for (queue, expected) in [("x", 0), ("x", 1), ("y", 0)] {
            assert_eq!(number(&client.get(queue, true).unwrap()), expected);
        }
        user.run("undo --yes").exits(4).says("Restored 2 messages, 1 skipped");
        assert_eq!(
            ["q", "x", "y"].map(|queue| sorted(drain(&mut client, queue))),
            [vec![1, 2], vec![], vec![]]
        );
    });
}

#[test]
fn undo_restores_from_a_staging_queue_and_deletes_it_only_if_empty() {
    each_kind(|vhost, kind: &[(&str, Value)]| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 0));
        // Every copy keeps this routing key, and so has the same fingerprint in each queue.
        client.bind("a", "amq.direct", "key");
        client.publish((0..5).map(|n| numbered("key", n).via("amq.direct")));
        let has_queue = |name: &str| {
            let queues =
                vhost.broker.api("GET", &["queues", &vhost.name], &serde_json::Value::Null);
            queues.as_array().unwrap().iter().any(|queue| queue["name"] == name)
        };
        ["b", "qx.staging.1", "qx.staging.2"].iter().for_each(|queue| client.declare(queue, kind));

        // Killed during the release: each message is in the staging queue and in the destination.
        User::of(vhost).change("copy a --to b");
        let path = get_entry_path(&user, &run_change(&user, "move a --to qx.staging.1"));
        let entry = std::fs::read_to_string(&path).unwrap();
        let releases = entry.lines().filter(|line| line.contains(r#""sending""#));
        let releases: String =
            releases.map(|line| line.replace("qx.staging.1", "b") + "\n").collect();
        std::fs::write(
            &path,
            entry[..entry.rfind(r#"{"outcome""#).unwrap()].to_owned() + &releases,
        )
        .unwrap();
        let undo = user.change("undo").says("Restored 5").says("Deleted the empty staging queue");
        assert!(!undo.err.contains("twice"), "{}", undo.err);
        assert_eq!([client.counts("a").0, client.counts("b").0], [5, 0]);
        assert!(!has_queue("qx.staging.1"));
        user.change("undo").says("undone already");

        user.change("move a --to qx.staging.2");
        client.publish([numbered("qx.staging.2", 9)]);
        user.change("undo").says("Restored 5").says("Kept the staging queue");
        assert_eq!(
            [drain(&mut client, "a"), drain(&mut client, "qx.staging.2")],
            [list(0..5), vec![9]]
        );
    });
}
