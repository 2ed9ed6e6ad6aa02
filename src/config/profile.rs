//! A named way to reach a broker, as `[profiles.NAME]` has it and as flags and forms make it.

use std::fmt;
use std::path::Path;

use super::letters;
use super::{Endpoint, EndpointError, ManagementChoice, ManagementEndpoint, Password};
use crate::display;

pub const NO_MANAGEMENT: &str = "off";
const COLOURS: [&str; 6] = ["red", "green", "yellow", "blue", "magenta", "cyan"];

/// Empty text is not set.
#[derive(Clone, Default, PartialEq)]
pub struct Profile {
    pub name: String,
    pub url: String,
    /// More nodes, with commas between them.
    pub hosts: String,
    pub vhost: String,
    pub user: String,
    pub management_url: String,
    pub password: String,
    /// For a user that `management_url` names. It comes from the environment, and is never saved.
    pub management_password: String,
    pub password_env: String,
    pub password_command: String,
    pub token_command: String,
    pub ca_file: String,
    pub cert_file: String,
    pub key_file: String,
    pub ssh: String,
    pub colour: String,
    /// Logs in by the client certificate.
    pub external: bool,
    pub read_only: bool,
}

impl Profile {
    fn texts(&mut self) -> [(&'static str, &mut String); 14] {
        [
            ("url", &mut self.url),
            ("hosts", &mut self.hosts),
            ("vhost", &mut self.vhost),
            ("user", &mut self.user),
            ("management_url", &mut self.management_url),
            ("password", &mut self.password),
            ("password_env", &mut self.password_env),
            ("password_command", &mut self.password_command),
            ("token_command", &mut self.token_command),
            ("ca_file", &mut self.ca_file),
            ("cert_file", &mut self.cert_file),
            ("key_file", &mut self.key_file),
            ("ssh", &mut self.ssh),
            ("colour", &mut self.colour),
        ]
    }

    fn flags(&mut self) -> [(&'static str, &mut bool); 2] {
        [("external", &mut self.external), ("read_only", &mut self.read_only)]
    }

    /// Letter case and word separators in `key` don't matter. The error never quotes `text`.
    pub fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        if let Some((_, flag)) =
            self.flags().into_iter().find(|(own, _)| letters(own) == letters(key))
        {
            return text
                .to_lowercase()
                .parse()
                .map(|is_on| *flag = is_on)
                .map_err(|_| "expected true or false".into());
        }
        let keys = self.texts().map(|(key, _)| key).join(", ");
        let unknown =
            || format!("unknown key; a profile's keys are {keys}, external and read_only");
        let (key, field) = self
            .texts()
            .into_iter()
            .find(|(own, _)| letters(own) == letters(key))
            .ok_or_else(unknown)?;
        *field = if key == "colour" { text.to_lowercase() } else { text.into() };
        match key {
            "colour" if !field.is_empty() && !COLOURS.contains(&&**field) => {
                Err(format!("expected one of {}", COLOURS.join(", ")))
            }
            _ => Ok(()),
        }
    }

    /// Those that are set, as TOML values.
    pub fn entries(&self) -> Vec<(&'static str, toml_edit::Value)> {
        let mut copy = self.clone();
        let value = |key, text: &str| {
            if key == "hosts" { text.split(',').map(str::trim).collect() } else { text.into() }
        };
        let mut entries: Vec<_> = copy
            .texts()
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| (key, value(key, text)))
            .collect();
        entries.extend(
            copy.flags()
                .into_iter()
                .filter(|(_, is_on)| **is_on)
                .map(|(key, _)| (key, true.into())),
        );
        entries
    }

    /// What `other` sets takes the place of this one's, and any source of a password that of all.
    pub fn overlaid(mut self, mut other: Self) -> Self {
        if other.has_a_secret() {
            (self.password, self.password_env, self.password_command, self.token_command) =
                Default::default();
        }
        self.texts()
            .into_iter()
            .zip(other.texts())
            .filter(|(_, (_, new))| !new.is_empty())
            .for_each(|((_, own), (_, new))| own.clone_from(new));
        self.flags().into_iter().zip(other.flags()).for_each(|((_, own), (_, new))| *own |= *new);
        self
    }

    pub fn has_a_secret(&self) -> bool {
        [&self.password, &self.password_env, &self.password_command, &self.token_command]
            .iter()
            .any(|source| !source.is_empty())
    }

    pub fn has_a_written_password(&self) -> bool {
        self.clone().without_passwords() != *self
    }

    pub fn without_passwords(self) -> Self {
        Self {
            url: strip_password(&self.url),
            management_url: strip_password(&self.management_url),
            password: String::new(),
            management_password: String::new(),
            ..self
        }
    }

    /// Makes its files' paths absolute, taking them to be from `folder`.
    pub fn anchored(mut self, folder: &Path) -> Self {
        for file in [&mut self.ca_file, &mut self.cert_file, &mut self.key_file]
            .into_iter()
            .filter(|file| !file.is_empty())
        {
            let path = file
                .strip_prefix("~/")
                .zip(std::env::home_dir())
                .map_or(folder.join(&file), |(rest, home)| home.join(rest));
            *file = std::path::absolute(&path).unwrap_or(path).display().to_string();
        }
        self
    }

    pub fn endpoint(&self) -> Result<Endpoint, EndpointError> {
        let mut endpoint = Endpoint::parse(&self.url)?;
        // These are displayed as they are.
        for (key, text) in [
            ("hosts", &self.hosts),
            ("user", &self.user),
            ("ssh", &self.ssh),
            ("password_env", &self.password_env),
            ("ca_file", &self.ca_file),
            ("cert_file", &self.cert_file),
            ("key_file", &self.key_file),
        ] {
            let is_address = matches!(key, "hosts" | "ssh");
            if !display::find_passwords(text).is_empty()
                || is_address && display::without_typed_passwords(text) != **text
            {
                return Err(EndpointError::MisplacedPassword(key));
            }
        }
        if !self.hosts.is_empty() {
            endpoint.add_hosts(&self.hosts, self.url.is_empty())?;
        }
        if !self.vhost.is_empty() {
            endpoint = endpoint.with_vhost(&self.vhost)?;
        }
        if endpoint.password == Password::Guests && !self.user.is_empty() && self.user != "guest" {
            (endpoint.login.user, endpoint.login.password, endpoint.password) =
                (self.user.clone(), "".into(), Password::Missing);
        }
        match self.management_url.trim() {
            "" => {}
            off if off.eq_ignore_ascii_case(NO_MANAGEMENT) => {
                endpoint.management = ManagementChoice::Off
            }
            url => {
                let mut api = ManagementEndpoint::parse(url)?;
                api.complete_login(|_| Some(self.management_password.as_str().into()));
                endpoint.management = ManagementChoice::At(api);
            }
        }
        // Whoever names a certificate expects TLS, and must not get plain text instead.
        let is_plain =
            !endpoint.tls && endpoint.management().is_none_or(|api| api.base.scheme() == "http");
        if is_plain && !(self.ca_file.is_empty() && self.cert_file.is_empty()) {
            return Err(EndpointError::CertificateWithoutTls);
        } else if self.external && self.cert_file.is_empty() {
            return Err(EndpointError::ExternalWithoutCertificate);
        }
        Ok(Endpoint { profile: self.clone().into(), ..endpoint })
    }
}

/// Removes the password from the login of `url`, and redacts one in any other position.
fn strip_password(url: &str) -> String {
    match url.rsplit_once('@').filter(|_| !display::is_connection_string(url)) {
        Some((login, rest)) => {
            let start = login.find("://").map_or(0, |index| index + 3);
            let end = login[start..].find(':').map_or(login.len(), |len| start + len);
            [&login[..end], rest].map(display::without_passwords).join("@")
        }
        None => display::without_passwords(url).into(),
    }
}

/// Its URLs can have passwords too.
impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Profile({})", self.name)
    }
}

#[cfg(test)]
#[test]
fn passwords_are_taken_out_of_urls_however_they_are_typed() {
    for (url, stripped) in [
        ("amqps://me:p@s:s#@h:1/v", "amqps://me@h:1/v"),
        ("me:pw@h", "me@h"),
        ("amqp://me@h:1", "amqp://me@h:1"),
        ("h:1", "h:1"),
    ] {
        assert_eq!(
            Profile { url: url.into(), ..Profile::default() }.without_passwords().url,
            stripped
        );
    }
}
