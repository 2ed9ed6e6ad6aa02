//! Removes messages while the consumer is still running, so that each ack brings the next one.
//! A queue works fastest when few of its messages are held.

use std::ops::Range;
use std::time::Duration;

use tokio::time::timeout;

use super::hold::Hold;
use super::orders::Orders;
use super::reading::{InFlight, Lull, Reading};
use crate::broker::amqp::AmqpError;

/// With nothing removed for this long, the messages may be staying, and then no more would come.
const PATIENCE: Duration = Duration::from_secs(1);

/// Receives from a consumer whose prefetch covers the positions after `batch.start`, up to its end.
/// Removals take it on to `goal` at most, and it can be filled before that.
pub(super) async fn receive(
    reading: &mut Reading<'_, '_>,
    hold: &mut Hold<'_>,
    orders: &mut Orders,
    batch: Range<u64>,
    goal: u64,
    in_flight: InFlight,
) -> Result<Lull, AmqpError> {
    let mut granted = batch.end;
    reading.max_unacked_count = reading.max_unacked_count.max(batch.end - hold.removed_count);
    orders.set_prompt(true);
    while granted < goal {
        let order = tokio::select! {
            biased;
            order = orders.next() => order,
            lull = reading.receive_until(granted, in_flight) => match lull? {
                Lull::Filled if reading.tally.stop.is_none() => {
                    let soon = async { Ok(timeout(PATIENCE, orders.next()).await) };
                    reading.during(soon).await?.ok().flatten()
                }
                lull => return Ok(lull),
            }
        };
        let Some(mut order) = order else { break };
        // Other removals give back the messages before them, which would come straight here again.
        if reading.tally.stop.is_some() || !hold.is_at_the_head(&order.positions) {
            orders.postponed = Some(order);
            break;
        }
        let last = batch.start + goal - batch.end;
        let count = order.positions.partition_point(|&position| position <= last);
        let now: Vec<_> = order.positions.drain(..count).collect();
        granted += now.iter().filter(|&&position| position > batch.start).count() as u64;
        let removed = reading.during(hold.remove(&now)).await;
        reading.tally.acked_count = hold.removed_count;
        if removed.is_ok() && !order.positions.is_empty() {
            orders.postponed = Some(order);
        } else {
            _ = order.reply.send(removed.clone());
        }
        removed?;
    }
    orders.set_prompt(false);
    reading.receive_until(granted, in_flight).await
}
