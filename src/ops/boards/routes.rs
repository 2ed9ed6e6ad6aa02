//! Where an exchange's messages can go, and where one message would.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::json;

use super::listing::Unit::*;
use super::listing::column;
use super::{BoardError, Column, Listing, Row, Subject};
use crate::broker::management::{Management, ManagementError, QueueDetails, Record};
use crate::message::Table;
use crate::ops::routing::{Hop, Topology};
use crate::ops::settings::Settings;

/// Far past any real design; it bounds the recursion.
const DEEPEST: usize = 64;

#[rustfmt::skip]
const TREE: &[Column] = &[
    column("route", "Route", "", Text, 9),
    column("type", "Type", "", Text, 5),
    column("via", "Via", "", Text, 8),
    column("ready", "Ready", "", OwnCount, 6),
    column("name", "Name", "", Text, 0),
    column("parent", "Parent", "", Text, 0),
    column("depth", "Depth", "", Count, 0),
];

#[rustfmt::skip]
const DESTINATIONS: &[Column] = &[
    column("queue", "Queue", "", Text, 9),
    column("certain", "Certain", "", Flag, 7),
    column("path", "Path", "", Text, 8),
];

/// A message that is not sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Journey {
    pub exchange: String,
    pub key: String,
    /// An encoded table.
    pub headers: Vec<u8>,
}

impl Journey {
    pub fn new(exchange: String, key: String, headers: &[String]) -> Result<Self, String> {
        let headers = crate::encode::compose::headers(headers)?;
        if ["CC", "BCC"].iter().any(|name| headers.table().get(name).is_some()) {
            return Err("CC and BCC add routing keys; ask about each key by itself".into());
        }
        Ok(Self { exchange, key, headers: headers.table().0.into() })
    }
}

pub(super) async fn destinations(
    api: &Management,
    journey: &Journey,
) -> Result<Listing, BoardError> {
    let exchange = if journey.exchange == "amq.default" { "" } else { &journey.exchange };
    let (mut topology, [policies, _]) = (Topology::default(), api.policies().await?);
    topology.learn(api, exchange, &policies).await?;
    if !exchange.is_empty() && topology.get(exchange).is_none() {
        return Err(BoardError::Missing(format!("exchange {exchange}")));
    }
    let hops = topology.hops(exchange, journey.key.as_bytes(), Table(&journey.headers));
    let (mut rows, mut seen) = (Vec::new(), HashSet::new());
    for hop in hops.iter().filter(|hop| hop.is_queue && seen.insert(hop.to)).collect::<Vec<_>>() {
        if !hop.from.is_empty() || api.queue_names().await?.iter().any(|name| name == hop.to) {
            let row = Row::new(vec![
                hop.to.into(),
                hop.is_certain.into(),
                path(&hops, hop, exchange).into(),
            ]);
            rows.push(Row {
                link: Some(Subject::Queue(hop.to.into()).into()),
                notes: vec![path(&hops, hop, exchange)],
                ..row
            });
        }
    }
    rows.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(Listing { columns: DESTINATIONS, rows })
}

fn path(hops: &[Hop<'_>], last: &Hop<'_>, start: &str) -> String {
    let before = |hop: &&Hop<'_>| {
        hops.iter().find(|earlier| hop.from != start && !earlier.is_queue && earlier.to == hop.from)
    };
    let steps: Vec<_> = std::iter::successors(Some(last), before)
        .map(|hop| format!(" -[{}]-> {}", hop.key.unwrap_or("alternate"), hop.to))
        .collect();
    [super::exchange_name(start).to_owned()].into_iter().chain(steps.into_iter().rev()).collect()
}

struct Tree<'a> {
    topology: &'a Topology,
    queues: HashMap<&'a str, Leaf>,
    expanded: HashSet<(String, Option<String>)>,
    rows: Vec<Row>,
}

struct Leaf {
    kind: String,
    ready: Option<u64>,
    /// The exchange, and the key if it sets one.
    dead_letters: Option<(String, Option<String>)>,
}

struct Branch {
    to: Subject,
    via: String,
    /// The one key that messages on it have, if they have just one.
    key: Option<String>,
}

pub(super) async fn tree(api: &Management, exchange: &str) -> Result<Listing, ManagementError> {
    let policies = api.policies().await?;
    let (topology, queues) =
        tokio::try_join!(Topology::fetch(api, &policies[0]), api.live_queues())?;
    let leaf = |queue: &Record| {
        let details = QueueDetails::deserialize(&queue.0).ok();
        let settings = details
            .as_ref()
            .map(|details| Settings::of(queue.text("name"), details, Some(&policies)));
        let dead_letters = settings.and_then(|settings| {
            Some((
                settings.text("dead-letter-exchange")?.into(),
                settings.text("dead-letter-routing-key").map(Into::into),
            ))
        });
        Leaf {
            kind: format!("{} queue", queue.text("type")),
            ready: queue.count("messages_ready"),
            dead_letters,
        }
    };
    let queues = queues.iter().map(|queue| (queue.text("name"), leaf(queue))).collect();
    let mut tree = Tree { topology: &topology, queues, expanded: HashSet::new(), rows: Vec::new() };
    tree.grow(
        Branch { to: Subject::Exchange(exchange.into()), via: String::new(), key: None },
        "",
        ("", ""),
        0,
    );
    Ok(Listing { columns: TREE, rows: tree.rows })
}

impl Tree<'_> {
    /// `lines` go before its own row, and before those of its branches.
    fn grow(
        &mut self,
        Branch { to, via, key }: Branch,
        parent: &str,
        lines: (&str, &str),
        depth: usize,
    ) {
        let (name, kind, ready, branches) = match &to {
            Subject::Queue(name) => {
                let leaf = self.queues.get(name.as_str());
                let onward = leaf.and_then(|leaf| leaf.dead_letters.clone());
                let branches = onward.map(|(exchange, key)| Branch {
                    to: Subject::Exchange(exchange),
                    via: "dead letters".into(),
                    key,
                });
                (
                    name.as_str(),
                    leaf.map(|leaf| leaf.kind.clone()),
                    leaf.and_then(|leaf| leaf.ready),
                    Vec::from_iter(branches),
                )
            }
            Subject::Exchange(name) if name.is_empty() => {
                let branch = key.clone().map(|key| Branch {
                    to: Subject::Queue(key.clone()),
                    via: key,
                    key: None,
                });
                ("amq.default", Some("direct exchange".into()), None, Vec::from_iter(branch))
            }
            Subject::Exchange(name) => (
                name.as_str(),
                self.topology.get(name).map(|router| format!("{} exchange", router.exchange.kind)),
                None,
                self.branches_of(name, key.as_deref()),
            ),
            _ => return,
        };
        let is_repeat =
            !branches.is_empty() && (depth > DEEPEST || !self.expanded.insert((to.title(), key)));
        let route = format!("{}{name}{}", lines.0, if is_repeat { " (as above)" } else { "" });
        let cells = [
            json!(route),
            json!(kind.as_deref().unwrap_or("missing")),
            json!(via),
            json!(ready),
            json!(name),
            json!(parent),
            json!(depth),
        ];
        let row = Row {
            id: format!("{parent} {via} {name}"),
            link: kind.as_ref().map(|_| to.clone().into()),
            ..Row::new(cells.into())
        };
        self.rows.push(row.alarming(kind.is_none()));
        let count = branches.len();
        for (index, branch) in branches.into_iter().enumerate().filter(|_| !is_repeat) {
            let [own, rest] =
                if index + 1 == count { ["└─ ", "   "] } else { ["├─ ", "│  "] }
                    .map(|end| format!("{}{end}", lines.1));
            self.grow(branch, name, (&own, &rest), depth + 1);
        }
    }

    fn branches_of(&self, exchange: &str, key: Option<&str>) -> Vec<Branch> {
        let Some(router) = self.topology.get(exchange) else { return Vec::new() };
        let may_pass = |binding: &&_| {
            key.is_none_or(|key| {
                router.kind() == "headers"
                    || router.passes(binding, key.as_bytes(), Table::default()) != Some(false)
            })
        };
        let branch = |to, via| Branch { to, via, key: key.map(Into::into) };
        let bound = router.bindings.iter().filter(may_pass).map(|binding| {
            let to = if binding.leads_to_queue() { Subject::Queue } else { Subject::Exchange }(
                binding.destination.clone(),
            );
            branch(
                to,
                if router.kind() == "headers" {
                    Json.show(&binding.arguments.0.clone().into())
                } else {
                    binding.routing_key.clone()
                },
            )
        });
        bound
            .chain(
                router
                    .alternate
                    .clone()
                    .map(|name| branch(Subject::Exchange(name), "unroutable".into())),
            )
            .collect()
    }
}
