//! TLS, tokens, SSH, clusters, and brokers that are set up in other ways.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use rig::{Authority, Bastion, Broker, Relay, eventually, newest_broker};

use crate::user::{User, fill, is_running, list, signal, wait_until_back};

fn with_secured(broker: &Broker, test: impl FnOnce(&Broker, &Authority)) {
    let authority = Authority::create("qx-test-ca");
    let (own, [ca, signer]) = (
        authority.issue("localhost", 2999),
        ["ca.pem", "signer.pem"].map(|name| authority.file(name)),
    );
    let conf = format!(
        "listeners.ssl.default = 127.0.0.1:{{tls}}
ssl_options.cacertfile = {ca}
ssl_options.certfile = {own}
ssl_options.keyfile = {own}
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
management.ssl.ip = 127.0.0.1
management.ssl.port = {{https}}
management.ssl.certfile = {own}
management.ssl.keyfile = {own}
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = EXTERNAL
ssl_cert_login_from = common_name
auth_backends.1 = internal
auth_backends.2 = rabbit_auth_backend_oauth2
auth_oauth2.resource_server_id = rabbitmq
auth_oauth2.signing_keys.own = {signer}"
    );
    broker.with_plugins(
        "rabbitmq_management,rabbitmq_auth_mechanism_ssl,rabbitmq_auth_backend_oauth2",
        &conf,
        |broker| test(broker, &authority),
    );
}

#[test]
fn tls_certificates_and_tokens_on_both_ports_directly_and_through_ssh() {
    newest_broker(|vhost| {
        with_secured(&vhost.broker, |broker, authority| {
            let vhost = broker.new_vhost();
            fill(&vhost, "q", &[], 3);
            let at =
                |host: &str| User::at(format!("amqps://{host}:{}/{}", broker.port + 2, vhost.name));
            let (user, ca, cert) = (
                at("localhost"),
                format!("--ca-file {}", authority.file("ca.pem")),
                format!("--cert-file {}", authority.issue("guest", 2999)),
            );
            // Only a look that has the management API's facts consumes.
            let works = |user: &User, flags: &str| {
                assert_eq!(user.peek(&format!("q {flags}")).says("consumed").numbers(), list(0..3))
            };
            works(&user, &format!("{ca} {cert}"));
            user.run(&format!("peek q {cert}")).exits(1).says("the issuer is wrong");
            at("127.0.0.1").run(&format!("peek q {ca} {cert}")).exits(1).says("the name is wrong");
            user.run(&format!("peek q {ca}")).exits(1).says("wants a client certificate");
            let stranger = Authority::create("other-ca");
            user.run(&format!("peek q {ca} --cert-file {}", stranger.issue("guest", 2999)))
                .exits(1)
                .says("did not accept the client certificate");
            User::of(&vhost).run(&format!("peek q {ca}")).exits(2).says("not amqps");
            User::at(vhost.url().replace("amqp:", "amqps:"))
                .run("peek q")
                .exits(1)
                .says("speak TLS");
            user.run(&format!(
                "queues {ca} {cert} --management-url https://localhost:{}",
                broker.management_port()
            ))
            .exits(1)
            .says("speak TLS");

            assert_eq!(
                at("guest:wrong@localhost")
                    .peek(&format!("q {ca} {cert} --external"))
                    .says("AMQP alone")
                    .numbers(),
                list(0..3)
            );
            user.run(&format!(
                "peek q {ca} --external --cert-file {}",
                authority.issue("nobody", 2999)
            ))
            .exits(1)
            .says("refused the certificate's user");

            let token = |user: &User, authority: &Authority, seconds| {
                std::fs::write(user.path("token"), authority.token(seconds)).unwrap()
            };
            user.configure(&format!(
                "[profiles.sso]\nurl = '{}'\ntoken_command = 'cat ~/token'",
                user.url
            ));
            token(&user, authority, 600);
            works(&user, &format!("--profile sso {ca} {cert}"));
            token(&user, &stranger, 600);
            user.run(&format!("peek q --profile sso {ca} {cert}"))
                .exits(1)
                .says("refused the token");
            token(&user, authority, 8);
            let mut terminal = user.tui(&format!("--profile sso {ca} {cert}"));
            terminal.see("Queues 1");
            token(&user, authority, 600);
            terminal.see("Reconnected").press("\r").see("read 3 of 3");

            let (bastion, mut remote) = (Bastion::start(), at("localhost"));
            remote.variables.push(("PATH", bastion.path()));
            works(&remote, &format!("--ssh bastion {ca} {cert}"));
            assert!(bastion.seen().contains(&format!(":localhost:{}", broker.port + 10_002)));

            authority.issue("localhost", 2020);
            broker.ctl(&["eval", "ssl:clear_pem_cache()."]);
            user.run(&format!("peek q {ca} {cert}"))
                .exits(1)
                .says("the date is wrong")
                .says("2020-01-01");
            User::of(&vhost)
                .run(&format!(
                    "queues {ca} --management-url https://localhost:{}",
                    broker.port + 10_002
                ))
                .exits(1)
                .says("the date is wrong");
        });
    });
}

#[test]
fn ssh_leaves_no_process_however_qx_ends_and_a_lost_tunnel_is_opened_again() {
    newest_broker(|vhost| {
        let (mut client, bastion, mut user) = (
            fill(vhost, "q", &[], 3),
            Bastion::start(),
            User::at(vhost.user("management", [".*"; 3])),
        );
        user.variables.push(("PATH", bastion.path()));
        assert_eq!(user.peek("q --ssh bastion").says("consumed").numbers(), list(0..3));
        assert!(!is_running(bastion.client_pid()));
        user.run("peek q --ssh stranger")
            .exits(1)
            .says("ssh to stranger failed")
            .says("Permission denied");
        let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        user.run(&format!("peek q --ssh bastion --no-management --url amqp://{closed}"))
            .exits(1)
            .says("it can't reach");
        for name in ["TERM", "HUP", "KILL"] {
            let mut terminal = user.tui("browse q --ssh bastion");
            terminal.see("read 3 of 3");
            if name == "TERM" {
                signal("TERM", bastion.client_pid());
                terminal.see("Disconnected").see("Reconnected").press("r").see("to the end");
            }
            signal(name, terminal.pid());
            eventually("ssh has gone", || (!is_running(bastion.client_pid())).then_some(()));
        }
        wait_until_back(&mut client, "q", 3);
        assert!(!bastion.seen().contains("s3cret"));
    });
}

#[test]
fn a_dead_or_silent_node_is_passed_over_and_the_tui_reconnects_without_looking_again() {
    newest_broker(|vhost| {
        let (mut client, broker) = (fill(vhost, "q", &[], 3), &vhost.broker);
        let [first, second] = [(); 2].map(|()| Relay::to(broker.port, Duration::ZERO));
        let (silent, closed) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap(),
        );
        let (silent, user) =
            (silent.local_addr().map(|address| (address, silent)).unwrap(), User::of(vhost));
        user.configure(&format!(
            "[profiles.c]\nurl = 'amqp://{closed}'\nhosts = ['{}', '127.0.0.1:{}', '127.0.0.1:{}']\nvhost = '{}'\nmanagement_url = 'http://127.0.0.1:{}'",
            silent.0, first.port, second.port, vhost.name, broker.management_port()
        ));
        user.change("delete q -n 1 --profile c");
        let mut terminal = user.tui("browse q --profile c");
        terminal.see("read 2 of 2").see(&first.port.to_string());
        client.publish([crate::user::numbered("q", 3)]);
        drop(first);
        terminal
            .see("disconnected")
            .see("read 2 of 2")
            .see(&format!("Reconnected to guest@127.0.0.1:{}", second.port))
            .see("read 2 of 2");
        terminal.press("u").see("Undo the delete").answer_dialog("y").see("Restored 1");
        assert_eq!(
            user.peek("q").column("/redelivered"),
            serde_json::json!([true, true, false, false])
        );
        user.run(&format!("peek q --no-management --url amqp://{closed},{}", silent.0))
            .exits(1)
            .says("no node answered")
            .says("refused")
            .says("timed out");
    });
}

#[test]
fn a_path_prefix_a_pasted_page_and_no_management_plugin() {
    newest_broker(|vhost| {
        vhost.broker.with_sibling("management.path_prefix = /rabbit/mq", |broker| {
            broker.ctl(&["add_vhost", "/shop"]);
            broker.ctl(&["set_permissions", "-p", "/shop", "guest", ".*", ".*", ".*"]);
            let user = User::at(format!(
                "http://127.0.0.1:{}/rabbit/mq/#/queues/%2Fshop/orders",
                broker.management_port()
            ));
            user.change("queues create orders").says("in vhost /shop");
            user.change("publish --to orders --body x");
            user.peek("orders").says("consumed");
            User::at(format!("127.0.0.1:{}", broker.port))
                .run("queues")
                .exits(1)
                .says("management API");
        });
        vhost.broker.with_plugins("", "", |broker| {
            let mut client = rig::Client::connect(broker.port, "/", "rig");
            client.declare("q", &[]);
            client.publish([crate::user::numbered("q", 0)]);
            let user = User::at(format!("127.0.0.1:{}", broker.port));
            assert_eq!(user.peek("q").says("AMQP alone").numbers(), [0]);
            user.run("doctor").exits(1).says("--management-url");
            user.tui("")
                .see("No queue list")
                .press("5")
                .see("can't be reached")
                .press("oq\r")
                .see("read 1 of 1");
        });
    });
}

#[test]
fn a_login_never_follows_a_redirect() {
    newest_broker(|vhost| {
        let [redirecting, elsewhere] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let (url, answer) = (
            redirecting.local_addr().unwrap(),
            format!(
                "HTTP/1.1 302 Found\r\nlocation: http://{}/\r\ncontent-length: 0\r\nconnection: close\r\n\r\n",
                elsewhere.local_addr().unwrap()
            ),
        );
        std::thread::spawn(move || {
            redirecting.incoming().flatten().for_each(|mut asker| {
                _ = asker.read(&mut [0; 4096]).and_then(|_| asker.write_all(answer.as_bytes()))
            })
        });
        User::of(vhost)
            .run(&format!("queues --management-url http://{url}"))
            .exits(1)
            .says("follows no redirect");
        elsewhere.set_nonblocking(true).unwrap();
        assert!(elsewhere.accept().is_err());
    });
}
