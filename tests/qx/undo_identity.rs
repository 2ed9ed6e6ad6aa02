//! Which cluster a journal entry, or a management API, belongs to.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;
use std::{fs, io, thread};

use rig::{Broker, Relay, each_broker, newest_broker};
use serde_json::Value as Json;

use crate::undo_journal::{get_entry_path, run_change};
use crate::user::{User, drain, fill, list, numbered};

/// A loopback port-forward whose target can change.
struct PortForward {
    port: u16,
    target_port: Arc<AtomicU16>,
}

impl PortForward {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let forward =
            Self { port: listener.local_addr().unwrap().port(), target_port: Arc::default() };
        let target_port = forward.target_port.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server =
                    TcpStream::connect(("127.0.0.1", target_port.load(Ordering::Relaxed))).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    thread::spawn(move || {
                        _ = io::copy(&mut from, &mut to);
                        _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        forward
    }

    /// Returns the URL of the broker's management API.
    fn set_target(&self, broker: &Broker) -> String {
        self.target_port.store(broker.port, Ordering::Relaxed);
        format_management_url(broker)
    }
}

fn format_management_url(broker: &Broker) -> String {
    format!("http://127.0.0.1:{}", broker.management_port())
}

#[test]
fn undo_tells_apart_brokers_with_the_same_address_and_cluster_name() {
    newest_broker(|prod| {
        let cluster_name = prod.broker.api("GET", &["cluster-name"], &Json::Null);
        let conf = format!("cluster_name = {}", cluster_name["name"].as_str().unwrap());
        prod.broker.with_sibling(&conf, |sibling| {
            let (staging, forward) = (sibling.vhost(&prod.name), PortForward::start());
            let (mut prod_client, mut staging_client) =
                (fill(prod, "q", &[], 5), fill(&staging, "q", &[], 0));
            staging.user("management", [".*"; 3]);
            for url in [prod.url(), prod.user("management", [".*"; 3])] {
                let user = User::at(
                    url.replace(&format!(":{}/", prod.broker.port), &format!(":{}/", forward.port)),
                );
                let api = format!("--management-url {}", forward.set_target(&prod.broker));
                let id = run_change(&user, &format!("purge q {api}"));

                let staging_api = format!("--management-url {}", forward.set_target(sibling));
                user.run(&format!("undo --yes {staging_api}")).exits(1).says("has no operation");
                user.run(&format!("undo {id} --yes {staging_api}"))
                    .exits(3)
                    .says("is another cluster");
                assert_eq!(staging_client.counts("q").0, 0);

                forward.set_target(&prod.broker);
                user.change(&format!("undo {api}")).says("Restored 5");
            }

            // The same for a destination.
            let (user, url) = (User::of(prod), staging.url_for("guest:guest", forward.port));
            let point_at = |broker| {
                format!("--to-url {url} --to-management-url {}", forward.set_target(broker))
            };
            user.change(&format!("move q --to q {}", point_at(sibling)));
            user.run("undo --yes").exits(1).says("--to-url");
            user.run(&format!("undo --yes {}", point_at(&prod.broker)))
                .exits(3)
                .says("the copies went to");
            user.change(&format!("undo --to-url {}", staging.url())).says("Restored 5");
            assert_eq!(
                [drain(&mut prod_client, "q"), drain(&mut staging_client, "q")],
                [list(0..5), vec![]]
            );
        });
    });
}

#[test]
fn undo_recognizes_a_cluster_at_another_address() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &[], 3));
        let proxy = Relay::to(vhost.broker.port, Duration::ZERO);
        let url = vhost.url_for("guest:guest", proxy.port);
        user.change(&format!(
            "delete q --url {url} --management-url {}",
            format_management_url(&vhost.broker)
        ));
        user.change("undo").says("Restored 3");

        // This login cannot read the cluster id, so the node tells clusters apart.
        let url = vhost.user("management", [".*"; 3]);
        let user = User::at(&url);
        let id =
            run_change(&user, &format!("delete q --url {}", url.replace("127.0.0.1", "localhost")));
        let path = get_entry_path(&user, &id);
        let entry = fs::read_to_string(&path).unwrap();
        fs::write(&path, entry.replacen(r#""node":""#, r#""node":"other-"#, 1)).unwrap();
        user.run("undo --yes").exits(1).says("has no operation");
        fs::write(&path, entry).unwrap();
        user.change("undo").says("Restored 3");
        assert_eq!(drain(&mut client, "q"), list(0..3));
    });
}

#[test]
fn an_entry_that_has_only_an_address_is_undone() {
    each_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "a", &[], 0));
        client.declare("b", &[]);
        client.publish((1..3).map(|n| numbered("a", n)));
        User::of(vhost).change("move a --to b");
        let entry = include_str!("../fixtures/journal-v1-move.jsonl")
            .replace("localhost:5672", &format!("localhost:{}", vhost.broker.port))
            .replace(r#""vhost":"/""#, &format!(r#""vhost":"{}""#, vhost.name));
        let path = get_entry_path(&user, "20270102-100000-abcd");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, entry).unwrap();
        user.run("undo --yes").exits(4).says("Restored 2 messages, 1 skipped");
        user.change("undo --restore-consumed").says("Restored 1");
        assert_eq!([drain(&mut client, "a"), drain(&mut client, "b")], [vec![1, 2, 0], vec![]]);
    });
}

#[test]
fn the_management_api_identity_check_passes_on_every_run() {
    each_broker(|vhost| {
        fill(vhost, "q", &[], 0);
        for url in [vhost.url(), vhost.user("management", [".*"; 3])] {
            let user = User::at(url);
            for _ in 0..12 {
                assert_eq!(user.run("queues -o jsonl").exits(0).rows()[0]["name"], "q");
            }
        }
    });
}
