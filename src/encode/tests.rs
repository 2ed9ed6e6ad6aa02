use proptest::prelude::*;

use super::{edit, replay};
use crate::decode::failure::tests::message as dead_letter;
use crate::decode::{Compression, Lens, document};
use crate::message::{Decimal, Field, Message, Properties, TableBuilder};
use crate::query::{Context, Jq};

fn plain(body: &[u8]) -> Message {
    Message::new(b"", b"key", b"\0\0", body).unwrap()
}

fn replacing(message: &Message, from: &str, to: &str) -> Result<Option<Message>, String> {
    let lens = Lens::default();
    let text = edit::text(&lens.inspect(1, message));
    assert!(text.contains(from), "{text}");
    edit::from_text(&lens.inspect(1, message), &text.replace(from, to))
}

#[test]
fn a_body_goes_back_in_its_own_format_with_the_rest_untouched() {
    for (before, after) in [
        (
            &b"{ \"n\" : 77,\n \"p\":1.50, \"s\":\"\\u00e9\"}\n"[..],
            &b"{ \"n\" : 78,\n \"p\":1.50, \"s\":\"\\u00e9\"}\n"[..],
        ),
        (b"\xef\xbb\xbf[77]", b"\xef\xbb\xbf[78]"),
        (b"\xff\xfe7\x007\x00x\x00", b"\xff\xfe7\x008\x00x\x00"),
        (b"<a  n='77'/>", b"<a  n='78'/>"),
        (b"line 77\r\nend", b"line 78\r\nend"),
        (
            b"\x83\x01\x4d\xa1f\xca\x3f\xc0\0\0\xa1b\xc4\x01\xff",
            b"\x83\x01\x4e\xa1f\xca\x3f\xc0\0\0\xa1b\xc4\x01\xff",
        ),
        (b"\xa2\x61t\xc1\x18\x4d\x61b\x41\xff", b"\xa2\x61t\xc1\x18\x4e\x61b\x41\xff"),
        (b"\x93\x4d\xa1\xff\xd1\0\x01", b"\x93\x4e\xa1\xff\xd1\0\x01"),
        (
            b"\xa2\x61n\x18\x4d\x61u\x82\xf7\xfb\x3f\xf8\0\0\0\0\0\0",
            b"\xa2\x61n\x18\x4e\x61u\x82\xf7\xfb\x3f\xf8\0\0\0\0\0\0",
        ),
        (
            b"\xd9\xd9\xf7\xbf\x61n\x18\x4d\x61u\x9f\xf7\xff\xff",
            b"\xd9\xd9\xf7\xa2\x61n\x18\x4e\x61u\x9f\xf7\xff",
        ),
        (b"\x10\0\0\0\x12a\0\x4d\0\0\0\0\0\0\0\0", b"\x10\0\0\0\x12a\0\x4e\0\0\0\0\0\0\0\0"),
    ] {
        assert_eq!(replacing(&plain(before), "77", "78").unwrap().unwrap().body(), after);
        let packed = plain(&Compression::Zstd.compress(before, None).unwrap());
        assert_eq!(
            Compression::Zstd
                .expand(replacing(&packed, "77", "78").unwrap().unwrap().body())
                .unwrap(),
            after
        );
        assert_eq!(replacing(&packed, "77", "77"), Ok(None));
    }
}

#[test]
fn jq_leaves_the_numbers_that_it_did_not_touch_as_they_were() {
    let numbers =
        "[-0,-0.0,1.50,1E5,1e-7,0.10000000000000000001,123456789012345678901234567890,1e999]";
    let (lens, message) =
        (Lens::default(), plain(format!(r#"{{"n":1,"rest":{numbers}}}"#).as_bytes()));
    let (inspected, cancel) = (lens.inspect(1, &message), Default::default());
    let document =
        Jq::compile(".body.n = 2").unwrap().edit(&inspected, &mut Context::new(&cancel)).unwrap();
    let edited = edit::from_document(&inspected, &document.0).unwrap().unwrap();
    assert_eq!(str::from_utf8(edited.body()).unwrap(), format!(r#"{{"n":2,"rest":{numbers}}}"#));
}

#[test]
fn an_edit_of_a_few_members_gives_what_one_of_the_whole_document_would() {
    let (lens, cancel) = (Lens::default(), Default::default());
    let bodies = [
        r#"{ "a": 1, "l": [1, {"b": 2}],
"\u007a": "\u00e9" }"#,
        r#"{"\ud800":1}"#,
        "{}",
        "[1]",
        "text",
    ];
    let edits = [
        ".body.a = 2",
        ".body.new = .body.l[1] | .body.a += .size",
        ".body.l[.body.a].b |= . + 1",
        ".headers.h = .body.z",
        ".headers.h = .body",
        ".body.z //= 1 | del(.body.z)",
        ".body.a = (1, 2)",
        ".body[.routing_key] = 1",
        ".body |= keys",
        ".body.a = nan",
        ".body.a = empty",
        ".body[1] = 2",
    ];
    for (message, code) in bodies
        .map(|body| plain(body.as_bytes()))
        .iter()
        .flat_map(|message| edits.map(|code| (message, code)))
    {
        let inspected = lens.inspect(1, message);
        // A leading `. |` hides from qx which members it needs.
        let [part, whole] = [code.to_owned(), format!(". | {code}")].map(|code| {
            let document = Jq::compile(&code).unwrap().edit(&inspected, &mut Context::new(&cancel));
            let edited = edit::from_document(&inspected, &document.ok()?.0).ok()??;
            Some((edited.body().to_vec(), edited.encoded_properties().to_vec()))
        });
        assert_eq!(part, whole, "{code} on {message:?}");
    }
}

#[test]
fn headers_keep_their_types() {
    let with = |attempt| {
        let mut headers = TableBuilder::default();
        headers
            .push(b"attempt", attempt)
            .push(b"k\xff", Field::Decimal(Decimal { scale: 2, digits: 150 }))
            .push(b"raw", Field::Bytes(b"a"));
        Message::new(
            b"",
            b"",
            &Properties {
                headers: Some(headers.table()),
                correlation_id: Some(b"\xfe"),
                ..Properties::default()
            }
            .encode(),
            b"",
        )
        .unwrap()
    };
    for (typed, field) in
        [("78", Field::U8(78)), ("300", Field::I32(300)), ("\"x\"", Field::String(b"x"))]
    {
        assert_eq!(replacing(&with(Field::U8(77)), "77", typed), Ok(Some(with(field))));
    }
}

#[test]
fn an_edit_that_cannot_be_kept_says_why() {
    for (body, from, to, why) in [
        (&b"[77]"[..], "77", "7,", "not valid JSON"),
        (b"<a>77</a>", "77", "<b>", "not valid XML"),
        (b"\x91\x4d", "77", "99999999999999999999999", "too large"),
        (b"\x80\x04\x8c\x05hello\x94.", "---\n", "---\nbye", "can't write pickle"),
        (b"", "\"properties\": {}", r#""properties": {"prio": 1}"#, "no property named prio"),
        (b"", "\"properties\": {}", r#""properties": {"expiration": "soon"}"#, "milliseconds"),
        (b"", "--- body", "", "is missing"),
    ] {
        let problem = replacing(&plain(body), from, to).unwrap_err();
        assert!(problem.contains(why), "{problem}");
    }
}

#[test]
fn a_replay_is_the_message_as_it_was_first_sent() {
    let replayed = |dead: &Message| {
        let (lens, mut out) = (Lens::default(), Vec::new());
        let revived = replay::revived(&lens.inspect(1, dead)).unwrap();
        document::write_some(&mut out, &lens.inspect(1, &revived), |name| {
            ["routing_key", "properties", "headers", "body"].contains(&name)
        });
        String::from_utf8(out).unwrap()
    };
    let spring = [
        ("x-exception-message", "boom"),
        ("x-original-exchange", "shop"),
        ("x-original-routingKey", "order.paid"),
        ("tenant", "north"),
    ];
    assert_eq!(
        replayed(&dead_letter(&spring, &[("work", "rejected")], "", "1")),
        r#"{"routing_key":"order.paid","properties":{},"headers":{"tenant":"north","x-qx-replays":1},"body":1}"#
    );
    let envelope = r#"{"Queue":"work","RoutingKey":"k","Message":"{\"a\":1}","BasicProperties":{"Type":"Pay","AppId":"x","AppIdPresent":false,"Priority":0,"Headers":{"x-qx-replays":{"Type":8,"Value":2}}}}"#;
    assert_eq!(
        replayed(&dead_letter(&[], &[], "EasyNetQ.SystemMessages.Error", envelope)),
        r#"{"routing_key":"k","properties":{"type":"Pay"},"headers":{"x-qx-replays":3},"body":{"a":1}}"#
    );
    let kicks = [(
        "retry_info",
        r#"{"error":"boom","properties":{"content_type":"a/b","headers":{"x-death":[{"count":1}],"h":true}}}"#,
    )];
    assert_eq!(
        replayed(&dead_letter(&kicks, &[], "", "1")),
        r#"{"routing_key":"key","properties":{"content_type":"a/b"},"headers":{"h":true,"x-qx-replays":1},"body":1}"#
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn saving_without_a_change_changes_nothing(body in prop_oneof![any::<Vec<u8>>(), "[a\n{}\\[\\]1,\"]{0,12}".prop_map(Vec::from)], key: Vec<u8>, number: f32, crlf: bool) {
        let mut headers = TableBuilder::default();
        headers.push(&key, Field::F32(number)).push(&key, Field::String(&body));
        let (lens, message) = (Lens::default(), Message::new(b"", &key, &Properties { headers: Some(headers.table()), ..Properties::default() }.encode(), &body).unwrap());
        let text = edit::text(&lens.inspect(1, &message));
        let saved = if crlf && !text.contains('\r') { text.replace('\n', "\r\n") } else { text };
        prop_assert_eq!(edit::from_text(&lens.inspect(1, &message), &format!("# a note\n{saved}")), Ok(None));
    }
}

#[test]
fn a_lists_items_are_followed_when_others_come_and_go() {
    let follow = super::trees::continuations;
    assert_eq!(follow(&["1.5", "7", "[1, 2]"], &["7", "[1,2]", "8"]), [Some(1), Some(2), None]);
    assert_eq!(follow(&["1.5", "7"], &["2", "7"]), [Some(0), Some(1)]);
    assert_eq!(follow(&["1.5", "7"], &["2"]), [None]);
}

#[test]
fn a_header_that_overflows_a_float_is_refused() {
    assert!(super::compose::headers(&["f:=1e999".into()]).is_err());
}
