//! Decides whether a journal entry belongs to the cluster of a session.
//!
//! No single value is sufficient. Port-forwards share an address, deployments share a cluster name,
//! importing definitions copies `internal_cluster_id`, and most logins cannot read that id.

use std::collections::HashSet;

use crate::archive::journal::ClusterIdentity;
use crate::ops::Session;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ClusterMatch {
    Same,
    /// The available values conflict, or are insufficient.
    Unknown,
    Different,
}

pub(super) struct ConnectedCluster {
    pub address: String,
    pub identity: ClusterIdentity,
    node_names: Option<HashSet<String>>,
}

impl ConnectedCluster {
    pub async fn fetch(session: &Session) -> Self {
        let node_names = async { session.api().ok()?.fetch_node_names().await }.await;
        Self {
            address: session.endpoint.cluster(),
            identity: session.get_cluster_identity(),
            node_names,
        }
    }

    /// Compares with the `address` and the `recorded` identity of a journal entry.
    pub fn compare_with(&self, address: &str, recorded: Option<&ClusterIdentity>) -> ClusterMatch {
        let has_same_address = is_same_address(address, &self.address);
        let Some(recorded) = recorded else {
            return if has_same_address { ClusterMatch::Same } else { ClusterMatch::Different };
        };
        let has_same_id = recorded.id.as_ref().zip(self.identity.id.as_ref()).map(|(a, b)| a == b);
        let has_node = (self.node_names.as_ref().zip(recorded.node.as_ref()))
            .map(|(node_names, node)| node_names.contains(node));
        // Without a configured name, each node of a cluster reports its own.
        let is_peer_node = has_node == Some(true)
            && self.identity.node.is_some()
            && self.identity.node != recorded.node;
        let has_same_name = recorded.name == self.identity.name || is_peer_node;
        match (has_same_id, has_node) {
            (Some(false), _) | (None, Some(false)) => ClusterMatch::Different,
            (Some(true), Some(false)) => ClusterMatch::Unknown,
            (Some(true), _) => ClusterMatch::Same,
            (None, _) if has_same_name && has_same_address => ClusterMatch::Same,
            (None, _) if has_same_name || has_same_address => ClusterMatch::Unknown,
            (None, _) => ClusterMatch::Different,
        }
    }

    pub fn describe_cluster(&self) -> String {
        describe_cluster(&self.address, Some(&self.identity))
    }
}

pub(super) fn describe_cluster(address: &str, identity: Option<&ClusterIdentity>) -> String {
    let Some(ClusterIdentity { id, name, node }) = identity else { return address.into() };
    let node = node.as_ref().map(|node| format!(", node {node}")).unwrap_or_default();
    let id = id.as_ref().map(|id| format!(", {id}")).unwrap_or_default();
    format!("{address} (cluster {name}{node}{id})")
}

/// Compares two values of `Endpoint::cluster`. All spellings of the loopback host are equal.
pub fn is_same_address(left: &str, right: &str) -> bool {
    let normalize_address = |address: &str| {
        let address = address.to_lowercase();
        let port = ["localhost:", "[::1]:"].iter().find_map(|host| address.strip_prefix(host));
        port.map_or(address.clone(), |port| format!("127.0.0.1:{port}"))
    };
    normalize_address(left) == normalize_address(right)
}

#[cfg(test)]
#[test]
fn clusters_are_compared_by_id_then_node_then_name_and_address() {
    use ClusterMatch::{Different, Same, Unknown};
    let create_identity = |id: Option<&str>, name: &str, node: Option<&str>| ClusterIdentity {
        id: id.map(String::from),
        name: name.into(),
        node: node.map(String::from),
    };
    let connected = ConnectedCluster {
        address: "127.0.0.1:5672".into(),
        identity: create_identity(Some("1"), "shop", Some("a")),
        node_names: Some(["a".into(), "b".into()].into()),
    };
    for (address, id, name, node, expected) in [
        ("other:1", Some("1"), "renamed", Some("b"), Same),
        ("127.0.0.1:5672", Some("2"), "shop", Some("a"), Different),
        ("127.0.0.1:5672", Some("1"), "shop", Some("clone"), Unknown),
        ("127.0.0.1:5672", None, "shop", Some("staging"), Different),
        ("localhost:5672", None, "name of b", Some("b"), Same),
        ("localhost:5672", None, "shop", None, Same),
        ("other:1", None, "shop", Some("a"), Unknown),
        ("127.0.0.1:5672", None, "staging", None, Unknown),
        ("other:1", None, "staging", None, Different),
    ] {
        let recorded = create_identity(id, name, node);
        assert_eq!(connected.compare_with(address, Some(&recorded)), expected, "{recorded:?}");
    }
    assert_eq!(connected.compare_with("LOCALHOST:5672", None), Same);
    assert_eq!(connected.compare_with("localhost:5673", None), Different);
}
