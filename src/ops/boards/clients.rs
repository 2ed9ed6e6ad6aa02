//! Connections, their channels, and the consumers on those.

use std::collections::{BTreeSet, HashMap};

use super::listing::Unit::*;
use super::listing::column;
use super::{Board, Column, Listing, Row, Subject};
use crate::broker::client_address;
use crate::broker::management::{Management, ManagementError, Record};
use crate::ops::admin::Alteration;

#[rustfmt::skip]
const CONNECTION: &[Column] = &[
    column("client", "Client", "client", Text, 10),
    column("from", "From", "from", Text, 8),
    column("user", "User", "user", Text, 7),
    column("vhost", "Vhost", "vhost", Text, 4),
    column("state", "State", "state", Text, 9),
    column("tls", "TLS", "ssl", Flag, 3),
    column("protocol", "Protocol", "protocol", Text, 1),
    column("channels", "Chans", "channels", Count, 6),
    column("receive_rate", "In", "recv_oct_details.rate", ByteRate, 5),
    column("send_rate", "Out", "send_oct_details.rate", ByteRate, 5),
    column("name", "Name", "name", Text, 0),
    column("node", "Node", "node", Text, 0),
    column("tls_version", "TLS version", "ssl_protocol", Text, 0),
    column("certificate", "Certificate", "peer_cert_subject", Text, 0),
    column("mechanism", "Login by", "auth_mechanism", Text, 0),
    column("heartbeat_seconds", "Heartbeat", "timeout", Seconds, 0),
    column("client_properties", "Property", "client_properties", Json, 0),
];

#[rustfmt::skip]
const CHANNEL: &[Column] = &[
    column("client", "Client", "client", Text, 10),
    column("number", "#", "number", Count, 8),
    column("user", "User", "user", Text, 1),
    column("mode", "Mode", "mode", Text, 6),
    column("state", "State", "state", Text, 5),
    column("unconfirmed", "Unconf", "messages_unconfirmed", Count, 4),
    column("prefetch", "Prefetch", "prefetch_count", Count, 7),
    column("global_prefetch", "Global", "global_prefetch_count", Count, 2),
    column("unacked", "Unack", "messages_unacknowledged", Count, 9),
    column("publish_rate", "In/s", "message_stats.publish_details.rate", Rate, 3),
    column("deliver_rate", "Out/s", "message_stats.deliver_get_details.rate", Rate, 3),
    column("ack_rate", "Ack/s", "message_stats.ack_details.rate", Rate, 3),
    column("consumers", "Consumers", "consumer_count", Count, 0),
    column("name", "Name", "name", Text, 0),
    column("connection", "Connection", "connection_details.name", Text, 0),
    column("vhost", "Vhost", "vhost", Text, 0),
];

#[rustfmt::skip]
const CONSUMERS: &[Column] = &[
    column("client", "Client", "client", Text, 10),
    column("queue", "Queue", "queue.name", Text, 4),
    column("tag", "Tag", "consumer_tag", Text, 1),
    column("prefetch", "Prefetch", "prefetch_count", Count, 8),
    column("ack_mode", "Acks", "ack_mode", Text, 7),
    column("active", "Active", "active", Flag, 2),
    column("unacked", "Unack", "unacked", Count, 9),
    column("ack_rate", "Ack/s", "ack_rate", Rate, 6),
    column("share", "Share", "share", Share, 5),
    column("user", "User", "channel_details.user", Text, 0),
    column("connection", "Connection", "channel_details.connection_name", Text, 0),
    column("channel", "Channel", "channel_details.name", Text, 0),
];

#[rustfmt::skip]
const HOLDERS: &[Column] = &[
    column("client", "Client", "client", Text, 10),
    column("unacked", "Unack", "messages_unacknowledged", Count, 9),
    column("ack_rate", "Ack/s", "message_stats.ack_details.rate", Rate, 8),
    column("acked", "Acked", "message_stats.ack", Count, 4),
    column("prefetch", "Prefetch", "prefetch_count", Count, 5),
    column("certain", "Certain", "certain", Flag, 6),
    column("from", "From", "from", Text, 7),
    column("user", "User", "user", Text, 3),
    column("connection", "Connection", "connection_details.name", Text, 0),
    column("channel", "Channel", "name", Text, 0),
];

const CONNECTION_OF_CHANNEL: &str = "connection_details.name";

/// What the applications call these connections, or else where they come from.
pub(in crate::ops) async fn client_names(
    api: &Management,
    connections: BTreeSet<&str>,
) -> HashMap<String, String> {
    let mut names: HashMap<_, _> = connections
        .iter()
        .map(|name| (name.to_string(), client_address(name).to_owned()))
        .collect();
    let known = api
        .some_of(
            &["connections"],
            names.keys().cloned().collect(),
            "columns=name,user_provided_name",
        )
        .await;
    let named = known
        .iter()
        .flatten()
        .filter(|connection| !connection.text("user_provided_name").is_empty());
    names.extend(named.map(|connection| {
        (connection.text("name").into(), connection.text("user_provided_name").into())
    }));
    names
}

async fn name_clients(api: &Management, records: &mut [Record], connection: &str) {
    let names =
        client_names(api, records.iter().map(|record| record.text(connection)).collect()).await;
    for record in records {
        record.set("client", names.get(record.text(connection)).cloned());
        record.set("from", client_address(record.text(connection)).to_owned());
    }
}

fn closable(row: Row, id: String, link: Subject, connection: &str) -> Row {
    Row {
        id,
        link: Some(link.into()),
        removal: Some(Alteration::Close { connection: connection.into(), reason: None }),
        ..row
    }
}

fn complete_connection(connection: &mut Record) {
    let from = client_address(connection.text("name")).to_owned();
    let names = [
        connection.text("user_provided_name"),
        connection.text("client_properties.product"),
        &from,
    ];
    let client = names.into_iter().find(|name| !name.is_empty()).map(String::from);
    connection.set("client", client);
    connection.set("from", from);
}

fn complete_channel(channel: &mut Record) {
    channel.set(
        "mode",
        match channel.at("confirm").as_bool() {
            _ if channel.is("transactional") => Some("transactional"),
            confirm => confirm.map(|confirm| if confirm { "confirm" } else { "plain" }),
        },
    );
}

pub(super) fn connection_head(mut connection: Record) -> Board {
    complete_connection(&mut connection);
    Board::of(CONNECTION, &connection).with_chart(
        "Bytes/s",
        &connection,
        &[("in", "recv_oct"), ("out", "send_oct")],
    )
}

pub(super) fn channel_head(mut channel: Record) -> Board {
    complete_channel(&mut channel);
    channel.set("client", client_address(channel.text(CONNECTION_OF_CHANNEL)).to_owned());
    Board::of(CHANNEL, &channel).with_message_rates(&channel)
}

/// Of every vhost that this login may see. Those too new for the statistics have few fields.
pub(super) async fn connections(api: &Management) -> Result<Listing, ManagementError> {
    let (sampled, mut connections) =
        tokio::try_join!(api.list::<Record>(&["connections"], ""), api.list_open_connections())?;
    let mut sampled: HashMap<_, _> = sampled
        .into_iter()
        .map(|connection| (connection.text("name").to_owned(), connection))
        .collect();
    for connection in &mut connections {
        if let Some(fuller) = sampled.remove(connection.text("name")) {
            *connection = fuller;
        }
        complete_connection(connection);
    }
    connections.sort_by(|a, b| {
        [a.text("client"), a.text("name")].cmp(&[b.text("client"), b.text("name")])
    });
    Ok(Listing::of(CONNECTION, &connections, |row, connection| {
        let name = connection.text("name");
        closable(row, name.into(), Subject::Connection(name.into()), name)
            .alarming(connection.text("state").starts_with("block"))
    }))
}

pub(super) async fn channels(
    api: &Management,
    subject: &Subject,
) -> Result<Listing, ManagementError> {
    let mut channels = match subject {
        Subject::Connection(name) => api.list(&["connections", name, "channels"], "").await?,
        _ => api.list(&["channels"], "").await?,
    };
    channels.iter_mut().for_each(complete_channel);
    name_clients(api, &mut channels, CONNECTION_OF_CHANNEL).await;
    Ok(Listing::of(CHANNEL, &channels, channel_row))
}

fn channel_row(row: Row, channel: &Record) -> Row {
    let name = channel.text("name");
    closable(row, name.into(), Subject::Channel(name.into()), channel.text(CONNECTION_OF_CHANNEL))
}

async fn channels_of(
    api: &Management,
    consumers: &[Record],
) -> Result<Vec<Record>, ManagementError> {
    let names: BTreeSet<_> =
        consumers.iter().map(|consumer| consumer.text("channel_details.name").to_owned()).collect();
    match api.some_of(&["channels"], names.iter().cloned().collect(), "").await {
        Ok(channels) => Ok(channels
            .into_iter()
            .filter(|channel| names.contains(channel.text("name")))
            .collect()),
        // Other users' channels take the monitoring tag.
        Err(ManagementError::Denied { .. }) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// The broker counts by channel, so consumers that share one show the same counts.
pub(super) async fn consumers(
    api: &Management,
    subject: &Subject,
) -> Result<Listing, ManagementError> {
    let mut consumers: Vec<Record> = match subject {
        Subject::Connection(_) | Subject::Channel(_) => api.list(&["consumers"], "").await?,
        _ => api.list(&["consumers", api.vhost()], "").await?,
    };
    consumers.retain(|consumer| match subject {
        Subject::Queue(name) => consumer.text("queue.name") == name,
        Subject::Connection(name) => consumer.text("channel_details.connection_name") == name,
        Subject::Channel(name) => consumer.text("channel_details.name") == name,
        _ => true,
    });
    let (channels, mut named) = (channels_of(api, &consumers), consumers.clone());
    let (channels, ()) =
        tokio::join!(channels, name_clients(api, &mut named, "channel_details.connection_name"));
    let channels = channels?;
    let channels: HashMap<_, _> =
        channels.iter().map(|channel| (channel.text("name"), channel)).collect();
    let channel_of =
        |consumer: &Record| channels.get(consumer.text("channel_details.name")).copied();
    // The work of the moment or, if there is none, all there has been.
    let work = |consumer: &Record| {
        channel_of(consumer).map(|channel| {
            [channel.rate("deliver_get"), channel.at("message_stats.deliver_get").as_f64()]
                .map(Option::unwrap_or_default)
        })
    };
    let mut totals = HashMap::<_, [f64; 2]>::new();
    for (consumer, [now, ever]) in
        consumers.iter().filter_map(|consumer| Some((consumer, work(consumer)?)))
    {
        let total = totals.entry(consumer.text("queue.name")).or_default();
        *total = [total[0] + now, total[1] + ever];
    }
    for consumer in &mut named {
        let shares = work(consumer).zip(
            totals
                .get(consumer.text("queue.name"))
                .filter(|_| matches!(subject, Subject::Queue(_) | Subject::Clients)),
        );
        consumer.set(
            "share",
            shares.and_then(|(own, total)| {
                (0..2).find(|&at| total[at] > 0.0).map(|at| own[at] / total[at])
            }),
        );
        consumer.set("ack_mode", if consumer.is("ack_required") { "manual" } else { "auto" });
        consumer.set(
            "unacked",
            channel_of(consumer).and_then(|channel| channel.count("messages_unacknowledged")),
        );
        consumer.set("ack_rate", channel_of(consumer).and_then(|channel| channel.rate("ack")));
    }
    Ok(Listing::of(CONSUMERS, &named, |row, consumer| {
        let (connection, id) = (
            consumer.text("channel_details.connection_name"),
            [consumer.text("channel_details.name"), consumer.text("consumer_tag")].concat(),
        );
        let link = if let Subject::Queue(_) = subject {
            Subject::Connection(connection.into())
        } else {
            Subject::Queue(consumer.text("queue.name").into())
        };
        closable(row, id, link, connection)
    }))
}

/// Those that ack least come first. One is `certain` if its channel reads no other queue.
pub(super) async fn holders(api: &Management, queue: &str) -> Result<Listing, ManagementError> {
    let all = ["consumers", api.vhost()];
    let (live, consumers) = tokio::try_join!(api.live_queue(queue), api.list::<Record>(&all, ""))?;
    let (own, others): (Vec<_>, Vec<_>) =
        consumers.into_iter().partition(|consumer| consumer.text("queue.name") == queue);
    let shared: BTreeSet<_> =
        others.iter().map(|consumer| consumer.text("channel_details.name")).collect();
    let unacked = |channel: &Record| channel.count("messages_unacknowledged").unwrap_or(0);
    let mut holders = channels_of(api, &own).await?;
    holders
        .iter_mut()
        .for_each(|channel| channel.set("certain", !shared.contains(channel.text("name"))));
    // The rest were fetched with basic.get, or by a consumer that has since been cancelled.
    if holders.iter().map(unacked).sum::<u64>() < unacked(&live) {
        let mut unattached: Vec<Record> =
            api.list(&["vhosts", api.vhost(), "channels"], "").await?;
        unattached.retain(|channel| channel.count("consumer_count") == Some(0));
        unattached.iter_mut().for_each(|channel| channel.set("certain", false));
        holders.extend(unattached);
    }
    holders.retain(|channel| unacked(channel) > 0 && unacked(&live) > 0);
    holders.sort_by_key(|channel| {
        (channel.rate("ack") > Some(0.0), std::cmp::Reverse(unacked(channel)))
    });
    name_clients(api, &mut holders, CONNECTION_OF_CHANNEL).await;
    Ok(Listing::of(HOLDERS, &holders, channel_row))
}
