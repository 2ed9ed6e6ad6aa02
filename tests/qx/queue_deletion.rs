//! Deleting a queue that has messages qx cannot save, and recovery from an interrupted delete.

use std::time::Duration;

use rig::{Load, Relay, Value, Vhost, each_broker, eventually, newest_broker};

use crate::user::{
    Ran, User, drain, fill, list, numbered, padded, quorum, sorted, wait_until_back,
};

/// A quorum queue whose messages expire into an exchange that routes them nowhere.
fn list_dead_letter_arguments(ttl_ms: i64) -> Vec<(&'static str, Value)> {
    vec![
        ("x-queue-type", "quorum".into()),
        ("x-message-ttl", ttl_ms.into()),
        ("x-overflow", "reject-publish".into()),
        ("x-dead-letter-strategy", "at-least-once".into()),
        ("x-dead-letter-exchange", "amq.direct".into()),
    ]
}

fn has_queue(vhost: &Vhost, name: &str) -> bool {
    let queues = vhost.broker.api("GET", &["queues", &vhost.name], &serde_json::Value::Null);
    queues.as_array().unwrap().iter().any(|queue| queue["name"] == name)
}

#[test]
fn pending_dead_letters_are_a_risk_before_the_statistics_show_them() {
    each_broker(|vhost| {
        let user = User::of(vhost);
        fill(vhost, "q", &list_dead_letter_arguments(1), 5);
        user.run("queues delete q --yes --accept-risk=consumers")
            .exits(3)
            .says("5 pending dead letters")
            .says("--accept-risk=hidden-messages");
        assert!(has_queue(vhost, "q"));
    });
}

#[test]
fn dead_letters_that_become_pending_after_the_plan_are_a_risk() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &list_dead_letter_arguments(1), 0);
        let user = User::of(vhost);
        let mut terminal = user.tui("queues delete q");
        terminal.see("[y/N]");
        client.publish([numbered("q", 0)]);
        assert_eq!(terminal.press("y\r").see("1 pending dead letter").exit_code(), 3);
        user.change("queues delete q --accept-risk=hidden-messages");
        assert!(!has_queue(vhost, "q"));
    });
}

#[test]
fn delayed_messages_are_a_risk_from_4_3() {
    each_broker(|vhost| {
        let delays_retries = vhost.broker.version().as_str() >= "4.3";
        let mut arguments = quorum(None);
        arguments.push(("x-delayed-retry-type", "all".into()));
        arguments.push(("x-delayed-retry-min", 600_000.into()));
        let mut client = fill(vhost, "q", &arguments, 1);
        client.get("q", false).unwrap();
        client.nack_all(true);
        client.close();
        let result = User::of(vhost).run("queues delete q --yes");
        match delays_retries {
            true => result.exits(3).says("1 delayed message"),
            false => result.exits(0).says("and its 1 message"),
        };
    });
}

#[test]
fn a_message_that_a_client_has_just_fetched_is_a_risk() {
    each_broker(|vhost| {
        for (name, arguments) in [("classic", Vec::new()), ("quorum", quorum(None))] {
            let mut client = fill(vhost, name, &arguments, 2);
            client.get(name, false).unwrap();
            let result = User::of(vhost).run(&format!("queues delete {name} --yes"));
            result.exits(3).says("--accept-risk=consumers");
        }
    });
}

#[test]
fn a_publisher_that_has_just_started_is_a_risk() {
    each_broker(|vhost| {
        std::thread::scope(|scope| {
            for (name, kind) in [("quorum", "quorum"), ("stream", "stream"), ("consumed", "quorum")]
            {
                scope.spawn(move || {
                    fill(vhost, name, &[("x-queue-type", kind.into())], 3);
                    let load = Load::default();
                    if name == "consumed" {
                        load.work(vhost.client(), name, 10, 0);
                    }
                    load.publish(vhost.client(), 1500, numbered(name, 3));
                    User::of(vhost)
                        .run(&format!("queues delete {name} --yes --accept-risk=consumers"))
                        .exits(3)
                        .says("--accept-risk=publishers");
                });
            }
        });
    });
}

#[test]
fn accepting_the_listed_risk_does_not_accept_a_consumer_that_arrives_later() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 1), User::of(vhost));
        user.configure("journal_mib = 1");
        client.publish(padded("q", 3, 1 << 20));
        eventually("the plan has the size", || {
            std::thread::sleep(Duration::from_millis(500));
            user.run("queues delete q --dry-run").err.contains("(journal-size)").then_some(())
        });
        let mut terminal = user.tui("queues delete q");
        terminal.see("Type q");
        client.consume("q", 1, false);
        assert_eq!(terminal.press("q\r").see("--accept-risk=consumers").exit_code(), 3);
        assert_eq!(client.counts("q"), (3, 1));
    });
}

#[test]
fn a_journal_size_that_the_plan_could_not_know_stops_the_delete() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 0), User::of(vhost));
        user.configure("journal_mib = 1");
        let mut terminal = user.tui("queues delete q");
        terminal.see("[y/N]");
        client.publish(padded("q", 3, 1 << 20));
        let exit_code = terminal.press("y\r").see("--accept-risk=journal-size").exit_code();
        assert!(has_queue(vhost, "q"));
        // Exit 3 if the statistics had caught up before the messages were saved.
        if exit_code != 3 {
            assert_eq!(exit_code, 4);
            user.change("undo");
        }
        wait_until_back(&mut client, "q", 3);
    });
}

#[test]
fn the_run_after_an_interrupted_delete_names_the_command_that_rebinds() {
    const MESSAGE_COUNT: u64 = 3000;
    each_broker(|vhost| {
        for (name, is_killed) in [("killed", true), ("disconnected", false)] {
            let (mut client, user) = (fill(vhost, name, &[], MESSAGE_COUNT), User::of(vhost));
            client.bind(name, "amq.direct", name);
            let [amqp, api] = [vhost.broker.port, vhost.broker.management_port()]
                .map(|port| Relay::to(port, Duration::ZERO));
            amqp.limit_bandwidth(50_000);
            let url = vhost.url_for("guest:guest", amqp.port);
            let flags = format!("--url {url} --management-url http://127.0.0.1:{}", api.port);
            let mut process =
                user.command(&format!("queues delete {name} --yes {flags}")).spawn().unwrap();
            eventually("the queue is being saved", || {
                (client.counts(name).0 < MESSAGE_COUNT).then_some(())
            });
            if is_killed {
                process.kill().unwrap();
            }
            drop((api, amqp));
            let result = Ran::from(process.wait_with_output().unwrap());
            if !is_killed {
                result.exits(4).says("still unbound");
            }
            let probe = numbered(name, MESSAGE_COUNT).via("amq.direct");
            assert!(client.is_returned(&probe));
            eventually("the consumer is gone", || (client.counts(name).1 == 0).then_some(()));

            let notice = user.run("queues").exits(0).says("may still be unbound").err;
            let command = notice.split('`').find(|text| text.starts_with("qx undo")).unwrap();
            // The proxy's port is not the broker's.
            user.change(&format!("{} --accept-risk=other-broker", &command[3..]));
            assert!(!client.is_returned(&probe));
            let mut numbers = sorted(drain(&mut client, name));
            numbers.dedup();
            assert!(numbers == list(0..MESSAGE_COUNT + 1));
        }
    });
}

#[test]
fn a_binding_that_is_added_after_the_plan_is_saved() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 0), User::of(vhost));
        let mut terminal = user.tui("queues delete q");
        terminal.see("[y/N]");
        client.bind("q", "amq.direct", "k");
        assert_eq!(terminal.press("y\r").exit_code(), 0);
        user.change("undo");
        assert!(!client.is_returned(&numbered("k", 0).via("amq.direct")));
    });
}
