//! The action table, with the keys that the user has chosen.

use super::actions::{Action, BINDINGS, Binding, Browsing, Finding, Inspecting, Pane};
use super::keys;
use crate::config::Assignment;

/// It lasts as long as the process, so that it can be copied wherever a key is named.
#[derive(Clone, Copy)]
pub struct Keymap(pub &'static [Binding]);

impl Default for Keymap {
    fn default() -> Self {
        Self(BINDINGS)
    }
}

impl Action {
    /// As `[keys]` names it: its innermost variant in snake case, unless that says too little.
    pub fn name(self) -> String {
        let (debug, mut name) = (format!("{self:?}"), String::new());
        let variant = match self {
            Self::Message(Inspecting::FindNext(..0)) => "FindPrevious",
            Self::Message(Inspecting::FindNext(_)) => "FindNext",
            Self::Message(Inspecting::Save) => "SaveBody",
            Self::Browse(Browsing::Turn(..0)) => "PreviousList",
            Self::Browse(Browsing::Turn(_)) => "NextList",
            Self::Browse(Browsing::Fold) => "FoldQueues",
            Self::Find(Finding::Sort) => "SortMessages",
            _ => debug.trim_end_matches(')').rsplit('(').next().unwrap_or_default(),
        };
        for c in variant.chars() {
            name.extend(
                (c.is_uppercase() && !name.is_empty())
                    .then_some('_')
                    .into_iter()
                    .chain(c.to_lowercase()),
            );
        }
        name
    }
}

impl Keymap {
    /// Each takes the place of its action's keys. The error has the line and the fault.
    pub fn with(assignments: &[Assignment]) -> Result<Self, (usize, String)> {
        let mut bindings = BINDINGS.to_vec();
        for Assignment { name, value, line } in assignments {
            let spelled = value.split_whitespace().map(|key| {
                keys::spelling(key).ok_or_else(|| {
                    (
                        *line,
                        format!("'{key}' is no key; keys look like x, Enter, F5, Ctrl-R or Alt-x"),
                    )
                })
            });
            let keys: &str = spelled.collect::<Result<Vec<_>, _>>()?.join(" ").leak();
            let own = bindings.iter_mut().filter(|binding| binding.action.name() == *name);
            if own.map(|binding| binding.keys = keys).count() == 0 {
                return Err((
                    *line,
                    format!("there is no action '{name}'; docs/keys.md names them"),
                ));
            }
        }
        let keymap = Self(bindings.leak());
        keymap.conflict().map_or(Ok(keymap), |(key, names)| {
            let line = assignments
                .iter()
                .rfind(|assignment| names.contains(&assignment.name))
                .map_or(0, |assignment| assignment.line);
            Err((
                line,
                format!(
                    "{key} is bound to both {} and {}; give one of them another key, or []",
                    names[0], names[1]
                ),
            ))
        })
    }

    fn conflict(self) -> Option<(&'static str, [String; 2])> {
        [Pane::Queues, Pane::Messages, Pane::Detail, Pane::Board].into_iter().find_map(|pane| {
            let mut seen = std::collections::HashMap::from([("Ctrl-C", Action::Quit)]);
            let mut keys = self.available(pane).flat_map(|binding| {
                binding.keys.split_whitespace().map(|key| (key, binding.action))
            });
            keys.find_map(|(key, action)| {
                seen.insert(key, action)
                    .filter(|other| *other != action)
                    .map(|other| (key, [other.name(), action.name()]))
            })
        })
    }

    pub fn available(self, pane: Pane) -> impl Iterator<Item = &'static Binding> {
        self.0.iter().filter(move |binding| binding.context.covers(pane))
    }

    pub fn action(self, pane: Pane, key: &str) -> Option<Action> {
        self.available(pane)
            .find(|binding| binding.keys.split(' ').any(|own| own == key))
            .map(|binding| binding.action)
    }

    pub fn of(self, action: Action) -> &'static str {
        self.0.iter().find(|binding| binding.action == action).map_or("", Binding::key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::actions::{Changing, Context};

    fn with(pairs: &[(&str, &str)]) -> Result<Keymap, (usize, String)> {
        Keymap::with(
            &(1..)
                .zip(pairs)
                .map(|(line, (name, value))| Assignment {
                    name: (*name).into(),
                    value: (*value).into(),
                    line,
                })
                .collect::<Vec<_>>(),
        )
    }

    #[test]
    fn no_key_and_no_name_has_two_meanings() {
        assert_eq!(Keymap::default().conflict(), None);
        assert!(BINDINGS.iter().all(|a| {
            BINDINGS.iter().all(|b| a.action == b.action || a.action.name() != b.action.name())
        }));
    }

    #[test]
    fn a_chosen_key_replaces_the_default_and_a_conflict_names_both() {
        let keymap = with(&[("replay", "ctrl+r f5"), ("purge", "")]).ok().unwrap();
        assert_eq!(
            ["Ctrl-R", "F5", "R", "X"]
                .map(|key| keymap.action(Pane::Queues, key)
                    == Some(Action::Change(Changing::Replay))),
            [true, true, false, false]
        );
        assert!(with(&[("zoom", "Z1")]).is_err() && with(&[("nope", "x")]).is_err());
        let (line, conflict) = with(&[("zoom", "F2"), ("replay", "x")]).err().unwrap();
        assert!(line == 2 && conflict.contains("replay and flip_mode"), "{conflict}");
    }

    #[test]
    fn the_docs_list_every_binding() {
        let mut expected = String::new();
        for context in Context::ALL {
            expected +=
                &format!("\n## {}\n\n| Keys | Action | Name |\n|---|---|---|\n", context.title());
            for binding in BINDINGS.iter().filter(|binding| binding.context == context) {
                expected += &format!(
                    "| `{}` | {} | `{}` |\n",
                    binding.keys.replace(' ', "` `").replace('|', "\\|"),
                    binding.description,
                    binding.action.name()
                );
            }
        }
        assert!(
            include_str!("../../docs/keys.md").contains(&expected),
            "docs/keys.md should have:\n{expected}"
        );
    }
}
