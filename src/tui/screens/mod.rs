//! The panes, each with its own state.

pub mod board;
pub mod detail;
pub mod filter_bar;
pub mod messages;
pub mod queues;
pub mod snapshot;
