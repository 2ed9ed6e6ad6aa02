//! The broker as a whole: its nodes, and who may do what in it.

use serde_json::Value;

use super::listing::Unit::*;
use super::listing::column;
use super::{Board, BoardError, Column, Listing, Row, Subject};
use crate::broker::management::{Kind, Management, ManagementError, Object, Record};
use crate::display::without_passwords;
use crate::ops::admin::Alteration;

#[rustfmt::skip]
const OVERVIEW: &[Column] = &[
    column("cluster", "Cluster", "cluster_name", Text, 9),
    column("version", "RabbitMQ", "rabbitmq_version", Text, 0),
    column("erlang", "Erlang", "erlang_version", Text, 0),
    column("alarms", "Alarms", "alarms", Json, 9),
    column("queues", "Queues", "object_totals.queues", Count, 8),
    column("exchanges", "Exchanges", "object_totals.exchanges", Count, 5),
    column("connections", "Connections", "object_totals.connections", Count, 8),
    column("channels", "Channels", "object_totals.channels", Count, 5),
    column("consumers", "Consumers", "object_totals.consumers", Count, 8),
    column("ready", "Ready", "queue_totals.messages_ready", Count, 7),
    column("unacked", "Unacked", "queue_totals.messages_unacknowledged", Count, 7),
    column("publish_rate", "Published/s", "message_stats.publish_details.rate", Rate, 0),
    column("deliver_rate", "Delivered/s", "message_stats.deliver_get_details.rate", Rate, 0),
    column("ack_rate", "Acked/s", "message_stats.ack_details.rate", Rate, 0),
    column("connection_rate", "New connections/s", "churn_rates.connection_created_details.rate", Rate, 0),
];

#[rustfmt::skip]
pub(super) const NODE: &[Column] = &[
    column("name", "Node", "name", Text, 9),
    column("running", "Up", "running", Flag, 8),
    column("memory", "Memory", "mem_used", Bytes, 7),
    column("memory_limit", "Limit", "mem_limit", Bytes, 4),
    column("memory_alarm", "Mem alarm", "mem_alarm", Flag, 6),
    column("disk_free", "Disk free", "disk_free", Bytes, 7),
    column("disk_alarm", "Disk alarm", "disk_free_alarm", Flag, 6),
    column("plugins", "Plugins", "enabled_plugins", Json, 3),
    column("disk_free_limit", "Disk floor", "disk_free_limit", Bytes, 0),
    column("uptime_seconds", "Uptime", "uptime_seconds", Seconds, 0),
    column("files_open", "Open files", "fd_used", Count, 0),
    column("files_limit", "File limit", "fd_total", Count, 0),
    column("partitions", "Partitions", "partitions", Json, 0),
];

#[rustfmt::skip]
const VHOSTS: &[Column] = &[
    column("name", "Vhost", "name", Text, 9),
    column("ready", "Ready", "messages_ready", Count, 8),
    column("unacked", "Unacked", "messages_unacknowledged", Count, 7),
    column("publish_rate", "In/s", "message_stats.publish_details.rate", Rate, 5),
    column("deliver_rate", "Out/s", "message_stats.deliver_get_details.rate", Rate, 4),
    column("default_queue_type", "Default type", "default_queue_type", Text, 2),
    column("description", "Description", "description", Text, 1),
];

#[rustfmt::skip]
const USERS: &[Column] = &[
    column("name", "User", "name", Text, 9),
    column("tags", "Tags", "tags", Json, 8),
    column("has_password", "Password", "has_password", Flag, 7),
];

#[rustfmt::skip]
const PERMISSIONS: &[Column] = &[
    column("user", "User", "user", Text, 9),
    column("vhost", "Vhost", "vhost", Text, 8),
    column("configure", "Configure", "configure", Text, 7),
    column("write", "Write", "write", Text, 7),
    column("read", "Read", "read", Text, 7),
];

#[rustfmt::skip]
const POLICIES: &[Column] = &[
    column("name", "Policy", "name", Text, 9),
    column("operator", "Operator", "operator", Flag, 2),
    column("pattern", "Pattern", "pattern", Text, 8),
    column("apply_to", "Applies to", "apply-to", Text, 4),
    column("priority", "Priority", "priority", Count, 3),
    column("definition", "Definition", "definition", Json, 7),
];

#[rustfmt::skip]
const SHOVELS: &[Column] = &[
    column("name", "Shovel", "name", Text, 9),
    column("state", "State", "state", Text, 8),
    column("source", "From", "src_queue", Text, 7),
    column("destination", "To", "destination", Text, 6),
    column("source_uri", "From broker", "src_uri", Text, 2),
    column("destination_uri", "To broker", "dest_uri", Text, 3),
    column("node", "Node", "node", Text, 0),
    column("reason", "Reason", "reason", Text, 0),
];

#[rustfmt::skip]
const LINKS: &[Column] = &[
    column("upstream", "Upstream", "upstream", Text, 9),
    column("type", "Type", "type", Text, 4),
    column("object", "Of", "object", Text, 7),
    column("state", "State", "status", Text, 8),
    column("uri", "URI", "uri", Text, 5),
    column("node", "Node", "node", Text, 0),
    column("reason", "Reason", "error", Text, 0),
];

pub(super) fn overview(mut record: Record, alarms: Result<Vec<Record>, ManagementError>) -> Board {
    if let Ok(alarms) = &alarms {
        record.set(
            "alarms",
            alarms
                .iter()
                .map(|alarm| format!("{} on {}", alarm.text("resource"), alarm.text("node")))
                .collect::<Value>(),
        );
    }
    let depths = [
        ("ready", "queue_totals.messages_ready"),
        ("unacked", "queue_totals.messages_unacknowledged"),
    ];
    let mut board = Board::of(OVERVIEW, &record)
        .with_chart("Queued", &record, &depths)
        .with_message_rates(&record);
    board.gaps.extend(alarms.err().map(|error| format!("No alarms are shown: {error}.")));
    board.gaps.extend(
        record
            .is("disable_stats")
            .then(|| format!("No charts or rates: {}.", ManagementError::NoStatistics)),
    );
    board
}

pub(super) fn with_uptime(mut node: Record) -> Record {
    node.set("uptime_seconds", node.count("uptime").map(|milliseconds| milliseconds / 1000));
    node
}

pub(super) async fn nodes(api: &Management) -> Result<Listing, ManagementError> {
    let nodes: Vec<_> = api.list(&["nodes"], "").await?.into_iter().map(with_uptime).collect();
    Ok(Listing::of(NODE, &nodes, |row, node| {
        let is_unwell =
            node.at("running") == false || node.is("mem_alarm") || node.is("disk_free_alarm");
        let notes = vec![format!("Plugins: {}", Json.show(node.at("enabled_plugins")))];
        Row { link: Some(Subject::Node(row.id.clone()).into()), notes, ..row }.alarming(is_unwell)
    }))
}

pub(super) fn removable(kind: Kind) -> impl Fn(Row, &Record) -> Row {
    move |row, record| {
        let object = Object { kind, fields: record.clone() }.definition();
        Row { id: object.identity().1.concat(), removal: Some(Alteration::Remove(object)), ..row }
    }
}

pub(super) async fn vhosts(api: &Management) -> Result<Listing, ManagementError> {
    Ok(Listing::of(VHOSTS, &api.list(&["vhosts"], "").await?, removable(Kind::Vhost)))
}

pub(super) async fn users(api: &Management) -> Result<Listing, ManagementError> {
    let mut users: Vec<Record> = api.list(&["users"], "").await?;
    users
        .iter_mut()
        .for_each(|user| user.set("has_password", !user.text("password_hash").is_empty()));
    Ok(Listing::of(USERS, &users, removable(Kind::User)))
}

pub(super) async fn permissions(api: &Management) -> Result<Listing, ManagementError> {
    Ok(Listing::of(
        PERMISSIONS,
        &api.list(&["permissions"], "").await?,
        removable(Kind::Permission),
    ))
}

pub(super) async fn policies(api: &Management) -> Result<Listing, ManagementError> {
    let list = async |kind| api.list::<Record>(&[kind, api.vhost()], "").await;
    let (mut policies, mut operator) =
        tokio::try_join!(list("policies"), list("operator-policies"))?;
    policies.iter_mut().for_each(|policy| policy.set("operator", false));
    operator.iter_mut().for_each(|policy| policy.set("operator", true));
    policies.append(&mut operator);
    Ok(Listing::of(POLICIES, &policies, |row, policy| {
        let row = Row { notes: vec![Json.show(policy.at("definition"))], ..row };
        if policy.is("operator") { row } else { removable(Kind::Policy)(row, policy) }
    }))
}

pub(super) async fn shovels(api: &Management) -> Result<Listing, BoardError> {
    let mut shovels = of_plugin(api, "shovels", "rabbitmq_shovel_management").await?;
    for shovel in &mut shovels {
        shovel
            .set("destination", [shovel.text("dest_queue"), shovel.text("dest_exchange")].concat());
    }
    Ok(Listing::of(SHOVELS, &shovels, |row, shovel| {
        with_state(row, shovel.text("state"), shovel.text("reason"))
    }))
}

pub(super) async fn federation(api: &Management) -> Result<Listing, BoardError> {
    let mut links = of_plugin(api, "federation-links", "rabbitmq_federation_management").await?;
    links
        .iter_mut()
        .for_each(|link| link.set("object", [link.text("queue"), link.text("exchange")].concat()));
    Ok(Listing::of(LINKS, &links, |row, link| {
        with_state(
            Row { id: format!("{} {}", row.id, link.text("object")), ..row },
            link.text("status"),
            link.text("error"),
        )
    }))
}

fn with_state(row: Row, state: &str, reason: &str) -> Row {
    Row { notes: Vec::from_iter((!reason.is_empty()).then(|| reason.into())), ..row }
        .alarming(!matches!(state, "running" | "flow" | "starting"))
}

/// Without the passwords that their URIs and errors can have.
async fn of_plugin(api: &Management, list: &str, plugin: &str) -> Result<Vec<Record>, BoardError> {
    let mut records: Vec<Record> = match api.list(&[list, api.vhost()], "").await {
        Err(ManagementError::NotFound | ManagementError::Unexpected { .. }) => {
            return Err(BoardError::Missing(format!("{plugin} plugin on this broker")));
        }
        listed => listed?,
    };
    for value in records
        .iter_mut()
        .filter_map(|record| record.0.as_object_mut())
        .flat_map(|fields| fields.values_mut())
    {
        if let Value::String(text) = value {
            *text = without_passwords(text).into();
        }
    }
    Ok(records)
}
