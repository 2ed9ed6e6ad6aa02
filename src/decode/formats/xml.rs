//! XML as a tree, and as the JSON that jq sees. No DTD is read, so no entity is ever expanded.

use std::collections::HashMap;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion, escape};

use crate::decode::json::{JsonError, MAX_DEPTH, write_list, write_string};

#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    pub attributes: Vec<(String, String)>,
    /// All of its own text, trimmed.
    pub text: String,
    pub children: Vec<Element>,
}

pub fn parse(source: &str) -> Result<Element, String> {
    let mut reader = Reader::from_str(source);
    let mut open = vec![Element::default()];
    loop {
        let event = reader
            .read_event()
            .map_err(|error| format!("{error}, at byte {}", reader.error_position()))?;
        let text = match &event {
            Event::Start(tag) | Event::Empty(tag) if open.len() <= MAX_DEPTH => {
                open.push(Element::of(tag).map_err(|error| error.to_string())?);
                "".into()
            }
            Event::Start(_) | Event::Empty(_) => return Err(JsonError::TooDeep.to_string()),
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(name) => {
                let written = format!("&{};", &**name);
                escape::unescape(&written).map_or(written.clone(), Into::into).into()
            }
            Event::Eof => break,
            _ => "".into(),
        };
        open.last_mut().into_iter().for_each(|current| current.text.push_str(&text));
        if let (Event::End(_) | Event::Empty(_), [.., parent, closed]) =
            (event, open.as_mut_slice())
        {
            closed.text = closed.text.trim().into();
            parent.children.push(std::mem::take(closed));
            open.pop();
        }
    }
    match open.as_mut_slice() {
        [document] if document.children.len() == 1 && document.text.trim().is_empty() => {
            Ok(document.children.remove(0))
        }
        [_, .., unclosed] => Err(format!("<{}> is never closed", unclosed.name)),
        _ => Err("it is not one element".into()),
    }
}

impl Element {
    fn of(tag: &BytesStart<'_>) -> Result<Self, quick_xml::Error> {
        let mut element = Self { name: tag.name().0.into(), ..Self::default() };
        // The check for duplicates is quadratic.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute?;
            element.attributes.push((
                attribute.key.0.into(),
                attribute.normalized_value(XmlVersion::Implicit1_0)?.into(),
            ));
        }
        Ok(element)
    }

    /// Children by name, in the order that the names first come.
    pub fn children_by_name(&self) -> Vec<Vec<&Element>> {
        let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
        for child in &self.children {
            let place = *places.entry(&child.name).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(child);
        }
        groups
    }

    /// `<a id="1"><b>x</b><b>y</b></a>` is `{"a":{"@id":"1","b":["x","y"]}}`.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        write_list(out, b"{}", std::iter::once(Member::Elements(vec![self])), Member::write);
    }

    fn write_value(&self, out: &mut Vec<u8>) {
        if self.attributes.is_empty() && self.children.is_empty() {
            return write_string(out, &self.text);
        }
        let attributes =
            self.attributes.iter().map(|(name, value)| Member::Text(format!("@{name}"), value));
        let text = (!self.text.is_empty()).then(|| Member::Text("#text".into(), &self.text));
        let children = self.children_by_name().into_iter().map(Member::Elements);
        write_list(out, b"{}", attributes.chain(text).chain(children), Member::write);
    }
}

enum Member<'a> {
    Text(String, &'a str),
    /// At least one, all of one name.
    Elements(Vec<&'a Element>),
}

impl Member<'_> {
    fn write(out: &mut Vec<u8>, member: Self) {
        write_string(
            out,
            match &member {
                Self::Text(key, _) => key,
                Self::Elements(elements) => &elements[0].name,
            },
        );
        out.push(b':');
        match member {
            Self::Text(_, text) => write_string(out, text),
            Self::Elements(elements) if elements.len() == 1 => elements[0].write_value(out),
            Self::Elements(elements) => {
                write_list(out, b"[]", elements.into_iter(), |out, element| {
                    element.write_value(out)
                })
            }
        }
    }
}
