//! Creating and deleting a broker's objects, definitions, and moves by a shovel.

use rig::{Load, each_broker, newest_broker};
use serde_json::json;

use crate::user::{User, drain, each_kind, fill, list, numbered, sorted, wait_until_back};

#[test]
fn objects_are_created_deleted_and_brought_back() {
    each_broker(|vhost| {
        let user = User::of(vhost);
        let changes = [
            "exchanges create shop --type headers",
            "queues create q --type quorum --arg x-delivery-limit=7",
            "bindings create shop q --arg region=eu --arg n=1",
            "policies set p ^q$ dead-letter-exchange=shop",
        ];
        for change in changes {
            user.run(&format!("{change} --read-only --yes")).exits(3).says("read-only");
            user.run(&format!("{change} --dry-run")).exits(0).says("nothing was changed");
        }
        assert_eq!(user.run("queues -o jsonl").rows().len(), 0);
        changes.iter().for_each(|change| _ = user.change(change));
        user.run("undo --yes").exits(1).says("can't be undone: Create policy p");
        user.change(changes[0]).says("exists already");
        user.run("queues create q --type classic --yes")
            .exits(1)
            .says("exists already, and differs");
        user.run("bindings create shop nope --yes").exits(1).says("doesn't exist");
        let reached = || user.run("route shop -H region=eu -H n:=1 -o jsonl").column("/queue");
        user.run("exchanges delete shop --yes").exits(3).says("dead-letter exchange of 'q'");
        for removal in [
            "bindings delete shop q --arg region=eu --arg n=1",
            "exchanges delete shop --accept-risk=dead-letter-route",
        ] {
            assert_eq!(reached(), json!(["q"]));
            user.change(removal);
            assert_eq!(reached(), json!([]));
            user.change("undo");
        }
        assert_eq!(reached(), json!(["q"]));
        user.change("policies delete p");
        user.change("undo");
        assert_eq!(
            user.run("policies -o jsonl").column("/definition/dead-letter-exchange"),
            json!(["shop"])
        );
    });
}

#[test]
fn a_change_that_would_drop_messages_is_a_risk() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 9), User::of(vhost));
        for limit in ["max-length=5", "message-ttl=1", "expires=1000"] {
            user.run(&format!("policies set p q {limit} --yes")).exits(3).says("may drop");
        }
        user.change(
            "policies set wide q max-length=50 dead-letter-exchange=amq.fanout --priority 5",
        );
        user.change("policies set narrow q max-length=2");
        for uncovering in [
            "policies delete wide",
            "policies set wide ^other max-length=50",
            "policies set wide q max-length=50 --priority 5",
        ] {
            user.run(&format!("{uncovering} --yes")).exits(3).says("may drop");
        }
        user.change("policies set lag ^lag$ max-length=5");
        user.change("policies delete lag");
        fill(vhost, "lag", &crate::user::quorum(None), 9);
        user.run("undo --yes").exits(3).says("'lag' would get a max-length");
        client.declare_exchange("dlx", "fanout");
        fill(vhost, "own", &crate::user::dead_letters_to("dlx", None), 1);
        user.run("exchanges delete dlx --yes").exits(3).says("dead-letter exchange of 'own'");
        assert_eq!(drain(&mut client, "q"), list(0..9));
    });
}

#[test]
fn a_deleted_queue_comes_back_with_its_settings_bindings_and_every_message() {
    each_kind(|vhost, kind| {
        let settings = [kind, &[("x-max-length", 99_999.into())]].concat();
        let (mut client, user) = (fill(vhost, "a/b+c", &settings, 300), User::of(vhost));
        client.bind("a/b+c", "amq.direct", "k");
        let (mut publisher, mut stored) = (vhost.client(), 300);
        std::thread::scope(|scope| {
            let deleting = scope.spawn(|| {
                user.change("queues delete a/b+c --accept-risk=publishers").says("Deleted queue")
            });
            while !deleting.is_finished()
                && !publisher.is_returned(&numbered("k", stored).via("amq.direct"))
            {
                stored += 1;
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        assert_eq!(user.run("queues -o jsonl").rows().len(), 0);
        user.change("undo");
        client.declare("a/b+c", &settings);
        client.publish([numbered("k", stored).via("amq.direct")]);
        assert!(drain(&mut client, "a/b+c") == list(0..stored + 1));
    });
}

#[test]
fn a_stream_is_saved_too_and_a_queue_in_use_is_a_risk() {
    newest_broker(|vhost| {
        let (mut client, user) =
            (fill(vhost, "s", &[("x-queue-type", "stream".into())], 40), User::of(vhost));
        user.change("queues delete s").says("its 40 messages");
        user.change("undo");
        assert_eq!(user.peek("s").says("Stream").numbers(), list(0..40));
        fill(vhost, "q", &[], 3);
        client.consume("q", 1, false);
        user.run("queues delete q --yes").exits(3).says("can't be saved");
        assert_eq!(client.counts("q"), (2, 1));
        user.run("queues delete .. --yes").exits(1).says("can't address");
    });
}

#[test]
fn a_stream_that_is_still_written_to_stays_and_is_bound_again() {
    each_broker(|vhost| {
        let (mut client, user) =
            (fill(vhost, "s", &[("x-queue-type", "stream".into())], 20_000), User::of(vhost));
        client.bind("s", "amq.direct", "k");
        let load = Load::default();
        load.publish(vhost.client(), 2, numbered("s", 0));
        user.run("queues delete s --yes --accept-risk=publishers")
            .exits(4)
            .says("more messages have arrived")
            .says("bound again");
        drop(load);
        assert!(!client.is_returned(&numbered("k", 0).via("amq.direct")));
        user.change("undo");
        assert_eq!(user.peek("s -n all --where .body.n==1").rows().len(), 1);
    });
}

#[test]
fn a_delete_that_the_login_may_not_make_changes_nothing() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 0);
        let user = User::at(vhost.user("management", ["^$", "^$", ".*"]));
        user.run("queues delete q --yes").exits(1).says("nothing was changed");
        client.bind("q", "amq.direct", "k");
        user.run("queues delete q --yes").exits(1).says("nothing was changed");
        assert!(!client.is_returned(&numbered("k", 0).via("amq.direct")));
    });
}

#[test]
fn a_vhost_says_what_it_holds_and_a_new_user_can_log_in() {
    each_broker(|vhost| {
        let (user, name) = (User::of(vhost), format!("{}-new", vhost.name));
        user.change(&format!("vhosts create {name}"));
        let created = user
            .run_with_input(
                &format!("users create {name} --tags management --yes"),
                b"s3cret-pw\r\n",
            )
            .exits(0);
        user.change(&format!(
            "permissions set {name} --vhost {name} --configure .* --write .* --read .*"
        ));
        let newcomer =
            User::at(format!("amqp://{name}:s3cret-pw@127.0.0.1:{}/{name}", vhost.broker.port));
        newcomer.change("queues create q");
        newcomer.change("publish --to q --body x --count 3");
        user.run(&format!("vhosts delete {name} --yes"))
            .exits(3)
            .says("It holds 1 queue, 3 messages");
        let mut terminal = user.tui(&format!("vhosts delete {name}"));
        assert_eq!(terminal.see(&format!("Type {name}")).press("y\r").exit_code(), 1);
        assert_eq!(
            user.tui(&format!("vhosts delete {name}"))
                .see("Type")
                .press(&format!("{name}\r"))
                .exit_code(),
            0
        );
        user.change(&format!("users delete {name}"));
        newcomer.run("queues").exits(1).says("login refused");
        assert!(!created.err.contains("s3cret"));
    });
}

#[test]
fn definitions_are_exported_compared_and_imported_without_deleting() {
    each_broker(|vhost| {
        let (other, user) = (vhost.broker.new_vhost(), User::of(vhost));
        let mut client = fill(vhost, "both", &[], 0);
        client.declare("new", &[("x-queue-type", "quorum".into())]);
        client.declare_exchange("x", "topic");
        client.bind("new", "x", "a.#");
        vhost.set_policy("policies", "^new$", &json!({"delivery-limit": 3}));
        fill(&other, "both", &[("x-max-length", 5.into())], 2);
        let mut there = fill(&other, "own", &[], 1);
        let file = user.path("definitions.json");
        let export = format!("definitions export {} --this-vhost", file.display());
        user.run(&export).exits(0);
        user.run(&export).exits(3).says("--force");
        let saved_on_windows =
            format!("\u{feff}{}", std::fs::read_to_string(&file).unwrap().replace('\n', "\r\n"));
        std::fs::write(&file, saved_on_windows).unwrap();
        user.run(&format!("definitions diff {}", file.display())).exits(0).says("0 differences");
        let differences = || {
            user.run(&format!("definitions diff --to-vhost {} -o jsonl", other.name))
                .exits(0)
                .column("/object")
        };
        assert_eq!(
            differences(),
            json!([
                "policy ^new$",
                "exchange x",
                "queue both",
                "queue new",
                "queue own",
                "binding from x to new with key 'a.#'"
            ])
        );
        let import = format!("definitions import {} --vhost {}", file.display(), other.name);
        user.run(&format!("{import} --dry-run")).exits(0).says("create 4, change 0, delete none");
        user.run(&format!("{import} --yes")).exits(4).says("queue both").says("differs");
        assert_eq!(differences(), json!(["queue both", "queue own"]));
        assert_eq!([there.counts("both").0, there.counts("own").0], [2, 1]);
        std::fs::write(&file, r#"{"queues": [{"durable": true}]}"#).unwrap();
        user.run(&format!("{import} --yes")).exits(1).says("number 1 of its queues has no name");
    });
}

#[test]
fn a_shovel_moves_a_whole_queue_and_is_gone_afterwards() {
    each_kind(|vhost, kind| {
        let (mut client, user, other) =
            (fill(vhost, "a", kind, 3000), User::of(vhost), vhost.broker.new_vhost());
        let mut there = fill(&other, "b", kind, 0);
        client.declare("small", &[("x-max-length", 10.into())]);
        user.run("move a --to small --shovel --yes").exits(3).says("length limit");
        user.run("move a --to missing --shovel --yes").exits(1).says("no queue 'missing'");
        user.run("move a --to small --shovel --grep 1 --yes").exits(2);
        user.change(&format!(
            "move a --to b --to-vhost {} --shovel --accept-risk=delivery-limit",
            other.name
        ))
        .says("moved 3,000");
        wait_until_back(&mut there, "b", 3000);
        assert!(sorted(User::of(&other).peek("b -n all").numbers()) == list(0..3000));
        user.rows_when("shovels", <[_]>::is_empty);
        wait_until_back(&mut client, "a", 0);
    });
}

#[test]
fn a_shovel_does_not_compete_with_a_consumer_unasked() {
    newest_broker(|vhost| {
        let load = Load::default();
        ["a", "b"].into_iter().for_each(|queue| _ = fill(vhost, queue, &[], 50));
        load.work(vhost.client(), "a", 1, 1000);
        User::of(vhost).run("move a --to b --shovel --yes").exits(3).says("--shared");
    });
}

#[test]
fn closing_a_connection_is_a_risk_where_messages_would_go_with_it() {
    each_broker(|vhost| {
        let (mut client, user) = (vhost.app(&format!("{}-owner", vhost.name)), User::of(vhost));
        client.declare_exclusive("private");
        client.publish([numbered("private", 0)]);
        fill(vhost, "limited", &crate::user::quorum(Some(1)), 1);
        client.consume("limited", 1, false);
        client.receive();
        client.nack_all(true);
        client.receive();
        rig::eventually("the statistics have both", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            let plan = user.run(&format!("connections close {}-owner --dry-run", vhost.name)).err;
            (plan.contains("Risk: queue 'private' goes with it")
                && plan.contains("Risk: 'limited' has a delivery limit"))
            .then_some(())
        });
    });
}

#[test]
fn a_policy_names_the_policy_that_it_displaces_and_the_settings_that_are_lost() {
    each_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "orders", &[], 0), User::of(vhost));
        ["other", "plain"].iter().for_each(|queue| client.declare(queue, &[]));
        client.declare_exchange("shop", "topic");
        user.change("policies set base ^o dead-letter-exchange=amq.fanout max-length=900");
        user.run("policies set ttl ^orders$ message-ttl=60000 --priority 1 --yes")
            .exits(3)
            .says("policy ttl displaces policy base on queue 'orders'.")
            .says("Settings lost: dead-letter-exchange=amq.fanout, max-length=900.");
        user.run("policies set ttl ^o message-ttl=60000 --yes")
            .exits(3)
            .says("may displace policy base on queues");
        user.change("policies set kept ^other$ dead-letter-exchange=amq.fanout --priority 1")
            .says("Settings lost: max-length=900.");
        let unrelated = user.change("policies set ttl ^plain$ message-ttl=60000 --priority 1");
        assert!(!unrelated.err.contains("displace"), "{}", unrelated.err);

        user.change("policies set fallback ^shop$ alternate-exchange=spare --apply-to exchanges");
        user.run("policies set wide ^shop max-length=5 --apply-to all --priority 1 --yes")
            .exits(3)
            .says("policy fallback on exchange 'shop'")
            .says("Settings lost: alternate-exchange=spare.");
        client.declare_exchange("spare", "fanout");
        user.run("exchanges delete spare --yes").exits(3).says("alternate exchange of 'shop'");

        let file = user.path("definitions.json");
        let policy = json!({"name": "new", "pattern": "^orders$", "priority": 2, "definition": {"expires": 900_000}});
        std::fs::write(&file, json!({"policies": [policy]}).to_string()).unwrap();
        user.run(&format!("definitions import {} --yes", file.display()))
            .exits(3)
            .says("policy new displaces policy base on queue 'orders'");
    });
}

#[test]
fn importing_a_federation_upstream_is_a_risk() {
    newest_broker(|vhost| {
        let user = User::of(vhost);
        let upstream =
            json!({"component": "federation-upstream", "name": "u", "value": {"uri": "amqp://"}});
        let file = user.path("definitions.json");
        std::fs::write(&file, json!({"parameters": [upstream]}).to_string()).unwrap();
        user.run(&format!("definitions import {} --yes", file.display()))
            .exits(3)
            .says("takes messages from its upstream");
    });
}

#[test]
fn a_message_that_arrives_after_the_plan_stops_the_deletion_of_a_vhost() {
    newest_broker(|vhost| {
        let (other, user) = (vhost.broker.new_vhost(), User::of(vhost));
        let mut client = fill(&other, "q", &[], 0);
        let mut terminal = user.tui(&format!("vhosts delete {}", other.name));
        terminal.see("Type");
        client.publish([numbered("q", 0)]);
        assert_eq!(terminal.press(&format!("{}\r", other.name)).exit_code(), 3);
        assert_eq!(client.counts("q").0, 1);
    });
}

#[test]
fn closing_a_connection_that_the_statistics_do_not_show_yet_is_a_risk() {
    each_broker(|vhost| {
        let mut client = vhost.client();
        client.declare_auto_delete("temporary");
        client.publish([numbered("temporary", 0)]);
        client.consume("temporary", 1, false);
        let path = ["vhosts", &vhost.name, "connections"];
        let name = rig::eventually("the connection is listed", || {
            let connections = vhost.broker.api("GET", &path, &serde_json::Value::Null);
            Some(connections[0]["name"].as_str()?.split(' ').next()?.to_owned())
        });
        User::of(vhost)
            .run(&format!("connections close {name} --yes"))
            .exits(3)
            .says("'temporary'");
    });
}
