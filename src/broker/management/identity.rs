//! Checks that the management port and the AMQP port lead to the same cluster.
//!
//! Names alone don't show it: staging and production are often named alike, and the nodes of one
//! cluster may each give their own. So the API must also see qx's connection appear.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::client::Named;
use super::{Management, ManagementError, Record};
use crate::broker::amqp::Connection;

/// The broker lists a new connection within milliseconds, unless it is overloaded.
const WAIT_IF_NAMED_ALIKE: Duration = Duration::from_secs(2);
const WAIT_OTHERWISE: Duration = Duration::from_millis(200);
const STATISTICS_TIMEOUT: Duration = Duration::from_secs(7);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// What the API knew before qx connected.
pub struct Baseline {
    cluster_name: String,
    /// `None` if this login can't list the AMQP login's connections.
    connections: Option<HashSet<String>>,
    /// `None` if a token names it.
    amqp_user: Option<String>,
}

#[derive(Deserialize)]
struct Listed {
    /// `client address -> server address`.
    name: String,
    #[serde(default)]
    user: String,
    #[serde(default)]
    node: String,
}

impl Management {
    pub async fn baseline(&self, amqp_user: &str) -> Result<Baseline, ManagementError> {
        let (cluster, listed) = tokio::join!(
            self.get::<Named>(&["cluster-name"], ""),
            self.list_connections(amqp_user)
        );
        let cluster = cluster.map_err(|error| match error {
            ManagementError::NotFound => {
                ManagementError::Unexpected { url: self.url(), cause: "HTTP 404".into() }
            }
            error => error,
        })?;
        let listed = listed.ok().filter(|_| self.login.user == amqp_user);
        Ok(Baseline {
            cluster_name: cluster.name,
            connections: listed
                .map(|listed| listed.into_iter().map(|connection| connection.name).collect()),
            amqp_user: (!self.is_bearer).then(|| amqp_user.into()),
        })
    }

    /// `amqp` must have been opened after `baseline` was taken. Returns its node, if that is listed.
    pub async fn confirm_serves(
        &self,
        amqp: &Connection,
        baseline: Baseline,
    ) -> Result<Option<String>, ManagementError> {
        let named_alike = baseline.cluster_name == amqp.server.cluster_name;
        let other_cluster = || ManagementError::OtherCluster {
            url: self.url(),
            name: baseline.cluster_name.clone(),
        };
        let Some(before) = &baseline.connections else {
            return if named_alike { Ok(None) } else { Err(other_cluster()) };
        };
        let own_socket = amqp.local_address.map(|address| format!("{address} "));
        let is_on_own_socket = |listed: &Listed| {
            own_socket.as_ref().is_some_and(|socket| listed.name.starts_with(socket))
        };
        let is_plausible = |listed: &Listed| {
            let is_new = baseline.amqp_user.as_ref().is_none_or(|user| *user == listed.user)
                && !before.contains(&listed.name);
            let on_our_node =
                !listed.node.is_empty() && amqp.server.cluster_name.starts_with(&listed.node);
            is_new && (named_alike || on_our_node)
        };
        // Only the list of all connections can be used with a token, and that list may lag.
        let timeout = match (named_alike, self.is_bearer) {
            (true, true) => STATISTICS_TIMEOUT,
            (true, false) => WAIT_IF_NAMED_ALIKE,
            (false, _) => WAIT_OTHERWISE,
        };
        let (deadline, mut delay) = (Instant::now() + timeout, Duration::from_millis(2));
        loop {
            let connections = self.list_connections(&self.login.user).await?;
            if let Some(own) = connections.iter().find(|listed| is_on_own_socket(listed)) {
                return Ok(Some(own.node.clone()));
            }
            let nodes: HashSet<_> =
                connections.into_iter().filter(is_plausible).map(|listed| listed.node).collect();
            match nodes.len() {
                0 if Instant::now() > deadline => return Err(other_cluster()),
                0 => {}
                1 => return Ok(nodes.into_iter().next()),
                _ => return Ok(None),
            }
            sleep(delay).await;
            delay = MAX_POLL_INTERVAL.min(delay * 2);
        }
    }

    /// `None` unless the login has the `policymaker` or `administrator` tag.
    pub async fn fetch_cluster_id(&self) -> Option<String> {
        let parameter: Record =
            self.get(&["global-parameters", "internal_cluster_id"], "").await.ok()?;
        parameter.at("value").as_str().map(String::from)
    }

    /// Includes stopped nodes. Unlike `/api/nodes`, the vhost list needs only the `management` tag.
    pub async fn fetch_node_names(&self) -> Option<HashSet<String>> {
        let vhosts: Vec<Record> =
            self.get(&["vhosts"], "disable_stats=true&columns=cluster_state").await.ok()?;
        let states = vhosts.first()?.at("cluster_state").as_object()?;
        Some(states.keys().cloned().collect())
    }

    /// The list for one user is live where it is served. From 4.3 the list of all connections lags by
    /// up to 5 s, and is empty with statistics off.
    async fn list_connections(&self, user: &str) -> Result<Vec<Listed>, ManagementError> {
        const COLUMNS: &str = "disable_stats=true&columns=name,user,node";
        if !self.is_bearer {
            match self.get(&["connections", "username", user], COLUMNS).await {
                // 3.10 does not serve it to a login that has only the `management` tag.
                Err(
                    ManagementError::NotFound
                    | ManagementError::Denied { .. }
                    | ManagementError::Unexpected { .. },
                ) => {}
                listed => return listed,
            }
        }
        self.get(&["connections"], COLUMNS).await
    }
}
