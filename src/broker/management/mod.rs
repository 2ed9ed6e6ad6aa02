//! The management plugin's HTTP API. Messages never travel through it: it corrupts them.

mod client;
mod connections;
mod exchanges;
mod identity;
mod objects;
mod policies;
mod queues;
mod record;
mod statistics;

pub use client::{Management, ManagementError};
pub use exchanges::{Binding, Exchange};
pub use identity::Baseline;
pub use objects::{Kind, Object};
pub use policies::{Definition, Policy};
pub use queues::{Consumer, QueueDetails, QueueSummary};
pub use record::{Record, Sample, history_query};
pub use statistics::{NodeMemory, QueueStatistics};
