//! Whatever the broker delivers can be read.

use rig::{Draft, Value, each_broker, table};
use serde_json::json;

use crate::user::{User, fill};

pub fn every_header_type(key: &str) -> Draft {
    let tagged = Value::tagged;
    Draft::new(key, "")
        .header("bool", Value::Bool(true))
        .header("i8", tagged(b'b', &[0xff]))
        .header("u8", tagged(b'B', &[0xff]))
        .header("i16", tagged(b's', &[0xff; 2]))
        .header("u16", tagged(b'u', &[0xff; 2]))
        .header("i32", tagged(b'I', &[0xff; 4]))
        .header("u32", tagged(b'i', &[0xff; 4]))
        .header("i64", i64::MIN)
        .header("f32", tagged(b'f', &0.1f32.to_be_bytes()))
        .header("f64", tagged(b'd', &1.5f64.to_be_bytes()))
        .header("decimal", tagged(b'D', &[2, 0, 0, 0, 150]))
        .header("text", "é\n")
        .header("not text", Value::sized(b'S', b"\xff"))
        .header("bytes", Value::sized(b'x', b"abc"))
        .header("time", tagged(b'T', &1_700_000_000u64.to_be_bytes()))
        .header("null", tagged(b'V', &[]))
        .header("nested", Value::Array(vec![table(&[("k", 1.into())])]))
}

#[test]
fn every_header_type_is_shown_as_sent() {
    each_broker(|vhost| {
        fill(vhost, "q", &[], 0).publish([every_header_type("q")]);
        let ran = User::of(vhost).peek("q");
        let expected = json!({
            "bool": true, "i8": -1, "u8": 255, "i16": -1, "u16": 65535, "i32": -1, "u32": u32::MAX,
            "i64": i64::MIN, "f32": 0.1, "f64": 1.5, "decimal": 1.5, "text": "é\n",
            "not text": {"base64": "/w=="}, "bytes": {"base64": "YWJj"}, "time": 1_700_000_000,
            "null": null, "nested": [{"k": 1}],
        });
        assert_eq!(ran.rows()[0]["headers"], expected);
        assert!(ran.out.contains(r#""decimal":1.50"#));
    });
}

#[test]
fn binary_names_odd_timestamps_and_extreme_sizes_are_read_by_both_ways() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 0);
        client.declare_exchange("events", "fanout");
        client.bind("q", "events", "");
        let (long_header, large_body) = ("h".repeat(130_000), "b".repeat(16 << 20));
        let drafts = [
            Draft::new(b"\xff\xfe", b"\0\xff")
                .property("correlation_id", b"\x80\0")
                .header(b"k\xff", 1),
            Draft::new("ms", "").timestamp(1_700_000_000_123),
            Draft::new("max", "[1.10, 1e999]").timestamp(u64::MAX),
            Draft::new("large", &large_body).header("long", long_header.as_str()),
        ];
        client.publish(drafts.clone().map(|draft| draft.via("events")));

        let user = User::of(vhost);
        for line in ["q", "q --no-management"] {
            let out = user.peek(line).out;
            assert!(out.contains(r#""body":[1.10, 1e999]"#));
            let rows: Vec<serde_json::Value> = out
                .replace("1e999", "0")
                .lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect();
            let first = json!([
                rows[0]["routing_key"],
                rows[0]["properties"]["correlation_id"],
                rows[0]["headers"],
                rows[0]["body"],
                rows[0]["format"]
            ]);
            assert_eq!(
                first,
                json!([{"base64": "//4="}, {"base64": "gAA="}, {"k\\xff": 1}, "AP8=", "binary"])
            );
            assert_eq!(
                json!([rows[1]["properties"]["timestamp"], rows[1]["size"], rows[1]["body"]]),
                json!([1_700_000_000_123u64, 0, ""])
            );
            assert_eq!(rows[2]["properties"]["timestamp"], u64::MAX);
            assert!(rows[3]["body"] == large_body && rows[3]["headers"]["long"] == long_header);
        }
        assert!(user.run("peek q").exits(0).out.contains("2023-11-14"));
        for (left, sent) in client.drain("q").iter().zip(drafts) {
            assert!(left.body == sent.body && left.properties == sent.encoded_properties());
        }
    });
}

#[test]
fn dead_letter_headers_past_the_frame_size_are_read() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "dead", &[], 0);
        client.declare(
            "work",
            &[("x-dead-letter-exchange", "".into()), ("x-dead-letter-routing-key", "dead".into())],
        );
        client
            .publish([Draft::new("work", "x").header("h", "h".repeat((128 << 10) - 40).as_str())]);
        client.get("work", false);
        client.nack_all(false);
        crate::user::wait_until_back(&mut client, "dead", 1);
        assert_eq!(
            User::of(vhost).peek("dead").rows()[0]["headers"]["x-death"][0]["queue"],
            "work"
        );
    });
}
