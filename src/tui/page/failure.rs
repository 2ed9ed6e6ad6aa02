//! The Failure tab.

use super::Builder;
use crate::decode::failure::{Death, Failure};
use crate::display;
use crate::tui::theme::Ink;

pub fn write(out: &mut Builder, failure: Option<&Failure>) {
    let Some(failure) = failure else {
        out.new_line(0);
        return out.push("(no sign that this message failed)", Ink::Muted);
    };
    let time = failure.time.map(display::date_time);
    let exchange =
        failure.exchange.as_deref().map(|name| if name.is_empty() { "(default)" } else { name });
    for (name, value, ink) in [
        ("error", failure.error.as_deref(), Ink::Error),
        ("class", failure.class.as_deref(), Ink::Plain),
        (
            "origin",
            Some(
                failure
                    .origin
                    .as_deref()
                    .unwrap_or("not known: the message doesn't name the queue"),
            ),
            if failure.origin.is_some() { Ink::Strong } else { Ink::Muted },
        ),
        ("type", failure.kind.as_deref(), Ink::Plain),
        ("time", time.as_deref(), Ink::Plain),
        ("exchange", exchange, Ink::Plain),
        ("routing_key", failure.routing_key.as_deref(), Ink::Plain),
        ("framework", Some(&failure.framework), Ink::Muted),
    ] {
        if let Some(value) = value {
            label(out, name);
            out.push_lines(value, 6, ink);
        }
    }
    if !failure.deaths.is_empty() {
        label(out, "deaths");
        failure.deaths.iter().enumerate().for_each(|(index, one)| death(out, index, one));
    }
    if let Some(trace) = &failure.trace {
        label(out, "trace");
        out.new_line(1);
        out.push_lines(trace, 1, Ink::Plain);
    }
}

fn label(out: &mut Builder, name: &str) {
    out.new_value(0, &format!(".failure.{name}"));
    out.push(format!("{name:12}"), Ink::Key);
}

fn death(out: &mut Builder, index: usize, death: &Death) {
    out.new_value(1, &format!("[{index}]"));
    out.push(
        death.time.map(|time| display::date_time(time) + "  ").unwrap_or_default(),
        Ink::Muted,
    );
    out.push(&death.reason, Ink::Literal);
    out.push(" in ", Ink::Muted);
    out.push(&death.queue, Ink::Strong);
    if death.count > 1 {
        out.push(format!(", {} times", death.count), Ink::Plain);
    }
}
