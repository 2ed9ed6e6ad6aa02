//! Changes values in `config.toml` without disturbing anything else.

use toml_edit::DocumentMut;

use super::parse::{DEFAULT_PROFILE, PROFILES, VIEWS};
use super::{Preferences, Profile, Setting};
use crate::query::SavedView;

/// What a save writes. Everything else stays as the file has it now.
#[derive(Clone, Debug)]
pub enum Change {
    /// Only these of their values.
    Preferences(Preferences, Vec<Setting>),
    /// An empty view removes the one of that name.
    View(String, SavedView),
    Profile(Box<Profile>),
    RemoveProfile(String),
    DefaultProfile(String),
}

pub(super) fn apply(text: &str, change: &Change) -> Result<String, toml_edit::TomlError> {
    let mut document: DocumentMut = text.parse()?;
    match change {
        Change::Preferences(preferences, changed) => {
            for &setting in changed {
                let typed = preferences.get(setting);
                let key = document
                    .iter()
                    .map(|(key, _)| key)
                    .find(|key| Setting::named(key) == Some(setting));
                let key = key.unwrap_or(setting.key()).to_owned();
                set(&mut document[&key], typed.parse().unwrap_or_else(|_| typed.into()));
            }
        }
        Change::View(name, view) => set_view(&mut document, name, view),
        Change::Profile(profile) => set_profile(&mut document, profile),
        Change::DefaultProfile(name) => set(&mut document[DEFAULT_PROFILE], name.into()),
        Change::RemoveProfile(name) => {
            tables(&mut document, PROFILES).and_then(|profiles| profiles.remove(name));
            document.retain(|key, item| key != DEFAULT_PROFILE || item.as_str() != Some(name));
        }
    }
    Ok(document.to_string())
}

/// Keeps the comments around the old value.
fn set(item: &mut toml_edit::Item, mut value: toml_edit::Value) {
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = value.into();
}

/// The table of tables that is called `section`, in whatever letter case.
fn tables<'a>(
    document: &'a mut DocumentMut,
    section: &str,
) -> Option<&'a mut dyn toml_edit::TableLike> {
    let mut implicit = toml_edit::Table::new();
    implicit.set_implicit(true);
    let key = document
        .iter()
        .map(|(key, _)| key)
        .find(|key| key.eq_ignore_ascii_case(section))
        .unwrap_or(section)
        .to_owned();
    document.entry(&key).or_insert(implicit.into()).as_table_like_mut()
}

fn set_profile(document: &mut DocumentMut, profile: &Profile) {
    let table = tables(document, PROFILES).and_then(|profiles| {
        profiles.entry(&profile.name).or_insert(toml_edit::table()).as_table_like_mut()
    });
    let (Some(table), entries) = (table, profile.entries()) else { return };
    let stale: Vec<_> = table
        .iter()
        .map(|(key, _)| key.to_owned())
        .filter(|key| entries.iter().all(|(own, _)| own != key))
        .collect();
    stale.iter().for_each(|key| _ = table.remove(key));
    entries
        .into_iter()
        .for_each(|(key, value)| set(table.entry(key).or_insert(toml_edit::Item::None), value));
}

fn set_view(document: &mut DocumentMut, name: &str, view: &SavedView) {
    let Some(views) = tables(document, VIEWS) else { return };
    if *view == SavedView::default() {
        views.remove(name);
    } else if let Some(table) = views.entry(name).or_insert(toml_edit::table()).as_table_like_mut()
    {
        let values = [
            ("columns", view.columns.iter().collect()),
            ("filter", (&view.filter).into()),
            ("sort", (&view.sort).into()),
        ];
        for (key, value) in values {
            set(table.entry(key).or_insert(toml_edit::Item::None), value);
        }
    }
}
