//! Where a broker is and who logs in, from a URL as people type it.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use super::Profile;
use crate::display;

const MANAGEMENT_PORT_OFFSET: u16 = 10_000;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub tls: bool,
    pub host: Host,
    pub port: u16,
    /// The cluster's other nodes, to try if this one fails.
    pub others: Vec<(Host, u16)>,
    pub vhost: String,
    pub login: Login,
    pub password: Password,
    pub management: ManagementChoice,
    /// What it was made from, which also says how to secure and reach it.
    pub profile: Arc<Profile>,
    /// The local end of an SSH tunnel, for each address that is behind one.
    pub sockets: HashMap<String, PathBuf>,
}

/// Where the login's password stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Password {
    Given,
    /// No user was named, so it is guest's unless the profile has another.
    Guests,
    Missing,
}

#[derive(Clone, Debug)]
pub struct Login {
    pub user: String,
    pub password: SecretString,
}

#[derive(Clone, Debug)]
pub enum ManagementChoice {
    /// The same host, at the AMQP port + 10000.
    Beside,
    At(ManagementEndpoint),
    Off,
}

#[derive(Clone, Debug)]
pub struct ManagementEndpoint {
    /// Without credentials, and without `/api`.
    pub base: Url,
    pub login: Option<Login>,
}

/// Never quotes the URL: any part of a mistyped one might be its password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EndpointError {
    #[error("the broker URL must start with amqp:// or amqps://, or be a management URL")]
    Scheme,
    #[error("a connection string is not supported; use amqp://user:password@host:port/vhost")]
    ConnectionString,
    #[error("{0} contains a password, which belongs in the broker URL")]
    MisplacedPassword(&'static str),
    #[error("the management URL must start with http:// or https://")]
    ManagementScheme,
    #[error("the URL's host is not a host name or an address")]
    Host,
    #[error("the URL's port must be a number from 1 to 65535")]
    Port,
    #[error(
        "the URL has a / before its last @, so it can be read in two ways: \
         write a / in the password as %2F, and an @ in the path as %40"
    )]
    Ambiguous,
    #[error("the URL has a %-escape that is not UTF-8")]
    Escape,
    #[error("a vhost's name can't be longer than 255 bytes")]
    VhostLength,
    #[error("a certificate is named, but the URL is not amqps://")]
    CertificateWithoutTls,
    #[error("EXTERNAL logs in by a client certificate, and none is named")]
    ExternalWithoutCertificate,
}

/// A URL cut at its login, which URL parsers get wrong for passwords with `@`, `#` or `?`.
struct Parts<'a> {
    scheme: Option<String>,
    login: Option<Login>,
    password: Password,
    address_and_path: &'a str,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Result<Self, EndpointError> {
        let url = url.trim();
        if display::is_connection_string(url) {
            return Err(EndpointError::ConnectionString);
        }
        let (scheme, rest) = match url.split_once("://") {
            Some((scheme, rest)) => (Some(scheme.to_lowercase()), rest),
            None => (None, url),
        };
        let Some((credentials, address_and_path)) = rest.rsplit_once('@') else {
            return Ok(Self {
                scheme,
                login: None,
                password: Password::Guests,
                address_and_path: rest,
            });
        };
        if credentials.contains('/') {
            return Err(EndpointError::Ambiguous);
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let login = Login { user: unescape(user)?, password: unescape(password)?.into() };
        let password = if credentials.contains(':') { Password::Given } else { Password::Missing };
        Ok(Self { scheme, login: Some(login), password, address_and_path })
    }
}

fn unescape(text: &str) -> Result<String, EndpointError> {
    percent_decode_str(text).decode_utf8().map(Into::into).map_err(|_| EndpointError::Escape)
}

impl Endpoint {
    /// Also takes several hosts with commas between them, and the address of a management page.
    pub fn parse(url: &str) -> Result<Self, EndpointError> {
        let parts = Parts::of(url)?;
        let mut endpoint = Self {
            tls: matches!(parts.scheme.as_deref(), Some("amqps" | "https")),
            host: Host::Domain("localhost".into()),
            port: 0,
            others: Vec::new(),
            vhost: String::new(),
            login: parts
                .login
                .unwrap_or_else(|| Login { user: "guest".into(), password: "guest".into() }),
            password: parts.password,
            management: ManagementChoice::Beside,
            profile: Arc::default(),
            sockets: HashMap::new(),
        };
        let vhost = match parts.scheme.as_deref() {
            None | Some("amqp" | "amqps") => {
                // Applications' URLs carry options such as ?heartbeat=30, which are theirs and not qx's.
                let location = parts.address_and_path.split('?').next().unwrap_or_default();
                let (addresses, vhost) = location.split_once('/').unwrap_or((location, ""));
                endpoint.add_hosts(addresses, true)?;
                vhost
            }
            Some("http" | "https") => {
                let base = ManagementEndpoint::parse(url)?.base;
                let port = base
                    .port()
                    .and_then(|port| port.checked_sub(MANAGEMENT_PORT_OFFSET))
                    .filter(|port| *port > 0);
                endpoint.add_hosts(base.host_str().unwrap_or_default(), true)?;
                (endpoint.port, endpoint.management) = (
                    port.unwrap_or(endpoint.port),
                    ManagementChoice::At(ManagementEndpoint { base, login: None }),
                );
                let page = parts
                    .address_and_path
                    .split_once("#/")
                    .map(|(_, page)| page.split('/').collect::<Vec<_>>());
                if let Some(["queues" | "exchanges" | "policies" | "vhosts", vhost, ..]) =
                    page.as_deref()
                {
                    vhost
                } else {
                    ""
                }
            }
            Some(_) => return Err(EndpointError::Scheme),
        };
        endpoint.with_vhost(&unescape(vhost)?)
    }

    /// With `replace`, the first of them is the one to try first.
    pub(super) fn add_hosts(
        &mut self,
        addresses: &str,
        replace: bool,
    ) -> Result<(), EndpointError> {
        let usual_port = if !replace {
            self.port
        } else if self.tls {
            5671
        } else {
            5672
        };
        for (index, address) in addresses.split(',').map(str::trim).enumerate() {
            let bracketed = format!("[{address}]");
            let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
                _ if address.parse::<std::net::Ipv6Addr>().is_ok() => (&*bracketed, usual_port),
                Some((host, port)) => {
                    (host, port.parse().ok().filter(|&port| port != 0).ok_or(EndpointError::Port)?)
                }
                None => (address, usual_port),
            };
            let node = (
                Host::parse(if host.is_empty() { "localhost" } else { host })
                    .map_err(|_| EndpointError::Host)?,
                port,
            );
            if replace && index == 0 {
                (self.host, self.port) = node;
            } else if node != (self.host.clone(), self.port) && !self.others.contains(&node) {
                self.others.push(node);
            }
        }
        Ok(())
    }

    /// Itself, and then the same with each other node first.
    pub fn nodes(&self) -> impl Iterator<Item = Self> {
        let swapped = (0..self.others.len()).map(|index| {
            let mut other = self.clone();
            (other.host, other.port) =
                std::mem::replace(&mut other.others[index], (self.host.clone(), self.port));
            other
        });
        [self.clone()].into_iter().chain(swapped)
    }

    /// The same whichever of its nodes is in use, and different behind each bastion.
    pub fn cluster(&self) -> String {
        let address = self.nodes().map(|node| node.address()).min().unwrap_or_default();
        if self.profile.ssh.is_empty() {
            address
        } else {
            format!("{address} via {}", self.profile.ssh)
        }
    }

    pub fn with_vhost(self, vhost: &str) -> Result<Self, EndpointError> {
        if vhost.len() > 255 {
            return Err(EndpointError::VhostLength);
        } else if !display::find_passwords(vhost).is_empty() {
            return Err(EndpointError::MisplacedPassword("the vhost"));
        }
        Ok(Self { vhost: if vhost.is_empty() { "/" } else { vhost }.into(), ..self })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls { "amqps" } else { "amqp" }
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub fn management(&self) -> Option<ManagementEndpoint> {
        match &self.management {
            ManagementChoice::Off => None,
            ManagementChoice::At(endpoint) => Some(endpoint.clone()),
            ManagementChoice::Beside => {
                let port = self.port.checked_add(MANAGEMENT_PORT_OFFSET)?;
                let scheme = if self.tls { "https" } else { "http" };
                let base = Url::parse(&format!("{scheme}://{}:{port}", self.host)).ok()?;
                Some(ManagementEndpoint { base, login: None })
            }
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.profile.external || !self.profile.token_command.is_empty() {
            true => f.write_str(&self.address()),
            false => write!(f, "{}@{}", self.login.user, self.address()),
        }
    }
}

impl ManagementEndpoint {
    /// The user of its own, if the URL names one without a password.
    pub fn user_without_password(&self) -> Option<&str> {
        let login = self.login.as_ref()?;
        login.password.expose_secret().is_empty().then_some(&login.user)
    }

    /// Asks for the password of that user.
    pub fn complete_login(&mut self, password_of: impl FnOnce(&str) -> Option<SecretString>) {
        if let (Some(password), Some(login)) =
            (self.user_without_password().and_then(password_of), &mut self.login)
        {
            login.password = password;
        }
    }

    pub fn address(&self) -> String {
        format!(
            "{}:{}",
            self.base.host_str().unwrap_or_default(),
            self.base.port_or_known_default().unwrap_or_default()
        )
    }

    /// Also takes the address of a page of the management UI, or of the API's root.
    pub fn parse(url: &str) -> Result<Self, EndpointError> {
        let parts = Parts::of(url)?;
        let scheme = parts.scheme.filter(|scheme| scheme == "http" || scheme == "https");
        let scheme = scheme.ok_or(EndpointError::ManagementScheme)?;
        let mut base =
            Url::parse(&format!("{scheme}://{}", parts.address_and_path)).map_err(|error| {
                if error == url::ParseError::InvalidPort {
                    EndpointError::Port
                } else {
                    EndpointError::Host
                }
            })?;
        let prefix = base.path().trim_end_matches('/').trim_end_matches("/api").to_owned();
        base.set_path(&prefix);
        base.set_query(None);
        base.set_fragment(None);
        Ok(Self { base, login: parts.login })
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn the_default_vhost_has_many_spellings() {
        for url in ["amqp://host", "amqp://host/", "amqp://host/%2f", "AMQP://host//", " host\n"] {
            let endpoint = Endpoint::parse(url).unwrap();
            assert_eq!(
                (endpoint.to_string(), endpoint.vhost),
                ("guest@host:5672".into(), "/".into())
            );
        }
    }

    #[test]
    fn urls_are_read_as_people_type_them() {
        let endpoint = Endpoint::parse("amqps://me:p@ss#?@[::1]/shop?heartbeat=5").unwrap();
        assert_eq!(endpoint.login.password.expose_secret(), "p@ss#?");
        assert_eq!((endpoint.address(), endpoint.vhost.as_str()), ("[::1]:5671".into(), "shop"));
        assert_eq!(endpoint.management().unwrap().base.as_str(), "https://[::1]:15671/");
        assert!(!format!("{endpoint:?}").contains("p@ss"));
    }

    #[test]
    fn a_user_without_a_password_is_not_given_guests() {
        assert_eq!(Endpoint::parse("amqp://me@host").unwrap().login.password.expose_secret(), "");
    }

    #[test]
    fn a_management_page_a_bare_address_and_a_list_of_hosts_are_brokers_too() {
        let pasted =
            Endpoint::parse("https://me@mq.example:15671/rabbit/#/queues/%2Fshop/orders").unwrap();
        assert_eq!(
            (pasted.tls, pasted.to_string(), &*pasted.vhost),
            (true, "me@mq.example:5671".into(), "/shop")
        );
        assert_eq!(pasted.management().unwrap().base.as_str(), "https://mq.example:15671/rabbit");
        assert_eq!(Endpoint::parse("http://mq.example/").unwrap().address(), "mq.example:5672");
        assert_eq!(Endpoint::parse("fd00::1").unwrap().address(), "[fd00::1]:5672");
        let nodes: Vec<_> = Endpoint::parse("amqp://b, a:1,b/v")
            .unwrap()
            .nodes()
            .map(|node| [node.address(), node.cluster()])
            .collect();
        assert_eq!(nodes, [["b:5672", "a:1"], ["a:1", "a:1"]]);
    }

    #[test]
    fn bad_urls_say_why() {
        let error = |url| Endpoint::parse(url).unwrap_err();
        assert_eq!(error("ftp://host"), EndpointError::Scheme);
        assert_eq!(error("amqp://host:99999"), EndpointError::Port);
        assert_eq!(error("amqp://me:a/b@host"), EndpointError::Ambiguous);
        assert_eq!(error("amqp://ho st"), EndpointError::Host);
    }

    #[test]
    fn pasted_management_urls_give_their_base() {
        for url in ["http://me:pw@host:1/mq/#/queues", "http://host:1/mq/api/", "http://host:1/mq"]
        {
            assert_eq!(ManagementEndpoint::parse(url).unwrap().base.as_str(), "http://host:1/mq");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn escaped_parts_round_trip(user: String, password: String, vhost in ".{1,40}", port in 1u16..) {
            let [u, p, v] = [&user, &password, &vhost].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
            let endpoint = Endpoint::parse(&format!("amqp://{u}:{p}@host:{port}/{v}")).unwrap();
            prop_assert_eq!(endpoint.login.password.expose_secret(), password);
            prop_assert_eq!((endpoint.login.user, endpoint.vhost, endpoint.port), (user, vhost, port));
        }

        #[test]
        fn no_text_gives_a_nameless_vhost(text in "(amqps?://)?[a1:@/%\\[\\]?#é ]{0,16}") {
            prop_assert!(Endpoint::parse(&text).map_or(true, |endpoint| !endpoint.vhost.is_empty()));
        }
    }
}
