//! The promise: however often qx looks, the queue keeps its messages, and in their order.

use rig::{Client, Load, Value, Vhost, each_broker};
use serde_json::json;

use crate::user::{User, each_kind, fill, list, number, numbered, quorum, sorted};

const MODES: [&str; 2] = ["--exclusive", "--shared"];
const COUNT: u64 = 60;

/// Looks 50 times in each mode, at depths that rise and fall. Returns whether any look renewed.
fn look_50_times(vhost: &Vhost, declare: impl Fn(&mut Client, &str)) -> bool {
    let mut any_renewed = false;
    for mode in MODES {
        let (user, mut client, queue) = (User::of(vhost), vhost.client(), &mode[2..]);
        declare(&mut client, queue);
        // Falling priorities, so that the order is the same whether or not the queue heeds them.
        client.publish((0..COUNT).map(|n| numbered(queue, n).priority(4 - (n / 15) as u8)));
        let mut renewed = false;
        for (look, depth) in [10, 3, 40, 1, 100, 35, 7].into_iter().cycle().take(50).enumerate() {
            let ran = user.peek(&format!("{queue} -n {depth} {mode} --renew"));
            let seen = ran.numbers();
            assert_eq!(seen.len() as u64, depth.min(COUNT), "look {look}: {}", ran.err);
            assert!(renewed || seen == list(0..depth.min(COUNT)), "look {look} saw {seen:?}");
            assert_eq!(client.counts(queue), (COUNT, 0), "after look {look}: {}", ran.err);
            renewed |= ran.err.contains("Renewed");
        }
        client.consume(queue, 0, false);
        let left: Vec<_> = (0..COUNT).map(|_| number(&client.receive())).collect();
        assert_eq!(if renewed { sorted(left) } else { left }, list(0..COUNT));
        any_renewed |= renewed;
    }
    any_renewed
}

fn with(settings: &[(&str, Value)]) -> impl Fn(&mut Client, &str) {
    move |client, queue| client.declare(queue, settings)
}

fn is_requeue_counted(vhost: &Vhost) -> bool {
    !vhost.broker.is_at_least((4, 3))
}

#[test]
fn classic() {
    each_broker(|vhost| assert!(!look_50_times(vhost, with(&[]))));
}

#[test]
fn priority() {
    each_broker(|vhost| assert!(!look_50_times(vhost, with(&[("x-max-priority", 5.into())]))));
}

#[test]
fn auto_delete() {
    each_broker(|vhost| assert!(!look_50_times(vhost, Client::declare_auto_delete)));
}

#[test]
fn single_active_consumer() {
    each_broker(|vhost| {
        assert!(!look_50_times(vhost, with(&[("x-single-active-consumer", Value::Bool(true))])))
    });
}

#[test]
fn quorum_with_the_default_limit() {
    each_broker(|vhost| {
        assert_eq!(
            look_50_times(vhost, with(&quorum(None))),
            vhost.broker.is_at_least((4, 0)) && is_requeue_counted(vhost)
        )
    });
}

#[test]
fn quorum_with_a_single_active_consumer_and_a_high_limit() {
    let settings =
        [quorum(Some(1000)), vec![("x-single-active-consumer", Value::Bool(true))]].concat();
    each_broker(|vhost| assert!(!look_50_times(vhost, with(&settings))));
}

#[test]
fn quorum_limited_by_argument() {
    each_broker(|vhost| {
        assert_eq!(look_50_times(vhost, with(&quorum(Some(2)))), is_requeue_counted(vhost))
    });
}

#[test]
fn quorum_limited_by_policy() {
    each_broker(|vhost| {
        vhost.set_policy("policies", "^exclusive$", &json!({"delivery-limit": 3}));
        vhost.set_policy("operator-policies", "^shared$", &json!({"delivery-limit": 1}));
        assert_eq!(look_50_times(vhost, with(&quorum(None))), is_requeue_counted(vhost));
    });
}

#[test]
fn a_look_ends_although_new_messages_trickle_in_for_those_that_it_counted() {
    each_kind(|vhost, kind| {
        let (mut client, load) = (fill(vhost, "q", kind, 1), Load::default());
        // Behind a message that stays, they are counted until a consumer reaches them.
        client.publish((1..8000).map(|n| numbered("q", n).property("expiration", "1")));
        load.publish(vhost.client(), 2, numbered("q", 9999));
        let read = User::of(vhost).peek("q -n all").numbers();
        assert!(read[0] == 0 && read.len() < 6000, "read {}", read.len());
    });
}

#[test]
fn seventy_thousand() {
    each_broker(|vhost| {
        for (queue, settings) in [("classic", vec![]), ("quorum", quorum(Some(50)))] {
            let (user, mut client) = (User::of(vhost), fill(vhost, queue, &settings, 70_100));
            for mode in MODES {
                let ran =
                    user.peek(&format!("{queue} -n 70000 {mode}")).says("Read 70,000 of 70,100");
                assert!(ran.numbers() == list(0..70_000));
            }
            // Someone else, whose qx knows nothing of those looks.
            assert_eq!(User::of(vhost).peek(&format!("{queue} -n 5")).numbers(), list(0..5));
            assert!(
                user.peek(&format!("{queue} -n all")).says("to the end").numbers()
                    == list(0..70_100)
            );
            assert_eq!(client.counts(queue), (70_100, 0));
        }
    });
}

#[test]
fn expired_messages_and_empty_queues_end_a_look() {
    each_broker(|vhost| {
        for (queue, settings) in [("classic", vec![]), ("quorum", quorum(Some(50)))] {
            let (user, mut client) = (User::of(vhost), fill(vhost, queue, &settings, 0));
            assert_eq!(user.peek(queue).says("Read 0 of 0").out, "");
            client.publish([
                numbered(queue, 0),
                numbered(queue, 9).property("expiration", "1"),
                numbered(queue, 1),
            ]);
            std::thread::sleep(std::time::Duration::from_millis(20));
            let ran = user.peek(queue).says("to the end");
            assert!(ran.err.contains("Read 2 of 2,") || ran.err.contains("the rest expired"));
            assert_eq!(ran.numbers(), [0, 1]);
        }
    });
}

#[test]
fn all_ends_while_a_publisher_goes_on() {
    each_broker(|vhost| {
        for (queue, settings) in [
            ("classic", vec![]),
            ("quorum", quorum(Some(50))),
            ("stream", vec![("x-queue-type", "stream".into())]),
        ] {
            let mut client = fill(vhost, queue, &settings, 2000);
            std::thread::scope(|scope| {
                let look =
                    scope.spawn(|| User::of(vhost).peek(&format!("{queue} -n all")).numbers());
                for n in (2000..200_000).take_while(|_| !look.is_finished()) {
                    client.publish([numbered(queue, n)]);
                }
                assert!(look.is_finished(), "{queue} outlasted its publisher");
                let seen = look.join().unwrap();
                assert!(seen.len() >= 2000 && seen == list(0..seen.len() as u64));
            });
        }
    });
}

/// A count overtakes a return that is still in the queue's mailbox.
#[test]
fn a_queue_that_keeps_stalling_counts_all_its_messages_straight_after_a_look() {
    each_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 20), User::of(vhost));
        let stall = format!(
            r#"{{ok, Q}} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"{}">>, queue, <<"q">>)),
            P = amqqueue:get_pid(Q),
            spawn(fun() -> [begin sys:suspend(P), timer:sleep(40), sys:resume(P) end || _ <- lists:seq(1, 500)] end)."#,
            vhost.name
        );
        vhost.broker.ctl(&["eval", &stall]);
        for flags in ["", "--no-management"].repeat(4) {
            assert_eq!(user.peek(&format!("q -n 3 {flags}")).numbers(), list(0..3));
            assert_eq!(client.counts("q").0, 20, "{flags}");
        }
    });
}
