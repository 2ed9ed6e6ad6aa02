//! What a message's properties and headers claim about its body. Claims are hints: they are often
//! wrong, and the bytes have the last word.

use encoding_rs::{Encoding, UTF_8};

use super::{Compression, Format};
use crate::message::Properties;

#[derive(Default)]
pub struct Labels<'a> {
    pub compression: Option<Compression>,
    /// Unless it is UTF-8.
    pub charset: Option<&'static Encoding>,
    pub format: Option<Format>,
    /// Names that might be that of its Protobuf message.
    pub type_names: [Option<&'a str>; 2],
}

impl<'a> Labels<'a> {
    pub fn of(properties: &Properties<'a>) -> Self {
        let text = |bytes: Option<&'a [u8]>| str::from_utf8(bytes?).ok();
        let mut labels = Self { type_names: [None, text(properties.kind)], ..Self::default() };
        text(properties.content_type).inspect(|label| labels.read_type(label));
        text(properties.content_encoding).inspect(|label| labels.read_encoding(label));
        for entry in properties.headers.unwrap_or_default().entries() {
            match entry.key {
                b"compression" | b"rbs2-content-encoding" => {
                    _ = entry.value.as_text().inspect(|label| labels.read_encoding(label))
                }
                b"rbs2-content-type" => {
                    _ = entry.value.as_text().inspect(|label| labels.read_type(label))
                }
                _ => {}
            }
        }
        labels
    }

    fn read_type(&mut self, content_type: &'a str) {
        if content_type == "application/json" {
            return self.format = Some(Format::Json);
        }
        let mut parts = content_type.split(';');
        let media_type = parts.next().unwrap_or_default().trim().to_lowercase();
        self.format = self.format.or_else(|| Format::of_media_type(&media_type));
        self.compression = self.compression.or_else(|| Compression::of_label(&media_type));
        for (name, value) in parts.filter_map(|parameter| parameter.split_once('=')) {
            let value = value.trim().trim_matches('"');
            match name.trim().to_lowercase().as_str() {
                "charset" => self.read_charset(value),
                "proto" | "messagetype" | "type" => self.type_names[0] = Some(value),
                _ => {}
            }
        }
    }

    /// May hold a compression, a charset, `binary`, or several of them.
    fn read_encoding(&mut self, encoding: &str) {
        for label in encoding
            .split([',', ':', ';', ' '])
            .filter(|label| !label.eq_ignore_ascii_case("utf-8"))
        {
            match Compression::of_label(&label.to_lowercase()) {
                None => self.read_charset(label),
                compression => self.compression = self.compression.or(compression),
            }
        }
    }

    fn read_charset(&mut self, label: &str) {
        self.charset = self.charset.or(Encoding::for_label_no_replacement(label.as_bytes())
            .filter(|charset| *charset != UTF_8));
    }
}
