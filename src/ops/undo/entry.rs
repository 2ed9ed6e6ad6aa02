//! Selects the journal entry to undo.

use super::cluster::{ClusterMatch, ConnectedCluster};
use crate::archive::journal::{Entry, Journal, Operation, State};
use crate::ops::transfer::ChangeError;

/// With no `id`, returns the last change in `vhost`, even if that is undone: undoing twice must not
/// reach further back.
pub(super) fn select_entry(
    journal: &Journal,
    id: Option<&str>,
    cluster: &ConnectedCluster,
    vhost: &str,
) -> Result<Entry, ChangeError> {
    let entry = match id {
        Some(id) => journal.entry(id).map_err(ChangeError::failed)?,
        None => find_last_change(journal, cluster, vhost)?,
    };
    let (heading, id) = (&entry.heading, &entry.id);
    let problem = if heading.operation == Operation::Alter {
        format!("this can't be undone: {}. `qx history` lists the earlier operations", heading.to)
    } else if entry.state == State::Running {
        format!("another qx is working on {id}")
    } else if heading.vhost != vhost {
        format!("{id} was in vhost '{}'; connect to that to undo it", heading.vhost)
    } else {
        return Ok(entry);
    };
    Err(ChangeError::Failed(problem))
}

fn find_last_change(
    journal: &Journal,
    cluster: &ConnectedCluster,
    vhost: &str,
) -> Result<Entry, ChangeError> {
    // An entry that may belong to this cluster is not skipped. The plan makes it a risk.
    let last = journal.entries()?.into_iter().flatten().find(|Entry { heading, .. }| {
        heading.operation.is_users_own()
            && heading.vhost == vhost
            && cluster.compare_with(&heading.broker, heading.cluster.as_ref())
                != ClusterMatch::Different
    });
    let since = last.as_ref().map(|entry| entry.heading.started);
    if let Some((path, error)) = journal.find_unreadable_entry(since)? {
        return Err(ChangeError::Failed(format!(
            "an unreadable journal entry may be the last change ({error}). `qx undo ID` reverses another entry, and `tail -n +2 {} | qx import - --to QUEUE` publishes this one's messages",
            path.display()
        )));
    }
    last.ok_or_else(|| {
        let cluster = cluster.describe_cluster();
        ChangeError::Failed(format!("the journal has no operation in vhost '{vhost}' on {cluster}"))
    })
}
