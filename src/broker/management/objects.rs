//! What can be defined on a broker, in the form that its definitions files have.

use std::fmt;

use reqwest::Method;
use serde_json::{Value, json};

use super::client::SLOW;
use super::{Management, ManagementError, Record};

/// In the order in which they can be created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Vhost,
    User,
    Permission,
    TopicPermission,
    GlobalParameter,
    Policy,
    Exchange,
    Queue,
    Binding,
    /// Last, since a shovel starts at once and declares what it misses.
    Parameter,
}

struct Shape {
    noun: &'static str,
    /// Its list in a definitions file.
    section: &'static str,
    /// The fields that its path in the API has.
    address: &'static [&'static str],
    /// The fields that say how it behaves.
    settings: &'static [&'static str],
}

#[derive(Clone, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub fields: Record,
}

impl Kind {
    pub const ALL: [Self; 10] = [
        Self::Vhost,
        Self::User,
        Self::Permission,
        Self::TopicPermission,
        Self::GlobalParameter,
        Self::Policy,
        Self::Exchange,
        Self::Queue,
        Self::Binding,
        Self::Parameter,
    ];

    #[rustfmt::skip]
    fn shape(self) -> Shape {
        let shape = |noun, section, address, settings| Shape { noun, section, address, settings };
        match self {
            Self::Vhost => shape("vhost", "vhosts", &["name"], &[]),
            Self::User => shape("user", "users", &["name"], &["tags"]),
            Self::Permission => shape("permissions", "permissions", &["vhost", "user"], &["configure", "write", "read"]),
            Self::TopicPermission => shape("topic permissions", "topic_permissions", &["vhost", "user"], &["write", "read"]),
            Self::GlobalParameter => shape("global parameter", "global_parameters", &["name"], &["value"]),
            Self::Policy => shape("policy", "policies", &["vhost", "name"], &["pattern", "apply-to", "priority", "definition"]),
            Self::Exchange => shape("exchange", "exchanges", &["vhost", "name"], &["type", "durable", "auto_delete", "internal", "arguments"]),
            Self::Queue => shape("queue", "queues", &["vhost", "name"], &["durable", "auto_delete", "arguments"]),
            Self::Binding => shape("binding", "bindings", &["vhost", "source", "destination_type", "destination"], &[]),
            Self::Parameter => shape("parameter", "parameters", &["component", "vhost", "name"], &["value"]),
        }
    }

    pub fn noun(self) -> &'static str {
        self.shape().noun
    }

    pub fn section(self) -> &'static str {
        self.shape().section
    }

    pub fn is_in_a_vhost(self) -> bool {
        self.shape().address.contains(&"vhost")
    }
}

impl Object {
    pub fn new(kind: Kind, fields: Value) -> Self {
        Self { kind, fields: Record(fields) }
    }

    /// One that doesn't say its vhost is in this one.
    pub fn within(mut self, vhost: &str) -> Self {
        if self.kind.is_in_a_vhost() && self.fields.text("vhost").is_empty() {
            self.fields.set("vhost", vhost);
        }
        self
    }

    pub fn name(&self) -> &str {
        self.fields.text("name")
    }

    pub fn missing_field(&self) -> Option<&'static str> {
        self.kind.shape().address.iter().copied().find(|field| !self.fields.at(field).is_string())
    }

    /// The same for any two that can't both exist.
    pub fn identity(&self) -> (Kind, Vec<String>) {
        let more: &[_] = match self.kind {
            Kind::Binding => &["routing_key", "arguments"],
            Kind::TopicPermission => &["exchange"],
            _ => &[],
        };
        (
            self.kind,
            self.kind
                .shape()
                .address
                .iter()
                .chain(more)
                .map(|field| self.setting(field).to_string())
                .collect(),
        )
    }

    pub fn settings(&self) -> Vec<(&'static str, Value)> {
        self.kind.shape().settings.iter().map(|field| (*field, self.setting(field))).collect()
    }

    /// With what versions and files spell differently, or leave out, spelled one way.
    fn setting(&self, field: &str) -> Value {
        match (field, self.fields.at(field).clone()) {
            ("arguments" | "definition", Value::Object(mut map)) => {
                map.retain(|key, value| key != "x-queue-type" || value != "classic");
                map.into()
            }
            ("arguments" | "definition", _) => json!({}),
            ("tags", Value::String(tags)) => {
                tags.split(',').map(str::trim).filter(|tag| !tag.is_empty()).collect()
            }
            ("tags", Value::Null) => json!([]),
            ("durable" | "auto_delete" | "internal", Value::Null) => false.into(),
            ("routing_key", Value::Null) => "".into(),
            ("apply-to", Value::Null) => "all".into(),
            ("priority", Value::Null) => 0.into(),
            (_, value) => value,
        }
    }

    /// Without the statistics that the API adds.
    pub fn definition(&self) -> Self {
        let shape = self.kind.shape();
        let kept = shape.address.iter().chain(shape.settings).chain(&["routing_key", "arguments"]);
        let mut definition = Self::new(
            self.kind,
            kept.map(|field| (*field, self.fields.at(field).clone()))
                .filter(|(_, value)| !value.is_null())
                .collect(),
        );
        // Left out, it would be the vhost's default, which may have changed.
        if let (Kind::Queue, Some(arguments)) =
            (self.kind, definition.fields.0["arguments"].as_object_mut())
        {
            arguments.entry("x-queue-type").or_insert(self.fields.at("type").clone());
        }
        definition
    }

    fn path(&self) -> Vec<String> {
        let text = |field| self.fields.text(field).to_owned();
        if self.kind == Kind::Binding {
            let kind = if text("destination_type") == "exchange" { "e" } else { "q" };
            return vec![
                "bindings".into(),
                text("vhost"),
                "e".into(),
                text("source"),
                kind.into(),
                text("destination"),
            ];
        }
        [self.kind.section().replace('_', "-")]
            .into_iter()
            .chain(self.kind.shape().address.iter().map(|field| text(field)))
            .collect()
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, text) = (self.kind.noun(), |field| self.fields.text(field));
        match self.kind {
            Kind::Permission => write!(f, "{noun} of {}", text("user")),
            Kind::TopicPermission => {
                write!(f, "{noun} of {} on {}", text("user"), text("exchange"))
            }
            Kind::Parameter => write!(f, "{} {}", text("component"), self.name()),
            Kind::Binding => write!(
                f,
                "{noun} from {} to {} with key '{}'",
                text("source"),
                text("destination"),
                text("routing_key")
            ),
            _ => write!(f, "{noun} {}", self.name()),
        }
    }
}

/// Its fields can hold a password.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn borrowed(path: &[String]) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}

impl Management {
    /// The one that the broker has in its place.
    pub async fn find(&self, like: &Object) -> Result<Option<Object>, ManagementError> {
        let found = match self.get(&borrowed(&like.path()), "disable_stats=true").await {
            Err(ManagementError::NotFound) => Vec::new(),
            Ok(Value::Array(several)) => several,
            one => vec![one?],
        };
        Ok(found
            .into_iter()
            .map(|fields| Object::new(like.kind, fields))
            .find(|found| found.identity() == like.identity()))
    }

    /// Replaces a policy, a parameter, a user or permissions of the same name.
    pub async fn create(&self, object: &Object) -> Result<(), ManagementError> {
        let method = if object.kind == Kind::Binding { Method::POST } else { Method::PUT };
        self.change(method, &borrowed(&object.path()), Some(&object.fields.0)).await
    }

    /// A binding must be as the broker gave it.
    pub async fn remove(&self, object: &Object) -> Result<(), ManagementError> {
        let mut path = object.path();
        path.extend(
            (object.kind == Kind::Binding).then(|| object.fields.text("properties_key").into()),
        );
        self.change(Method::DELETE, &borrowed(&path), None).await
    }

    pub async fn definitions(&self) -> Result<Record, ManagementError> {
        self.fetch(&["definitions"], "", SLOW).await
    }
}
