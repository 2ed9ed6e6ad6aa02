//! Works out where the broker would route a message, without sending one.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::settings;
use crate::broker::management::{Binding, Exchange, Management, ManagementError, Policy};
use crate::message::{Field, Table};

const DELAYED_EXCHANGE_TYPE: &str = "x-delayed-message";

#[derive(Default)]
pub struct Topology {
    /// `None` for one that doesn't exist.
    exchanges: HashMap<String, Option<Router>>,
}

pub struct Router {
    pub exchange: Exchange,
    pub bindings: Vec<Binding>,
    pub alternate: Option<String>,
    /// The bindings' numbers by their keys, up to a pattern's first wildcard.
    by_stem: HashMap<Vec<u8>, Vec<usize>>,
    /// The numbers of the bindings that lead to exchanges.
    onward: Vec<usize>,
}

/// One step of a message's way.
#[derive(Clone, Debug, PartialEq)]
pub struct Hop<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub is_queue: bool,
    /// `None` for a step to an alternate exchange.
    pub key: Option<&'a str>,
    /// False after an exchange of a type whose rules qx doesn't know.
    pub is_certain: bool,
}

impl Topology {
    pub fn add(&mut self, exchange: Exchange, bindings: Vec<Binding>, policies: &[Policy]) {
        let alternate = exchange
            .arguments
            .text("alternate-exchange")
            .or_else(|| settings::of_exchange(&exchange.name, "alternate-exchange", policies));
        let alternate = alternate.map(Into::into);
        self.exchanges
            .insert(exchange.name.clone(), Some(Router::new(exchange, bindings, alternate)));
    }

    pub fn get(&self, exchange: &str) -> Option<&Router> {
        self.exchanges.get(exchange)?.as_ref()
    }

    /// Of the whole vhost.
    pub async fn fetch(
        management: &Management,
        policies: &[Policy],
    ) -> Result<Self, ManagementError> {
        let (exchanges, bindings) =
            (["exchanges", management.vhost()], ["bindings", management.vhost()]);
        let (exchanges, bindings) = tokio::try_join!(
            management.list::<Exchange>(&exchanges, "disable_stats=true"),
            management.list::<Binding>(&bindings, "")
        )?;
        let (mut topology, mut by_source) = (Self::default(), HashMap::<_, Vec<_>>::new());
        bindings
            .into_iter()
            .for_each(|binding| by_source.entry(binding.source.clone()).or_default().push(binding));
        for exchange in exchanges.into_iter().filter(|exchange| !exchange.name.is_empty()) {
            let bindings = by_source.remove(&exchange.name).unwrap_or_default();
            topology.add(exchange, bindings, policies);
        }
        Ok(topology)
    }

    pub fn routers(&self) -> impl Iterator<Item = &Router> {
        self.exchanges.values().flatten()
    }

    /// `exchange`, and every exchange that it can pass a message to.
    pub fn downstream(&self, exchange: &str) -> Vec<&Router> {
        let (mut found, mut next) = (Vec::from_iter(self.get(exchange)), 0);
        let mut seen = HashSet::from([exchange]);
        while let Some(&router) = found.get(next) {
            found.extend(
                router.onward().filter(|name| seen.insert(name)).filter_map(|name| self.get(name)),
            );
            next += 1;
        }
        found
    }

    /// Fetches `exchange` and all that it leads to.
    pub async fn learn(
        &mut self,
        management: &Management,
        exchange: &str,
        policies: &[Policy],
    ) -> Result<(), ManagementError> {
        let mut wanted = vec![exchange.to_owned()];
        while let Some(name) = wanted.pop() {
            if name.is_empty() || self.exchanges.contains_key(&name) {
                continue;
            }
            match management.exchange(&name).await {
                Err(ManagementError::NotFound) => _ = self.exchanges.insert(name.clone(), None),
                found => {
                    found.map(|(exchange, bindings)| self.add(exchange, bindings, policies))?
                }
            }
            wanted.extend(self.get(&name).into_iter().flat_map(Router::onward).map(String::from));
        }
        Ok(())
    }

    /// The default exchange leads to the queue that the key names, whether or not there is one.
    pub fn hops<'a>(
        &'a self,
        exchange: &'a str,
        key: &'a [u8],
        headers: Table<'_>,
    ) -> Vec<Hop<'a>> {
        let (mut hops, mut seen, mut next) =
            (Vec::new(), HashSet::from([exchange]), vec![(exchange, true)]);
        while let Some((from, is_certain)) = next.pop() {
            let start = hops.len();
            if from.is_empty() {
                hops.extend(str::from_utf8(key).map(|name| Hop {
                    from,
                    to: name,
                    is_queue: true,
                    key: Some(name),
                    is_certain,
                }));
            }
            let Some(router) = self.get(from) else { continue };
            for binding in router.candidates(key) {
                let passes = router.passes(binding, key, headers);
                let (to, is_queue) = (&*binding.destination, binding.leads_to_queue());
                hops.extend((passes != Some(false)).then_some(Hop {
                    from,
                    to,
                    is_queue,
                    key: Some(&binding.routing_key),
                    is_certain: is_certain && passes.is_some(),
                }));
            }
            if hops.len() == start {
                hops.extend(router.alternate.as_deref().map(|to| Hop {
                    from,
                    to,
                    is_queue: false,
                    key: None,
                    is_certain,
                }));
            }
            next.extend(
                hops[start..]
                    .iter()
                    .filter(|hop| !hop.is_queue && seen.insert(hop.to))
                    .map(|hop| (hop.to, hop.is_certain)),
            );
        }
        hops
    }

    /// Whether a message published to `exchange` certainly enters a delayed-message exchange.
    pub fn reaches_delayed_exchange(&self, exchange: &str, key: &[u8], headers: Table<'_>) -> bool {
        let hops = self.hops(exchange, key, headers);
        let is_delayed = |name| {
            self.get(name).is_some_and(|router| router.exchange.kind == DELAYED_EXCHANGE_TYPE)
        };
        let downstream =
            hops.iter().filter(|hop| !hop.is_queue && hop.is_certain).map(|hop| hop.to);
        // The exchange also stores a message that it will drop for lack of a binding.
        hops.iter().any(|hop| hop.is_queue) && downstream.chain([exchange]).any(is_delayed)
    }

    /// Those that it would reach, or might.
    pub fn queues(&self, exchange: &str, key: &[u8], headers: Table<'_>) -> BTreeSet<String> {
        self.hops(exchange, key, headers)
            .into_iter()
            .filter(|hop| hop.is_queue)
            .map(|hop| hop.to.into())
            .collect()
    }
}

impl Router {
    fn new(exchange: Exchange, bindings: Vec<Binding>, alternate: Option<String>) -> Self {
        let (mut by_stem, mut onward) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (number, binding) in bindings.iter().enumerate() {
            let words =
                binding.routing_key.split('.').take_while(|word| !["*", "#"].contains(word));
            by_stem
                .entry(words.collect::<Vec<_>>().join(".").into_bytes())
                .or_default()
                .push(number);
            onward.extend((!binding.leads_to_queue()).then_some(number));
        }
        Self { exchange, bindings, alternate, by_stem, onward }
    }

    /// In order, and with at least all that pass `key`.
    fn candidates(&self, key: &[u8]) -> Vec<&Binding> {
        if !matches!(self.kind(), "direct" | "topic") {
            return self.bindings.iter().collect();
        }
        let ends = memchr::memchr_iter(b'.', key).chain([0, key.len()]);
        let numbers: BTreeSet<_> =
            ends.filter_map(|end| self.by_stem.get(&key[..end])).flatten().collect();
        numbers.into_iter().map(|&number| &self.bindings[number]).collect()
    }

    /// The exchanges that it passes messages to.
    pub fn onward(&self) -> impl Iterator<Item = &str> {
        let bound = self.onward.iter().map(|&number| &*self.bindings[number].destination);
        bound.chain(self.alternate.as_deref())
    }

    /// The type whose rules it routes by.
    pub fn kind(&self) -> &str {
        let delayed = self.exchange.arguments.text("x-delayed-type");
        delayed
            .filter(|_| self.exchange.kind == DELAYED_EXCHANGE_TYPE)
            .unwrap_or(&self.exchange.kind)
    }

    pub fn passes(&self, binding: &Binding, key: &[u8], headers: Table<'_>) -> Option<bool> {
        Some(match self.kind() {
            "fanout" => true,
            "direct" => binding.routing_key.as_bytes() == key,
            "topic" => topic_matches(binding.routing_key.as_bytes(), key),
            "headers" => headers_match(binding, headers),
            _ => return None,
        })
    }
}

/// Whether `x-delay` has a value for which a delayed-message exchange stores the message.
pub fn requests_delay(headers: Table<'_>) -> bool {
    let delay_ms = headers.get("x-delay").and_then(|value| match value {
        Field::F32(number) => Some(number as i64),
        Field::F64(number) => Some(number as i64),
        _ => value.as_integer().or_else(|| value.as_text()?.parse().ok()),
    });
    delay_ms.is_some_and(|delay_ms| (1..=u32::MAX.into()).contains(&delay_ms))
}

pub fn topic_matches(pattern: &[u8], key: &[u8]) -> bool {
    fn words(text: &[u8]) -> Vec<&[u8]> {
        if text.is_empty() { Vec::new() } else { text.split(|&byte| byte == b'.').collect() }
    }
    let key = words(key);
    // For each count of the key's words, whether the pattern so far can have taken that many.
    let mut reached = vec![false; key.len() + 1];
    reached[0] = true;
    for word in words(pattern) {
        if word == b"#" {
            (1..reached.len()).for_each(|at| reached[at] |= reached[at - 1]);
        } else {
            (0..reached.len()).rev().for_each(|at| {
                reached[at] = at > 0 && reached[at - 1] && (word == b"*" || word == key[at - 1])
            });
        }
    }
    reached[key.len()]
}

fn headers_match(binding: &Binding, headers: Table<'_>) -> bool {
    let rule = binding.arguments.text("x-match").unwrap_or("all");
    let counts =
        |name: &str| name != "x-match" && (rule.ends_with("-with-x") || !name.starts_with("x-"));
    let is_met = |(name, wanted): (&String, &Value)| match (headers.get(name), wanted) {
        (None, _) => false,
        // The API's word for a binding that asks only that the header be there.
        (Some(_), Value::Null) => true,
        (Some(field), Value::String(text)) => text == "undefined" || field.as_text() == Some(text),
        (Some(Field::Bool(flag)), wanted) => wanted == flag,
        (Some(field @ (Field::Array(_) | Field::Table(_))), wanted) => {
            let mut shown = Vec::new();
            crate::decode::document::write_field(&mut shown, field, 0);
            serde_json::from_slice::<Value>(&shown).is_ok_and(|shown| shown == *wanted)
        }
        (Some(Field::F64(number)), wanted) => wanted.as_f64() == Some(number),
        (Some(field), wanted) => field.as_integer().is_some_and(|number| wanted == number),
    };
    let mut conditions = binding.arguments.0.iter().filter(|(name, _)| counts(name));
    if rule.starts_with("any") { conditions.any(is_met) } else { conditions.all(is_met) }
}

#[cfg(test)]
#[test]
fn a_message_is_delayed_by_a_positive_x_delay_and_a_delayed_exchange_on_its_route() {
    use serde_json::{from_value, json};
    let mut topology = Topology::default();
    for (name, kind, destination, destination_type) in [
        ("front", "direct", "later", "exchange"),
        ("later", DELAYED_EXCHANGE_TYPE, "q", "queue"),
        ("plain", "direct", "q", "queue"),
    ] {
        let exchange =
            json!({"name": name, "type": kind, "arguments": {"x-delayed-type": "direct"}});
        let bindings = json!([{"source": name, "destination": destination, "destination_type": destination_type, "routing_key": "k"}]);
        topology.add(from_value(exchange).unwrap(), from_value(bindings).unwrap(), &[]);
    }
    for (exchange, key, expected) in
        [("later", "k", true), ("front", "k", true), ("later", "x", false), ("plain", "k", false)]
    {
        let actual = topology.reaches_delayed_exchange(exchange, key.as_bytes(), Table::default());
        assert_eq!(actual, expected, "{exchange} {key}");
    }
    for (value, expected) in [
        (Field::I32(5000), true),
        (Field::String(b"5000"), true),
        (Field::F64(1.5), true),
        (Field::I32(0), false),
        (Field::I32(-5000), false),
        (Field::I64(1 << 32), false),
    ] {
        let mut headers = crate::message::TableBuilder::default();
        assert_eq!(requests_delay(headers.push(b"x-delay", value).table()), expected, "{value:?}");
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_index_passes_over_no_binding_that_matches(
        kind in "direct|topic",
        patterns in proptest::collection::vec("[ab*#.]{0,5}", 0..30),
        key in "[ab*#.]{0,5}",
    ) {
        use serde_json::{from_value, json};
        let bind = |pattern| json!({"source": "x", "destination": pattern, "destination_type": "queue", "routing_key": pattern});
        let bindings = from_value(patterns.iter().map(bind).collect()).unwrap();
        let router = Router::new(from_value(json!({"name": "x", "type": kind})).unwrap(), bindings, None);
        let passing = |bindings: Vec<&Binding>| -> Vec<String> {
            let passes = |binding: &&Binding| router.passes(binding, key.as_bytes(), Table::default()) == Some(true);
            bindings.into_iter().filter(passes).map(|binding| binding.routing_key.clone()).collect()
        };
        proptest::prop_assert_eq!(passing(router.candidates(key.as_bytes())), passing(router.bindings.iter().collect()));
    }
}
