//! Reads the text of `config.toml`, and says where it is wrong.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue, ValueDeserializer};

use super::{Assignment, Config, Profile, Setting};
use crate::decode::failure::Convention;
use crate::query::SavedView;

pub(super) const VIEWS: &str = "views";

pub(super) const PROFILES: &str = "profiles";

pub(super) const DEFAULT_PROFILE: &str = "default_profile";

/// Never quotes a value, which might be a password.
#[derive(Debug)]
pub struct Fault {
    line: usize,
    key: Option<String>,
    problem: String,
}

impl Fault {
    fn of(text: &str, error: &toml::de::Error) -> Self {
        Self::at(text, error.span().map_or(0, |span| span.start), error.message())
    }

    pub(super) fn at(text: &str, offset: usize, problem: impl Into<String>) -> Self {
        let before = &text.as_bytes()[..offset.min(text.len())];
        let line = before.iter().filter(|&&byte| byte == b'\n').count();
        let key = text.lines().nth(line).and_then(|line| line.split(['=', ':']).next());
        let key = key.and_then(|key| key.trim_start_matches('\u{feff}').split_whitespace().next());
        // Without its `=`, a value follows the key directly.
        let key = key.map(|key| {
            if key.starts_with(['[', '"', '\'']) {
                key
            } else {
                key.split(['"', '\'']).next().unwrap_or(key)
            }
        });
        Self { line: line + 1, key: key.map(str::to_owned), problem: problem.into() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        if let Some(key) = &self.key {
            write!(f, ", `{key}`")?;
        }
        write!(f, ": {}", self.problem)
    }
}

pub(super) fn parse(text: &str) -> Result<Config, Fault> {
    let table = DeTable::parse(text).map_err(|error| Fault::of(text, &error))?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);

    let mut config = Config::default();
    let mut seen = Vec::new();
    for (key, value) in entries {
        let fault = |problem: String| Fault::at(text, key.span().start, problem);
        match (key.get_ref().to_lowercase().as_str(), Setting::named(key.get_ref())) {
            (_, Some(setting)) if seen.contains(&setting) => {
                return Err(fault(format!("{} is set twice", setting.key())));
            }
            (_, Some(setting)) => {
                seen.push(setting);
                config.preferences.set(setting, as_typed(text, value)).map_err(fault)?;
            }
            (VIEWS, _) => {
                let views: BTreeMap<String, SavedView> = section(text, value)?;
                config.views.extend(views.into_iter().map(|(glob, view)| (glob.into(), view)));
            }
            (PROFILES, _) => {
                for (name, table) in members(text, value)? {
                    let mut profile =
                        Profile { name: name.get_ref().to_string(), ..Profile::default() };
                    for (key, value) in members(text, table)? {
                        profile
                            .set(key.get_ref(), &joined(text, value, ","))
                            .map_err(|problem| Fault::at(text, key.span().start, problem))?;
                    }
                    config.profiles.push(profile);
                }
            }
            ("default_profile" | "default-profile" | "defaultprofile", _) => {
                config.default_profile = Some(as_typed(text, value).into())
            }
            ("keys", _) => config.keys = assignments(text, value)?,
            ("theme", _) => config.theme = assignments(text, value)?,
            ("protobuf", _) => config.protobuf.extend(section::<Vec<_>>(text, value)?),
            ("failures", _) => {
                for convention in section::<Vec<Spanned<Convention>>>(text, value)? {
                    convention
                        .get_ref()
                        .check_patterns()
                        .map_err(|problem| Fault::at(text, convention.span().start, problem))?;
                    config.failures.push(convention.into_inner());
                }
            }
            _ => {
                let keys = Setting::ALL.map(Setting::key).join(", ");
                return Err(fault(format!(
                    "unknown key; the keys are {keys}, default_profile, profiles, views, protobuf, failures, keys and theme"
                )));
            }
        }
    }
    Ok(config)
}

fn section<T: DeserializeOwned>(text: &str, value: &Spanned<DeValue<'_>>) -> Result<T, Fault> {
    T::deserialize(ValueDeserializer::from(value.clone())).map_err(|error| Fault::of(text, &error))
}

type Member<'a, 'i> = (&'a Spanned<DeString<'i>>, &'a Spanned<DeValue<'i>>);

fn members<'a, 'i>(
    text: &str,
    table: &'a Spanned<DeValue<'i>>,
) -> Result<Vec<Member<'a, 'i>>, Fault> {
    let entries = table
        .get_ref()
        .as_table()
        .ok_or_else(|| Fault::at(text, table.span().start, "expected a [table]"))?;
    let mut members: Vec<_> = entries.iter().collect();
    members.sort_by_key(|(key, _)| key.span().start);
    Ok(members)
}

fn assignments(text: &str, table: &Spanned<DeValue<'_>>) -> Result<Vec<Assignment>, Fault> {
    let assignment = |(key, value): Member<'_, '_>| Assignment {
        name: key.get_ref().to_lowercase().replace('-', "_"),
        value: joined(text, value, " "),
        line: Fault::at(text, key.span().start, "").line,
    };
    Ok(members(text, table)?.into_iter().map(assignment).collect())
}

fn joined(text: &str, value: &Spanned<DeValue<'_>>, separator: &str) -> String {
    let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items);
    items.iter().map(|item| as_typed(text, item)).collect::<Vec<_>>().join(separator)
}

fn as_typed<'a>(text: &'a str, value: &'a Spanned<DeValue<'_>>) -> &'a str {
    value.get_ref().as_str().or(text.get(value.span())).unwrap_or_default()
}
