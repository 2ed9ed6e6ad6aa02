//! Connects to the cluster and vhost that an entry's copies were sent to.

use super::cluster::{ClusterMatch, ConnectedCluster, describe_cluster, is_same_address};
use crate::archive::journal::Heading;
use crate::config::Endpoint;
use crate::ops::transfer::ChangeError;
use crate::ops::{Risk, RiskKind, Session};

/// How to reach copies on another broker.
#[derive(Clone)]
pub enum DestinationEndpoint {
    Explicit(Box<Endpoint>),
    /// The first with the recorded address is used.
    Candidates(Vec<Endpoint>),
}

pub(super) enum Destination {
    /// The copies are in the source's vhost.
    Local,
    Remote(Box<Session>),
    /// The user accepts that the copies stay.
    Unreachable,
}

impl Destination {
    /// Also returns a risk if the connected cluster is not known to be the recorded one.
    pub async fn connect(
        session: &Session,
        cluster: &ConnectedCluster,
        heading: &Heading,
        endpoint: DestinationEndpoint,
    ) -> Result<(Self, Option<Risk>), ChangeError> {
        let Some([address, vhost]) = &heading.elsewhere else { return Ok((Self::Local, None)) };
        let recorded = heading.destination_cluster.as_ref();
        let is_source_cluster = is_same_address(address, &heading.broker)
            || cluster.compare_with(address, recorded) == ClusterMatch::Same;
        let endpoint = match endpoint {
            DestinationEndpoint::Explicit(endpoint) => Some(*endpoint),
            _ if is_source_cluster && *vhost == heading.vhost => return Ok((Self::Local, None)),
            _ if is_source_cluster => Some(session.endpoint.clone()),
            DestinationEndpoint::Candidates(endpoints) => {
                endpoints.into_iter().find(|endpoint| is_same_address(address, &endpoint.cluster()))
            }
        };
        let endpoint = endpoint.ok_or_else(|| {
            ChangeError::Failed(format!(
                "the copies are on {address}; to take them back, undo with --to-url or --to-profile"
            ))
        })?;
        let endpoint = Endpoint { vhost: vhost.clone(), ..endpoint };
        let remote = Session::connect(endpoint, session.local.clone(), None)
            .await
            .map_err(|error| ChangeError::Failed(format!("at the destination: {error}")))?;
        remote.local.allow_changes()?;
        let remote_cluster = ConnectedCluster::fetch(&remote).await;
        let is_verified = remote_cluster.compare_with(address, recorded) == ClusterMatch::Same;
        let risk = (!is_verified).then(|| {
            let text = format!(
                "the copies went to {}, and qx would remove identical messages from {}",
                describe_cluster(address, recorded),
                remote_cluster.describe_cluster()
            );
            Risk::new(
                RiskKind::OtherBroker,
                format!("destination {}", remote_cluster.address),
                text,
            )
        });
        Ok((Self::Remote(remote.into()), risk))
    }

    pub fn get_session<'a>(&'a self, source: &'a Session) -> Option<&'a Session> {
        match self {
            Self::Local => Some(source),
            Self::Remote(session) => Some(session),
            Self::Unreachable => None,
        }
    }
}
