//! The small language in which a convention says where to find a value. `docs/failures.md` has it.

use std::borrow::Cow;
use std::sync::OnceLock;

use regex::Regex;
use serde::Deserialize;

use crate::decode::json::{member, members, string_value};
use crate::decode::{Content, Inspected, document};
use crate::message::{Field, Property};

/// Gives the value of the first of its sources that has one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "OneOrMany")]
pub struct Sources(Vec<Vec<Source>>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a source, or a list of sources")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Debug)]
struct Source {
    place: Place,
    /// Into the JSON that the place holds.
    path: Vec<String>,
    pattern: Option<Pattern>,
}

#[derive(Clone, Debug, PartialEq)]
enum Place {
    Header(String),
    Property(String),
    Body,
    /// The first bytes as they were sent, which cost nothing to look at.
    BodyStart,
    Queue,
    Exchange,
    RoutingKey,
}

/// Compiled when a message first needs it: most runs meet one framework or none.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Pattern(String, OnceLock<Result<Regex, regex::Error>>);

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self(text, OnceLock::new())
    }
}

impl Pattern {
    fn compiled(&self) -> Result<&Regex, &regex::Error> {
        self.1.get_or_init(|| Regex::new(&self.0)).as_ref()
    }

    /// Its first group, or else all that it matched.
    pub fn extract<'t>(&self, text: &'t str) -> Option<&'t str> {
        let regex = self.compiled().ok()?;
        let found =
            if regex.captures_len() > 1 { regex.captures(text)?.get(1) } else { regex.find(text) };
        found.map(|found| found.as_str())
    }
}

impl TryFrom<OneOrMany> for Sources {
    type Error = String;

    fn try_from(written: OneOrMany) -> Result<Self, String> {
        let alternatives = match written {
            OneOrMany::One(text) => vec![text],
            OneOrMany::Many(texts) => texts,
        };
        alternatives
            .iter()
            .map(|text| text.split(" && ").map(Source::parse).collect())
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn check_patterns(&self) -> Result<(), String> {
        let mut patterns = self.0.iter().flatten().filter_map(|source| source.pattern.as_ref());
        patterns.try_for_each(|pattern| {
            pattern
                .compiled()
                .map(drop)
                .map_err(|error| error.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
        })
    }

    pub fn find<'a>(&self, message: &'a Inspected<'_>) -> Option<Cow<'a, str>> {
        self.0
            .iter()
            .find_map(|all| all.iter().try_fold(Cow::from(""), |_, source| source.find(message)))
    }

    /// An empty value is as good as none.
    pub fn text(&self, message: &Inspected<'_>) -> Option<String> {
        self.find(message).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

impl Source {
    fn parse(text: &str) -> Result<Self, String> {
        let (place, pattern) =
            text.split_once(" ~ ").map_or((text, None), |(place, pattern)| (place, Some(pattern)));
        let (place, path) = place
            .trim()
            .split_once("#/")
            .map_or((place.trim(), None), |(place, path)| (place, Some(path)));
        let place = match place.split_once(':').unwrap_or((place, "")) {
            ("header", name) if !name.is_empty() => Place::Header(name.into()),
            ("property", name) if !name.is_empty() => Place::Property(name.into()),
            ("body", "") => Place::Body,
            ("body_start", "") => Place::BodyStart,
            ("queue", "") => Place::Queue,
            ("exchange", "") => Place::Exchange,
            ("routing_key", "") => Place::RoutingKey,
            _ => {
                return Err(format!(
                    "'{place}' is not header:NAME, property:NAME, body, body_start, queue, exchange or routing_key"
                ));
            }
        };
        let path = path.into_iter().flat_map(|path| path.split('/')).map(Into::into).collect();
        Ok(Self { place, path, pattern: pattern.map(|pattern| pattern.to_owned().into()) })
    }

    fn find<'a>(&self, message: &'a Inspected<'_>) -> Option<Cow<'a, str>> {
        let whole = self.read_place(message)?;
        let value = match whole {
            _ if self.path.is_empty() => whole,
            Cow::Borrowed(json) => as_text(self.follow(json)?)?,
            Cow::Owned(json) => as_text(self.follow(&json)?)?.into_owned().into(),
        };
        match (&self.pattern, value) {
            (None, value) => Some(value),
            (Some(pattern), Cow::Borrowed(text)) => pattern.extract(text).map(Into::into),
            (Some(pattern), Cow::Owned(text)) => {
                pattern.extract(&text).map(|found| found.to_owned().into())
            }
        }
    }

    fn read_place<'a>(&self, message: &'a Inspected<'_>) -> Option<Cow<'a, str>> {
        let text = |bytes| Some(String::from_utf8_lossy(bytes));
        match &self.place {
            Place::Queue => Some(message.lens.queue.as_str().into()),
            Place::BodyStart => text(message.message.body().chunks(64).next()?),
            Place::Exchange => text(message.message.exchange()),
            Place::RoutingKey => text(message.message.routing_key()),
            Place::Property(name) => {
                match message.properties.present().find(|(own, _)| own == name)?.1 {
                    Property::Text(bytes) => text(bytes),
                    Property::Octet(number) => Some(number.to_string().into()),
                    Property::Timestamp(number) => Some(number.to_string().into()),
                    Property::Headers(_) => None,
                }
            }
            Place::Header(name) => match message.headers().get(name)? {
                Field::String(bytes) | Field::Bytes(bytes) => text(bytes),
                Field::Null => None,
                other => {
                    let mut json = Vec::new();
                    document::write_field(&mut json, other, 0);
                    String::from_utf8(json).ok().map(Into::into)
                }
            },
            Place::Body => match &message.body().content {
                Content::Json(json) => Some(json.as_str().into()),
                Content::Xml(text, _) | Content::Text(text) => Some((&**text).into()),
                Content::Binary(_) => None,
            },
        }
    }

    /// A name on an array means that name in its last item, which is the latest attempt.
    fn follow<'j>(&self, json: &'j str) -> Option<&'j str> {
        self.path.iter().try_fold(json.trim_start(), |mut value, step| {
            if value.starts_with('[') {
                match step.parse() {
                    Ok(index) => return members(value).nth(index).map(|(_, item)| item),
                    Err(_) => value = members(value).last()?.1,
                }
            }
            member(value, step)
        })
    }
}

/// An array is its items, a line each.
fn as_text(json: &str) -> Option<Cow<'_, str>> {
    match json.as_bytes().first()? {
        b'n' => None,
        b'"' => string_value(json),
        b'[' => {
            let lines: Vec<_> =
                members(json).map(|(_, item)| string_value(item).unwrap_or(item.into())).collect();
            Some(lines.join("\n").into())
        }
        _ => Some(json.into()),
    }
}
