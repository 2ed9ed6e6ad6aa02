//! Exchanges and their bindings.

use super::cluster::removable;
use super::listing::Unit::*;
use super::listing::column;
use super::{Board, Column, Listing, Row, Subject};
use crate::broker::management::{Kind, Management, ManagementError, Record};

#[rustfmt::skip]
const EXCHANGE: &[Column] = &[
    column("name", "Exchange", "name", Text, 9),
    column("type", "Type", "type", Text, 8),
    column("durable", "Durable", "durable", Flag, 3),
    column("auto_delete", "Auto-delete", "auto_delete", Flag, 1),
    column("internal", "Internal", "internal", Flag, 2),
    column("publish_in_rate", "In/s", "message_stats.publish_in_details.rate", Rate, 7),
    column("publish_out_rate", "Out/s", "message_stats.publish_out_details.rate", Rate, 6),
    column("arguments", "Arguments", "arguments", Json, 5),
    column("policy", "Policy", "policy", Text, 0),
];

#[rustfmt::skip]
const BINDINGS: &[Column] = &[
    column("source", "From", "source", Text, 9),
    column("routing_key", "Key", "routing_key", Text, 7),
    column("destination", "To", "destination", Text, 8),
    column("destination_type", "Kind", "destination_type", Text, 3),
    column("arguments", "Arguments", "arguments", Json, 4),
];

pub(super) fn head(exchange: &Record) -> Board {
    Board::of(EXCHANGE, exchange).with_chart(
        "Messages/s",
        exchange,
        &[("in", "message_stats.publish_in"), ("out", "message_stats.publish_out")],
    )
}

pub(super) async fn exchanges(api: &Management) -> Result<Listing, ManagementError> {
    let exchanges = api.list(&["exchanges", api.vhost()], "").await?;
    Ok(Listing::of(EXCHANGE, &exchanges, |row, exchange| {
        let link = Some(Subject::Exchange(row.id.clone()).into());
        let notes =
            Vec::from_iter(row.id.is_empty().then(|| {
                "The default exchange: it routes to the queue that the key names.".into()
            }));
        removable(Kind::Exchange)(Row { link, notes, ..row }, exchange)
    }))
}

/// Without the default exchange's, of which each queue has one.
pub(super) async fn bindings(
    api: &Management,
    subject: &Subject,
) -> Result<Listing, ManagementError> {
    let mut bindings = match subject {
        Subject::Queue(name) => api.queue_bindings(name).await?,
        Subject::Exchange(name) => api.exchange_bindings(name).await?,
        _ => api.list::<Record>(&["bindings", api.vhost()], "").await?,
    };
    bindings.retain(|binding| !binding.text("source").is_empty());
    Ok(Listing::of(BINDINGS, &bindings, |row, binding| {
        let name = binding.text("destination").to_owned();
        let to = if binding.text("destination_type") == "queue" {
            Subject::Queue(name)
        } else {
            Subject::Exchange(name)
        };
        let other_end =
            if to == *subject { Subject::Exchange(binding.text("source").into()) } else { to };
        removable(Kind::Binding)(Row { link: Some(other_end.into()), ..row }, binding)
    }))
}
