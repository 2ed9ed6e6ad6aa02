//! Limited logins, missing or wrong management APIs, and connections that fail.

use std::net::TcpListener;
use std::time::Duration;

use rig::{Relay, each_broker, newest_broker};

use crate::user::{User, drain, fill, list, numbered};

#[test]
fn without_the_management_api_an_auto_delete_queue_survives() {
    each_broker(|vhost| {
        let mut client = vhost.client();
        client.declare_auto_delete("q");
        client.publish((0..3000).map(|n| numbered("q", n)));
        let untagged = User::at(vhost.user("", ["", "", ".*"]));
        assert_eq!(untagged.peek("q -n 5").says("needs the management tag").numbers(), list(0..5));
        assert!(
            User::of(vhost).peek("q -n all --no-management").says("one by one").numbers()
                == list(0..3000)
        );
        User::of(vhost).run("queues --no-management").exits(1).says("can't list queues");
        assert!(drain(&mut client, "q") == list(0..3000));
    });
}

#[test]
fn a_login_that_may_only_read_reads_what_it_may() {
    each_broker(|vhost| {
        fill(vhost, "open", &[], 3);
        fill(vhost, "secret", &[], 3);
        let user = User::at(vhost.user("management", ["", "", "^open$"]));
        assert_eq!(user.peek("open").says("locked out").numbers(), list(0..3));
        assert_eq!(user.run("queues -o jsonl").exits(0).rows().len(), 2);
        user.run("peek secret").exits(1).says("no permission to read 'secret'");
    });
}

#[test]
fn another_clusters_management_api_is_not_trusted_even_if_named_alike() {
    newest_broker(|vhost| {
        let mut client = vhost.client();
        client.declare_auto_delete("q");
        client.publish((0..3).map(|n| numbered("q", n)));
        vhost.broker.with_sibling("", |other| {
            let twin = other.vhost(&vhost.name);
            let _open_there = fill(&twin, "q", &[], 0);
            let flag = format!("--management-url http://127.0.0.1:{}", other.management_port());
            let name = vhost.broker.api("GET", &["cluster-name"], &serde_json::Value::Null);
            for _differently_then_alike in 0..2 {
                User::of(vhost)
                    .peek(&format!("q {flag}"))
                    .says("different cluster")
                    .says("one by one");
                User::of(vhost).run(&format!("queues {flag}")).exits(1).says("different cluster");
                other.api("PUT", &["cluster-name"], &name);
            }
        });
        assert_eq!(drain(&mut client, "q"), list(0..3));
    });
}

#[test]
fn tunnelled_ports_are_recognised_as_one_cluster() {
    each_broker(|vhost| {
        fill(vhost, "q", &[], 1);
        let [amqp, api] = [vhost.broker.port, vhost.broker.management_port()]
            .map(|port| Relay::to(port, Duration::from_millis(10)));
        let user = User::at(vhost.url_for("guest:guest", amqp.port));
        user.peek(&format!("q --management-url http://127.0.0.1:{}/#/queues", api.port))
            .says("Classic queue: consumed");
    });
}

#[test]
fn failures_name_their_cause_and_never_the_password() {
    each_broker(|vhost| {
        let port = vhost.broker.port;
        let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let stranger = vhost
            .user("management", [".*"; 3])
            .replace(&format!("{port}/"), &format!("{port}/%2f?"));
        for (url, code, cause) in [
            (vhost.url_for("guest:s3cret-pw", closed), 1, "connection refused"),
            (vhost.url_for("guest:s3cret-pw", port), 1, "wrong user name or password"),
            (vhost.url() + "-missing", 1, "no such vhost"),
            (stranger, 1, "no permissions in vhost '/'"),
            (format!("amqp://guest:s3cret-pw/x@127.0.0.1:{port}"), 2, "%2F"),
            ("amqp://guest:s3cret-pw".into(), 2, "port"),
        ] {
            assert!(
                !User::at(url)
                    .run("peek q --no-management")
                    .exits(code)
                    .says(cause)
                    .err
                    .contains("s3cret")
            );
        }
        let user = User::of(vhost);
        for misplaced in
            ["peek q amqp://me:s3cret-pw@127.0.0.1", "peek amqp://me:s3cret-pw@127.0.0.1"]
        {
            assert!(!user.run(misplaced).says("me:***@").err.contains("s3cret"));
        }
        assert!(
            !User::at("amqp://me:s3cret-pw@127.0.0.1")
                .run("--help")
                .exits(0)
                .out
                .contains("s3cret")
        );

        let mut owner = vhost.client();
        owner.declare_exclusive("private");
        user.run("peek private").exits(1).says("another connection's exclusive queue");
        user.run(&format!("peek {}", "q".repeat(255))).exits(1).says("there is no queue");
    });
}

#[test]
fn the_management_port_is_the_wrong_port() {
    newest_broker(|vhost| {
        let url = vhost.url_for("guest:guest", vhost.broker.management_port());
        User::at(url).run("peek q --no-management").exits(1).says("wrong port");
    });
}

#[test]
fn odd_names_reach_their_own_queue() {
    each_broker(|vhost| {
        let vhost = vhost.broker.vhost(&format!("/{} #?", vhost.name));
        for (count, name) in (1..).zip(["a/b+c %", ".", "..", "注文?#"]) {
            fill(&vhost, name, &[], count);
            let ran: crate::user::Ran =
                User::of(&vhost).command("peek -o jsonl").arg(name).output().unwrap().into();
            let way = if name.starts_with('.') { "one by one" } else { "consumed" };
            assert_eq!(ran.exits(0).says(way).numbers(), list(0..count));
        }
    });
}

#[test]
fn an_api_login_without_permissions_on_the_vhost_is_told_so() {
    rig::each_broker(|vhost| {
        let other = vhost.broker.new_vhost();
        let api_url = other.user("management", [".*"; 3]).replace("amqp:", "http:");
        let (login, _) = api_url.split_once('@').unwrap();
        let port = vhost.broker.management_port();
        User::of(vhost)
            .run(&format!("exchanges --management-url {login}@127.0.0.1:{port}"))
            .exits(1)
            .says("needs permissions on that vhost");
    });
}
