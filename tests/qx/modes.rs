//! Exclusive and shared mode, beside real consumers.

use std::time::Duration;

use rig::{Client, Relay, Value, each_broker, eventually};

use crate::user::{Ran, User, drain, fill, list, number, padded, quorum, sorted};

#[test]
fn exclusive_refuses_and_names_the_consumer_while_shared_reads_beside_it() {
    each_broker(|vhost| {
        let queues = [("classic", vec![]), ("quorum", quorum(Some(50)))];
        let mut app = Client::connect(vhost.broker.port, &vhost.name, "billing-service");
        for (queue, settings) in &queues {
            fill(vhost, queue, settings, 10);
            app.consume(queue, 2, false);
            app.skip(2);
        }
        let user = User::of(vhost);
        for (queue, _) in queues {
            let refused = user.run(&format!("peek {queue}")).exits(3);
            assert_eq!(
                refused
                    .says("1 consumer")
                    .says("billing-service, user guest, from 127.0.0.1:")
                    .says("--shared")
                    .out,
                ""
            );
            let shared =
                user.peek(&format!("{queue} --shared")).says("partial").says("out of order");
            assert_eq!(shared.numbers(), list(2..10));
            assert_eq!(vhost.client().counts(queue), (8, 1));
        }
    });
}

#[test]
fn the_preference_sets_the_mode_and_a_flag_beats_it() {
    each_broker(|vhost| {
        let user = User::of(vhost);
        fill(vhost, "q", &[], 9);
        std::fs::write(user.path("config.toml"), "exclusive = false\nshow_top = 2").unwrap();
        assert_eq!(user.peek("q").says("Shared mode").numbers(), [0, 1]);
        assert_eq!(user.peek("q --exclusive -n 3").says("locked out").numbers(), [0, 1, 2]);
    });
}

#[test]
fn the_lock_keeps_others_out_only_while_reading() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 0);
        client.publish(padded("q", 200, 10_000));
        let link = Relay::to(vhost.broker.port, Duration::ZERO);
        link.limit_bandwidth(500_000);
        let user = User::at(vhost.url_for("guest:guest", link.port));
        let line = format!(
            "peek q -n all --management-url http://127.0.0.1:{}",
            vhost.broker.management_port()
        );
        let look = user.command(&line).spawn().unwrap();
        eventually("qx consumes", || (client.counts("q").1 == 1).then_some(()));
        let intruder = std::thread::scope(|scope| {
            scope.spawn(|| vhost.client().consume("q", 1, false)).join()
        });
        assert!(
            intruder.unwrap_err().downcast_ref::<String>().unwrap().contains("in exclusive use")
        );
        link.limit_bandwidth(0);
        Ran::from(look.wait_with_output().unwrap()).exits(0);
        client.consume("q", 1, true);
    });
}

#[test]
fn where_the_broker_cannot_lock_qx_says_that_it_only_checked() {
    each_broker(|vhost| {
        fill(vhost, "quorum", &quorum(None), 1).declare_auto_delete("temporary");
        User::of(vhost).peek("quorum").says("only a check");
        User::of(vhost).peek("temporary").says("only a check").says("Auto-delete");
    });
}

#[test]
fn shared_mode_reads_beside_sole_consumers_without_displacing_them() {
    each_broker(|vhost| {
        let single = || vec![("x-single-active-consumer", Value::Bool(true))];
        let (user, mut app) = (User::of(vhost), vhost.client());
        for (queue, settings, exclusive) in [
            ("locked", vec![], true),
            ("single", single(), false),
            ("quorum", [quorum(None), single()].concat(), false),
        ] {
            fill(vhost, queue, &settings, 5);
            app.consume(queue, 1, exclusive);
            app.skip(1);
        }
        assert_eq!(user.peek("locked --shared").says("has locked the queue").numbers(), list(1..5));
        assert_eq!(
            user.peek("single --shared").says("Single active consumer").numbers(),
            list(1..5)
        );
        user.run("peek quorum --shared").exits(3).says("single active consumer");
        // Without the management API qx can't know, but it must not call the queue empty.
        user.run("peek quorum --shared --no-management --accept-risk")
            .exits(4)
            .says("delivered no more");
    });
}

#[test]
fn a_working_consumer_gets_every_message_once_despite_shared_looks() {
    each_broker(|vhost| {
        for (queue, settings) in [("classic", vec![]), ("quorum", quorum(Some(3)))] {
            let (user, mut app) = (User::of(vhost), fill(vhost, queue, &settings, 400));
            app.consume(queue, 5, false);
            let mut handled = Vec::new();
            std::thread::scope(|scope| {
                let looks = scope.spawn(|| {
                    (0..8).for_each(|_| drop(user.peek(&format!("{queue} --shared -n 50 --renew"))))
                });
                while handled.len() < 400 {
                    let message = app.receive();
                    handled.push(number(&message));
                    std::thread::sleep(Duration::from_millis(if looks.is_finished() {
                        0
                    } else {
                        3
                    }));
                    app.ack(message.tag);
                }
            });
            app.cancel();
            assert_eq!((sorted(handled), drain(&mut app, queue)), (list(0..400), vec![]));
        }
    });
}
