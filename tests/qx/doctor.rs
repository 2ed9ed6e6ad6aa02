//! Each fault is staged on a real broker, beside a healthy twin.

use std::collections::BTreeSet;
use std::time::Duration;

use rig::{Client, Draft, Load, Vhost, each_broker, each_broker_alone, eventually, newest_broker};

use crate::user::{Ran, User, dead_letters_to, fill, numbered, quorum};

/// `kind object`, for each warning or worse. Other tests' connections churn, so that is left out.
fn problems(ran: &Ran) -> Vec<String> {
    let rows = ran
        .rows()
        .into_iter()
        .filter(|row| row["severity"] != "info" && row["kind"] != "connection_churn");
    rows.map(|row| {
        assert!(
            ["explanation", "evidence", "next_step"]
                .iter()
                .all(|key| row[key].as_str().unwrap().ends_with('.')),
            "{row}"
        );
        format!("{} {}", row["kind"].as_str().unwrap(), row["object"].as_str().unwrap())
    })
    .collect()
}

/// Returns the clients that must stay connected.
fn stage_healthy(vhost: &Vhost, load: &Load) -> Vec<Client> {
    let mut client = fill(vhost, "ok.static", &[], 5000);
    fill(vhost, "ok.static.quorum", &quorum(None), 50);
    fill(vhost, "ok.dlq", &[], 3);
    client.declare_exchange("ok.dlx", "direct");
    client.bind("ok.dlq", "ok.dlx", "ok.busy");
    fill(vhost, "ok.limited", &[quorum(Some(5)), dead_letters_to("", Some("ok.dlq"))].concat(), 0);
    fill(vhost, "ok.roomy", &[("x-max-length", 100.into())], 50);
    client.declare_transient("ok.transient");
    fill(vhost, "ok.busy", &dead_letters_to("ok.dlx", None), 0);
    load.publish(vhost.client(), 20, numbered("ok.busy", 0));
    (0..2).for_each(|_| load.work(vhost.client(), "ok.busy", 0, 0));
    fill(vhost, "ok.slow", &[], 60);
    load.work(vhost.client(), "ok.slow", 5, 2000);
    fill(vhost, "ok.rejects", &[], 0);
    load.publish(vhost.client(), 100, numbered("ok.rejects", 0));
    let mut rejecter = vhost.client();
    rejecter.consume("ok.rejects", 1, false);
    load.repeat(0, move || {
        rejecter.receive();
        std::thread::sleep(Duration::from_millis(50));
        rejecter.nack_all(false);
    });
    fill(
        vhost,
        "ok.delay",
        &[vec![("x-message-ttl", 600_000.into())], dead_letters_to("", Some("ok.busy"))].concat(),
        0,
    );
    load.publish(vhost.client(), 100, numbered("ok.delay", 0));
    client.declare_exclusive("ok.replies");
    client.consume_without_acks("ok.replies");
    (0..2).for_each(|_| _ = User::of(vhost).peek("ok.static"));
    vec![client]
}

fn stage_stuck_beside_healthy(vhost: &Vhost, load: &Load) -> Client {
    fill(vhost, "stuck", &[], 3);
    let mut hung = vhost.app("hung");
    hung.consume("stuck", 3, false);
    load.work(vhost.app("fine"), "stuck", 3, 0);
    load.publish(vhost.client(), 50, numbered("stuck", 0));
    hung
}

fn stage_poison_and_growth(vhost: &Vhost, load: &Load) {
    fill(vhost, "poison", &[], 1);
    load.choke(vhost.client(), "poison");
    fill(vhost, "growing", &[], 0);
    load.publish(vhost.client(), 200, numbered("growing", 0));
}

#[test]
fn each_fault_of_a_queue_is_found_and_its_twin_is_not() {
    each_broker(|vhost| {
        let load = Load::default();
        let _healthy = stage_healthy(vhost, &load);
        let mut client = fill(vhost, "full", &[("x-max-length", 5.into())], 5);
        fill(vhost, "no-dlx", &dead_letters_to("gone", None), 0);
        fill(vhost, "wrong-key", &dead_letters_to("ok.dlx", None), 0);
        fill(vhost, "one-key", &dead_letters_to("ok.dlx", None), 0);
        ["ok.busy", "other"].into_iter().for_each(|key| client.bind("one-key", "amq.topic", key));
        fill(vhost, "by-policy", &[], 0);
        vhost.set_policy(
            "policies",
            "^by-policy$",
            &serde_json::json!({"dead-letter-exchange": "amq.fanout"}),
        );
        fill(vhost, "limit", &quorum(Some(3)), 0);
        client.declare_transient("transient");
        client.publish((0..500).map(|n| numbered("transient", n)));
        let _hung = stage_stuck_beside_healthy(vhost, &load);
        stage_poison_and_growth(vhost, &load);
        fill(vhost, "outpaced", &[], 0);
        load.publish(vhost.client(), 30, numbered("outpaced", 0));
        load.work(vhost.client(), "outpaced", 1, 500);
        let mut auto = fill(vhost, "auto", &[], 100);
        auto.consume_without_acks("auto");
        fill(vhost, "hoarded", &[], 400);
        load.work(vhost.app("greedy"), "hoarded", 0, 500);
        let mut idle = vhost.client();
        eventually("all are hoarded", || (idle.counts("hoarded").0 == 0).then_some(()));
        idle.consume("hoarded", 10, false);
        fill(vhost, "filling", &[], 0);
        fill(
            vhost,
            "expiring",
            &[vec![("x-message-ttl", 0.into())], dead_letters_to("", Some("filling"))].concat(),
            0,
        );
        load.publish(vhost.client(), 200, numbered("expiring", 0));
        load.publish(vhost.client(), 200, Draft::new("typo", "").via("amq.direct"));

        let ran = User::of(vhost).run("doctor -o jsonl").exits(5);
        let expected = [
            "poison_loop poison",
            "stuck_consumer stuck",
            "no_consumer growing",
            "queue_full full",
            "consumers_outpaced outpaced",
            "dead_letters_filling filling",
            "unroutable_publishes amq.direct",
            "prefetch_hoarding hoarded",
            "dead_letter_exchange_missing no-dlx",
            "dead_letters_route_nowhere by-policy",
            "dead_letters_route_nowhere one-key",
            "dead_letters_route_nowhere wrong-key",
            "delivery_limit_without_dead_letters limit",
            "auto_ack auto",
            "non_durable_backlog transient",
        ];
        assert_eq!(problems(&ran), expected, "{}", ran.out);
        assert!(ran.out.contains("hung has held 3 unacked"));
        assert_eq!(
            ran.rows().iter().find(|row| row["kind"] == "backlog").unwrap()["object"],
            "ok.static"
        );
        assert_eq!(client.counts("ok.static"), (5000, 0));
    });
}

#[test]
fn faults_that_take_a_minute_to_show() {
    newest_broker(|vhost| {
        let (load, port, name) = (Load::default(), vhost.broker.port, vhost.name.clone());
        let _healthy = stage_healthy(vhost, &load);
        ["crashing", "creeping"].into_iter().for_each(|queue| _ = fill(vhost, queue, &[], 100));
        load.repeat(1000, move || _ = Client::connect(port, &name, "brief").get("crashing", false));
        load.publish(vhost.client(), 700, numbered("creeping", 0));
        load.work(vhost.client(), "creeping", 1, 2000);
        let mut picky = fill(vhost, "mixed", &[], 1);
        picky.consume("mixed", 5, false);
        load.publish(vhost.client(), 100, numbered("mixed", 1));
        load.repeat(40, move || {
            let message = picky.receive();
            if crate::user::number(&message) == 0 {
                picky.requeue(message.tag)
            } else {
                picky.ack(message.tag)
            }
        });

        std::thread::sleep(Duration::from_secs(35));
        let found: BTreeSet<_> =
            problems(&User::of(vhost).run("doctor -o jsonl")).into_iter().collect();
        assert_eq!(
            Vec::from_iter(found),
            ["consumers_outpaced creeping", "poison_loop crashing", "poison_loop mixed"]
        );
    });
}

#[test]
fn three_faults_rank_first_among_500_queues() {
    newest_broker(|vhost| {
        let (load, mut client) = (Load::default(), vhost.client());
        for queue in (0..497).map(|n| format!("q{n}")) {
            client.declare(&queue, &[]);
            client.publish(
                (0..if queue.ends_with("00") { 2000 } else { 0 }).map(|n| numbered(&queue, n)),
            );
        }
        let _hung = stage_stuck_beside_healthy(vhost, &load);
        stage_poison_and_growth(vhost, &load);
        let ran = User::of(vhost).run("doctor -o jsonl").exits(5).says("among 500 queues");
        assert_eq!(ran.column("/object").as_array().unwrap()[..3], ["poison", "stuck", "growing"]);
        assert_eq!(User::of(vhost).run("doctor --quick --find qqqqzzzz").exits(5).out, "");
    });
}

#[test]
fn a_healthy_broker_is_quiet_and_then_alarms_blocks_and_churn_are_not() {
    each_broker_alone(|vhost| {
        let (load, user) = (Load::default(), User::of(vhost));
        let _healthy = stage_healthy(vhost, &load);
        user.run("doctor").exits(0).says("0 problems");
        drop(load);
        let (churn, port, name) = (Load::default(), vhost.broker.port, vhost.name.clone());
        churn.repeat(20, move || Client::connect(port, &name, "brief").close());
        vhost.broker.set_alarm("memory", true);
        let mut blocked = vhost.app("eager");
        blocked.publish_blindly(&numbered("ok.static", 0));
        let ran = user.run("doctor -o jsonl");
        let limited = User::at(vhost.user("management", [".*"; 3])).run("doctor --quick -o jsonl");
        vhost.broker.set_alarm("memory", false);
        let kinds: BTreeSet<_> =
            ran.exits(5).rows().iter().map(|row| row["kind"].to_string()).collect();
        assert!(
            ["alarm", "blocked_connection", "connection_churn"]
                .iter()
                .all(|kind| kinds.contains(&format!("{kind:?}"))),
            "{kinds:?}"
        );
        assert_eq!(
            limited.says("Not checked: nodes").says("monitoring tag").rows()[0]["kind"],
            "alarm"
        );
    });
}

#[test]
fn a_node_down_and_a_lost_majority() {
    newest_broker(|vhost| {
        vhost.broker.with_cluster(|nodes| {
            let vhost = nodes[0].new_vhost();
            let user = User::of(&vhost);
            fill(&vhost, "three", &quorum(None), 1);
            fill(
                &vhost,
                "one",
                &[quorum(None), vec![("x-quorum-initial-group-size", 1.into())]].concat(),
                1,
            );
            let kinds = || {
                problems(&user.run("doctor --quick -o jsonl"))
                    .iter()
                    .map(|problem| problem.replace(char::is_numeric, ""))
                    .collect::<Vec<_>>()
            };
            assert_eq!(kinds(), [""; 0]);
            nodes[2].kill();
            eventually("one is down", || (kinds() == ["node_down qx@localhost"]).then_some(()));
            nodes[1].kill();
            eventually("two are down", || {
                (kinds()
                    == ["node_down qx@localhost", "node_down qx@localhost", "no_majority three"])
                .then_some(())
            });
            // Without a majority, a vhost can't be deleted.
            std::mem::forget(vhost);
        });
    });
}

#[test]
fn with_statistics_off_it_says_what_it_cannot_see_and_finds_the_rest() {
    newest_broker(|vhost| {
        vhost.broker.with_sibling("management_agent.disable_metrics_collector = true", |broker| {
            let (vhost, load) = (broker.new_vhost(), Load::default());
            let mut hung = fill(&vhost, "stuck", &[], 9);
            hung.consume("stuck", 3, false);
            stage_poison_and_growth(&vhost, &load);
            let user = User::of(&vhost);
            assert_eq!(problems(&user.run("doctor -o jsonl").exits(5).says("statistics are turned off")), ["stuck_consumer stuck", "no_consumer growing"]);
            assert_eq!(user.run("queues show stuck -o json").exits(0).says("No charts").rows()[0]["unacked"], 3);
            user.run("consumers").exits(1).says("statistics are turned off");
            user.run("overview").exits(0).says("No charts");
            let name = user.run("connections -o jsonl").exits(0).rows().into_iter().find_map(|row| {
                let name = row["from"].as_str()?.to_owned();
                user.run(&format!("connections close {name} --yes")).err.contains("could not check").then_some(name)
            });
            assert!(name.is_some(), "closing a connection was not a risk");
            assert!(user.run("connections").exits(0).out.contains("guest"));
        });
    });
}
