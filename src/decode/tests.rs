use std::io::Write;

use proptest::prelude::*;

use super::*;
use crate::message::{Field, Message, Properties, TableBuilder};

const ORDER: &str = r#"{"orderId":48213,"note":"gift wrap, gift wrap, gift wrap"}"#;

fn labelled(content_type: &str, encoding: &str, body: &[u8]) -> Message {
    let label = |text: &'_ str| (!text.is_empty()).then(|| text.as_bytes().to_vec());
    let (content_type, encoding) = (label(content_type), label(encoding));
    let properties = Properties {
        content_type: content_type.as_deref(),
        content_encoding: encoding.as_deref(),
        ..Properties::default()
    };
    Message::new(b"", b"", &properties.encode(), body).unwrap()
}

/// The chain, the document's body, and the problem.
fn seen_through(lens: &Lens, message: &Message) -> (String, String, String) {
    let (message, mut body) = (lens.inspect(1, message), Vec::new());
    document::write_body(&mut body, &message);
    (
        message.body().chain().into(),
        String::from_utf8(body).unwrap(),
        message.body().problem.clone().unwrap_or_default(),
    )
}

fn decoded(content_type: &str, encoding: &str, body: &[u8]) -> (String, String, String) {
    seen_through(&Lens::default(), &labelled(content_type, encoding, body))
}

fn clean(chain: &str, body: &str) -> (String, String, String) {
    (chain.into(), body.into(), String::new())
}

#[test]
fn every_compression_is_found_whatever_its_label_says() {
    for compression in
        Compression::ALL.into_iter().filter(|compression| *compression != Compression::Zip)
    {
        let packed = compression.compress(ORDER.as_bytes(), None).unwrap();
        for label in ["", compression.name(), "gzip", "binary", "gzip, UTF-8", "utf-8"] {
            assert_eq!(
                decoded("application/json", label, &packed),
                clean(&format!("{} > json", compression.name()), ORDER),
                "{label:?}"
            );
        }
    }
    assert_eq!(decoded("", "gzip", ORDER.as_bytes()), clean("json", ORDER));
}

#[test]
fn a_header_can_name_the_compression() {
    let mut headers = TableBuilder::default();
    headers.push(b"compression", Field::String(b"application/x-brotli"));
    let properties =
        Properties { headers: Some(headers.table()), ..Properties::default() }.encode();
    let message = Message::new(
        b"",
        b"",
        &properties,
        &Compression::Brotli.compress(b"\x91\x07", None).unwrap(),
    )
    .unwrap();
    assert_eq!(seen_through(&Lens::default(), &message), clean("brotli > msgpack", "[7]"));
}

#[test]
fn formats_and_charsets_are_read_with_a_label_or_without() {
    for (content_type, body, chain, json) in [
        (
            "application/x-msgpack",
            &b"\x82\xa1z\xcf\xff\xff\xff\xff\xff\xff\xff\xff\x01\xc4\x01\xff"[..],
            "msgpack",
            r#"{"z":18446744073709551615,"1":{"base64":"/w=="}}"#,
        ),
        (
            "application/cbor",
            b"\xa2\x61z\xc1\x01\x61a\x82\xf9\x3e\x00\xf6",
            "cbor",
            r#"{"z":1,"a":[1.5,null]}"#,
        ),
        ("application/bson", b"\x0c\0\0\0\x10a\0\x07\0\0\0\0", "bson", r#"{"a":7}"#),
        (
            "application/x-protobuf",
            b"\x08\x96\x01\x12\x02hi\x1a\x02\x08\x01",
            "protobuf",
            r#"{"1":150,"2":"hi","3":{"1":1}}"#,
        ),
        (
            "application/xml",
            b"<a n='1'>x&amp;<b/></a>",
            "xml",
            r##"{"a":{"@n":"1","#text":"x&","b":""}}"##,
        ),
        ("application/json", b"\xef\xbb\xbf[1.50]", "json", "[1.50]"),
        ("application/json", b"\xff\xfe[\x001\x00]\x00", "utf-16le > json", "[1]"),
        (
            "application/x-python-serialize",
            b"\x80\x04\x8c\x0border-48213\x94.",
            "pickle",
            r#""order-48213""#,
        ),
        (
            "application/x-java-serialized-object",
            b"\xac\xed\0\x05\x74\0\x05hello",
            "java",
            r#""hello""#,
        ),
    ] {
        assert_eq!(decoded(content_type, "", body), clean(chain, json));
        assert_eq!(decoded("", "", body), clean(chain, json));
    }
    assert_eq!(
        decoded("text/plain; charset=ISO-8859-1", "", b"caf\xe9"),
        clean("windows-1252 > text", "\"café\"")
    );
    assert_eq!(decoded("", "Shift_JIS", b"\x92\x8d"), clean("shift_jis > text", "\"注\""));
    assert_eq!(decoded("application/x-yaml", "utf-8", b"a: 1"), clean("yaml", "\"a: 1\""));
}

#[test]
fn the_user_has_the_last_word() {
    let by = |recipe: Recipe, body: &[u8]| {
        seen_through(&Lens { recipe, ..Lens::default() }, &labelled("", "", body))
    };
    assert_eq!(by("cbor".parse().unwrap(), b"\x81\x07"), clean("cbor", "[7]"));
    assert_eq!(by("binary".parse().unwrap(), b"[]"), clean("binary", "\"W10=\""));
    assert_eq!(
        by("latin1 > text".parse().unwrap(), b"\xe9"),
        clean("windows-1252 > text", "\"é\"")
    );
    assert_eq!(
        by(Recipe { nested_json: true, ..Recipe::default() }, br#"{"a":"{\"b\":1.0}","c":"1"}"#),
        clean("json", r#"{"a":{"b":1.0},"c":"1"}"#)
    );
}

#[test]
fn what_is_malformed_too_deep_or_too_large_says_why() {
    let mut bomb = zstd::Encoder::new(Vec::new(), 1).unwrap();
    (0..=MAX_EXPANDED >> 20).for_each(|_| bomb.write_all(&[0; 1 << 20]).unwrap());
    let entities = r#"<!DOCTYPE a [<!ENTITY x SYSTEM "file:///etc/passwd">]><a>&x;</a>"#;
    assert_eq!(decoded("", "", entities.as_bytes()), clean("xml", r#"{"a":"&x;"}"#));
    for (content_type, body, why) in [
        ("application/json", b"{\"a\":".to_vec(), "not valid json: EOF"),
        ("application/xml", b"<a><b>".to_vec(), "never closed"),
        ("", b"\x1f\x8b\x08\0broken".to_vec(), "the gzip data is damaged"),
        ("", bomb.finish().unwrap(), "expands past 64 MiB"),
        ("", [b"[".repeat(100_000), b"]".repeat(100_000)].concat(), "nested deeper than 100"),
        ("", b"<a>".repeat(100_000), "nested deeper than 100"),
        ("application/msgpack", b"\x91".repeat(100_000), "nested deeper than 100"),
        ("application/cbor", b"\x81".repeat(100_000), "nested deeper than 100"),
        ("application/msgpack", b"\xdd\xff\xff\xff\xff".to_vec(), "not valid msgpack"),
    ] {
        let (.., problem) = decoded(content_type, "", &body);
        assert!(problem.contains(why), "{why}: {problem:?}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_bytes_upset_a_decoder(
        start in prop::sample::select(vec![&b""[..], b"\x1f\x8b\x08", b"\x78\x9c", b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"PK\x03\x04", b"\x92", b"\xbf", b"<a ", b"{\"", b"\x0a", b"\x10\0\0\0"]),
        rest in prop_oneof![any::<Vec<u8>>(), prop::collection::vec(0u8..20, 0..40), "[<>/a=\"&;\\[\\]{}:,1\\\\ ]{0,30}".prop_map(Vec::from)],
    ) {
        let message = labelled("", "", &[start, &rest].concat());
        let formats = Format::ALL.map(|format| Recipe { format: Some(format), ..Recipe::default() });
        let compressions = Compression::ALL.map(|compression| Recipe { compressions: vec![compression], ..Recipe::default() });
        for recipe in formats.into_iter().chain(compressions).chain([Recipe { nested_json: true, ..Recipe::default() }]) {
            let (_, body, _) = seen_through(&Lens { recipe, ..Lens::default() }, &message);
            prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&body).is_ok(), "{body}");
        }
    }

    #[test]
    fn any_body_survives_each_compression(body: Vec<u8>, compression in prop::sample::select(&Compression::ALL[..9])) {
        prop_assert_eq!(compression.expand(&compression.compress(&body, None).unwrap()).unwrap(), body);
    }

    #[test]
    fn the_quick_way_to_a_bodys_text_agrees_with_decoding(body in "(?s).{0,40}|[a-z{}\\[\\]\" :0-9]{0,30}") {
        let (lens, message) = (Lens::default(), labelled("", "", body.as_bytes()));
        let message = lens.inspect(1, &message);
        let text = body.strip_prefix('\u{feff}').unwrap_or(&body).as_bytes();
prop_assert!(!message.is_plain_text() || message.body().bytes() == text);
    }
}
