use serde::Deserialize;

use super::Record;
use super::{Definition, Management, ManagementError};

#[derive(Clone, Debug, Deserialize)]
pub struct Exchange {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub auto_delete: bool,
    #[serde(default)]
    pub arguments: Definition,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Binding {
    pub source: String,
    pub destination: String,
    pub destination_type: String,
    pub routing_key: String,
    #[serde(default)]
    pub arguments: Definition,
}

impl Binding {
    pub fn leads_to_queue(&self) -> bool {
        self.destination_type == "queue"
    }
}

impl Management {
    pub async fn queue_bindings(&self, queue: &str) -> Result<Vec<Record>, ManagementError> {
        self.list(&["queues", &self.vhost, queue, "bindings"], "").await
    }

    pub async fn exchange_names(&self) -> Result<Vec<String>, ManagementError> {
        self.names(&["exchanges", &self.vhost]).await
    }

    /// From it and to it, each once.
    pub async fn exchange_bindings(&self, exchange: &str) -> Result<Vec<Record>, ManagementError> {
        let name = crate::broker::exchange_name(exchange);
        let side = async |side| {
            self.list::<Record>(&["exchanges", &self.vhost, name, "bindings", side], "").await
        };
        let (from, to) = tokio::try_join!(side("source"), side("destination"))?;
        Ok(from
            .into_iter()
            .chain(to.into_iter().filter(|binding| binding.text("source") != exchange))
            .collect())
    }

    /// With the bindings that lead from it.
    pub async fn exchange(&self, name: &str) -> Result<(Exchange, Vec<Binding>), ManagementError> {
        let (itself, bindings) = (
            ["exchanges", &self.vhost, name],
            ["exchanges", &self.vhost, name, "bindings", "source"],
        );
        tokio::try_join!(self.get(&itself, "disable_stats=true"), self.list(&bindings, ""))
    }
}
