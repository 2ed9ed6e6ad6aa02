//! Finds, reads and replaces `config.toml`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::parse::{Fault, parse};
use super::{Change, Config, Profile, change};

/// What a first save starts from.
const TEMPLATE: &str = include_str!("../../assets/config.toml");

#[derive(Clone, Debug)]
pub struct ConfigFile {
    path: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("no home folder to keep config.toml in; name a file with --config")]
    NoHome,
    #[error("can't read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("can't write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{}, {fault}", path.display())]
    Invalid { path: PathBuf, fault: Fault },
}

impl ConfigFile {
    /// The file at `chosen`, or the one in the platform's config folder. It need not exist.
    pub fn locate(chosen: Option<PathBuf>) -> Result<Self, ConfigError> {
        let default = || super::project_dirs().map(|dirs| dirs.config_dir().join("config.toml"));
        chosen.or_else(default).map(|path| Self { path }).ok_or(ConfigError::NoHome)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn load(&self) -> Result<Config, ConfigError> {
        self.interpret(&self.read()?)
    }

    fn interpret(&self, text: &str) -> Result<Config, ConfigError> {
        let (config, folder) = (
            parse(text).map_err(|fault| self.invalid(fault))?,
            self.path.parent().unwrap_or(Path::new("")),
        );
        Ok(Config {
            profiles: config
                .profiles
                .iter()
                .map(|profile| profile.clone().anchored(folder))
                .collect(),
            ..config
        })
    }

    /// Returns what the file then holds.
    pub fn save(&self, change: &Change) -> Result<Config, ConfigError> {
        let text = edit(&self.read()?, change).map_err(|fault| self.invalid(fault))?;
        let config = self.interpret(&text)?;
        let has_password = config.profiles.iter().any(Profile::has_a_written_password);
        self.replace(&text, has_password && matches!(change, Change::Profile(_)))
            .map_err(|cause| ConfigError::Write { path: self.path.clone(), cause })?;
        Ok(config)
    }

    fn read(&self) -> Result<String, ConfigError> {
        match fs::read_to_string(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(TEMPLATE.into()),
            read => read.map_err(|cause| ConfigError::Read { path: self.path.clone(), cause }),
        }
    }

    fn replace(&self, text: &str, is_private: bool) -> io::Result<()> {
        // Dotfile managers link the file: replace its target, not the link.
        let target = fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path))?;
        let folder = target.parent().unwrap_or(&target);
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        if let (Ok(existing), false) = (fs::metadata(&target), is_private) {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        Ok(())
    }

    fn invalid(&self, fault: Fault) -> ConfigError {
        ConfigError::Invalid { path: self.path.clone(), fault }
    }
}

fn edit(text: &str, change: &Change) -> Result<String, Fault> {
    parse(text)?;
    change::apply(text, change).map_err(|error| Fault::at(text, 0, error.message()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Preferences;
    use crate::config::Setting;
    use crate::config::{Mode, Top};
    use crate::query::SavedView;

    fn shared_all() -> Preferences {
        Preferences { mode: Mode::Shared, show_top: Top::All, ..Preferences::default() }
    }

    #[test]
    fn the_template_states_every_default() {
        assert_eq!(parse(TEMPLATE).unwrap().preferences, Preferences::default());
        assert!(Setting::ALL.iter().all(|setting| TEMPLATE.contains(setting.key())));
    }

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        for text in [
            "exclusive = false\nshow_top = \"all\"\n",
            "\u{feff}exclusive = false\r\n\r\nshow_top = \"all\"",
            "  Exclusive = \"False\"\nShow-Top = 'ALL'\n",
        ] {
            assert_eq!(parse(text).unwrap().preferences, shared_all(), "{text:?}");
            let edited =
                edit(text, &Change::Preferences(Preferences::default(), Setting::ALL.into()))
                    .unwrap();
            assert_eq!(parse(&edited).unwrap().preferences, Preferences::default(), "{edited:?}");
        }
    }

    #[test]
    fn faults_name_line_and_key() {
        for (text, expected) in [
            ("\n# note\nshow_top = 0", "line 3, `show_top`: expected a whole number"),
            ("exclusive = 1", "line 1, `exclusive`: expected true or false"),
            ("show_top = 5\nexlusive = true", "line 2, `exlusive`: unknown key"),
            ("show_top = 5\r\nshow-top = 6", "line 2, `show-top`: show_top is set twice"),
            ("\nexclusive = yes please", "line 2, `exclusive`: "),
            ("[views.a]\nfliter = 'x'", "line 2, `fliter`: unknown field"),
            ("[[failures]]\nname = 'a'\nwhen = 'heder:x'", "line 3, `when`: 'heder:x' is not"),
            ("\n[[failures]]\nname = 'a'\nwhen = 'queue ~ ('", "line 2, `[[failures]]`: regex"),
            ("show_top: 5", "line 1, `show_top`: "),
        ] {
            let fault = parse(text).unwrap_err().to_string();
            assert!(fault.starts_with(expected), "{fault}");
        }
    }

    #[test]
    fn saving_changes_only_what_changed() {
        let text = "# mine\nshow_top = 5 # few\n\n# keep\nexclusive = true\n";
        let edited =
            edit(text, &Change::Preferences(shared_all(), vec![Setting::ShowTop])).unwrap();
        assert_eq!(edited, text.replace('5', "\"all\""));
    }

    #[test]
    fn views_are_saved_replaced_and_removed() {
        let view = |filter: &str| SavedView {
            columns: vec!["id=.body[\"a\"]".into()],
            filter: filter.into(),
            sort: "-id".into(),
        };
        let save =
            |text: &str, name: &str, view| edit(text, &Change::View(name.into(), view)).unwrap();
        let text =
            save(&save("# mine\nshow_top = 5\n", "orders.*", view("old")), "orders.*", view("any"));
        let text = save(&text, "orders.dlq", view("exact"));
        let config = parse(&text).unwrap();
        let filter_for = |queue| config.view_for(queue).map(|(_, view)| view.filter.as_str());
        assert_eq!(
            ["orders.dlq", "orders.a/b", "other"].map(filter_for),
            [Some("exact"), Some("any"), None]
        );
        let text = save(
            &save(&text, "orders.*", SavedView::default()),
            "orders.dlq",
            SavedView::default(),
        );
        assert_eq!(text, "# mine\nshow_top = 5\n");
    }

    #[test]
    fn a_bad_file_is_never_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let file = ConfigFile { path: folder.path().join("config.toml") };
        fs::write(&file.path, "show_top = nonsense").unwrap();
        assert!(file.save(&Change::Preferences(shared_all(), Setting::ALL.into())).is_err());
        assert_eq!(fs::read_to_string(&file.path).unwrap(), "show_top = nonsense");
    }

    #[cfg(unix)]
    #[test]
    fn saving_follows_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let [link, target] = ["link", "target"].map(|name| folder.path().join(name));
        fs::write(&target, "").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        ConfigFile { path: link }
            .save(&Change::Preferences(shared_all(), Setting::ALL.into()))
            .unwrap();
        assert_eq!(ConfigFile { path: target }.load().unwrap().preferences, shared_all());
    }
}
