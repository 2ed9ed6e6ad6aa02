//! Mutates a parser's valid inputs, and keeps each that makes it answer in a new way.
//! As a test it is short and the same every time; `scripts/fuzz` runs it for minutes.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rig::Dice;

const QUICK_RUNS: u64 = 1500;
const LONGEST_INPUT: usize = 8 << 10;
const TOO_SLOW: Duration = Duration::from_secs(20);
const TELLING: [&[u8]; 14] = [
    b"\0",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\x80",
    b"\xce",
    b"\"",
    b"\\u",
    b"{\"a\":[",
    b"%",
    b"@",
    b"[::",
    b"\r\n",
    b"\xef\xbb\xbf",
    b"99999999999999999999e999",
];

/// `parse` asserts what must hold, and describes what it made of the input.
pub fn run(name: &str, seeds: &[&[u8]], parse: impl Fn(&[u8]) -> String) {
    let budget = std::env::var("QX_FUZZ_SECONDS")
        .ok()
        .map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (mut corpus, mut answers): (Vec<_>, _) =
        (seeds.iter().map(|seed| seed.to_vec()).collect(), HashSet::new());
    let (mut dice, started, mut runs) = (Dice(5672), cpu_time(), 0);
    while budget.map_or(runs < QUICK_RUNS, |budget| cpu_time() - started < budget) {
        let from = if dice.below(4) == 0 { seeds.len() } else { corpus.len() };
        let mut input = dice.pick(&corpus[..from]);
        (0..=dice.below(3)).for_each(|_| mutate(&mut input, &corpus, &mut dice));
        let before = cpu_time();
        let answer = catch_unwind(AssertUnwindSafe(|| parse(&input)))
            .ok()
            .filter(|_| cpu_time() - before < TOO_SLOW);
        let answer = answer.unwrap_or_else(|| {
            panic!("{name} fails, or is slow, on b\"{}\"", input.escape_ascii())
        });
        let mut shape: Vec<_> =
            answer.bytes().filter(|byte| !byte.is_ascii_digit()).take(200).collect();
        shape.dedup();
        if corpus.len() < 20_000 && answers.insert(shape) {
            corpus.push(input);
        }
        runs += 1;
    }
    assert!(answers.len() > 2, "the mutations never get far into {name}");
    println!(
        "{name}: {runs} inputs in {} s of CPU, {} kept",
        (cpu_time() - started).as_secs(),
        answers.len()
    );
}

/// This thread's, so that a busy machine shortens no run and fails no input.
fn cpu_time() -> Duration {
    cpu_time::ThreadTime::now().as_duration()
}

fn mutate(input: &mut Vec<u8>, corpus: &[Vec<u8>], dice: &mut Dice) {
    let span = |bytes: &[u8], dice: &mut Dice| {
        let start = dice.below(bytes.len() as u64 + 1) as usize;
        start..(start + dice.pick(&[1, 1, 2, 4, 16, 200])).min(bytes.len())
    };
    let (place, other) = (span(input, dice), &corpus[dice.below(corpus.len() as u64) as usize]);
    let (place, new) = match dice.below(7) {
        0 => (place.clone(), place.map(|_| dice.below(256) as u8).collect()),
        1 => (
            place.clone(),
            input[place].iter().map(|byte| byte.wrapping_add(dice.pick(&[1, 255, 128]))).collect(),
        ),
        2 => (place, Vec::new()),
        3 => (place, dice.pick(&TELLING).into()),
        4 => (place.start..place.start, dice.pick(&TELLING).into()),
        5 => (place.clone(), input[place].repeat(dice.pick(&[2, 3, 600]))),
        _ => (place, other[span(other, dice)].into()),
    };
    input.splice(place, new);
    input.truncate(LONGEST_INPUT);
}

/// Properties with every kind of header.
pub fn properties() -> Vec<u8> {
    use rig::{Draft, Value, table};
    let death = table(&[
        ("queue", "q".into()),
        ("count", 2.into()),
        ("time", Value::tagged(b'T', &[0, 0, 0, 0, 96, 0, 0, 0])),
        ("routing-keys", Value::Array(vec!["k".into()])),
    ]);
    let draft = Draft::new("k", "")
        .header("x-death", Value::Array(vec![death]))
        .header("x-exception-message", "no 7")
        .header("b", Value::sized(b'x', b"\xff"));
    let sized =
        [(b't', 1), (b'b', 1), (b's', 2), (b'i', 4), (b'f', 4), (b'd', 8), (b'D', 5), (b'V', 0)];
    let draft = sized
        .into_iter()
        .fold(draft, |draft, (tag, size)| draft.header([tag], Value::tagged(tag, &vec![1; size])));
    draft
        .property("content_type", "application/json")
        .property("expiration", "60")
        .priority(3)
        .timestamp(1 << 31)
        .encoded_properties()
}

#[test]
fn fuzzed_properties() {
    use crate::archive::export::{read_line, write_line};
    use crate::decode::{Lens, document};
    run("properties", &[&properties(), b"\0\0"], |input| {
        let (message, lens) =
            (crate::message::Message::new(b"x", b"k", input, b"{}").unwrap(), Lens::default());
        let (mut shown, mut exported) = (Vec::new(), Vec::new());
        document::write(&mut shown, &lens.inspect(1, &message));
        serde_json::from_slice::<serde::de::IgnoredAny>(&shown).unwrap();
        write_line(&mut exported, "q", &message);
        let (_, imported) = read_line(str::from_utf8(&exported).unwrap().trim_end()).unwrap();
        assert!(imported == message && imported.fingerprint() == message.fingerprint());
        _ = crate::encode::replay::revived(&lens.inspect(1, &message));
        message.headers().entries().map(|entry| entry.value.type_name()).collect()
    });
}

#[test]
fn fuzzed_import_files() {
    let management = br#"[{"payload_bytes":2,"redelivered":false,"exchange":"x","routing_key":"k","message_count":0,"properties":{"delivery_mode":2,"timestamp":5,"headers":{"a":[1,{"b":1.5}]}},"payload":"e30=","payload_encoding":"base64"}]"#;
    let rabtap = br#"{"Headers":{"d":{"Scale":2,"Value":150}},"ContentType":"","DeliveryMode":2,"Timestamp":"2020-01-02T03:04:05Z","Exchange":"x","RoutingKey":"k","Body":"e30="}"#;
    let (seeds, folder) = (
        [
            include_bytes!("../tests/fixtures/export-v1.jsonl"),
            &include_bytes!("../tests/fixtures/journal-v1.jsonl")[..],
            management,
            rabtap,
        ],
        tempfile::tempdir().unwrap(),
    );
    run("import files", &seeds, |input| {
        let path = folder.path().join("file");
        std::fs::write(&path, input).unwrap();
        let read = crate::archive::import::open(&path)
            .and_then(|stored| stored.messages.collect::<Result<Vec<_>, _>>());
        let definitions = crate::ops::definitions::Definitions::read(&path, "/").is_ok();
        format!("{definitions} {:?}", read.map_err(|error| error.to_string()))
            .replace(path.to_str().unwrap(), "")
    });
}

#[test]
fn fuzzed_urls() {
    use crate::config::Profile;
    let seeds: [&[u8]; 3] = [
        b"amqps://me:p%40ss#@[::1]:5671,b/%2Fshop?heartbeat=5",
        b"https://me:pw@mq.example:15671/mq/#/queues/%2F/q",
        b"host:1",
    ];
    run("URLs", &seeds, |input| {
        let url = String::from_utf8_lossy(input).into_owned();
        let profile = Profile {
            management_url: if url.starts_with("http") { url.clone() } else { String::new() },
            url,
            ..Profile::default()
        };
        let (Ok(endpoint), stripped) =
            (profile.endpoint(), profile.clone().without_passwords().endpoint())
        else {
            return format!("{:?}", profile.endpoint().err());
        };
        let stripped = stripped.unwrap();
        assert!(
            stripped.password != crate::config::Password::Given
                && stripped.address() == endpoint.address()
        );
        format!(
            "{} {:?} {}",
            endpoint.nodes().count().min(3),
            endpoint.management().map(|api| api.address()),
            endpoint.vhost
        )
    });
}

#[test]
fn fuzzed_protobuf() {
    use crate::decode::{Lens, document};
    let lens = Lens { recipe: "protobuf".parse().unwrap(), ..Lens::default() };
    let seed = b"\x08\x96\x01\x12\x05hello\x1a\x07\x08\x01\x12\x03\x08\xff\x01\x21\0\0\0\0\0\0\xf8\x3f\x2d\x01\0\0\0\x33\x08\x01\x34";
    run("schemaless Protobuf", &[seed, &seed[..19]], |input| {
        let (message, mut shown) =
            (crate::message::Message::new(b"", b"k", b"\0\0", input).unwrap(), Vec::new());
        let inspected = lens.inspect(1, &message);
        document::write(&mut shown, &inspected);
        serde_json::from_slice::<serde::de::IgnoredAny>(&shown).unwrap();
        document::write(&mut shown, &Lens::default().inspect(1, &message));
        inspected.problem_so_far().map_or_else(
            || {
                inspected
                    .body()
                    .bytes()
                    .iter()
                    .map(|&byte| char::from(byte))
                    .filter(|c| "{}[]:".contains(*c))
                    .collect()
            },
            String::from,
        )
    });
}
