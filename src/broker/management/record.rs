//! An object as the API describes it. Which fields it has varies with the broker's version, its
//! statistics and the object's state, and a number can come as `""` or `"unknown"`.

use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use super::{Management, ManagementError};

/// Up to this many, asking for each object costs the broker less than listing them all.
const ASKED_SINGLY: usize = 200;

/// Paths are keys with dots between them, as `columns=` takes them.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
pub struct Record(pub Value);

/// A statistic's value at a moment of the broker's clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub second: u64,
    pub value: u64,
}

impl Record {
    pub fn at(&self, path: &str) -> &Value {
        path.split('.').fold(&self.0, |value, key| &value[key])
    }

    /// Empty if there is none.
    pub fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    pub fn count(&self, path: &str) -> Option<u64> {
        self.at(path).as_u64()
    }

    pub fn is(&self, path: &str) -> bool {
        self.at(path) == true
    }

    /// Of `publish`, `ack` or the like, a second.
    pub fn rate(&self, statistic: &str) -> Option<f64> {
        self.at(&format!("message_stats.{statistic}_details.rate")).as_f64()
    }

    pub fn records(&self, path: &str) -> Vec<Self> {
        self.at(path).as_array().into_iter().flatten().cloned().map(Self).collect()
    }

    /// Oldest first. It is there if the request asked for it.
    pub fn history(&self, path: &str) -> Vec<Sample> {
        let sample = |sample: &Value| {
            Some(Sample {
                second: sample["timestamp"].as_u64()? / 1000,
                value: sample["sample"].as_u64()?,
            })
        };
        self.at(&format!("{path}_details.samples"))
            .as_array()
            .into_iter()
            .flatten()
            .rev()
            .filter_map(sample)
            .collect()
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        if let Some(fields) = self.0.as_object_mut() {
            fields.insert(key.into(), value.into());
        }
    }
}

impl Management {
    /// At least those of these `names` that `list` still has. `query` must keep their names.
    pub async fn some_of(
        &self,
        list: &[&str],
        names: Vec<String>,
        query: &str,
    ) -> Result<Vec<Record>, ManagementError> {
        if names.len() > ASKED_SINGLY {
            return self.list(list, query).await;
        }
        self.each_of(list, names, query).await
    }

    pub async fn each_of(
        &self,
        list: &[&str],
        names: Vec<String>,
        query: &str,
    ) -> Result<Vec<Record>, ManagementError> {
        let asked = stream::iter(names)
            .map(|name| async move { self.get(&[list, &[&name]].concat(), query).await });
        let answers: Vec<_> = asked.buffered(8).collect().await;
        answers
            .into_iter()
            .filter(|answer| {
                !matches!(answer, Err(ManagementError::NotFound | ManagementError::Unaddressable))
            })
            .collect()
    }
}

/// Asks for the last `seconds` of each statistic, at the broker's finest interval.
pub fn history_query(seconds: u64) -> String {
    ["lengths", "msg_rates", "data_rates"]
        .map(|kind| format!("{kind}_age={seconds}&{kind}_incr=5"))
        .join("&")
}
