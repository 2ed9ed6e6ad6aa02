//! qx leaves every message half of its delivery limit, and reads no message more often than it must.

use rig::{Direction, each_broker, get_method, start_rewriting_proxy};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::user::{
    User, create_proxied_user, drain, drain_highest_delivery_count, each_broker_before_4_3,
    each_broker_from_4_3, each_kind, failed, fill, list, quorum, wait_until_back,
};

const DELIVER: (u8, u8) = (60, 60);

#[test]
fn every_path_that_reads_is_refused_past_half_of_the_limit() {
    each_broker_before_4_3(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &quorum(Some(4)), 5));
        client.declare("b", &[]);
        user.peek("q").says("Delivery count 1 of 4; 1 peek left");
        user.peek("q -n 1").says("Delivery count 2 of 4").says("Took 5 messages in all");
        for line in [
            "peek q",
            "group q",
            "export q -",
            "copy q --to b --yes",
            "delete q --dry-run",
            "delete q --grep 3 --yes",
        ] {
            user.run(line).exits(3).says("less than half").says("--renew");
        }
        user.run("search q --grep n").exits(4).says("less than half");
        assert_eq!(user.run("history -o jsonl").out, "");
        user.change("move q --to b -n 1");
        assert_eq!(drain_highest_delivery_count(&mut client, "q"), 2);
    });
}

#[test]
fn a_confirmed_plan_reserves_the_delivery_of_its_run() {
    each_broker_before_4_3(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(3)), 5);
        let mut terminal = User::of(vhost).tui("delete q --grep 3");
        assert_eq!(terminal.see("the plan and the run").exit_code(), 3);
        assert_eq!(drain_highest_delivery_count(&mut client, "q"), 0);
    });
}

#[test]
fn a_filtered_delete_leaves_the_application_its_retries() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(3)), 201);
        User::of(vhost).change("delete q --where .body.n==200").says("Deleted 1 ");
        (0..2).for_each(|_| vhost.fail_deliveries("q", 200));
        assert_eq!(drain(&mut client, "q").len(), 200);
    });
}

#[test]
fn a_change_with_yes_reads_each_message_once() {
    each_kind(|vhost, kind| {
        let delivery_count = Arc::new(AtomicU64::new(0));
        let counter = delivery_count.clone();
        let port = start_rewriting_proxy(vhost.broker.port, move |direction, frame| {
            if direction == Direction::ToClient && get_method(frame) == Some(DELIVER) {
                counter.fetch_add(1, Relaxed);
            }
        });
        let (user, mut client) = (create_proxied_user(vhost, port), fill(vhost, "q", kind, 0));
        client.declare("billing", &[]);
        client.publish((0..40).map(|n| failed("q", n)));
        for (line, message_count) in [
            ("delete q --where .body.n<10", 40),
            ("move q --to billing --where .body.n<20", 30),
            ("edit q --where .body.n==20 --jq .body.x=1", 20),
            ("replay q --grep stock", 20),
        ] {
            user.change(line);
            assert_eq!(delivery_count.swap(0, Relaxed), message_count, "{line}");
        }
        assert_eq!([client.counts("q").0, client.counts("billing").0], [10, 20]);
    });
}

#[test]
fn an_aborted_peek_counts_as_a_delivery() {
    each_broker(|vhost| {
        // The broker closes the connection on a frame that does not end properly.
        let port = start_rewriting_proxy(vhost.broker.port, |direction, frame| {
            if direction == Direction::ToClient && get_method(frame) == Some(DELIVER) {
                *frame.last_mut().unwrap() = 0;
            }
        });
        let (user, mut client) =
            (create_proxied_user(vhost, port), fill(vhost, "q", &quorum(Some(3)), 10));
        user.run("peek q").exits(1);
        wait_until_back(&mut client, "q", 10);
        user.run("peek q").exits(3).says("less than half");
        for _ in 0..2 {
            user.run("peek q --renew").exits(1);
            wait_until_back(&mut client, "q", 10);
        }
        user.run("peek q --renew").exits(3).says("was aborted");
        assert_eq!(drain(&mut client, "q").len(), 10);
    });
}

#[test]
fn from_4_3_a_peek_spends_no_delivery_even_with_no_limit() {
    each_broker_from_4_3(|vhost| {
        for (queue, limit) in [("limited", 2), ("unlimited", -1)] {
            let (user, mut client) =
                (User::of(vhost), fill(vhost, queue, &quorum(Some(limit)), 50));
            for _ in 0..4 {
                assert_eq!(user.peek(queue).numbers(), list(0..50));
            }
            assert_eq!(drain_highest_delivery_count(&mut client, queue), 0);
        }
    });
}

#[test]
fn the_tui_offers_renewal_and_says_what_it_changes() {
    each_broker_before_4_3(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(1)), 3);
        let user = User::of(vhost);
        let mut terminal = user.tui("browse q");
        terminal
            .see("needs renewal")
            .see("order changes")
            .see("TTL")
            .answer_dialog("y")
            .see("read 3 of 3");
        assert_eq!(terminal.press("q").exit_code(), 0);
        assert_eq!(drain_highest_delivery_count(&mut client, "q"), 0);
    });
}
