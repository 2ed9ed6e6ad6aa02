//! Everything that the rules need, asked for at once. What can't be had is left empty, and named.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use crate::broker::management::{
    Management, ManagementError, Policy, QueueDetails, Record, history_query,
};
use crate::ops::boards::client_names;
use crate::ops::routing::Topology;
use crate::ops::settings::Settings;

/// For all that is optional. A node that has just gone makes the API wait for it.
const PATIENCE: Duration = Duration::from_millis(3300);
const MOST_HISTORIES: usize = 200;
const HISTORY_SECONDS: u64 = 300;
const STATISTICS: &str = "columns=name,state,consumers,message_bytes_ready,messages_details.rate,\
    message_stats.publish_details.rate,message_stats.ack_details.rate,message_stats.redeliver,\
    message_stats.deliver_get_details.rate";
const HISTORIES: &str = "columns=name,messages_details.samples,message_stats.ack_details.samples,\
    message_stats.deliver_get_details.samples,message_stats.redeliver_details.samples";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Depth {
    pub ready: u64,
    pub unacked: u64,
}

pub struct Depths {
    pub at: Instant,
    by_queue: HashMap<String, Depth>,
}

pub struct Queue {
    pub name: String,
    /// Its settings and counts as of now.
    pub live: Record,
    pub details: Option<QueueDetails>,
    pub statistics: Record,
    /// Only for one that looks suspect, or has a backlog.
    pub history: Record,
    pub depth: Depth,
    /// Its two earlier depths, oldest first, once there are such.
    pub trail: Option<[Depth; 2]>,
}

pub struct Examination {
    pub queues: BTreeMap<String, Queue>,
    /// The seconds that the queues' trails cover.
    pub watched: u64,
    pub depths: Depths,
    pub policies: Option<[Vec<Policy>; 2]>,
    pub topology: Option<Topology>,
    pub consumers: Option<Vec<Record>>,
    /// By name, each with its history if it holds messages and isn't acking.
    pub channels: HashMap<String, (Record, Record)>,
    pub clients: HashMap<String, String>,
    pub connections: Vec<Record>,
    /// These two have the last minute's history.
    pub exchanges: Vec<Record>,
    pub vhost: Record,
    pub overview: Record,
    pub nodes: Vec<Record>,
    pub alarms: Vec<Record>,
    pub gaps: Vec<String>,
}

impl Depth {
    fn of(record: &Record) -> Self {
        let count = |path| record.count(path).unwrap_or(0);
        Self { ready: count("messages_ready"), unacked: count("messages_unacknowledged") }
    }

    pub fn total(self) -> u64 {
        self.ready + self.unacked
    }
}

impl Depths {
    pub fn of(queues: &[Record], at: Instant) -> Self {
        Self {
            at,
            by_queue: queues
                .iter()
                .map(|queue| (queue.text("name").into(), Depth::of(queue)))
                .collect(),
        }
    }
}

impl Queue {
    pub fn is_stream(&self) -> bool {
        self.live.text("type") == "stream"
    }

    /// Whether it is meant to go with its consumer.
    pub fn is_temporary(&self) -> bool {
        self.live.is("exclusive") || self.live.is("auto_delete")
    }

    /// Of all its known depths.
    pub fn least(&self, count: impl Fn(Depth) -> u64) -> u64 {
        self.trail.into_iter().flatten().chain([self.depth]).map(count).min().unwrap_or(0)
    }

    fn is_suspect(&self) -> bool {
        self.depth.unacked > 0 && self.statistics.rate("ack") <= Some(0.0)
            || self.depth.total() > 0 && self.statistics.count("message_stats.redeliver") > Some(0)
    }
}

fn by_name(records: Option<Vec<Record>>) -> HashMap<String, Record> {
    records.into_iter().flatten().map(|record| (record.text("name").to_owned(), record)).collect()
}

/// Notes why not, if it fails or is late.
struct Optional {
    deadline: Instant,
    gaps: std::sync::Mutex<BTreeMap<String, BTreeSet<&'static str>>>,
}

impl Optional {
    async fn ask<T>(
        &self,
        what: &'static str,
        asking: impl Future<Output = Result<T, ManagementError>>,
    ) -> Option<T> {
        let why = match tokio::time::timeout_at(self.deadline, asking).await {
            Ok(Ok(answer)) => return Some(answer),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the management API took too long".into(),
        };
        self.gaps.lock().ok()?.entry(why).or_default().insert(what);
        None
    }

    fn into_gaps(self) -> Vec<String> {
        let gaps = self.gaps.into_inner().unwrap_or_default();
        gaps.into_iter()
            .map(|(why, what)| {
                format!("Not checked: {}, because {why}.", Vec::from_iter(what).join(", "))
            })
            .collect()
    }
}

impl Examination {
    pub async fn take(
        api: &Management,
        now: Instant,
        trail: Option<[&Depths; 2]>,
    ) -> Result<Self, ManagementError> {
        let optional = Optional { deadline: now + PATIENCE, gaps: Default::default() };
        let (vhost, minute) = (api.vhost(), "msg_rates_age=60&msg_rates_incr=5");
        let list = async |what, path: &[&str], query: &str| {
            optional.ask(what, api.list::<Record>(path, query)).await
        };
        let histories = async |what, path: &[&str], names: Vec<String>| {
            let query = format!("{}&{HISTORIES}", history_query(HISTORY_SECONDS));
            by_name(
                optional
                    .ask(
                        what,
                        api.each_of(path, names.into_iter().take(MOST_HISTORIES).collect(), &query),
                    )
                    .await,
            )
        };
        let queues = async {
            let live = api.live_queues().await?;
            let depths = Depths::of(&live, now);
            let in_use = live
                .iter()
                .filter(|queue| queue.count("messages") != Some(0))
                .map(|queue| queue.text("name").into());
            let mut statistics = by_name(
                optional
                    .ask("rates", api.some_of(&["queues", vhost], in_use.collect(), STATISTICS))
                    .await,
            );
            let queue = |live: Record| {
                let name = live.text("name").to_owned();
                let trail = trail.map(|trail| {
                    trail.map(|depths| depths.by_queue.get(&name).copied().unwrap_or_default())
                });
                let (details, statistics) = (
                    QueueDetails::deserialize(&live.0).ok(),
                    statistics.remove(&name).unwrap_or_default(),
                );
                (
                    name.clone(),
                    Queue {
                        name,
                        details,
                        statistics,
                        history: Record::default(),
                        depth: Depth::of(&live),
                        trail,
                        live,
                    },
                )
            };
            let mut queues: BTreeMap<_, _> = live.into_iter().map(queue).collect();
            let mut suspects: Vec<_> = queues
                .values()
                .filter(|queue| queue.is_suspect() || queue.depth.ready > 0)
                .collect();
            suspects
                .sort_by_key(|queue| (!queue.is_suspect(), std::cmp::Reverse(queue.depth.ready)));
            let suspects = suspects.into_iter().map(|queue| queue.name.clone());
            for (name, history) in
                histories("poison loops", &["queues", vhost], suspects.collect()).await
            {
                queues.entry(name).and_modify(|queue| queue.history = history);
            }
            Ok((queues, depths))
        };
        let channels = async {
            let channels = list("single consumers", &["vhosts", vhost, "channels"], "")
                .await
                .unwrap_or_default();
            let holders: Vec<_> =
                channels.iter().filter(|channel| Depth::of(channel).unacked > 0).collect();
            let suspects = holders
                .iter()
                .filter(|channel| channel.rate("ack") <= Some(0.0))
                .map(|channel| channel.text("name").into());
            let clients = async {
                Ok(client_names(
                    api,
                    holders.iter().map(|channel| channel.text("connection_details.name")).collect(),
                )
                .await)
            };
            let (mut histories, clients) = tokio::join!(
                histories("single consumers", &["channels"], suspects.collect()),
                optional.ask("clients' names", clients)
            );
            let with_history = |(name, channel): (String, Record)| {
                (name.clone(), (channel, histories.remove(&name).unwrap_or_default()))
            };
            (
                by_name(Some(channels)).into_iter().map(with_history).collect(),
                clients.unwrap_or_default(),
            )
        };
        let wiring = async {
            let policies = optional.ask("policies", api.policies()).await;
            let ordinary = policies.as_ref().map_or(&[][..], |[ordinary, _]| ordinary);
            (optional.ask("dead-letter routes", Topology::fetch(api, ordinary)).await, policies)
        };
        let traffic = async {
            let (exchanges, consumers, connections) =
                (["exchanges", vhost], ["consumers", vhost], ["vhosts", vhost, "connections"]);
            tokio::join!(
                list("unroutable publishes", &exchanges, minute),
                list("unroutable publishes", &["vhosts"], minute),
                list("prefetch and ack modes", &consumers, ""),
                list("blocked connections", &connections, "columns=name,state,user_provided_name"),
                list("nodes", &["nodes"], ""),
                optional.ask("alarms", api.alarms()),
                optional.ask("connection churn", api.get::<Record>(&["overview"], minute)),
            )
        };
        let (
            queues,
            (channels, clients),
            (topology, policies),
            (exchanges, vhosts, consumers, connections, nodes, alarms, overview),
        ) = tokio::join!(queues, channels, wiring, traffic);
        let (queues, depths) = queues?;
        let (overview, mut gaps) = (overview.unwrap_or_default(), optional.into_gaps());
        if queues.values().filter(|queue| queue.is_suspect()).count() > MOST_HISTORIES {
            gaps.push(format!("Only {MOST_HISTORIES} of the queues that redeliver or hold messages were checked for loops and stuck consumers."));
        }
        if overview.is("disable_stats") || overview.text("rates_mode") == "none" {
            gaps.push("Not checked: poison loops and unroutable publishes, because the broker keeps no rates.".into());
        } else if nodes.is_none() {
            gaps.push(
                "Without the monitoring tag, other users' connections and channels are hidden."
                    .into(),
            );
        }
        Ok(Self {
            queues,
            watched: trail.map_or(0, |[first, _]| (now - first.at).as_secs()),
            depths,
            policies,
            topology,
            consumers,
            channels,
            clients,
            connections: connections.unwrap_or_default(),
            exchanges: exchanges.unwrap_or_default(),
            vhost: by_name(vhosts).remove(vhost).unwrap_or_default(),
            overview,
            nodes: nodes.unwrap_or_default(),
            alarms: alarms.unwrap_or_default(),
            gaps,
        })
    }

    pub fn settings<'a>(&'a self, queue: &'a Queue) -> Option<Settings<'a>> {
        queue
            .details
            .as_ref()
            .map(|details| Settings::of(&queue.name, details, self.policies.as_ref()))
    }
}

/// How much a counter rose in the last `seconds` of its history.
pub fn rise(record: &Record, path: &str, seconds: u64) -> u64 {
    let history = record.history(path);
    let Some(last) = history.last() else { return 0 };
    let first =
        history.iter().find(|sample| sample.second + seconds >= last.second).unwrap_or(last);
    last.value.saturating_sub(first.value)
}

/// In how many of the last minute's twelve intervals it rose.
pub fn steps_up(record: &Record, path: &str) -> usize {
    record
        .history(path)
        .windows(2)
        .rev()
        .take(12)
        .filter(|pair| pair[1].value > pair[0].value)
        .count()
}
