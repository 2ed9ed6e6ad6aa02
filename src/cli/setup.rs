//! Adds flags, environment and file up, in that order of rank.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use clap_complete::{ArgValueCandidates, CompletionCandidate};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::failure::{Failure, USAGE};
use crate::archive::Store;
use crate::archive::journal::Retention;
use crate::config::{self, Config, ConfigFile, Endpoint, NO_MANAGEMENT, Profile};
use crate::ops::{Local, Setup};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and settings")]
pub struct SetupArgs {
    /// The broker: amqp[s]://user:password@host:port/vhost, a host, or a management URL [env: QX_URL] [default: guest on localhost]
    #[arg(long, global = true)]
    url: Option<String>,
    /// A profile of the config file [env: QX_PROFILE]
    #[arg(long, global = true, value_name = "NAME", add = profile_names())]
    profile: Option<String>,
    /// Use this vhost instead of the URL's
    #[arg(long, global = true)]
    vhost: Option<String>,
    /// The management API [env: QX_MANAGEMENT_URL] [default: the same host, at the AMQP port + 10000]
    #[arg(long, global = true, value_name = "URL")]
    management_url: Option<String>,
    /// Work without the management API
    #[arg(long, global = true)]
    no_management: bool,
    /// Refuse changes to the broker. Renewal is part of giving messages back, and still happens
    #[arg(long, global = true)]
    read_only: bool,
    /// Reach both ports through this host, by the system's ssh
    #[arg(long, global = true, value_name = "[USER@]BASTION")]
    ssh: Option<String>,
    /// Prints the password. Else it is the URL's or QX_PASSWORD, or is asked for
    #[arg(long, global = true, value_name = "COMMAND", hide_short_help = true)]
    password_command: Option<String>,
    /// Prints an OAuth 2 token, for both ports
    #[arg(long, global = true, value_name = "COMMAND", hide_short_help = true)]
    token_command: Option<String>,
    /// Trust this CA instead of the system's, in PEM
    #[arg(long, global = true, value_name = "FILE", alias = "cacert", hide_short_help = true)]
    ca_file: Option<String>,
    /// A client certificate, in PEM
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    cert_file: Option<String>,
    /// Its key [default: in the certificate's file]
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    key_file: Option<String>,
    /// Log in by the client certificate (SASL EXTERNAL)
    #[arg(long, global = true, hide_short_help = true)]
    external: bool,
    /// The config file [default: config.toml in the platform's config folder]
    #[arg(long, global = true, env = "QX_CONFIG", hide_env_values = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Append what qx does to this file. It gets no password
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    log_file: Option<PathBuf>,
}

pub fn profile_names() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let config = ConfigFile::locate(std::env::var_os("QX_CONFIG").map(Into::into))
            .and_then(|file| file.load());
        config
            .unwrap_or_default()
            .profiles
            .into_iter()
            .map(|profile| CompletionCandidate::new(profile.name))
            .collect()
    })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl SetupArgs {
    /// With `flags_only`, neither the environment nor the default profile names a broker.
    pub fn resolve(self, flags_only: bool) -> Result<Setup, Failure> {
        self.log_file.as_deref().map(start_log).transpose()?;
        let config_file = ConfigFile::locate(self.config.clone())?;
        let config = config_file.load()?;
        let endpoint = self.profile(&config, flags_only).map_err(Failure::usage)?.endpoint()?;
        let mut store = Store::at(config::state_dir());
        store.retention = Retention {
            bytes: config.preferences.journal_mib << 20,
            age: Duration::from_secs(config.preferences.journal_days * 86_400),
        };
        let local = Local {
            expects_to_publish: false,
            store,
            read_only: self.read_only,
            shutdown: Default::default(),
            access: Default::default(),
        };
        Ok(Setup { endpoint, config_file, config, local })
    }

    /// A broker is named by one rank alone, so that one's login never goes to another's host.
    fn profile(&self, config: &Config, flags_only: bool) -> Result<Profile, String> {
        let (name, url) = match [
            (self.profile.clone(), self.url.clone()),
            (variable("QX_PROFILE"), variable("QX_URL")),
        ] {
            [by_flags, _] if flags_only || by_flags != (None, None) => by_flags,
            [_, (None, None)] => (config.default_profile.clone(), None),
            [_, by_environment] => by_environment,
        };
        let text = |flag: &Option<String>| flag.clone().unwrap_or_default();
        let mut saved = name
            .as_ref()
            .map(|name| config.profile(name).cloned())
            .transpose()?
            .unwrap_or_default();
        let is_elsewhere = |other: &str| {
            let cluster = |url: &str| Endpoint::parse(url).ok().map(|endpoint| endpoint.cluster());
            url.as_ref().is_some_and(|url| cluster(url) != cluster(other))
        };
        if is_elsewhere(&saved.url) {
            (saved.hosts, saved.management_url) = Default::default();
        }
        let is_for_this_broker = name.is_none()
            && !flags_only
            && variable("QX_URL").is_none_or(|ambient| !is_elsewhere(&ambient));
        let management_url = self
            .no_management
            .then(|| NO_MANAGEMENT.into())
            .or(self.management_url.clone())
            .or(variable("QX_MANAGEMENT_URL").filter(|_| is_for_this_broker));
        let flags = Profile {
            url: text(&url),
            vhost: text(&self.vhost),
            management_url: text(&management_url),
            ssh: text(&self.ssh),
            password_command: text(&self.password_command),
            token_command: text(&self.token_command),
            ca_file: text(&self.ca_file),
            cert_file: text(&self.cert_file),
            key_file: text(&self.key_file),
            external: self.external,
            read_only: self.read_only,
            ..Profile::default()
        };

        let profile = saved.overlaid(flags.anchored(Path::new("")));
        Ok(if flags_only { profile } else { with_ambient_password(profile) })
    }
}

pub fn with_ambient_password(mut profile: Profile) -> Profile {
    if !profile.has_a_secret() && variable("QX_PASSWORD").is_some() {
        profile.password_env = "QX_PASSWORD".into();
    }
    profile.management_password = variable("QX_MANAGEMENT_PASSWORD").unwrap_or_default();
    profile
}

/// Redacts passwords in log lines, each of which arrives in one write.
struct RedactingWriter(std::fs::File);

impl Write for RedactingWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        self.0.write_all(crate::display::without_typed_passwords(&text).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Only qx's own lines: a library's could quote a login.
fn start_log(path: &Path) -> Result<(), Failure> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file =
        options.create(true).append(true).open(path).map_err(|error| {
            Failure::new(USAGE, format!("--log-file {}: {error}", path.display()))
        })?;
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(Mutex::new(RedactingWriter(file)));
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("qexplorer", LevelFilter::DEBUG))
        .try_init()
        .map_err(Failure::failed)
}
