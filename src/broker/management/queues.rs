use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::client::{SLOW, escape};
use super::{Definition, Management, ManagementError, Record};
use crate::broker::{QueueKind, QueueName};

const LIVE: &str = "disable_stats=true&enable_queue_totals=true";
const COUNTS: &str = "name,type,state,messages,messages_ready,messages_unacknowledged";
const RATES: &str = "consumers,message_stats.publish_details.rate,\
    message_stats.deliver_get_details.rate,message_stats.ack_details.rate";
/// More than a screen has rows.
const PAGE: usize = 100;
const MOST_WITH_ALL_RATES: usize = 500;

/// A row of the queue list. What the broker did not give is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueSummary {
    pub name: String,
    pub kind: Option<QueueKind>,
    pub state: Option<String>,
    pub ready: Option<u64>,
    pub unacked: Option<u64>,
    pub total: Option<u64>,
    pub consumers: Option<u64>,
    pub publish_rate: Option<f64>,
    pub deliver_rate: Option<f64>,
    pub ack_rate: Option<f64>,
}

/// How a queue is set up, as of now.
#[derive(Clone, Debug, Deserialize)]
pub struct QueueDetails {
    #[serde(rename = "type")]
    pub kind: QueueKind,
    pub auto_delete: bool,
    pub arguments: Definition,
    /// A number or `"unlimited"`, from the brokers that tell.
    pub delivery_limit: Option<Value>,
    pub effective_policy_definition: Option<Definition>,
    /// The node of the queue, or of its leader.
    pub node: Option<String>,
    pub state: Option<String>,
    /// The nodes that have a replica of it.
    #[serde(default)]
    pub members: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Consumer {
    pub tag: String,
    pub user: Option<String>,
    /// `client address -> server address`.
    pub connection: Option<String>,
    /// What the application calls its connection.
    pub client_name: Option<String>,
}

impl QueueSummary {
    fn counted(record: &Record) -> Self {
        let text = |path| Some(record.text(path).to_owned()).filter(|text| !text.is_empty());
        Self {
            name: record.text("name").into(),
            kind: text("type").map(Into::into),
            state: text("state"),
            ready: record.count("messages_ready"),
            unacked: record.count("messages_unacknowledged"),
            total: record.count("messages"),
            consumers: record.count("consumers"),
            publish_rate: record.rate("publish"),
            deliver_rate: record.rate("deliver_get"),
            ack_rate: record.rate("ack"),
        }
    }

    /// Its own counts stand, since the statistics lag by seconds.
    fn add_statistics(&mut self, sampled: Self) {
        let live = std::mem::replace(self, sampled);
        if live.total.is_some() {
            (self.ready, self.unacked, self.total) = (live.ready, live.unacked, live.total);
        }
    }
}

impl Management {
    /// Sorted by name. On a large broker, `early` gets what is known before the rest.
    pub async fn queues(
        &self,
        early: impl Fn(Vec<QueueSummary>),
    ) -> Result<Vec<QueueSummary>, ManagementError> {
        let (path, sampled) = (["queues", &self.vhost], format!("columns={COUNTS},{RATES}"));
        let summaries =
            |records: Vec<Record>| records.iter().map(QueueSummary::counted).collect::<Vec<_>>();
        let first_page = async {
            let page: Record =
                self.fetch(&path, &format!("{sampled}&page=1&page_size={PAGE}"), SLOW).await?;
            if page.count("page_count") > Some(1) {
                early(summaries(page.records("items")));
            }
            Ok(page.records("items"))
        };
        let counts = format!("{LIVE}&columns={COUNTS}");
        let (first_page, all) = tokio::try_join!(first_page, self.list(&path, &counts))?;
        let mut queues = summaries(all);
        let statistics = match queues.len() {
            0..=PAGE => first_page,
            count if count <= MOST_WITH_ALL_RATES => self.list(&path, &sampled).await?,
            _ => {
                let in_use = count_consumers(
                    &mut queues,
                    self.list(&["consumers", &self.vhost], "columns=queue").await.ok(),
                );
                self.some_of(&path, in_use, &sampled).await?
            }
        };
        queues.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for sampled in summaries(statistics) {
            if let Ok(at) = queues.binary_search_by(|queue| queue.name.cmp(&sampled.name)) {
                queues[at].add_statistics(sampled);
            }
        }
        Ok(queues)
    }

    /// Every queue's settings and counts as of now, with no rates.
    pub async fn live_queues(&self) -> Result<Vec<Record>, ManagementError> {
        self.list(&["queues", &self.vhost], LIVE).await
    }

    pub async fn live_queue(&self, name: &str) -> Result<Record, ManagementError> {
        let queue: Record = self.get(&["queues", &self.vhost, name], LIVE).await?;
        if queue.count("messages").is_some() {
            return Ok(queue);
        }
        // On old brokers only a list has the counts.
        let pattern = escape(&format!("^{}$", regex::escape(name)));
        let page: Record = self
            .fetch(
                &["queues", &self.vhost],
                &format!("{LIVE}&page=1&use_regex=true&name={pattern}"),
                SLOW,
            )
            .await?;
        Ok(page
            .records("items")
            .into_iter()
            .find(|listed| listed.text("name") == name)
            .unwrap_or(queue))
    }

    pub async fn queue_names(&self) -> Result<Vec<String>, ManagementError> {
        self.names(&["queues", &self.vhost]).await
    }

    pub async fn queue(&self, queue: &QueueName) -> Result<QueueDetails, ManagementError> {
        self.get(&["queues", &self.vhost, queue.as_str()], "disable_stats=true").await
    }

    /// The number of ready messages and the size of their bodies, as of the last statistics.
    pub async fn ready_size(&self, queue: &QueueName) -> Option<(u64, u64)> {
        let row: Value = self
            .get(
                &["queues", &self.vhost, queue.as_str()],
                "columns=messages_ready,message_bytes_ready",
            )
            .await
            .ok()?;
        row["messages_ready"].as_u64().zip(row["message_bytes_ready"].as_u64())
    }

    /// As of the last statistics; `None` if there are none to be had.
    pub async fn consumers(&self, queue: &QueueName) -> Option<Vec<Consumer>> {
        const NAMED_AT_MOST: usize = 5;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let details = self.queue_statistic(queue, "consumer_details").await;
        let consumers = details.as_array()?.iter().enumerate().map(async |(index, details)| {
            let connection = text(&details["channel_details"]["connection_name"]);
            let mut client = Value::Null;
            if let Some(connection) = connection.as_ref().filter(|_| index < NAMED_AT_MOST) {
                let asked =
                    self.get(&["connections", connection], "columns=user_provided_name").await;
                client = asked.unwrap_or_default();
            }
            Consumer {
                tag: text(&details["consumer_tag"]).unwrap_or_default(),
                user: text(&details["channel_details"]["user"]),
                connection,
                client_name: text(&client["user_provided_name"]),
            }
        });
        Some(futures_util::future::join_all(consumers).await)
    }

    async fn queue_statistic(&self, queue: &QueueName, column: &str) -> Value {
        let path = ["queues", &self.vhost, queue.as_str()];
        let row: Value = self.get(&path, &format!("columns={column}")).await.unwrap_or_default();
        row[column].clone()
    }
}

/// Returns the queues that have messages or consumers. Statistics for all would take the broker
/// three times as long as the list.
fn count_consumers(queues: &mut [QueueSummary], consumers: Option<Vec<Record>>) -> Vec<String> {
    let mut counts = HashMap::<_, u64>::new();
    consumers
        .iter()
        .flatten()
        .for_each(|consumer| *counts.entry(consumer.text("queue.name")).or_default() += 1);
    for queue in queues.iter_mut().filter(|_| consumers.is_some()) {
        queue.consumers = Some(counts.get(&*queue.name).copied().unwrap_or(0));
    }
    let in_use = queues
        .iter()
        .filter(|queue| queue.consumers.is_some() && queue.consumers.max(queue.total) > Some(0));
    in_use.map(|queue| queue.name.clone()).collect()
}
