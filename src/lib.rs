//! qx, a terminal queue explorer for RabbitMQ. See `docs/architecture.md` for how it fits together.

pub mod archive;
pub mod broker;
pub mod cli;
pub mod config;
pub mod decode;
pub mod display;
pub mod encode;
#[cfg(test)]
mod fuzz;
pub mod message;
pub mod ops;
pub mod query;
pub mod tui;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(5672), failure_persistence: None, ..Config::default() }
}
