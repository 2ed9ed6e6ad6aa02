use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::source::{Pattern, Sources};
use super::{Death, Failure};
use crate::decode::Inspected;
use crate::display;

static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/failures.toml")).expect("a test loads this table")
});

#[derive(Deserialize)]
struct Table {
    types: Sources,
    delay_queues: Pattern,
    failures: Vec<Convention>,
}

/// How one framework marks a message that failed.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Convention {
    name: String,
    when: Sources,
    #[serde(default)]
    error: Sources,
    #[serde(default)]
    class: Sources,
    #[serde(default)]
    trace: Sources,
    #[serde(default)]
    origin: Sources,
    #[serde(default, rename = "type")]
    kind: Sources,
    #[serde(default)]
    exchange: Sources,
    #[serde(default)]
    routing_key: Sources,
    #[serde(default)]
    time: Sources,
    /// How the names of the headers start that a replay removes.
    #[serde(default)]
    pub clear: Vec<String>,
    #[serde(default)]
    original_body: Sources,
    #[serde(default)]
    original_properties: Sources,
}

impl Convention {
    pub fn check_patterns(&self) -> Result<(), String> {
        let all = [
            &self.when,
            &self.error,
            &self.class,
            &self.trace,
            &self.origin,
            &self.kind,
            &self.exchange,
            &self.routing_key,
            &self.time,
            &self.original_body,
            &self.original_properties,
        ];
        all.into_iter().try_for_each(Sources::check_patterns)
    }

    /// The original's body, and its properties as JSON, where the framework wrapped them up.
    pub fn unwrap(&self, message: &Inspected<'_>) -> Result<[Option<String>; 2], String> {
        let [body, properties] = [&self.original_body, &self.original_properties]
            .map(|sources| sources.find(message).map(String::from));
        let properties = properties.filter(|json| crate::decode::json::Json::check(json).is_ok());
        if body.is_none() && !self.original_body.is_empty() {
            return Err(format!("its {} envelope has no message in it", self.name));
        }
        Ok([body, properties])
    }

    fn read(&self, message: &Inspected<'_>) -> Failure {
        Failure {
            error: self.error.text(message),
            class: self.class.text(message),
            origin: self.origin.text(message),
            kind: self.kind.text(message),
            exchange: self.exchange.find(message).map(Into::into),
            routing_key: self.routing_key.find(message).map(Into::into),
            time: self.time.text(message).and_then(|time| parse_time(&time)),
            framework: self.name.clone(),
            trace: self.trace.text(message),
            deaths: Vec::new(),
        }
    }
}

/// The user's conventions, which come first, and qx's own.
#[derive(Debug, Default)]
pub struct Conventions(pub Vec<Convention>);

impl Conventions {
    pub fn convention_of(&self, message: &Inspected<'_>) -> Option<&Convention> {
        self.0
            .iter()
            .chain(&BUILT_IN.failures)
            .find(|convention| convention.when.find(message).is_some())
    }

    pub(in crate::decode) fn failure_of(&self, message: &Inspected<'_>) -> Option<Failure> {
        let convention = self.convention_of(message);
        let deaths = Death::all_in(message.headers());
        let mut failure = match convention {
            Some(convention) => convention.read(message),
            None if deaths.is_empty() => return None,
            None => Failure { framework: "RabbitMQ".into(), ..Failure::default() },
        };
        // A consumer's failure outranks an expiry, and expiring from a delay queue is none at all.
        let is_delay = |death: &Death| {
            death.reason == "expired" && BUILT_IN.delay_queues.extract(&death.queue).is_some()
        };
        let by_consumer = deaths.iter().rfind(|death| death.is_by_consumer());
        let has_own_error = failure.error.is_some();
        let cause =
            by_consumer.or_else(|| deaths.iter().rfind(|death| !has_own_error && !is_delay(death)));
        if let Some(death) = cause
            .filter(|death| failure.origin.as_ref().is_none_or(|origin| *origin == death.queue))
        {
            failure.origin = Some(death.queue.clone());
            failure.exchange = failure.exchange.or(death.exchange.clone());
            failure.routing_key = failure.routing_key.or(death.routing_key.clone());
            failure.time = failure.time.or(death.time);
        }
        let by_broker = cause.or(deaths.last()).map(|death| death.reason.clone());
        failure.error = failure.error.or(failure.class.clone()).or(by_broker);
        failure.kind = failure.kind.or_else(|| self.type_of(message));
        Some(Failure { deaths, ..failure })
    }

    pub(in crate::decode) fn type_of(&self, message: &Inspected<'_>) -> Option<String> {
        BUILT_IN.types.text(message)
    }
}

fn parse_time(text: &str) -> Option<Timestamp> {
    let without_zone = || {
        let civil =
            jiff::civil::DateTime::strptime("%F %T", text.get(..19)?.replace('T', " ")).ok()?;
        Some(civil.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp())
    };
    text.parse().ok().or_else(|| display::moment(text.parse().ok()?)).or_else(without_zone)
}

#[cfg(test)]
#[test]
fn every_built_in_pattern_compiles() {
    BUILT_IN.failures.iter().for_each(|convention| convention.check_patterns().unwrap());
    BUILT_IN.types.check_patterns().unwrap();
    assert!(BUILT_IN.delay_queues.extract("celery_delayed_3").is_some());
}
