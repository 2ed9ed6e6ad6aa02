//! Messages from real Celery, Dramatiq and amqplib clients.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use rig::{Vhost, newest_broker};
use serde_json::json;

use crate::user::{Ran, User, fill, wait_until_back};

pub fn produce(vhost: &Vhost, script: &str, arguments: &[&str]) -> Ran {
    const ROOT: &str = env!("CARGO_MANIFEST_DIR");
    static INSTALLED: LazyLock<String> = LazyLock::new(|| {
        Ran::from(Command::new(Path::new(ROOT).join("scripts/producers")).output().unwrap())
            .exits(0)
            .out
            .trim()
            .into()
    });
    let mut command = Command::new(if script.ends_with(".js") { "node" } else { "python3" });
    command
        .arg(Path::new(ROOT).join("tests/producers").join(script))
        .arg(vhost.url())
        .args(arguments);
    command
        .env("PYTHONPATH", format!("{}/python", *INSTALLED))
        .env("NODE_PATH", format!("{}/node_modules", *INSTALLED));
    Ran::from(command.output().unwrap()).exits(0)
}

#[test]
fn celery() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "dead", &[], 0);
        client.declare(
            "tasks",
            &[("x-dead-letter-exchange", "".into()), ("x-dead-letter-routing-key", "dead".into())],
        );
        produce(vhost, "celery_tasks.py", &[]);
        wait_until_back(&mut client, "tasks", 8);
        (0..8).for_each(|_| _ = client.get("tasks", false));
        client.nack_all(false);
        wait_until_back(&mut client, "dead", 8);

        let user = User::of(vhost);
        let ran = user.peek("dead");
        assert_eq!(
            ran.column("/format"),
            json!([
                "json",
                "zlib > json",
                "bzip2 > json",
                "xz > json",
                "brotli > json",
                "zstd > msgpack",
                "yaml",
                "zlib > pickle"
            ])
        );
        assert!(ran.rows()[..6].iter().all(|row| row["body"][0] == json!([48213, "café"])));
        let failure = &ran.rows()[0]["failure"];
        assert_eq!(
            [&failure["framework"], &failure["origin"], &failure["type"]],
            ["Celery", "tasks", "shop.charge"]
        );
        assert_eq!(
            user.peek(r#"dead --where .body|tostring|test("café")"#).column("/position"),
            json!([1, 2, 3, 4, 5, 6, 8])
        );
    });
}

#[test]
fn dramatiq() {
    newest_broker(|vhost| {
        produce(vhost, "dramatiq_actor.py", &["fail"]);
        let user = User::of(vhost);
        wait_until_back(&mut vhost.client(), "billing.XQ", 2);
        let failure = &user.peek("billing.XQ --grep 48213").rows()[0]["failure"];
        assert_eq!(
            [&failure["error"], &failure["origin"], &failure["type"]],
            ["TimeoutError: no answer for order 48213", "billing", "charge"]
        );
        assert!(failure["trace"].as_str().unwrap().contains("in charge"));
        let groups = user.run("group billing.XQ -o jsonl").exits(0);
        assert_eq!(
            [groups.column("/key"), groups.column("/count")],
            [json!(["TimeoutError: no answer for order #"]), json!([2])]
        );
    });
}

#[test]
fn amqplib() {
    newest_broker(|vhost| {
        fill(vhost, "orders", &[], 0);
        produce(vhost, "amqplib.js", &[]);
        let ran = User::of(vhost).peek("orders --where .body.orderId==48213");
        assert_eq!(
            ran.column("/format"),
            json!([
                "json",
                "gzip > json",
                "zlib > json",
                "deflate > json",
                "brotli > json",
                "brotli > json"
            ])
        );
        assert_eq!(
            ran.rows()[0]["headers"],
            json!({"small": 5, "large": 1u64 << 40, "ratio": 1.5, "raw": {"base64": "/wA="}, "none": null})
        );
    });
}
