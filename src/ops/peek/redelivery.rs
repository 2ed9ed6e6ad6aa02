//! Detects that a quorum queue is delivering again what qx still holds. Up to RabbitMQ 4.2 it does
//! so, with no error, after a network partition between its leader and qx's node.

use std::collections::HashMap;

use crate::message::{Fingerprint, Message};

#[derive(Default)]
pub struct RedeliveryDetector {
    /// The position and delivery count at which each content was last received.
    received: HashMap<Fingerprint, (u64, u64)>,
}

impl RedeliveryDetector {
    /// Returns the earlier position of the message, if this delivery repeats it.
    pub fn inspect(&mut self, position: u64, message: &Message) -> Option<u64> {
        let count = read_delivery_count(message, true);
        let (earlier_position, earlier_count) =
            self.received.insert(message.fingerprint(), (position, count))?;
        // Of identical messages, those that were requeued more often come first.
        (count == earlier_count.saturating_add(1)).then_some(earlier_position)
    }
}

pub fn read_delivery_count(message: &Message, counts_acquisitions: bool) -> u64 {
    // On a first delivery, the header is whatever the publisher sent.
    if !message.redelivered {
        return 0;
    }
    let headers = message.headers();
    let read = |key| u64::try_from(headers.get(key)?.as_integer()?).ok();
    let acquired_count = if counts_acquisitions { read("x-acquired-count") } else { None };
    read("x-delivery-count").max(acquired_count).unwrap_or(0)
}
