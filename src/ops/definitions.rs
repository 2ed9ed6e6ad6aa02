//! RabbitMQ's definitions files: of a whole broker, or of one vhost.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::Path;

use serde_json::{Map, Value};

use crate::archive::{NewFile, at};
use crate::broker::management::{Kind, Object, Record};
use crate::decode::json::write_escaping_unsafe;
use crate::display::without_passwords;

/// A broker with a million queues and bindings takes half of this.
const LARGEST_FILE: u64 = 512 << 20;
/// Global parameters that say which cluster this is, and not how it is set up.
const IDENTITY: [&str; 4] =
    ["internal_cluster_id", "cluster_name", "cluster_tags", "imported_definition_hash"];

pub struct Definitions {
    /// In the order in which they can be created.
    pub objects: Vec<Object>,
    /// Whether they belong to a vhost that they don't name.
    pub is_of_one_vhost: bool,
}

#[derive(Debug)]
pub enum Difference {
    OnlyHere(Object),
    OnlyThere(Object),
    Differs { here: Object, there: Object },
}

/// In RabbitMQ's export of one vhost, only the policies and parameters name it.
fn fits_any_vhost(document: &Record) -> bool {
    let (mut named, mut is_an_export) = (BTreeSet::new(), !document.at("rabbit_version").is_null());
    for kind in Kind::ALL {
        for fields in document.records(kind.section()) {
            match (kind, fields.at("vhost").as_str()) {
                (Kind::Policy | Kind::Parameter, vhost) => named.extend(vhost.map(str::to_owned)),
                (_, None) if kind.is_in_a_vhost() => is_an_export = true,
                _ => return false,
            }
        }
    }
    document.at("vhosts").is_null() && named.len() <= usize::from(is_an_export)
}

impl Definitions {
    /// What names no vhost is taken to be in `vhost`.
    pub fn of(document: Value, vhost: &str) -> Result<Self, String> {
        if !Kind::ALL.iter().any(|kind| document[kind.section()].is_array()) {
            return Err(
                "it has no list of queues, exchanges or the like, so it is no definitions file"
                    .into(),
            );
        }
        let (document, mut objects) = (Record(document), Vec::new());
        for kind in Kind::ALL {
            for (number, fields) in (1..).zip(document.records(kind.section())) {
                let object = Object { kind, fields }.within(vhost);
                if let Some(field) = object.missing_field() {
                    return Err(format!(
                        "number {number} of its {} has no {field}",
                        kind.section()
                    ));
                }
                objects.extend(
                    (kind != Kind::GlobalParameter || !IDENTITY.contains(&object.name()))
                        .then_some(object),
                );
            }
        }
        let definitions = Self { objects, is_of_one_vhost: false };
        Ok(if fits_any_vhost(&document) { definitions.moved_to(vhost) } else { definitions })
    }

    pub fn read(path: &Path, vhost: &str) -> io::Result<Self> {
        let read = || {
            let input: Box<dyn Read> = if path == "-" {
                Box::new(io::stdin())
            } else {
                Box::new(std::fs::File::open(path)?)
            };
            let mut text = Vec::new();
            crate::archive::as_utf8(input).take(LARGEST_FILE + 1).read_to_end(&mut text)?;
            if text.len() as u64 > LARGEST_FILE {
                return Err(io::Error::other("a definitions file can have at most 512 MiB"));
            }
            Self::of(serde_json::from_slice(&text)?, vhost).map_err(io::Error::other)
        };
        read().map_err(at(path))
    }

    pub fn write(&self, path: &Path, overwrite: bool) -> io::Result<()> {
        let mut text = Vec::new();
        write_escaping_unsafe(&mut text, &format!("{:#}\n", self.document()));
        if path == "-" {
            return io::stdout().write_all(&text);
        }
        let mut file = NewFile::create(path, overwrite)?;
        file.write_all(&text).and_then(|()| file.finish())
    }

    pub fn document(&self) -> Value {
        let mut sections = Map::from_iter([("queues".into(), Value::Array(Vec::new()))]);
        for object in &self.objects {
            let mut fields = object.fields.0.clone();
            fields
                .as_object_mut()
                .filter(|_| self.is_of_one_vhost)
                .and_then(|fields| fields.remove("vhost"));
            if let Value::Array(section) =
                sections.entry(object.kind.section()).or_insert(Value::Array(Vec::new()))
            {
                section.push(fields);
            }
        }
        sections.into()
    }

    /// Without permissions, which name users that another broker may not have.
    pub fn only(mut self, vhost: &str) -> Self {
        self.objects.retain(|object| {
            object.fields.text("vhost") == vhost
                && !matches!(object.kind, Kind::Permission | Kind::TopicPermission)
        });
        Self { is_of_one_vhost: true, ..self }
    }

    pub fn moved_to(mut self, vhost: &str) -> Self {
        self.objects.iter_mut().for_each(|object| object.fields.set("vhost", vhost));
        Self { is_of_one_vhost: true, ..self }
    }

    /// Returns how many objects had any.
    pub fn remove_secrets(&mut self) -> u64 {
        let remove = |object: &mut Object| {
            let before = object.fields.clone();
            object
                .fields
                .0
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|key, _| !key.starts_with("password")));
            if let Some(value) = object.fields.0.get_mut("value") {
                mask(value);
            }
            object.fields != before
        };
        self.objects.iter_mut().map(remove).filter(|had_any| *had_any).count() as u64
    }

    pub fn compare(self, there: Self) -> Vec<Difference> {
        let mut pairs = BTreeMap::<_, [Option<Object>; 2]>::new();
        for (side, definitions) in [self, there].into_iter().enumerate() {
            definitions.objects.into_iter().for_each(|object| {
                let identity = object.identity();
                pairs.entry(identity).or_default()[side] = Some(object);
            });
        }
        pairs
            .into_values()
            .filter_map(|pair| match pair {
                [Some(here), Some(there)] => (!changes(&here, &there).is_empty())
                    .then_some(Difference::Differs { here, there }),
                [here, there] => {
                    here.map(Difference::OnlyHere).or(there.map(Difference::OnlyThere))
                }
            })
            .collect()
    }
}

fn mask(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_passwords(text).into(),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => fields.values_mut().for_each(mask),
        _ => {}
    }
}

/// `field: old -> new` for each that differs in more than a password.
pub fn changes(old: &Object, new: &Object) -> Vec<String> {
    let change = |((field, mut old), (_, mut new)): ((&str, Value), (&str, Value))| {
        [&mut old, &mut new].into_iter().for_each(mask);
        (old != new).then(|| format!("{field}: {old} -> {new}"))
    };
    old.settings().into_iter().zip(new.settings()).filter_map(change).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_other_versions_are_no_difference_and_passwords_never_show() {
        let broker = |tags: Value, arguments: Value, uri: &str| {
            let document = json!({
                "users": [{"name": "u", "tags": tags, "password_hash": uri}],
                "queues": [{"name": "q", "vhost": "/", "durable": true, "arguments": arguments}],
                "parameters": [{"component": "shovel", "vhost": "/", "name": "s", "value": {"src-uri": [uri]}}],
            });
            Definitions::of(document, "/").unwrap()
        };
        let old = || broker(json!("a, b"), json!([]), "amqp://u:s3cret@one");
        assert!(
            old()
                .compare(broker(
                    json!(["a", "b"]),
                    json!({"x-queue-type": "classic"}),
                    "amqp://u:other@one"
                ))
                .is_empty()
        );
        let [Difference::Differs { here, there }] =
            &old().compare(broker(json!("a,b"), json!({}), "amqp://u:s3cret@two"))[..]
        else {
            panic!()
        };
        assert_eq!(
            changes(here, there),
            [r#"value: {"src-uri":["amqp://u:***@one"]} -> {"src-uri":["amqp://u:***@two"]}"#]
        );
        let mut exported =
            broker(json!(""), json!({}), "amqps://one?password=s3cret&verify=verify_peer");
        assert_eq!(exported.remove_secrets(), 2);
        assert!(!exported.document().to_string().contains("s3cret"));
    }
}

#[cfg(test)]
#[test]
fn only_a_file_of_one_vhost_moves_to_the_current_one() {
    use serde_json::json;
    let policy = |vhost| json!({"vhost": vhost, "name": "p", "pattern": ".", "definition": {}});
    for (document, vhosts) in [
        (json!({"policies": [policy("a")]}), vec!["a"]),
        (json!({"policies": [policy("a")], "queues": []}), vec!["a"]),
        (json!({"policies": [policy("a")], "rabbit_version": "4.2.5"}), vec!["here"]),
        (json!({"policies": [policy("a")], "queues": [{"name": "q"}]}), vec!["here"; 2]),
        (json!({"policies": [policy("a"), policy("b")], "rabbit_version": "4"}), vec!["a", "b"]),
    ] {
        let objects = Definitions::of(document.clone(), "here").unwrap().objects;
        let found: Vec<_> = objects.iter().map(|object| object.fields.text("vhost")).collect();
        assert_eq!(found, vhosts, "{document}");
    }
}
