//! Reads messages from an export, a journal file, or what another tool saved.

mod peers;
mod records;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use rayon::prelude::*;

use super::{at, export, journal};
use crate::decode::Compression;
use crate::decode::json::{Json, member};
use crate::message::Message;
use records::Records;

pub struct Stored {
    /// The queue that the first message was saved from, if the file says.
    pub queue: Option<String>,
    pub messages: Box<dyn Iterator<Item = io::Result<Message>> + Send>,
}

/// `-` is stdin.
pub fn open(path: &Path) -> io::Result<Stored> {
    if path.is_dir() || peers::is_one_of_a_folder(path) {
        let files = if path.is_dir() {
            peers::list_folder(path).map_err(at(path))?
        } else {
            vec![path.into()]
        };
        return Ok(Stored {
            queue: None,
            messages: Box::new(files.into_iter().map(|file| peers::read_file(&file))),
        });
    }
    let input: Box<dyn Read + Send> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(at(path))?)
    };
    let text = super::as_utf8(decompressed(input).map_err(at(path))?);
    let (mut records, name) =
        (Records::new(BufReader::with_capacity(256 << 10, text)), path.to_owned());
    let mut read = std::iter::from_fn(move || read_batch(&mut records))
        .flatten()
        .map(move |read| read.map_err(at(&name)));
    let (queue, first) = read.next().transpose()?.unzip();
    let rest = read.map(|read| read.map(|(_, message)| message));
    Ok(Stored {
        queue: queue.filter(|queue| !queue.is_empty()),
        messages: Box::new(first.map(Ok).into_iter().chain(rest)),
    })
}

/// Cuts off enough records to share among the cores, and reads them on all. `None` at the end.
fn read_batch(records: &mut Records<impl BufRead>) -> Option<Vec<io::Result<(String, Message)>>> {
    const BYTES: usize = 4 << 20;
    const MOST: usize = 2000;
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BYTES
        && batch.len() < MOST
        && let Some(cut) = records.next_record().transpose()
    {
        bytes += cut.as_ref().map_or(BYTES, |(_, record)| record.len());
        batch.push(cut);
    }
    let read = |(line, record)| {
        read_record(record).map_err(|problem| {
            io::Error::new(io::ErrorKind::InvalidData, format!("line {line}: {problem}"))
        })
    };
    (!batch.is_empty())
        .then(|| batch.into_par_iter().filter_map(|cut| cut.and_then(read).transpose()).collect())
}

fn decompressed(input: Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>> {
    let mut input = BufReader::with_capacity(256 << 10, input);
    Ok(match Compression::of_magic(input.fill_buf()?) {
        Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(input)?),
        Some(Compression::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Some(Compression::Xz) => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
        _ => Box::new(input),
    })
}

/// `None` for a journal's lines that are not messages.
fn read_record(record: Vec<u8>) -> Result<Option<(String, Message)>, String> {
    let json = String::from_utf8(record).map_err(|_| "it is not UTF-8")?;
    Json::check(&json).map_err(|error| {
        format!("it is not valid JSON: {}", error.to_string().replace("line 1 column", "column"))
    })?;
    let has = |name| member(&json, name).is_some();
    let message = match () {
        () if has(export::VERSION_KEY) => return export::read_line(&json).map(Some),
        () if has("payload") && has("payload_encoding") => peers::management(&json)?,
        () if has("Body") && has("RoutingKey") => peers::rabtap(&json, None)?,
        () if has("body") && has("format") => return Err("it is from `qx peek`, which shows bodies decoded and headers without their types; use `qx export`".into()),
        () => match journal::read_line(&json).ok_or("it is not a message from qx export, rabtap or the management API")? {
            Some(message) => message,
            None => return Ok(None),
        },
    };
    Ok(Some((String::new(), message)))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;
    use crate::message::Field;

    const VERSION_1: &str = include_str!("../../../tests/fixtures/export-v1.jsonl");

    fn read(files: &[(&str, &[u8])], name: &str) -> Result<Vec<Message>, String> {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        open(&folder.path().join(name))
            .and_then(|stored| stored.messages.collect())
            .map_err(|error| error.to_string())
    }

    fn read_one(bytes: impl AsRef<[u8]>) -> Result<Vec<Message>, String> {
        read(&[("file", bytes.as_ref())], "file")
    }

    #[test]
    fn version_1_reads_the_same_however_it_was_saved() {
        let clean = read_one(VERSION_1).unwrap();
        assert_eq!(
            (clean[0].headers().get("attempt"), clean[1].body()),
            (Some(Field::U8(3)), &b"\xff"[..])
        );
        let utf16: Vec<_> =
            format!("\u{feff}{VERSION_1}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let as_array = format!("[{}]", VERSION_1.trim().replace('\n', ","));
        let gzipped = Compression::Gzip.compress(VERSION_1.as_bytes(), None).unwrap();
        for saved in [
            format!("\u{feff}\r\n{}", VERSION_1.replace('\n', "\r\n\r\n")).into(),
            utf16,
            as_array.into(),
            gzipped,
        ] {
            assert_eq!(read_one(saved).unwrap(), clean);
        }
        assert_eq!(
            read_one(include_str!("../../../tests/fixtures/journal-v1.jsonl")).unwrap()[0]
                .routing_key(),
            b"order.paid"
        );
    }

    #[test]
    fn a_bad_line_is_named() {
        for (line, why) in [
            (r#"{"qx_export":1,"body":"a"#, "cut short"),
            (r#"{"qx_export":1,"body":"a","#, "cut short"),
            (r#"{"qx_export":2,"body":""}"#, "upgrade"),
            (
                r#"{"qx_export":1,"body":"","headers":{"a":{"u8":300}}}"#,
                "header a: its value is not a u8",
            ),
            (r#"{"body":"","format":"text"}"#, "qx export"),
            (
                r#"{"payload":"ab","payload_encoding":"string","payload_bytes":9}"#,
                "cut off at 2 of 9",
            ),
            ("hello", "expected a JSON object"),
        ] {
            let problem = read_one(format!("{VERSION_1}\n{line}\n{VERSION_1}")).unwrap_err();
            assert!(problem.contains("line 4: ") && problem.contains(why), "{problem}");
        }
    }

    #[test]
    fn other_tools_files_give_the_same_message() {
        let death = |time: &str| format!(r#"{{"x-death":[{{"count":1,"time":{time}}}]}}"#);
        let (headers, time) =
            (death(r#""2023-11-14T22:13:20Z""#), r#""2023-11-14 22:13:20 +0000 UTC""#);
        let rabtap = format!(
            r#"{{"Headers":{headers},"Type":"","DeliveryMode":2,"Timestamp":"2023-11-14T22:13:20Z","RoutingKey":"k","Body":"aGk="}}"#
        );
        let sidecar = format!(
            r#"{{"headers":{headers},"properties":{{"delivery_mode":2,"priority":0,"routing_key":"k","timestamp":{time}}}}}"#
        );
        let properties = format!(
            r#"{{"delivery_mode":2,"timestamp":1700000000,"headers":{}}}"#,
            death("1700000000")
        );
        let typed = r#"{"qx_export":1,"routing_key":"k","properties":{"delivery_mode":2,"timestamp":1700000000},"body":"hi",
            "headers":{"x-death":[{"table":{"count":{"i64":1},"time":{"timestamp":1700000000}}}]}}"#;
        let expected = read_one(typed);
        assert!(expected.is_ok());
        assert_eq!(read_one(&rabtap), expected);
        assert_eq!(
            read(
                &[
                    ("rabtap-1.json", rabtap.replace("aGk=", "").as_bytes()),
                    ("rabtap-1.dat", b"hi")
                ],
                ""
            ),
            expected
        );
        assert_eq!(
            read(
                &[("msg-0000", b"hi"), ("msg-0000-headers+properties.json", sidecar.as_bytes())],
                ""
            ),
            expected
        );
        assert_eq!(
            read_one(format!(
                r#"[{{"routing_key":"k","properties":{properties},"payload":"hi","payload_encoding":"string"}}]"#
            )),
            expected
        );
        let in_order = read(&[("msg-10000", b"b"), ("msg-9999", b"a")], "").unwrap();
        assert_eq!([in_order[0].body(), in_order[1].body()], [b"a", b"b"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_export_is_read_or_refused_by_line(at in 0..VERSION_1.len(), byte in prop::sample::select(b"{}[]\",:\\\n0".to_vec())) {
            let mut damaged = VERSION_1.as_bytes().to_vec();
            damaged[at] = byte;
            prop_assert!(read_one(damaged).map_or_else(|problem| problem.contains("line "), |messages| messages.len() == 2));
        }
    }
}
