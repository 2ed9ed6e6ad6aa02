//! Applications that keep working in the background, well or badly.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{sleep, spawn};
use std::time::Duration;

use crate::{Client, Draft};

/// Stops when dropped.
#[derive(Default)]
pub struct Load(Arc<AtomicBool>);

impl Load {
    /// Does `step` again and again, `pause` milliseconds apart.
    pub fn repeat(&self, pause: u64, mut step: impl FnMut() + Send + 'static) {
        let is_over = self.0.clone();
        // Its last step may fail when the vhost goes, which is no one's concern by then.
        spawn(move || {
            while !is_over.load(Relaxed) {
                step();
                sleep(Duration::from_millis(pause));
            }
        });
    }

    pub fn publish(&self, mut client: Client, pause: u64, draft: Draft) {
        self.repeat(pause, move || client.publish([draft.clone()]));
    }

    /// Takes `pause` for each message, and acks it.
    pub fn work(&self, mut client: Client, queue: &str, prefetch: u16, pause: u64) {
        client.consume(queue, prefetch, false);
        self.repeat(pause, move || {
            let tag = client.receive().tag;
            client.ack(tag);
        });
    }

    /// Requeues whatever it gets.
    pub fn choke(&self, mut client: Client, queue: &str) {
        client.consume(queue, 1, false);
        self.repeat(0, move || {
            client.receive();
            sleep(Duration::from_millis(50));
            client.nack_all(true);
        });
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
