//! AMQP 0-9-1, in two halves.
//!
//! lapin speaks the methods: handshake, channels, consume, declare, heartbeats. Messages bypass
//! it in both directions, because it rewrites header tables and closes the connection on a
//! property that isn't UTF-8. The transport splits the two kinds of frame.

mod channel;
mod connection;
mod error;
mod frame;
mod inbound;
mod lapin_runtime;
mod link;
mod transport;

pub use channel::{Census, Channel, Inbox, StreamOffset, Subscription};
pub use connection::{Connection, ServerInfo};
pub use error::{AmqpError, ConnectError, Rejection};
pub use inbound::{Arrival, Delivery};
