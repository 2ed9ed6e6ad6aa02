//! The messages that a change to something else would cost.

use serde::Deserialize;

use super::policy_displacement;
use crate::broker::management::{Exchange, ManagementError};
use crate::broker::management::{Management, Object, Policy, QueueDetails, Record};
use crate::display::counted;
use crate::ops::settings::{self, Limit, Settings};
use crate::ops::transfer::{ChangeError, Description};
use crate::ops::{Notice, Risk, RiskKind, Session};

/// What makes a broker drop messages that a queue already has.
const LIMITS: [&str; 6] =
    ["message-ttl", "expires", "max-length", "max-length-bytes", "max-age", "delivery-limit"];
const DEAD_LETTERS: &str = "dead-letter-exchange";
const ALTERNATE_EXCHANGE: &str = "alternate-exchange";

/// `'a'`, or `'a' and 2 other queues`.
fn some(queues: &[&str]) -> Option<String> {
    let (first, others) = queues.split_first()?;
    Some(if others.is_empty() {
        format!("'{first}'")
    } else {
        format!("'{first}' and {}", counted(others.len() as u64, "other queue"))
    })
}

fn unchecked(why: impl std::fmt::Display) -> String {
    format!("qx could not check whether this costs messages: {why}")
}

/// The API's count of any but a classic queue lags, so those are asked.
async fn depth(session: &Session, queue: &Record) -> Option<u64> {
    if queue.text("type") == "classic" {
        return queue.count("messages");
    }
    let name = queue
        .text("name")
        .parse()
        .ok()
        .filter(|_| queue.text("vhost") == session.endpoint.vhost)?;
    Some(
        session.census(&name).await.ok()??.ready
            + queue.count("messages_unacknowledged").unwrap_or(0),
    )
}

/// Of a policy that `comes` or goes. Either can also uncover or shadow another.
pub async fn assess_policy(
    session: &Session,
    policy: &Object,
    comes: bool,
    description: &mut Description,
) -> Result<(), ChangeError> {
    let api = session.api()?.in_vhost(policy.fields.text("vhost"));
    let path = ["policies", api.vhost()];
    let (queues, before) = match tokio::try_join!(api.live_queues(), api.list::<Record>(&path, ""))
    {
        Ok(listed) => listed,
        Err(error) => {
            // Its vhost may be yet to come.
            description.risks.extend(
                (error != ManagementError::NotFound)
                    .then(|| Risk::new(RiskKind::Policy, policy, unchecked(error))),
            );
            return Ok(());
        }
    };
    let (own, parse) = (Record(policy.settings().into_iter().collect()), |policy: &Record| {
        Policy::deserialize(&policy.0).map_err(ChangeError::failed)
    });
    let policy_names: Vec<_> = before.iter().map(|other| other.text("name")).collect();
    let after = before
        .iter()
        .filter(|other| other.text("name") != policy.name())
        .chain(comes.then_some(&own));
    let (after, before, own) = (
        after.map(parse).collect::<Result<Vec<_>, _>>()?,
        before.iter().map(parse).collect::<Result<Vec<_>, _>>()?,
        parse(&own)?,
    );
    let matching = queues.iter().filter(|queue| {
        own.apply_to != "exchanges" && own.matches(queue.text("name")) != Some(false)
    });
    description.notices.push(Notice::info(format!(
        "The pattern of {policy} matches {}.",
        counted(matching.count() as u64, "queue")
    )));
    if comes {
        let change = policy_displacement::PolicyChange {
            object: policy,
            policy: &own,
            names_before: &policy_names,
            before: &before,
            after: &after,
        };
        change.describe_displacements(&queues, &list_exchanges(&api).await?, description);
    }
    let (mut endangered, mut first_cause) = (Vec::new(), None);
    for queue in &queues {
        let (name, kind) = (queue.text("name"), queue.text("type").to_owned().into());
        let values = |key: &str| {
            [&before, &after].map(|policies| settings::of_queue(name, &kind, key, policies))
        };
        let tightens = |key: &&str| matches!(values(key), [old, Some(new)] if old.is_none_or(|old| old != new && old.as_u64().is_none_or(|old| new.as_u64() < Some(old))));
        let tighter: Vec<_> = LIMITS.into_iter().filter(tightens).collect();
        let loses_exchange = matches!(values(DEAD_LETTERS), [Some(_), None])
            && queue.at("arguments.x-dead-letter-exchange").is_null();
        let depth = if tighter.is_empty() && !loses_exchange {
            Some(0)
        } else {
            depth(session, queue).await
        };
        let bites = |key: &&str| {
            *key != "max-length"
                || depth.is_none()
                || values(key)[1].and_then(|max| max.as_u64()) < depth
        };
        let cause = tighter
            .into_iter()
            .find(bites)
            .map(|limit| format!("get a {limit}"))
            .or(loses_exchange.then(|| "lose its dead-letter exchange".into()));
        if let Some(cause) = cause.filter(|_| depth != Some(0)) {
            endangered.push(name);
            first_cause.get_or_insert(cause);
        }
    }
    description.risks.extend(some(&endangered).zip(first_cause).map(|(queues, cause)| {
        Risk::new(
            RiskKind::Policy,
            policy,
            format!("{queues} would {cause}, and the broker may drop the messages that are there"),
        )
    }));
    Ok(())
}

/// Calls `ask` with each queue's settings.
async fn each_queue<T>(
    api: &Management,
    ask: impl Fn(&Record, &Settings<'_>) -> Option<T>,
) -> Result<Vec<T>, ChangeError> {
    let (queues, policies) = tokio::try_join!(api.live_queues(), api.policies())?;
    let answer = |queue: &Record| {
        ask(
            queue,
            &Settings::of(
                queue.text("name"),
                &QueueDetails::deserialize(&queue.0).ok()?,
                Some(&policies),
            ),
        )
    };
    Ok(queues.iter().filter_map(answer).collect())
}

async fn list_exchanges(api: &Management) -> Result<Vec<Exchange>, ManagementError> {
    api.list(&["exchanges", api.vhost()], "disable_stats=true").await
}

/// An empty queue counts too: its next dead letter would be dropped without an error.
pub(super) async fn assess_exchange_removal(
    api: &Management,
    exchange: &Object,
) -> Result<Vec<Risk>, ChangeError> {
    let name = exchange.name();
    let get_dependent_queue = |queue: &Record, settings: &Settings<'_>| {
        let is_dependent = settings.texts(DEAD_LETTERS).any(|(target, _)| target == name);
        is_dependent.then(|| queue.text("name").to_owned())
    };
    let queues = each_queue(api, get_dependent_queue).await?;
    let (exchanges, [policies, _]) = tokio::try_join!(list_exchanges(api), api.policies())?;
    let dead_letter_risk = some(&queues.iter().map(String::as_str).collect::<Vec<_>>()).map(|queues| {
        let text = format!("it is the dead-letter exchange of {queues}, whose rejected and expired messages would be dropped");
        Risk::new(RiskKind::DeadLetterRoute, exchange, text)
    });
    let dependent_exchange = exchanges.iter().find(|other| {
        let by_policy = || settings::of_exchange(&other.name, ALTERNATE_EXCHANGE, &policies);
        other.name != name
            && other.arguments.text(ALTERNATE_EXCHANGE).or_else(by_policy) == Some(name)
    });
    let alternate_risk = dependent_exchange.map(|other| {
        let text = format!(
            "it is the alternate exchange of '{}', whose unroutable messages would be dropped",
            other.name
        );
        Risk::new(RiskKind::MessageLoss, format!("{exchange}: alternate"), text)
    });
    let delayed_risk = (exchange.fields.text("type") == "x-delayed-message").then(|| {
        let text = "the messages that it is delaying cannot be saved, and would be dropped";
        Risk::new(RiskKind::HiddenMessages, exchange, text)
    });
    Ok([dead_letter_risk, alternate_risk, delayed_risk].into_iter().flatten().collect())
}

pub(super) async fn of_closing(
    session: &Session,
    connection: &Record,
    channels: &[Record],
) -> Vec<String> {
    losses_by_closing(session, connection, channels)
        .await
        .unwrap_or_else(|error| vec![unchecked(error)])
}

async fn losses_by_closing(
    session: &Session,
    connection: &Record,
    channels: &[Record],
) -> Result<Vec<String>, ChangeError> {
    let (api, name) = (session.api()?.in_vhost(connection.text("vhost")), connection.text("name"));
    let consumers: Vec<Record> = api.list(&["consumers", api.vhost()], "").await?;
    // Only a queue's own page names its owner.
    let mut private = api.live_queues().await?;
    private.retain(|queue| queue.is("exclusive") && queue.count("messages") > Some(0));
    let names = private.iter().map(|queue| queue.text("name").into()).collect();
    let owners =
        api.each_of(&["queues", api.vhost()], names, "columns=name,owner_pid_details").await?;
    let (own, others): (Vec<_>, Vec<_>) = consumers
        .iter()
        .partition(|consumer| consumer.text("channel_details.connection_name") == name);
    let has_redelivered =
        channels.iter().any(|channel| channel.count("message_stats.redeliver") > Some(0));
    each_queue(&api, |queue, settings| {
        let (queue_name, messages) = (queue.text("name"), queue.count("messages").filter(|&count| count > 0)?);
        let is_read_by = |consumers: &[&Record]| consumers.iter().any(|consumer| consumer.text("queue.name") == queue_name);
        let is_owned = queue.is("exclusive") && owners.iter().any(|owned| owned.text("name") == queue_name && owned.text("owner_pid_details.name") == name);
        if is_owned || is_read_by(&own) && (queue.is("exclusive") || queue.is("auto_delete") && !is_read_by(&others)) {
            return Some(format!("queue '{queue_name}' goes with it, and so do its {}", counted(messages, "message")));
        }
        // The statistics lag, so they may not show yet that this connection is the owner or the consumer.
        let has_known_owner = owners.iter().any(|owned| owned.text("name") == queue_name && !matches!(owned.text("owner_pid_details.name"), "" | "unknown"));
        let has_unknown_consumer = queue.count("messages_unacknowledged") > Some(0) && !is_read_by(&others);
        if queue.is("exclusive") && !has_known_owner || queue.is("auto_delete") && has_unknown_consumer {
            return Some(format!("the statistics do not show yet whether queue '{queue_name}' and its {} would be deleted with it", counted(messages, "message")));
        }
        let Limit::At(limit) = settings.delivery_limit(session.version()) else { return None };
        let may_drop = queue.text("type") == "quorum" && is_read_by(&own) && settings.text(DEAD_LETTERS).is_none() && (has_redelivered || limit == 0);
        may_drop.then(|| format!("'{queue_name}' has a delivery limit of {limit} and no dead-letter exchange, and drops any that are on their last delivery"))
    })
    .await
}
