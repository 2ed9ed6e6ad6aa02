use std::io;

use tokio::runtime::{Builder, Runtime};

use super::peek::{Request, StreamStart};
use super::{AcceptedRisks, Access, Shutdown};
use crate::archive::Store;
use crate::broker::QueueName;
use crate::config::{Config, ConfigFile, Endpoint, Mode, Preferences, Top};
use crate::decode::Recipe;
use crate::query::{Filter, STACK_SIZE};

/// What flags, environment and file add up to for this run.
#[derive(Clone, Debug)]
pub struct Setup {
    pub endpoint: Endpoint,
    pub config_file: ConfigFile,
    pub config: Config,
    pub local: Local,
}

/// What all of this process's sessions share.
#[derive(Clone, Debug)]
pub struct Local {
    pub store: Store,
    pub read_only: bool,
    /// A hint, which has the connection for publishing opened early.
    pub expects_to_publish: bool,
    pub shutdown: Shutdown,
    pub access: Access,
}

/// What the command line says about a look. Never saved.
#[derive(Clone, Debug, Default)]
pub struct LookOptions {
    pub queue: Option<QueueName>,
    pub file: Option<std::path::PathBuf>,
    pub top: Option<Top>,
    pub mode: Option<Mode>,
    pub stream_start: StreamStart,
    pub accepted_risks: AcceptedRisks,
    pub may_renew: bool,
    pub filter: Filter,
    pub recipe: Recipe,
}

impl LookOptions {
    /// `top` applies unless the user said how many.
    pub fn request(&self, queue: QueueName, top: Top, preferences: &Preferences) -> Request {
        Request {
            queue,
            top: self.top.unwrap_or(top),
            mode: self.mode.unwrap_or(preferences.mode),
            stream_start: self.stream_start,
            byte_budget: None,
            accepted_risks: self.accepted_risks.clone(),
            may_renew: self.may_renew,
            locks_queue: true,
            reserved_deliveries: 0,
            awaits_statistics: false,
        }
    }
}

/// One thread for the network, and blocking threads that can evaluate queries.
pub fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().thread_stack_size(STACK_SIZE).enable_all().build()
}
