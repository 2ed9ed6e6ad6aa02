//! Drives real brokers and real terminals for qx's tests, benchmark and demo. It shares no code
//! with qx, so that it can't share a mistake. It panics on anything unexpected.

mod amqp;
mod authority;
mod bastion;
mod broker;
mod cluster_faults;
mod dialog;
mod dice;
mod load;
mod relay;
mod rewriting_proxy;
mod stream_client;
mod terminal;
mod wire;

use std::time::{Duration, Instant};

pub use amqp::{Client, Received};
pub use authority::Authority;
pub use bastion::Bastion;
pub use broker::{Broker, Vhost, brokers, each_broker, each_broker_alone, newest_broker};
pub use dice::Dice;
pub use load::Load;
pub use relay::Relay;
pub use rewriting_proxy::{Direction, get_method, replace_bytes, start_rewriting_proxy};
pub use stream_client::StreamClient;
pub use terminal::Terminal;
pub use wire::{Draft, Value, table};

/// Polls until `probe` gives a value. Generous, since only a failure waits it out.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
