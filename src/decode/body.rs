//! Peels a body: compression, then charset, then format.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::compression::ExpandError;
use super::formats::{self, xml};
use super::json::Json;
use super::labels::Labels;
use super::{Compression, Format, Lens};
use crate::message::Properties;

const MAX_LAYERS: usize = 4;

pub struct Body<'a> {
    /// Outermost first.
    pub compressions: Vec<Compression>,
    /// Unless it is UTF-8.
    pub charset: Option<&'static Encoding>,
    pub format: Format,
    pub content: Content<'a>,
    /// Why it isn't what it claims to be. The content is then as far as decoding got.
    pub problem: Option<String>,
}

pub enum Content<'a> {
    Json(Json<'a>),
    Xml(Cow<'a, str>, xml::Element),
    Text(Cow<'a, str>),
    Binary(Cow<'a, [u8]>),
}

/// One attempt at a body, with what is known and claimed about it.
struct Decoder<'l> {
    labels: Labels<'l>,
    lens: &'l Lens,
}

impl<'a> Body<'a> {
    pub(super) fn decode(bytes: &'a [u8], properties: &Properties<'_>, lens: &Lens) -> Self {
        let decoder = Decoder { labels: Labels::of(properties), lens };
        let mut body = decoder.peel(bytes.into(), 0);
        if let (true, Content::Json(json)) = (lens.recipe.nested_json, &body.content) {
            body.content = Content::Json(json.with_nested_opened());
        }
        body
    }

    /// `zstd > msgpack`.
    pub fn chain(&self) -> Cow<'static, str> {
        if self.compressions.is_empty() && self.charset.is_none() {
            return self.format.name().into();
        }
        let compressions = self.compressions.iter().map(|compression| compression.name());
        let steps: Vec<_> = compressions
            .chain(self.charset.map(Encoding::name))
            .chain([self.format.name()])
            .collect();
        steps.join(" > ").to_lowercase().into()
    }

    /// The content as text, or as bytes if it is none.
    pub fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Json(json) => json.as_str().as_bytes(),
            Content::Xml(text, _) | Content::Text(text) => text.as_bytes(),
            Content::Binary(bytes) => bytes,
        }
    }

    pub(super) fn new(format: Format, content: Content<'a>) -> Self {
        Self { compressions: Vec::new(), charset: None, format, content, problem: None }
    }

    pub(super) fn despite(self, problem: Option<String>) -> Self {
        Self { problem: problem.or(self.problem), ..self }
    }

    fn binary(bytes: Cow<'a, [u8]>) -> Self {
        Self::new(Format::Binary, Content::Binary(bytes))
    }
}

impl Decoder<'_> {
    fn peel<'a>(&self, bytes: Cow<'a, [u8]>, layer: usize) -> Body<'a> {
        let recipe = &self.lens.recipe;
        let by_magic =
            || Compression::of_magic(&bytes).filter(|_| recipe.format != Some(Format::Binary));
        let certain = recipe.compressions.get(layer).copied().or_else(by_magic);
        let claimed = self
            .labels
            .compression
            .filter(|_| layer == 0 && !bytes.is_empty() && recipe.format != Some(Format::Binary));
        let Some(compression) = certain.or(claimed) else { return self.interpret(bytes, layer) };
        if layer == MAX_LAYERS {
            return Body::binary(bytes)
                .despite(Some(format!("compressed more than {MAX_LAYERS} times over")));
        }
        let error = match compression.expand(&bytes) {
            Ok(expanded) => return self.under(compression, expanded, layer),
            Err(error) => error,
        };
        let problem = Some(format!("the {} data {error}", compression.name()));
        if certain.is_some() || matches!(error, ExpandError::TooLarge) {
            return Body::binary(bytes).despite(problem);
        }
        // A label that is merely wrong is no fault of the body's.
        let body = self.interpret(bytes, layer);
        if body.format == Format::Binary { body.despite(problem) } else { body }
    }

    fn under(&self, compression: Compression, expanded: Vec<u8>, layer: usize) -> Body<'static> {
        let mut body = self.peel(expanded.into(), layer + 1);
        body.compressions.insert(0, compression);
        body
    }

    fn interpret<'a>(&self, bytes: Cow<'a, [u8]>, layer: usize) -> Body<'a> {
        let (recipe, schema) = (&self.lens.recipe, self.lens.schema.as_deref());
        let claimed = recipe.format.or(self.labels.format).or(schema.map(|_| Format::Protobuf));
        let mut problem = None;
        match claimed.filter(|format| !format.is_textual()) {
            Some(Format::Binary) => return Body::binary(bytes),
            Some(_) if recipe.format.is_none() && formats::is_json_document(&bytes) => {}
            Some(format) => match format.decode(&bytes, schema, self.labels.type_names) {
                Ok(body) => return body,
                Err(error) => problem = Some(format!("not valid {}: {error}", format.name())),
            },
            None => {}
        }

        let charset = Encoding::for_bom(&bytes)
            .map(|(charset, _)| charset)
            .or(recipe.charset)
            .or(self.labels.charset);
        if let Some(charset) = charset.filter(|charset| *charset != UTF_8) {
            let (text, _, is_damaged) = charset.decode(&bytes);
            let problem = problem.or(is_damaged.then(|| format!("not valid {}", charset.name())));
            return Body {
                charset: Some(charset),
                ..formats::of_text(text.into_owned().into(), claimed, recipe).despite(problem)
            };
        }
        let is_text = Encoding::utf8_valid_up_to(&bytes) == bytes.len();
        if !(is_text && formats::is_printable(&bytes))
            && recipe.format.is_none()
            && let Some(body) = self.detect(&bytes, layer, is_text)
        {
            return body.despite(problem);
        }
        if (is_text && memchr::memchr(0, &bytes).is_none())
            || recipe.format.is_some_and(Format::is_textual)
        {
            let text = match bytes {
                Cow::Borrowed(bytes) => UTF_8.decode_with_bom_removal(bytes).0,
                Cow::Owned(bytes) => UTF_8.decode_with_bom_removal(&bytes).0.into_owned().into(),
            };
            return formats::of_text(text, claimed, recipe).despite(problem);
        }
        let not_text = claimed
            .filter(|format| format.is_textual())
            .map(|format| format!("labelled {}, but not UTF-8 text", format.name()));
        Body::binary(bytes).despite(problem.or(not_text))
    }

    /// Tries the formats that can be told by their bytes, from the least to the most easily fooled.
    fn detect(&self, bytes: &[u8], layer: usize, is_text: bool) -> Option<Body<'static>> {
        let decoded_as = |format: Format| format.decode(bytes, None, [None; 2]).ok();
        let mut too_deep = None;
        for format in Format::suggested_by(bytes) {
            match format.decode(bytes, None, [None; 2]) {
                Ok(body) => return Some(body),
                Err(error) if error.contains(formats::TOO_DEEP) => {
                    too_deep = Some(format!("{}: {error}", format.name()))
                }
                Err(_) => {}
            }
        }
        for compression in Compression::UNMARKED.into_iter().filter(|_| layer == 0) {
            match compression.expand(bytes) {
                Ok(expanded) if !expanded.is_empty() => {
                    let body = self.under(compression, expanded, layer);
                    // Short garbage often "expands" to a shorter piece of itself.
                    let is_plausible = matches!(body.content, Content::Json(_) | Content::Xml(..))
                        && body.bytes().len() > 4
                        || body.bytes().len() > bytes.len() / 2;
                    if body.format != Format::Binary && is_plausible {
                        return Some(body);
                    }
                }
                Err(error @ ExpandError::TooLarge) => {
                    too_deep = Some(format!("the {} data {error}", compression.name()))
                }
                _ => {}
            }
        }
        let refused =
            too_deep.map(|problem| Body::binary(bytes.to_vec().into()).despite(Some(problem)));
        refused.or_else(|| {
            decoded_as(Format::Protobuf).filter(|_| !is_text || self.labels.format.is_none())
        })
    }
}
