//! Output formats, exit codes and config errors.

use rig::{Draft, each_broker, eventually, newest_broker};
use serde_json::{Value, json};

use crate::user::{User, fill, quorum};

#[test]
fn queues_lists_types_counts_and_consumers() {
    each_broker(|vhost| {
        fill(vhost, "b", &quorum(None), 2);
        let mut app = fill(vhost, "a", &[], 5);
        app.consume("a", 2, false);
        let columns = ["name", "type", "ready", "unacked", "total", "consumers"];
        let expected = json!([["a", "classic", 3, 2, 5, 1], ["b", "quorum", 2, 0, 2, 0]]);
        let user = User::of(vhost);
        eventually("the statistics catch up", || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            let rows: Vec<Value> =
                serde_json::from_str(&user.run("queues -o json").exits(0).out).unwrap();
            let listed: Vec<_> =
                rows.iter().map(|row| columns.map(|column| &row[column])).collect();
            (json!(listed) == expected).then_some(())
        });
    });
}

#[test]
fn the_document_has_its_documented_fields_and_no_format_passes_controls_on() {
    newest_broker(|vhost| {
        let hostile = "=1+1\t\r\x1b]0;owned\x07\u{9b}2J 注文";
        let mut client = fill(vhost, "q", &[], 0);
        client.declare("\x1b[31mred", &[]);
        client.publish([Draft::new("q", hostile)
            .header(hostile, hostile)
            .property("message_id", "m1")]);
        let user = User::of(vhost);
        let expected = json!({
            "position": 1, "queue": "q", "exchange": "", "routing_key": "q", "redelivered": false,
            "size": hostile.len(), "properties": {"delivery_mode": 2, "message_id": "m1"},
            "headers": {hostile: hostile}, "body": hostile, "format": "text", "failure": null,
        });
        assert_eq!(
            serde_json::from_str::<Value>(&user.run("peek q -o json").out).unwrap(),
            json!([expected])
        );
        for command in ["peek q", "queues"] {
            for format in ["table", "json", "jsonl", "csv"] {
                let out = user.run(&format!("{command} -o {format}")).exits(0).out;
                assert!(!out.contains(['\x1b', '\x07', '\r', '\u{9b}']), "{out:?}");
            }
        }
        assert!(user.run("peek q -o csv").out.contains(",'=1+1"));
    });
}

#[test]
fn bad_usage_and_bad_config_exit_2() {
    let user = User::at("amqp://127.0.0.1:1");
    user.run("peek q -n 0").exits(2).says("from 1 up");
    user.run("peek q --shared --exclusive").exits(2).says("cannot be used with");
    user.run("peek q --from soon").exits(2).says("an offset");
    let quoted = user.run("--read-only me:s3cret@host").exits(2).says("me:***@host");
    assert!(!quoted.err.contains("s3cret"));
    user.run("browse").exits(1).says("needs a terminal");
    user.run("history ../config").exits(1).says("no entry");
    std::fs::write(user.path("config.toml"), "# mine\nshow_top = -4\n").unwrap();
    user.run("queues").exits(2).says("config.toml, line 2, `show_top`");
}
