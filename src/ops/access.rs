//! What has to be done before a broker can be dialled: getting its secret, and opening a tunnel.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::OptionFuture;
use secrecy::SecretString;

use super::{Shutdown, external};
use crate::broker::Tunnel;
use crate::broker::amqp::ConnectError;
use crate::config::{Endpoint, ManagementChoice, Password};

/// Keeps passwords and tunnels for this run, in memory, so that nobody is asked twice.
#[derive(Clone, Default)]
pub struct Access {
    kept: Arc<Mutex<Kept>>,
    /// Whether the terminal is free for questions.
    pub may_prompt: bool,
}

#[derive(Default)]
struct Kept {
    passwords: HashMap<[String; 3], SecretString>,
    tunnels: HashMap<(String, Vec<String>), Tunnel>,
}

impl std::fmt::Debug for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Access")
    }
}

fn login_key(endpoint: &Endpoint) -> [String; 3] {
    [endpoint.cluster(), endpoint.login.user.clone(), endpoint.profile.password_command.clone()]
}

fn api_login_key(address: &str, user: &str) -> [String; 3] {
    [address.into(), user.into(), String::new()]
}

fn tunnel_key(endpoint: &Endpoint) -> (String, Vec<String>) {
    let mut addresses: Vec<_> = endpoint
        .nodes()
        .flat_map(|node| [Some(node.address()), node.management().map(|api| api.address())])
        .flatten()
        .collect();
    addresses.sort_unstable();
    addresses.dedup();
    (endpoint.profile.ssh.clone(), addresses)
}

impl Access {
    pub fn prompting(&self) -> Self {
        Self { may_prompt: true, ..self.clone() }
    }

    /// Whether preparing it would run a program that may ask something.
    pub fn may_ask(endpoint: &Endpoint) -> bool {
        let profile = &endpoint.profile;
        !profile.ssh.is_empty()
            || endpoint.management().is_some_and(|api| {
                api.user_without_password().is_some_and(|user| user != endpoint.login.user)
            })
            || endpoint.password != Password::Given && !profile.password_command.is_empty()
    }

    /// Blocks. A token is fetched every time, since it expires.
    pub fn prepare(
        &self,
        mut endpoint: Endpoint,
        shutdown: &Shutdown,
    ) -> Result<Endpoint, ConnectError> {
        let (profile, mut kept) = (endpoint.profile.clone(), self.kept());
        if !profile.token_command.is_empty() {
            endpoint.login.password = self.run("token_command", &profile.token_command)?;
        } else if endpoint.password != Password::Given {
            let known = kept.passwords.get(&login_key(&endpoint)).cloned();
            endpoint.login.password = match known {
                _ if !profile.password.is_empty() => profile.password.as_str().into(),
                _ if !profile.password_env.is_empty() => std::env::var(&profile.password_env)
                    .map_err(|_| {
                        ConnectError::Secret(format!(
                            "the password should be in {}, which is not set",
                            profile.password_env
                        ))
                    })?
                    .into(),
                Some(password) => password,
                None if profile.password_command.is_empty()
                    && (endpoint.password == Password::Guests || profile.external) =>
                {
                    endpoint.login.password
                }
                None => kept
                    .passwords
                    .entry(login_key(&endpoint))
                    .insert_entry(shutdown.while_prompting(|| self.fetch_password(&endpoint))?)
                    .get()
                    .clone(),
            };
        }
        if let ManagementChoice::At(api) = &mut endpoint.management {
            let (address, own) = (api.address(), &endpoint.login);
            api.complete_login(|user| {
                let key = api_login_key(&address, user);
                let password = (user == own.user)
                    .then(|| own.password.clone())
                    .or_else(|| kept.passwords.get(&key).cloned())
                    .or_else(|| {
                        shutdown.while_prompting(|| self.ask(&format!("{user}@{address}")))
                    })?;
                Some(kept.passwords.entry(key).insert_entry(password).get().clone())
            });
        }
        if !profile.ssh.is_empty() {
            let key = tunnel_key(&endpoint);
            let tunnel = match kept.tunnels.remove(&key).filter(Tunnel::is_open) {
                Some(tunnel) => tunnel,
                None => Tunnel::open(&key.0, &key.1, self.may_prompt, || {
                    shutdown.stopping().is_cancelled()
                })
                .map_err(|cause| ConnectError::Ssh { bastion: key.0.clone(), cause })?,
            };
            endpoint.sockets.clone_from(&tunnel.sockets);
            kept.tunnels.insert(key, tunnel);
        }
        Ok(endpoint)
    }

    /// Forgets a password that was refused, and gives ssh's reason where it has a better one.
    pub async fn note_failure(&self, endpoint: &Endpoint, error: ConnectError) -> ConnectError {
        if let (true, Ok(mut kept)) = (error.is_about_the_login(), self.kept.try_lock()) {
            kept.passwords.remove(&login_key(endpoint));
        }
        let (ConnectError::NotAmqp { address } | ConnectError::Tls { address, .. }) = &error else {
            return error;
        };
        let refusal = self
            .kept
            .try_lock()
            .ok()
            .and_then(|kept| kept.tunnels.get(&tunnel_key(endpoint)).map(Tunnel::refusal));
        match OptionFuture::from(refusal).await.flatten() {
            Some(said) => ConnectError::Ssh {
                bastion: endpoint.profile.ssh.clone(),
                cause: format!("it can't reach {address} ({said})"),
            },
            None => error,
        }
    }

    /// So that the next connection asks for it again.
    pub fn forget_api_password(&self, endpoint: &Endpoint) {
        if let (Some(api), Ok(mut kept)) = (endpoint.management(), self.kept.try_lock())
            && let Some(login) = &api.login
        {
            kept.passwords.remove(&api_login_key(&api.address(), &login.user));
        }
    }

    pub fn close_tunnels(&self) {
        self.kept.try_lock().into_iter().for_each(|mut kept| kept.tunnels.clear());
    }

    fn fetch_password(&self, endpoint: &Endpoint) -> Result<SecretString, ConnectError> {
        match &*endpoint.profile.password_command {
            "" => self
                .ask(&endpoint.to_string())
                .ok_or_else(|| ConnectError::NoPassword { user: endpoint.login.user.clone() }),
            command => self.run("password_command", command),
        }
    }

    /// `None` without a terminal to ask on.
    fn ask(&self, login: &str) -> Option<SecretString> {
        let prompt = format!("Password for {}: ", crate::display::line(login));
        let may_ask = self.may_prompt && std::io::stderr().is_terminal();
        may_ask.then(|| rpassword::prompt_password(prompt).ok().map(Into::into))?
    }

    /// The first line of its output. Neither that nor the command is ever quoted.
    fn run(&self, setting: &str, line: &str) -> Result<SecretString, ConnectError> {
        let failed = |why: String| ConnectError::Secret(format!("the {setting} {why}"));
        let errors = if self.may_prompt { Stdio::inherit() } else { Stdio::null() };
        let output = external::shell(line)
            .stdin(Stdio::null())
            .stderr(errors)
            .output()
            .map_err(|error| failed(format!("can't be run: {error}")))?;
        match encoding_rs::UTF_8
            .decode(&output.stdout)
            .0
            .lines()
            .next()
            .filter(|secret| !secret.is_empty())
        {
            _ if !output.status.success() => Err(failed(format!("failed, with {}", output.status))),
            secret => secret.map(Into::into).ok_or_else(|| failed("printed nothing".into())),
        }
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
