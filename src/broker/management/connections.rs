//! Lists connections without relying on statistics.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Management, ManagementError, Record};

const MAX_CONCURRENT_REQUESTS: usize = 8;

impl Management {
    /// From 4.3 the list of all connections is empty with statistics off. This then joins the
    /// per-user lists: of every user for an administrator, and otherwise of this login.
    pub async fn list_open_connections(&self) -> Result<Vec<Record>, ManagementError> {
        let connections = self.list(&["connections"], "disable_stats=true").await?;
        if !connections.is_empty() {
            return Ok(connections);
        }
        let users = self.names(&["users"]).await.unwrap_or_else(|_| vec![self.login.user.clone()]);
        let requests = stream::iter(users).map(|user| async move {
            match self.list(&["connections", "username", &user], "").await {
                Err(ManagementError::NotFound | ManagementError::Denied { .. }) => Ok(Vec::new()),
                listed => listed,
            }
        });
        requests.buffered(MAX_CONCURRENT_REQUESTS).try_concat().await
    }
}
