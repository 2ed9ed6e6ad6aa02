//! Messages that are neither ready nor unacked: delayed retries and pending dead letters.

use rig::{Value, each_broker};

use crate::user::{
    User, dead_letters_to, each_broker_from_4_3, fill, list, numbered, quorum, wait_until_back,
};

fn create_delayed_settings(retry_type: &str) -> Vec<(&'static str, Value)> {
    [
        quorum(None),
        vec![("x-delayed-retry-type", retry_type.into()), ("x-delayed-retry-min", 60_000.into())],
    ]
    .concat()
}

#[test]
fn the_requeue_method_is_the_one_that_is_not_delayed() {
    each_broker_from_4_3(|vhost| {
        for retry_type in ["returned", "failed"] {
            let (user, mut client) =
                (User::of(vhost), fill(vhost, retry_type, &create_delayed_settings(retry_type), 5));
            assert_eq!(user.peek(retry_type).numbers(), list(0..5));
            user.change(&format!("delete {retry_type} --where .body.n==2")).says("Deleted 1 ");
            assert_eq!(client.counts(retry_type), (4, 0));
        }
    });
}

#[test]
fn a_queue_that_delays_every_requeue_is_a_risk_and_its_export_is_partial() {
    each_broker_from_4_3(|vhost| {
        let (user, mut client) =
            (User::of(vhost), fill(vhost, "q", &create_delayed_settings("all"), 5));
        user.run("peek q").exits(3).says("--accept-risk=delayed-retry");
        user.run("peek q --accept-risk=delivery-limit").exits(3);
        user.change("delete q -n 1");
        assert_eq!(client.counts("q"), (4, 0));
        user.peek("q --accept-risk=delayed-retry");
        client.publish([numbered("q", 5)]);
        user.run("export q - --accept-risk").exits(4).says("4 delayed");
    });
}

#[test]
fn pending_dead_letters_are_in_the_coverage_and_make_an_export_partial() {
    each_broker(|vhost| {
        let at_least_once = vec![
            ("x-dead-letter-strategy", "at-least-once".into()),
            ("x-overflow", "reject-publish".into()),
        ];
        let mut client = fill(
            vhost,
            "q",
            &[quorum(None), dead_letters_to("", Some("missing")), at_least_once].concat(),
            5,
        );
        client.consume("q", 3, false);
        client.skip(3);
        client.cancel();
        client.nack_all(false);
        wait_until_back(&mut client, "q", 2);
        let user = User::of(vhost);
        assert_eq!(
            user.run("export q -").exits(4).says("3 awaiting dead-lettering").rows().len(),
            2
        );
        user.peek("q").says("3 awaiting dead-lettering");
    });
}
