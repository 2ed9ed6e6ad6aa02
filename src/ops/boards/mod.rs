//! Everything on a broker but its messages, as facts, charts and lists that both faces can show.

mod clients;
mod cluster;
mod exchanges;
mod findings;
mod listing;
mod queue;
pub mod queues;
mod routes;

use futures_util::future::join_all;
use serde_json::Value;

pub(super) use clients::client_names;
pub use findings::findings;
pub use listing::{Column, Listing, Order, Row, Unit};
pub use routes::Journey;

use crate::broker::exchange_name;
use crate::broker::management::{Management, ManagementError, Record, history_query};
use listing::{column, plain};

const CHART_SECONDS: u64 = 300;

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Broker,
    Exchanges,
    Clients,
    Doctor,
    Node(String),
    Queue(String),
    Exchange(String),
    Connection(String),
    Channel(String),
    Route(Journey),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum List {
    Nodes,
    Vhosts,
    Users,
    Permissions,
    Policies,
    Shovels,
    Federation,
    Exchanges,
    Bindings,
    Tree,
    Destinations,
    Connections,
    Channels,
    Consumers,
    /// The channels that hold a queue's unacked messages.
    Holders,
    Findings,
    /// The subject's facts, one a row.
    Details,
}

/// One list of one subject.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub subject: Subject,
    pub list: List,
}

#[derive(Clone, Debug, Default)]
pub struct Board {
    pub facts: Vec<(&'static Column, Value)>,
    pub charts: Vec<Chart>,
    pub lists: Vec<(List, Result<Listing, String>)>,
    /// What is missing, and why.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Chart {
    pub title: &'static str,
    /// Each has a value every five seconds, oldest first.
    pub series: Vec<(&'static str, Vec<f64>)>,
}

#[derive(Debug, thiserror::Error)]
pub enum BoardError {
    #[error("there is no {0}")]
    Missing(String),
    #[error(transparent)]
    Management(#[from] ManagementError),
}

impl Subject {
    pub fn lists(&self) -> &'static [List] {
        use List::*;
        match self {
            Self::Broker => {
                &[Nodes, Vhosts, Users, Permissions, Policies, Shovels, Federation, Details]
            }
            Self::Exchanges => &[Exchanges, Bindings],
            Self::Clients => &[Connections, Channels, Consumers],
            Self::Doctor => &[Findings],
            Self::Node(_) => &[Details],
            Self::Queue(_) => &[Consumers, Holders, Bindings, Details],
            Self::Exchange(_) => &[Tree, Bindings, Details],
            Self::Connection(_) => &[Channels, Consumers, Details],
            Self::Channel(_) => &[Consumers, Details],
            Self::Route(_) => &[Destinations],
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Node(name) => format!("node {name}"),
            Self::Queue(name) => format!("queue {name}"),
            Self::Exchange(name) if name.is_empty() => "default exchange".into(),
            Self::Exchange(name) => format!("exchange {name}"),
            Self::Connection(name) => format!("connection {name}"),
            Self::Channel(name) => format!("channel {name}"),
            Self::Route(journey) => {
                format!("route from {} with key '{}'", journey.exchange, journey.key)
            }
            Self::Broker | Self::Exchanges | Self::Clients | Self::Doctor => format!("{self:?}"),
        }
    }

    pub fn at(self, list: List) -> Place {
        Place { subject: self, list }
    }
}

impl From<Subject> for Place {
    fn from(subject: Subject) -> Self {
        Self { list: subject.lists()[0], subject }
    }
}

impl List {
    pub fn why_empty(self) -> &'static str {
        match self {
            Self::Destinations => {
                "It would reach no queue: the broker would drop it, or return it if it is mandatory."
            }
            Self::Holders => {
                "Nobody is known to hold unacked messages. Statistics can take 10 s to show a client."
            }
            Self::Consumers | Self::Channels => "None. Statistics can take 10 s to show a new one.",
            Self::Connections => "None. From RabbitMQ 4.3 a new connection can take 5 s to show.",
            Self::Findings => "Nothing is wrong.",
            _ => "None.",
        }
    }

    pub fn title(self) -> String {
        format!("{self:?}")
    }
}

/// The subject's facts and charts, and these of its lists. One that can't be had says why.
pub async fn board(
    api: &Management,
    subject: &Subject,
    lists: &[List],
) -> Result<Board, BoardError> {
    let others = lists.iter().filter(|list| **list != List::Details);
    let fetched = others.map(|&list| async move {
        (list, listing(api, subject, list).await.map_err(|error| error.to_string()))
    });
    let (board, fetched, gap) =
        tokio::join!(head(api, subject), join_all(fetched), hidden_from_login(api, lists));
    let mut board = board.map_err(|error| match error {
        ManagementError::NotFound => BoardError::Missing(subject.title()),
        error => error.into(),
    })?;
    board.lists = fetched;
    board.gaps.extend(gap);
    if lists.contains(&List::Details) {
        board.lists.push((List::Details, Ok(board.details())));
    }
    Ok(board)
}

/// The broker leaves them out without a word.
pub async fn hidden_from_login(api: &Management, lists: &[List]) -> Option<String> {
    lists.iter().find(|list| {
        matches!(list, List::Connections | List::Channels | List::Consumers | List::Holders)
    })?;
    let tags = api.get::<Record>(&["whoami"], "").await.ok()?.at("tags").to_string();
    (!tags.contains("monitoring") && !tags.contains("administrator")).then(|| {
        "Without the monitoring tag, other users' connections and channels are hidden.".into()
    })
}

async fn head(api: &Management, subject: &Subject) -> Result<Board, ManagementError> {
    let history = history_query(CHART_SECONDS);
    let get = async |path: &[&str]| api.get::<Record>(path, &history).await;
    Ok(match subject {
        Subject::Broker => cluster::overview(get(&["overview"]).await?, api.alarms().await),
        Subject::Node(name) => {
            Board::of(cluster::NODE, &cluster::with_uptime(get(&["nodes", name]).await?))
        }
        Subject::Queue(name) => queue::head(api, name, &history).await?,
        Subject::Exchange(name) => {
            exchanges::head(&get(&["exchanges", api.vhost(), exchange_name(name)]).await?)
        }
        Subject::Connection(name) => clients::connection_head(get(&["connections", name]).await?),
        Subject::Channel(name) => clients::channel_head(get(&["channels", name]).await?),
        Subject::Exchanges | Subject::Clients | Subject::Doctor | Subject::Route(_) => {
            Board::default()
        }
    })
}

pub async fn listing(
    api: &Management,
    subject: &Subject,
    list: List,
) -> Result<Listing, BoardError> {
    Ok(match (list, subject) {
        (List::Nodes, _) => cluster::nodes(api).await?,
        (List::Vhosts, _) => cluster::vhosts(api).await?,
        (List::Users, _) => cluster::users(api).await?,
        (List::Permissions, _) => cluster::permissions(api).await?,
        (List::Policies, _) => cluster::policies(api).await?,
        (List::Shovels, _) => cluster::shovels(api).await?,
        (List::Federation, _) => cluster::federation(api).await?,
        (List::Exchanges, _) => exchanges::exchanges(api).await?,
        (List::Bindings, _) => exchanges::bindings(api, subject).await?,
        (List::Tree, Subject::Exchange(name)) => routes::tree(api, name).await?,
        (List::Destinations, Subject::Route(journey)) => routes::destinations(api, journey).await?,
        (List::Connections, _) => clients::connections(api).await?,
        (List::Channels, _) => clients::channels(api, subject).await?,
        (List::Consumers, _) => clients::consumers(api, subject).await?,
        (List::Holders, Subject::Queue(name)) => clients::holders(api, name).await?,
        (List::Tree | List::Destinations | List::Holders | List::Findings | List::Details, _) => {
            Listing::default()
        }
    })
}

impl Board {
    fn of(columns: &'static [Column], record: &Record) -> Self {
        Self {
            facts: columns.iter().map(|column| (column, column.read(record))).collect(),
            ..Self::default()
        }
    }

    /// Leaves out the series that the broker has no history of.
    fn with_chart(
        mut self,
        title: &'static str,
        record: &Record,
        series: &[(&'static str, &str)],
    ) -> Self {
        let is_rate = title.ends_with("/s");
        let values = |path| {
            let history = record.history(path);
            match is_rate {
                true => history
                    .windows(2)
                    .map(|pair| {
                        pair[1].value.saturating_sub(pair[0].value) as f64
                            / pair[1].second.saturating_sub(pair[0].second).max(1) as f64
                    })
                    .collect(),
                false => history.iter().map(|sample| sample.value as f64).collect::<Vec<_>>(),
            }
        };
        let series: Vec<_> = series
            .iter()
            .map(|(name, path)| (*name, values(path)))
            .filter(|(_, values)| !values.is_empty())
            .collect();
        self.charts.extend((!series.is_empty()).then_some(Chart { title, series }));
        self
    }

    fn with_message_rates(self, record: &Record) -> Self {
        let series = [
            ("in", "message_stats.publish"),
            ("out", "message_stats.deliver_get"),
            ("ack", "message_stats.ack"),
        ];
        self.with_chart("Messages/s", record, &series)
    }

    pub fn details(&self) -> Listing {
        const COLUMNS: &[Column] = &[
            column("name", "Name", "", Unit::Text, 9),
            column("value", "Value", "", Unit::Text, 8),
        ];
        let row = |name: String, value: String| Row {
            notes: vec![value.clone()],
            ..Row::new(vec![name.into(), value.into()])
        };
        let rows = self.facts.iter().flat_map(|(column, value)| match value {
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| row(format!("{}: {key}", column.heading), plain(value)))
                .collect(),
            Value::Null if matches!(column.unit, Unit::Json | Unit::OwnCount) => Vec::new(),
            value => vec![row(column.heading.into(), column.unit.show(value))],
        });
        Listing { columns: COLUMNS, rows: rows.collect() }
    }
}
