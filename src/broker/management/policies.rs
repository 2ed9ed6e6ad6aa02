use std::sync::OnceLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{Management, ManagementError};

/// A queue's arguments, or what a policy sets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Definition(pub Map<String, Value>);

impl Definition {
    pub fn integer(&self, key: &str) -> Option<i64> {
        self.0.get(key)?.as_i64()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    /// Anything but a plain `false` counts, since the broker is lax about the type.
    pub fn is_on(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| value != false)
    }
}

/// The broker writes an empty one as `[]`.
impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Value::deserialize(deserializer)? {
            Value::Object(map) => Self(map),
            _ => Self::default(),
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Policy {
    pub pattern: String,
    #[serde(rename = "apply-to")]
    pub apply_to: String,
    pub priority: i64,
    pub definition: Definition,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

impl Policy {
    /// `None` if it might: the broker's patterns are PCRE over bytes, which `regex` reads only in part.
    pub fn matches(&self, name: &str) -> Option<bool> {
        let pattern = self.compiled.get_or_init(|| Regex::new(&self.pattern).ok());
        pattern.as_ref().filter(|_| name.is_ascii()).map(|pattern| pattern.is_match(name))
    }
}

impl Management {
    /// The vhost's policies, and its operator policies.
    pub async fn policies(&self) -> Result<[Vec<Policy>; 2], ManagementError> {
        let list = async |kind| self.get(&[kind, &self.vhost], "").await;
        let (ordinary, operator) = tokio::try_join!(list("policies"), list("operator-policies"))?;
        Ok([ordinary, operator])
    }
}
