//! Talking to RabbitMQ. lapin's and reqwest's types stay in here.

pub mod amqp;
pub mod management;
mod name;
mod tls;
mod tunnel;
mod version;

pub use name::{QueueKind, QueueName, client_address, exchange_name};
pub use tunnel::Tunnel;
pub use version::Version;
