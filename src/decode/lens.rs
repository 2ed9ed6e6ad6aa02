use std::cell::OnceCell;
use std::sync::Arc;

use super::failure::{Conventions, Failure};
use super::{Body, Recipe, Schema};
use crate::message::{Message, Properties, Table};

/// All that it takes to make sense of one queue's messages.
#[derive(Clone, Default)]
pub struct Lens {
    pub queue: String,
    pub conventions: Arc<Conventions>,
    pub schema: Option<Arc<Schema>>,
    pub recipe: Recipe,
}

/// A message that decodes as much of itself as is asked for, once.
pub struct Inspected<'a> {
    pub lens: &'a Lens,
    /// In its look, from 1.
    pub position: u64,
    pub message: &'a Message,
    pub properties: Properties<'a>,
    body: OnceCell<Body<'a>>,
    failure: OnceCell<Option<Failure>>,
}

impl Lens {
    /// An edit is written back in the form that the message has, not the one it is shown in.
    pub fn for_editing(&self) -> Self {
        Self { recipe: Recipe { nested_json: false, ..self.recipe.clone() }, ..self.clone() }
    }

    pub fn inspect<'a>(&'a self, position: u64, message: &'a Message) -> Inspected<'a> {
        let properties = message.properties();
        Inspected {
            lens: self,
            position,
            message,
            properties,
            body: OnceCell::new(),
            failure: OnceCell::new(),
        }
    }
}

impl<'a> Inspected<'a> {
    pub fn headers(&self) -> Table<'a> {
        self.properties.headers.unwrap_or_default()
    }

    pub fn body(&self) -> &Body<'a> {
        self.body.get_or_init(|| Body::decode(self.message.body(), &self.properties, self.lens))
    }

    /// Why the body could not be decoded, if anything has needed it decoded.
    pub fn problem_so_far(&self) -> Option<&str> {
        self.body.get()?.problem.as_deref()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.get_or_init(|| self.lens.conventions.failure_of(self)).as_ref()
    }

    pub fn message_type(&self) -> Option<String> {
        self.failure()
            .map_or_else(|| self.lens.conventions.type_of(self), |failure| failure.kind.clone())
    }

    pub fn protobuf_type(&self) -> Option<prost_reflect::MessageDescriptor> {
        self.lens.schema.as_ref()?.type_for(super::labels::Labels::of(&self.properties).type_names)
    }

    /// From a W3C trace context, under any of the names that it goes by.
    pub fn trace_id(&self) -> Option<&'a str> {
        const NAMES: [&str; 5] = [
            "traceparent",
            "ce-traceparent",
            "cloudEvents_traceparent",
            "Diagnostic-Id",
            "MT-Activity-Id",
        ];
        let is_id = |id: &&str| {
            id.len() == 32
                && id.bytes().all(|byte| byte.is_ascii_hexdigit())
                && id.bytes().any(|byte| byte != b'0')
        };
        NAMES
            .into_iter()
            .find_map(|name| self.headers().text(name)?.split('-').nth(1).filter(is_id))
    }

    /// When it failed or, if it didn't or doesn't say, when it was sent.
    pub fn time(&self) -> Option<jiff::Timestamp> {
        let sent = || self.properties.timestamp.and_then(crate::display::moment);
        self.failure().and_then(|failure| failure.time).or_else(sent)
    }
}
