//! Finds a client's connection, and says what closing it would do.

use std::collections::HashSet;

use super::{Work, consequences};
use crate::broker::management::{Management, Record};
use crate::display::{self, counted};
use crate::ops::transfer::{ChangeError, Description};
use crate::ops::{Notice, Risk, RiskKind, Session};

/// `wanted` is the connection's name, the client's address, or the name that it gave itself.
pub(super) async fn plan(
    session: &Session,
    wanted: &str,
    reason: String,
) -> Result<(Description, Work), ChangeError> {
    let api = session.api()?;
    let connection = find_connection(api, wanted).await?;
    let name = connection.text("name");
    let channels: Vec<Record> =
        api.list(&["connections", name, "channels"], "").await.unwrap_or_default();
    let total = |path| channels.iter().filter_map(|channel| channel.count(path)).sum::<u64>();
    let client = Some(connection.text("user_provided_name"))
        .filter(|client| !client.is_empty())
        .map(|client| format!(" of {client}"));
    let mut description = Description {
        headline: format!("Close the connection {name}{}", client.unwrap_or_default()),
        count: 1,
        ..Description::default()
    };
    description.notices.push(Notice::info(match channels.is_empty() {
        true => "Any unacked messages that it holds go back to their queues.".into(),
        false => format!(
            "It has {}; its {} will be requeued.",
            counted(total("consumer_count"), "consumer"),
            counted(total("messages_unacknowledged"), "unacked message")
        ),
    }));
    description.notices.push(Notice::info(format!("The client is told: {reason}")));
    let losses = consequences::of_closing(session, &connection, &channels).await;
    description.risks =
        losses.into_iter().map(|text| Risk::new(RiskKind::MessageLoss, name, text)).collect();
    Ok((
        description,
        Work::Close { connection: name.into(), reason: display::line_within(&reason, 200) },
    ))
}

pub async fn find_connection(api: &Management, wanted: &str) -> Result<Record, ChangeError> {
    let list = async |query| api.list::<Record>(&["connections"], query).await;
    let (live, mut sampled) = tokio::try_join!(
        api.list_open_connections(),
        list("columns=name,vhost,user_provided_name")
    )?;
    let open: HashSet<_> = live.iter().map(|connection| connection.text("name")).collect();
    sampled.retain(|known| open.contains(known.text("name")));
    let is_it = |connection: &Record| {
        [
            connection.text("name"),
            crate::broker::client_address(connection.text("name")),
            connection.text("user_provided_name"),
        ]
        .contains(&wanted)
    };
    let mut found: Vec<_> = sampled.into_iter().filter(is_it).collect();
    if found.is_empty() {
        found.extend(live.into_iter().filter(is_it));
    }
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => Err(ChangeError::Failed(format!(
            "there is no connection '{wanted}'; `qx connections` lists them"
        ))),
        several => Err(ChangeError::Failed(format!(
            "{several} connections are called '{wanted}'; name one by its address"
        ))),
    }
}
