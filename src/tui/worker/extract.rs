//! Takes a part out of a message, for the clipboard or a file.

use std::io::Write;

use crate::archive::NewFile;
use crate::decode::{Content, Inspected};
use crate::display;
use crate::ops::Notice;
use crate::query::{Context, Jq};
use crate::tui::event::{Event, Extract};

pub fn run(message: &Inspected<'_>, what: Extract) -> Event {
    let extracted = match what {
        Extract::Body if !matches!(message.body().content, Content::Binary(_)) => {
            Ok(("the body".into(), String::from_utf8_lossy(message.body().bytes()).into()))
        }
        Extract::Body => value(message, ".body").map(|text| ("the body, in base64".into(), text)),
        Extract::Value(path) => value(message, &path).map(|text| (path, text)),
        Extract::BodyToFile { path, as_sent } => {
            let bytes = if as_sent { message.message.body() } else { message.body().bytes() };
            let saved = NewFile::create(&path, false)
                .and_then(|mut file| file.write_all(bytes).and_then(|()| file.finish()));
            return Event::Done(match saved {
                Ok(()) => Notice::info(format!(
                    "Saved {} to {}.",
                    display::size(bytes.len() as u64),
                    path.display()
                )),
                Err(error) => Notice::error(format!("Not saved: {error}.")),
            });
        }
    };
    extracted.map_or_else(
        |problem| Event::Done(Notice::failure(problem)),
        |(what, text)| Event::Extracted(what, text),
    )
}

fn value(message: &Inspected<'_>, path: &str) -> Result<String, String> {
    let jq = Jq::compile(path).map_err(|error| error.to_string())?;
    let value = jq
        .value(message, &mut Context::new(&Default::default()))
        .map_err(|error| error.to_string())?;
    Ok(if value.is_null() { value.0 } else { value.text().into() })
}
