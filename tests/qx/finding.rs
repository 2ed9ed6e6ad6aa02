//! Filters, columns, groups and searches, from the shell.

use std::fs;

use rig::{Draft, each_broker, newest_broker};
use serde_json::json;

use crate::user::{User, drain, failed, fill, list, quorum};

#[test]
fn a_filter_says_what_it_covered() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 0);
        client.publish((0..3000).map(|n| failed("q", n)));
        let user = User::of(vhost);
        assert_eq!(
            user.peek("q --grep 2345")
                .says("0 match among the 100 read")
                .says("-n all scans it")
                .out,
            ""
        );
        let whole = user.peek("q -n all --grep 2345").says("1 match among the 3,000");
        assert_eq!((whole.numbers(), whole.column("/position")), (vec![2345], json!([2346])));
        assert_eq!(user.peek("q --grep stock --where .body.n<6 --regex [35]").numbers(), [3, 5]);
        assert_eq!(user.peek("q --grep STOCK").out, "");
        assert!(drain(&mut client, "q") == list(0..3000));
    });
}

#[test]
fn bad_expressions_and_bodies_are_pointed_at_counted_or_stopped() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &quorum(Some(50)), 2);
        client.publish([Draft::new("q", "text"), Draft::new("q", b"\x1f\x8b\x08\0broken")]);
        let user = User::of(vhost);
        user.run("peek q --where .body|nope")
            .exits(2)
            .says("no such filter: nope")
            .says("          ^^^^");
        user.run("peek q --regex a(").exits(2).says("unclosed group");
        user.run("peek q --grep=").exits(2).says("can't be empty");
        let ran = user
            .peek("q --where .body.n==1")
            .says("failed on 2 messages; first #3")
            .says("Could not decode 1 message; first #4: the gzip");
        assert_eq!(ran.numbers(), [1]);
        user.run("peek q --where last(repeat(1))").exits(1).says("loops or recurses");
        assert_eq!(client.counts("q"), (4, 0));
    });
}

#[test]
fn columns_sorting_and_saved_views() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "a.dlq", &[], 0);
        client.publish(
            (8..12)
                .map(|n| failed("a.dlq", n))
                .chain([Draft::new("a.dlq", "<o><id>=1+1</id></o>")]),
        );
        let user = User::of(vhost);
        let ran = user.peek(r"a.dlq --column ms=~after.(\d+) --column id=.body.o.id --sort -ms");
        assert_eq!(
            [ran.column("/columns/ms"), ran.column("/columns/id")],
            [json!(["10", "8", null, null, null]), json!([null, null, null, null, "=1+1"])]
        );
        assert!(user.run("peek a.dlq --column id=.body.o.id -o csv").out.ends_with(",'=1+1\n"));

        fs::write(
            user.path("config.toml"),
            "[views.'*.dlq']\ncolumns = ['n=.body.n']\nfilter = 'stock'\nsort = '-n'",
        )
        .unwrap();
        assert_eq!(user.peek("a.dlq --view").column("/columns/n"), json!([11, 9]));
        assert_eq!(user.peek("a.dlq").rows().len(), 5);
        let table = user.run("peek a.dlq --view").out;
        assert!(table.starts_with("#  TIME        ORIGIN   ERROR                    SIZE  N   BODY\n4  2023-11-14  billing  item 11 is out"), "{table}");
    });
}

#[test]
fn groups_cover_the_whole_queue() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 0);
        client.publish((0..301).chain([7]).chain([8; 2]).map(|n| failed("q", n)));
        let user = User::of(vhost);
        let group = |by: &str| user.run(&format!("group q {by} -o jsonl")).exits(0);
        let first = json!({"key": "timed out after # ms", "count": 153, "share": 153.0 / 304.0, "first_seen": "2023-11-14T22:13:20Z", "last_seen": "2023-11-14T22:18:20Z"});
        assert_eq!((&group("").rows()[0], group("").column("/count")), (&first, json!([153, 151])));
        assert_eq!(group("--by origin").column("/key"), json!(["billing"]));
        assert_eq!(group("--by type").column("/key"), json!([null]));
        assert_eq!(group("--by duplicate").column("/count"), json!([3, 2]));
        assert_eq!(group("--by .body.n>9 --grep stock").column("/count"), json!([145, 6]));
        assert!(user.run("group q").out.contains("153    50%"));
    });
}

#[test]
fn a_search_lists_the_queues_that_it_skipped() {
    each_broker(|vhost| {
        for n in 0..20 {
            fill(
                vhost,
                &format!("shop.{n:02}"),
                &if n % 5 == 0 { quorum(Some(9)) } else { vec![] },
                n * 10,
            );
        }
        let mut app = fill(vhost, "other", &[], 200);
        let user = User::of(vhost);
        let ran = user
            .run("search shop.* --where .body.n==165 -o jsonl")
            .exits(0)
            .says("3 match; read 1,900 in 20 queues");
        assert_eq!(ran.column("/queue"), json!(["shop.17", "shop.18", "shop.19"]));

        fill(vhost, "shop.unsafe", &quorum(Some(0)), 200);
        app.consume("shop.18", 1, false);
        let ran = user
            .run("search shop.* --grep 165 -o jsonl")
            .exits(4)
            .says("Skipped shop.18: it has 1 consumer")
            .says("Skipped shop.unsafe");
        assert_eq!(ran.column("/queue"), json!(["shop.17", "shop.19"]));
        user.run("search nothing.* --grep 1").exits(1).says("no queue matches");
    });
}

#[test]
fn protobuf_is_edited_only_if_the_schema_has_every_field_at_any_depth() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 0), User::of(vhost));
        let proto = r#"syntax = "proto3"; import "google/protobuf/any.proto";
            message C { string name = 1; }
            message Order { int64 id = 1; C one = 2; repeated C many = 3; map<string, C> by_key = 4; google.protobuf.Any any = 5; }"#;
        fs::write(user.path("shop.proto"), proto).unwrap();
        user.configure("[[protobuf]]\nqueues = 'q'\nfiles = ['shop.proto']\nmessage = 'Order'");
        let sized = |key: u8, bytes: &[u8]| [&[key, bytes.len() as u8], bytes].concat();
        for (customer, is_whole) in [(&b"\x0a\x01a"[..], true), (b"\x0a\x01a\x12\x01b", false)] {
            for field in [
                sized(0x12, customer),
                sized(0x1a, customer),
                sized(0x22, &[sized(0x0a, b"k"), sized(0x12, customer)].concat()),
                sized(0x2a, &[sized(0x0a, b"t/C"), sized(0x12, customer)].concat()),
            ] {
                let order = |id| [&[0x08, id], &field[..]].concat();
                client.publish([Draft::new("q", order(1))]);
                let edit = user.run("edit q --jq .body.id=2 --yes");
                assert_eq!(edit.err.contains("all of its fields"), !is_whole, "{}", edit.err);
                assert_eq!(client.drain("q")[0].body, order(if is_whole { 2 } else { 1 }));
            }
        }
    });
}

#[test]
fn the_config_adds_protobuf_schemas_and_failure_conventions() {
    newest_broker(|vhost| {
        fill(vhost, "q", &[], 0).publish([Draft::new("q", b"\x08\x07\x12\x02DE")
            .header("oops", "no stock")
            .header("from", "picking")]);
        let user = User::of(vhost);
        assert_eq!(user.peek("q").column("/body"), json!([{"1": 7, "2": "DE"}]));
        let config = "[[protobuf]]\nqueues = 'q*'\nfiles = ['FILE']\nmessage = 'Order'\n[[failures]]\nname = 'Ours'\nwhen = 'header:oops'\nerror = 'header:oops'\norigin = 'header:from'";
        let proto = user.path("shop.proto");
        fs::write(&proto, "syntax = \"proto3\";\npackage shop;\nmessage Order { int64 id = 1; string country = 2; }").unwrap();
        let set = protox::compile([&proto], [user.path("")]).unwrap();
        fs::write(user.path("shop.pb"), prost_reflect::prost::Message::encode_to_vec(&set))
            .unwrap();
        for file in ["shop.pb", "shop.proto"] {
            fs::write(user.path("config.toml"), config.replace("FILE", file)).unwrap();
            let row = &user.peek("q").rows()[0];
            assert_eq!(
                json!([row["body"], row["failure"]["error"], row["failure"]["origin"]]),
                json!([{"id": 7, "country": "DE"}, "no stock", "picking"])
            );
        }
        fs::write(&proto, "\nmessage {").unwrap();
        user.run("peek q").exits(2).says("shop.proto:2");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_search_behind_a_stalled_pipe_has_one_memory_budget() {
    rig::newest_broker(|vhost| {
        let (mut client, user) = (vhost.client(), User::of(vhost));
        for index in 0..90 {
            let queue = format!("q{index:02}");
            client.declare(&queue, &[]);
            client.publish(crate::user::padded(&queue, 20, 100_000));
        }
        let log_path = user.path("log");
        let line = format!("search * -o jsonl --log-file {}", log_path.display());
        let mut child = user.command(&line).spawn().unwrap();
        rig::eventually("the search reaches the last queue", || {
            std::fs::read_to_string(&log_path).ok()?.contains("/q89").then_some(())
        });
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let descriptor_count =
            std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().count();
        let output = std::io::BufReader::new(child.stdout.take().unwrap());
        assert_eq!(std::io::BufRead::lines(output).count(), 1800);
        assert!(child.wait().unwrap().success());
        let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
        let resident_kib: u64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
        assert!(resident_kib < 130 << 10, "{resident_kib} KiB for 180 MB of matches");
        assert!(descriptor_count < 60, "{descriptor_count} file descriptors");
    });
}
