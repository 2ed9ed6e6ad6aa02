use std::time::Duration;

use rig::{StreamClient, Vhost, each_broker, start_renaming_proxy};

use crate::user::{User, fill, list, numbered, padded, wait_until_back};

#[test]
fn a_stream_is_read_from_its_start_its_end_an_offset_or_a_time() {
    each_broker(|vhost| {
        let (user, mut client) =
            (User::of(vhost), fill(vhost, "s", &[("x-queue-type", "stream".into())], 0));
        assert_eq!(user.peek("s --from last").out, "");
        client.publish((0..9000).map(|n| numbered("s", n)));
        // Streams keep time by the second.
        std::thread::sleep(Duration::from_millis(1100));
        let between = jiff::Timestamp::now();
        client.publish((9000..9010).map(|n| numbered("s", n)));

        let read = |line: &str| user.peek(&format!("s {line}")).numbers();
        assert_eq!(read("-n 3"), list(0..3));
        assert_eq!(read("-n 3 --no-management"), list(0..3));
        assert!(read("-n all") == list(0..9010));
        assert_eq!(read("-n 25 --from last"), list(8985..9010));
        assert!(read("-n 20000 --from last") == list(0..9010));
        assert_eq!(read("-n 2 --from 4321"), [4321, 4322]);
        assert_eq!(read("--from 99999"), [0; 0]);
        assert_eq!(read(&format!("--from {between}")), list(9000..9010));
        assert_eq!(read("-n 1 --from 1h"), [0]);
    });
}

#[test]
fn the_last_n_may_be_too_large_to_keep_while_searching() {
    each_broker(|vhost| {
        fill(vhost, "s", &[("x-queue-type", "stream".into())], 0).publish(padded("s", 30, 1 << 20));
        assert_eq!(User::of(vhost).peek("s -n 20 --from last").numbers(), list(10..30));
    });
}

#[test]
fn a_queue_that_accepts_a_stream_offset_loses_no_message_to_a_peek() {
    each_broker(|vhost| {
        let user = User::at(vhost.url_for("guest:guest", start_renaming_proxy(vhost.broker.port)));
        let mut client = fill(vhost, "plain", &[], 50);
        // As a shovel leaves messages that it took from a stream.
        client.declare("copied", &[]);
        client.publish((0..50).map(|n| numbered("copied", n).header("x-stream-offset", n as i64)));
        for (queue, flags) in [("plain", "-n all"), ("plain", "--from last"), ("copied", "-n all")]
        {
            let result = user.run(&format!("peek {queue} {flags} --no-management -o jsonl"));
            assert!(result.code == 0 || result.err.contains("not a stream"), "{}", result.err);
            wait_until_back(&mut client, queue, 50);
        }
    });
}

/// Writes a stream from `layout`: `m` is a message, `o` a stored offset, and a digit a compressed
/// batch of that many messages.
fn write_stream(vhost: &Vhost, layout: &str) {
    fill(vhost, layout, &[("x-queue-type", "stream".into())], 0);
    let mut client = StreamClient::connect(&vhost.broker, &vhost.name, layout);
    for (index, entry) in (0..).zip(layout.chars()) {
        match entry {
            'm' => client.publish_message(index),
            'o' => client.store_offset(index),
            digit => client.publish_compressed_batch(digit.to_digit(10).unwrap() as u16),
        }
    }
}

#[test]
fn compressed_batches_are_counted_and_tracking_entries_are_not() {
    each_broker(|vhost| {
        let skips_batches = !vhost.broker.version().starts_with("3.");
        vhost.broker.with_stream_protocol(|broker| {
            let vhost = &broker.new_vhost();
            std::thread::scope(|scope| {
                for (layout, undelivered) in [
                    ("m5m", "5 offsets"),
                    ("5mm", "5 offsets"),
                    ("mm5", "5 offsets"),
                    ("5", "5 offsets"),
                    ("m1m", "1 offset"),
                ] {
                    scope.spawn(move || {
                        write_stream(vhost, layout);
                        let user = User::of(vhost);
                        let deletion = user.run(&format!("queues delete {layout} --yes"));
                        if !skips_batches {
                            deletion.exits(1).says("INTERNAL_ERROR");
                            return;
                        }
                        deletion.exits(3).says(undelivered).says("--accept-risk=hidden-messages");
                        let newest = user.run(&format!("peek {layout} --from last -n 1 -o jsonl"));
                        assert_eq!(
                            newest.numbers(),
                            Vec::from_iter(layout.rfind('m').map(|n| n as u64))
                        );
                        if layout == "m5m" {
                            user.change("queues delete m5m --accept-risk=hidden-messages")
                                .says("and its 2 messages");
                        }
                    });
                }
                write_stream(vhost, "momooo");
                assert_eq!(User::of(vhost).run("export momooo -").exits(0).out.lines().count(), 2);
            });
        });
    });
}

#[test]
fn the_snapshots_of_a_stream_with_several_segments_are_not_skipped_messages() {
    each_broker(|vhost| {
        let arguments =
            [("x-queue-type", "stream".into()), ("x-stream-max-segment-size-bytes", 2000.into())];
        let (mut client, user) = (fill(vhost, "s", &arguments, 0), User::of(vhost));
        padded("s", 20, 500).for_each(|message| client.publish([message]));
        assert_eq!(user.run("export s -").exits(0).out.lines().count(), 20);
        // The statistics have the segment count after 10 s at most, and the plan takes 5 s.
        std::thread::sleep(Duration::from_secs(5));
        user.change("queues delete s").says("and its 20 messages");
    });
}
