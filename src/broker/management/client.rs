use std::error::Error;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::Record;
use crate::broker::tls;
use crate::config::{Endpoint, Login};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The broker drops an idle connection after 5 s; a request sent just then would fail.
const KEEP_ALIVE: Duration = Duration::from_secs(4);
/// For answers about one object. A look waits for these, and can do without them.
const QUICK: Duration = Duration::from_secs(5);
/// For lists, which take seconds on a large broker.
pub(super) const SLOW: Duration = Duration::from_secs(60);
const VHOST_PERMISSIONS: &str = "permissions on that vhost";

#[derive(Clone)]
pub struct Management {
    http: reqwest::Client,
    base: Url,
    pub(super) login: Login,
    /// Whether the password is an OAuth 2 token.
    pub(super) is_bearer: bool,
    pub(super) vhost: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ManagementError {
    #[error("the management API is turned off by --no-management")]
    Off,
    #[error(
        "the management API at {url} can't be reached ({cause}); name it with --management-url"
    )]
    Unreachable { url: String, cause: String },
    #[error("the management API refused user '{user}', who needs {needs}")]
    Denied { user: String, needs: &'static str },
    #[error("the management API's user '{0}' has no password; set QX_MANAGEMENT_PASSWORD")]
    NoPassword(String),
    #[error("the broker said: {0}")]
    Refused(String),
    #[error("the management API knows nothing of that name")]
    NotFound,
    #[error("the management API can't address a name that is empty, . or ..")]
    Unaddressable,
    #[error("the broker's statistics are turned off")]
    NoStatistics,
    #[error("{url} did not answer as RabbitMQ's management API does ({cause})")]
    Unexpected { url: String, cause: String },
    #[error(
        "the management API at {url} belongs to a different cluster ({name}) than the AMQP port; \
         name the right one with --management-url"
    )]
    OtherCluster { url: String, name: String },
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub name: String,
}

impl Management {
    pub fn new(endpoint: &Endpoint) -> Result<Self, ManagementError> {
        let target = endpoint.management().ok_or(ManagementError::Off)?;
        if let Some(user) = target.user_without_password() {
            return Err(ManagementError::NoPassword(user.into()));
        }
        let unusable = |cause: &dyn ToString| ManagementError::Unreachable {
            url: target.base.to_string(),
            cause: cause.to_string(),
        };
        let tls = tls::client_config(target.base.scheme() == "https", &endpoint.profile)
            .map_err(|cause| unusable(&cause))?;
        // A redirect or a proxy would take the password to a host that the user didn't name.
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(KEEP_ALIVE)
            .user_agent(concat!("qx/", env!("CARGO_PKG_VERSION")));
        #[cfg(unix)]
        let http = endpoint
            .sockets
            .get(&target.address())
            .into_iter()
            .fold(http, |http, socket| http.unix_socket(socket.clone()));
        let http = http.build().map_err(|cause| unusable(&cause))?;
        let is_bearer = target.login.is_none() && !endpoint.profile.token_command.is_empty();
        let login = target.login.unwrap_or_else(|| endpoint.login.clone());
        Ok(Self { http, base: target.base, login, is_bearer, vhost: endpoint.vhost.clone() })
    }

    pub fn vhost(&self) -> &str {
        &self.vhost
    }

    pub fn in_vhost(&self, vhost: &str) -> Self {
        Self { vhost: vhost.into(), ..self.clone() }
    }

    /// Each as a node and a resource. Unlike the nodes' statistics, this is live.
    pub async fn alarms(&self) -> Result<Vec<Record>, ManagementError> {
        let (status, body) = self
            .answer(self.build(Method::GET, &["health", "checks", "alarms"], "")?.timeout(QUICK))
            .await?;
        if status != StatusCode::SERVICE_UNAVAILABLE {
            self.check(status, &body)?;
        }
        Ok(self.parse::<Record>(&body)?.records("alarms"))
    }

    pub async fn close_connection(&self, name: &str, reason: &str) -> Result<(), ManagementError> {
        let request = self.build(Method::DELETE, &["connections", name], "")?;
        let (status, body) = self.answer(request.header("X-Reason", reason).timeout(SLOW)).await?;
        self.check(status, &body)
    }

    pub async fn vhosts(&self) -> Result<Vec<String>, ManagementError> {
        self.names(&["vhosts"]).await
    }

    pub(super) async fn names(&self, path: &[&str]) -> Result<Vec<String>, ManagementError> {
        let listed: Vec<Named> = self.list(path, "disable_stats=true&columns=name").await?;
        Ok(listed.into_iter().map(|one| one.name).collect())
    }

    /// As far as the API will say.
    pub async fn limits_channels_of(&self, user: &str) -> bool {
        let limits: Vec<Record> = self.get(&["user-limits", user], "").await.unwrap_or_default();
        limits.iter().any(|limits| limits.count("value.max-channels").is_some())
    }

    pub async fn feature_is_enabled(&self, name: &str) -> Result<bool, ManagementError> {
        #[derive(Deserialize)]
        struct Flag {
            name: String,
            state: String,
        }
        let flags: Vec<Flag> = self.get(&["feature-flags"], "columns=name,state").await?;
        Ok(flags.iter().any(|flag| flag.name == name && flag.state == "enabled"))
    }

    pub(super) fn url(&self) -> String {
        self.base.to_string()
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &str,
    ) -> Result<T, ManagementError> {
        self.fetch(path, query, QUICK).await
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &str,
    ) -> Result<Vec<T>, ManagementError> {
        self.fetch(path, query, SLOW).await
    }

    pub(super) async fn fetch<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &str,
        patience: Duration,
    ) -> Result<T, ManagementError> {
        let (status, body) =
            self.answer(self.build(Method::GET, path, query)?.timeout(patience)).await?;
        self.check(status, &body)?;
        self.parse(&body)
    }

    pub(super) async fn change(
        &self,
        method: Method,
        path: &[&str],
        body: Option<&serde_json::Value>,
    ) -> Result<(), ManagementError> {
        let mut request = self.build(method, path, "")?.timeout(SLOW);
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body.to_string());
        }
        let (status, body) = self.answer(request).await?;
        self.check(status, &body)
    }

    fn build(
        &self,
        method: Method,
        path: &[&str],
        query: &str,
    ) -> Result<reqwest::RequestBuilder, ManagementError> {
        // However they are encoded, these resolve to another resource.
        if path.iter().any(|segment| matches!(*segment, "" | "." | "..")) {
            return Err(ManagementError::Unaddressable);
        }
        let mut url = self.base.clone();
        let segments: Vec<_> = path.iter().map(|segment| escape(segment)).collect();
        url.set_path(&format!(
            "{}/api/{}",
            self.base.path().trim_end_matches('/'),
            segments.join("/")
        ));
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        // Decoded, because percent-encoding would disguise a password in a name.
        tracing::debug!(
            "{method} {}",
            crate::display::without_typed_passwords(
                &percent_decode_str(url.as_str()).decode_utf8_lossy()
            )
            .escape_debug()
        );
        let (request, password) =
            (self.http.request(method, url), self.login.password.expose_secret());
        Ok(if self.is_bearer {
            request.bearer_auth(password)
        } else {
            request.basic_auth(&self.login.user, Some(password))
        })
    }

    async fn answer(
        &self,
        request: reqwest::RequestBuilder,
    ) -> Result<(StatusCode, bytes::Bytes), ManagementError> {
        let unreachable = |error: reqwest::Error| ManagementError::Unreachable {
            url: self.url(),
            cause: root_cause(&error),
        };
        let response = request.send().await.map_err(unreachable)?;
        Ok((response.status(), response.bytes().await.map_err(unreachable)?))
    }

    fn check(&self, status: StatusCode, body: &[u8]) -> Result<(), ManagementError> {
        if status.is_success() {
            return Ok(());
        }
        let answer = self.parse::<Record>(body).unwrap_or_default();
        Err(match (status, answer.text("reason")) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, reason) => ManagementError::Denied {
                user: self.login.user.clone(),
                needs: match reason.to_lowercase() {
                    reason if reason.contains("administrator") => "the administrator tag",
                    reason if reason.contains("monitor") => "the monitoring tag",
                    reason if reason.contains("virtual host") => VHOST_PERMISSIONS,
                    reason if reason.contains("access") => "more tags or permissions for that",
                    _ => "the management tag",
                },
            },
            // From 4.3.4. For a missing object or vhost, `error` is "Object Not Found".
            (StatusCode::NOT_FOUND, "Not Found") if answer.text("error") == "not_found" => {
                ManagementError::Denied { user: self.login.user.clone(), needs: VHOST_PERMISSIONS }
            }
            (StatusCode::NOT_FOUND, _) => ManagementError::NotFound,
            (StatusCode::BAD_REQUEST, reason)
                if reason.starts_with("Stats in management UI are disabled") =>
            {
                ManagementError::NoStatistics
            }
            (StatusCode::BAD_REQUEST | StatusCode::PRECONDITION_FAILED, reason)
                if !reason.is_empty() =>
            {
                let words: Vec<_> = reason.split_whitespace().collect();
                ManagementError::Refused(crate::display::without_passwords(&words.join(" ")).into())
            }
            _ if status.is_redirection() => ManagementError::Unexpected {
                url: self.url(),
                cause: format!("HTTP {status}, and qx follows no redirect"),
            },
            _ => ManagementError::Unexpected { url: self.url(), cause: format!("HTTP {status}") },
        })
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, ManagementError> {
        serde_json::from_slice(body).map_err(|error| ManagementError::Unexpected {
            url: self.url(),
            cause: error.to_string(),
        })
    }
}

pub(super) fn escape(segment: &str) -> String {
    utf8_percent_encode(segment, const { &NON_ALPHANUMERIC.remove(b'-') }).to_string()
}

fn root_cause(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "timed out".into();
    }
    if let Some(cause) = tls::explain(error) {
        return format!("TLS failed: {cause}");
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
