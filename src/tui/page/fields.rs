//! The Headers and Properties tabs.

use super::Builder;
use crate::decode::json::MAX_DEPTH;
use crate::display;
use crate::message::{Field, Message, Property, Table};
use crate::query::path_step;
use crate::tui::theme::Ink;

pub fn headers(out: &mut Builder, table: Table<'_>) {
    if table.0.is_empty() {
        out.new_line(0);
        out.push("(no headers)", Ink::Muted);
    }
    entries(out, table, 0);
}

fn entries(out: &mut Builder, table: Table<'_>, depth: usize) {
    for entry in table.entries() {
        let root = if depth == 0 { ".headers" } else { "" };
        out.new_value(depth, &format!("{root}{}", path_step(&String::from_utf8_lossy(entry.key))));
        out.push(entry.key, Ink::Key);
        value(out, entry.value, depth);
    }
}

fn value(out: &mut Builder, field: Field<'_>, depth: usize) {
    out.push(format!(" {}  ", field.type_name()), Ink::Muted);
    match field {
        Field::Table(_) | Field::Array(_) if depth >= MAX_DEPTH => {
            out.push("(nested too deeply to show)", Ink::Muted)
        }
        Field::Table(table) => entries(out, table, depth + 1),
        Field::Array(array) => {
            for (index, item) in array.items().enumerate() {
                out.new_value(depth + 1, &format!("[{index}]"));
                out.push(format!("[{index}]"), Ink::Key);
                value(out, item, depth + 1);
            }
        }
        Field::String(bytes) | Field::Bytes(bytes) | Field::Unreadable(bytes) => {
            match field.as_text() {
                Some(text) => out.push_lines(text, depth + 1, Ink::String),
                None => out.push(bytes, Ink::String),
            }
        }
        Field::Timestamp(raw) => timestamp(out, raw),
        Field::Bool(flag) => out.push(flag.to_string(), Ink::Literal),
        Field::F32(number) => out.push(format!("{number:?}"), Ink::Number),
        Field::F64(number) => out.push(format!("{number:?}"), Ink::Number),
        Field::Decimal(number) => out.push(number.to_string(), Ink::Number),
        other => out.push(
            other.as_integer().map(|number| number.to_string()).unwrap_or_default(),
            Ink::Number,
        ),
    }
}

fn timestamp(out: &mut Builder, raw: u64) {
    out.push(raw.to_string(), Ink::Number);
    if let Some(time) = display::moment(raw) {
        out.push(format!("  {}", display::date_time(time)), Ink::Muted);
    }
}

pub fn properties(out: &mut Builder, message: &Message) {
    let label = |out: &mut Builder, name: &str| {
        let is_property = !matches!(name, "exchange" | "routing_key" | "redelivered" | "size");
        out.new_value(0, &format!("{}.{name}", if is_property { ".properties" } else { "" }));
        out.push(format!("{name:18}"), Ink::Key);
    };
    label(out, "exchange");
    match message.exchange() {
        b"" => out.push("(default)", Ink::Muted),
        name => out.push(name, Ink::String),
    }
    label(out, "routing_key");
    out.push(message.routing_key(), Ink::String);
    label(out, "redelivered");
    out.push(message.redelivered.to_string(), Ink::Literal);
    label(out, "size");
    out.push(display::counted(message.body().len() as u64, "byte"), Ink::Number);
    for (name, property) in message
        .properties()
        .present()
        .filter(|(_, property)| !matches!(property, Property::Headers(_)))
    {
        label(out, name);
        match property {
            Property::Text(text) => out.push(text, Ink::String),
            Property::Octet(number) => out.push(number.to_string(), Ink::Number),
            Property::Timestamp(raw) => timestamp(out, raw),
            Property::Headers(_) => {}
        }
        if name == "delivery_mode" {
            out.push(
                if property == Property::Octet(2) { "  persistent" } else { "  transient" },
                Ink::Muted,
            );
        }
    }
}
