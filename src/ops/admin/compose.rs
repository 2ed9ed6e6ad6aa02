//! Broker objects from what a person types.

use serde_json::{Map, Value, json};

use crate::broker::QueueName;
use crate::broker::management::{Kind, Object};

/// `NAME=VALUE`. A number, `true`, `false`, a list or a table is read as JSON, and so is text in quotes.
pub fn table(pairs: &[String]) -> Result<Map<String, Value>, String> {
    const ALWAYS_TEXT: [&str; 3] = ["exchange", "routing-key", "upstream"];
    let entry = |pair: &String| {
        let (name, text) =
            pair.split_once('=').ok_or_else(|| format!("'{pair}' should be NAME=VALUE"))?;
        let name = name.trim().trim_end_matches(':');
        let json = serde_json::from_str(text)
            .ok()
            .filter(|_| !ALWAYS_TEXT.iter().any(|end| name.ends_with(end)));
        Ok((name.into(), json.unwrap_or_else(|| text.into())))
    };
    pairs.iter().map(entry).collect()
}

/// With a blank `kind`, of the vhost's default type.
pub fn queue(
    name: &QueueName,
    kind: &str,
    durable: bool,
    auto_delete: bool,
    arguments: &[String],
) -> Result<Object, String> {
    let mut arguments = table(arguments)?;
    arguments
        .extend((!kind.is_empty()).then(|| ("x-queue-type".into(), kind.to_lowercase().into())));
    Ok(Object::new(
        Kind::Queue,
        json!({"name": name.as_str(), "durable": durable, "auto_delete": auto_delete, "arguments": arguments}),
    ))
}

pub fn exchange(
    name: &str,
    kind: &str,
    [durable, auto_delete, internal]: [bool; 3],
    arguments: &[String],
) -> Result<Object, String> {
    let fields = json!({"name": name, "type": kind.to_lowercase(), "durable": durable, "auto_delete": auto_delete, "internal": internal, "arguments": table(arguments)?});
    Ok(Object::new(Kind::Exchange, fields))
}

pub fn binding(
    source: &str,
    destination: &str,
    to_exchange: bool,
    key: &str,
    arguments: &[String],
) -> Result<Object, String> {
    let kind = if to_exchange { "exchange" } else { "queue" };
    Ok(Object::new(
        Kind::Binding,
        json!({"source": source, "destination": destination, "destination_type": kind, "routing_key": key, "arguments": table(arguments)?}),
    ))
}

/// With a blank `password`, it can log in only by other means.
pub fn user(name: &str, tags: &str, password: &str) -> Object {
    let key = if password.is_empty() { "password_hash" } else { "password" };
    Object::new(Kind::User, json!({"name": name, "tags": tags, key: password}))
}

pub fn permissions(user: &str, [configure, write, read]: [&str; 3]) -> Object {
    Object::new(
        Kind::Permission,
        json!({"user": user, "configure": configure, "write": write, "read": read}),
    )
}

pub fn policy(
    name: &str,
    pattern: &str,
    apply_to: &str,
    priority: i32,
    definition: &[String],
) -> Result<Object, String> {
    Ok(Object::new(
        Kind::Policy,
        json!({"name": name, "pattern": pattern, "apply-to": apply_to, "priority": priority, "definition": table(definition)?}),
    ))
}

pub fn named(kind: Kind, name: &str) -> Object {
    Object::new(kind, json!({if kind == Kind::Permission { "user" } else { "name" }: name}))
}

#[cfg(test)]
#[test]
fn numbers_are_numbers_but_a_routing_key_is_text() {
    let typed =
        ["x-max-length=10", "x-dead-letter-routing-key=10", "a=\"1\"", "b=", "c:=true", "d=x=y"]
            .map(String::from);
    assert_eq!(
        Value::from(table(&typed).unwrap()),
        json!({"x-max-length": 10, "x-dead-letter-routing-key": "10", "a": "1", "b": "", "c": true, "d": "x=y"})
    );
}
