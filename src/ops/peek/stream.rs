//! Reads a stream. Nothing is taken from it, but AMQP doesn't say where it ends.

mod gaps;

use std::sync::OnceLock;
use std::time::Duration;

use tokio::time::sleep;

use super::reading::Reading;
use super::tally::Tally;
use super::{Stop, StreamStart, Total};
use crate::broker::amqp::{
    AmqpError, Arrival, Channel, Inbox, Rejection, StreamOffset, Subscription,
};
use crate::broker::{QueueName, Version};
use crate::message::Message;
use crate::ops::Session;
use gaps::{OffsetGaps, count_outside};

const PREFETCH: u64 = 4000;
/// A consumer past the stream's end hears nothing, so only silence tells that it is there.
const WAIT_FOR_ANY: Duration = Duration::from_secs(1);
const WAIT_FOR_EXPECTED: Duration = Duration::from_secs(10);
const WAIT_FOR_MORE: Duration = Duration::from_millis(10);
/// The broker updates a stream's offset count every 5 s.
const OFFSET_COUNT_LAG: Duration = Duration::from_millis(5500);
/// The last N are kept from the pass that finds them if they fit in this; else they are read again.
const KEEP_WHILE_SEARCHING: u64 = 16 << 20;

struct Stream<'a> {
    session: &'a Session,
    queue: &'a QueueName,
    /// Includes tracking entries and compressed batches. It lags, and is 0 if unknown.
    offset_count: u64,
    /// Whether the read has no count limit, and so may wait for a current `offset_count`.
    is_unlimited: bool,
    /// Set once the queue is known to be a stream, where an ack deletes nothing.
    is_verified: OnceLock<()>,
}

/// A consumer somewhere in a stream. Dropping it closes its channel.
struct Cursor<'a> {
    channel: &'a Channel,
    inbox: Inbox,
    wait: Duration,
    last_offset: Option<u64>,
    unacked: Option<u64>,
}

pub async fn read(
    session: &Session,
    reading: Reading<'_, '_>,
    start: StreamStart,
) -> Result<(), AmqpError> {
    let (channel, queue, census) = (reading.channel(), reading.queue, reading.census);
    let (inbox, tally) = reading.into_inbox();
    // The count includes the entries in which consumers store their offsets.
    tally.total = census
        .filter(|census| census.ready > 0)
        .map_or(Total::Unknown, |census| Total::About(census.ready));
    let stream = Stream {
        session,
        queue,
        offset_count: census.map_or(0, |census| census.ready),
        is_unlimited: tally.wanted() == u64::MAX,
        is_verified: session.management.as_ref().map_or(OnceLock::new(), |_| ().into()),
    };
    let (cancel, mut gaps) = (tally.cancel, OffsetGaps::default());
    let result = cancel
        .run_until_cancelled(Box::pin(stream.read(channel, inbox, tally, start, &mut gaps)))
        .await;
    tally.skipped_count = if session.skips_compressed_batches() { gaps.count_skipped() } else { 0 };
    let closed = channel.close().await;
    if result.transpose()?.is_none() && tally.stop == Some(Stop::End) {
        // The stream's head and tail were not checked for batches.
        tally.stop = Some(Stop::Cancelled);
    }
    if start == StreamStart::First && tally.stop == Some(Stop::End) {
        tally.total = Total::Exactly(tally.kept);
    }
    closed
}

impl Session {
    /// Before 4.0 the broker closes the connection at a compressed batch, so there every offset
    /// that it does not deliver is a tracking entry.
    pub(in crate::ops) fn skips_compressed_batches(&self) -> bool {
        self.version().is_none_or(|version| version >= Version(4, 0))
    }
}

fn create_not_a_stream_error() -> AmqpError {
    const NOT_IMPLEMENTED: u16 = 540;
    let text = "a delivery has no valid x-stream-offset, so this queue is not a stream; qx acked nothing and closed the channel";
    AmqpError::Rejected(Rejection { code: NOT_IMPLEMENTED, text: text.into() })
}

fn take_message(tally: &mut Tally<'_>, gaps: &mut OffsetGaps, offset: u64, message: Message) {
    let kept_count = tally.kept;
    tally.take(message);
    if tally.kept > kept_count {
        gaps.record_offset(offset);
    }
}

impl Stream<'_> {
    async fn read(
        &self,
        channel: &Channel,
        inbox: Inbox,
        tally: &mut Tally<'_>,
        start: StreamStart,
        gaps: &mut OffsetGaps,
    ) -> Result<(), AmqpError> {
        let offset = match start {
            StreamStart::First => StreamOffset::First,
            StreamStart::Offset(offset) => StreamOffset::At(offset),
            StreamStart::Time(time) => {
                StreamOffset::Since { unix_seconds: time.as_second().max(0).unsigned_abs() }
            }
            StreamStart::Last => return self.read_last(channel, inbox, tally, gaps).await,
        };
        let end = OnceLock::new();
        self.deliver(channel, inbox, offset, &end, tally, gaps).await?;
        if tally.stop != Some(Stop::End) || !self.session.skips_compressed_batches() {
            return Ok(());
        }
        let last_chunk_end = match end.get() {
            Some(&last) => Some(last),
            None => self.last_offset().await?,
        };
        match (last_chunk_end, gaps.range, start) {
            (None, ..) => self.record_tail(start, gaps).await,
            (Some(last), Some((first, _)), StreamStart::First) => {
                self.record_head(0, first, last, gaps).await
            }
            (Some(last), Some((first, _)), StreamStart::Offset(from)) if first > from => {
                if self.first_offset().await? < Some(first) {
                    gaps.record_gap(first - from);
                    return Ok(());
                }
                self.record_head(from, first, last, gaps).await
            }
            _ => Ok(()),
        }
    }

    async fn read_last(
        &self,
        channel: &Channel,
        inbox: Inbox,
        tally: &mut Tally<'_>,
        gaps: &mut OffsetGaps,
    ) -> Result<(), AmqpError> {
        let (first, last) = tokio::try_join!(self.first_offset(), self.last_offset())?;
        let Some(first) = first else { return self.record_tail(StreamStart::First, gaps).await };
        let last_chunk_end = match last {
            Some(last) => Some(last),
            None => self.last_offset().await?,
        };
        let last = match last_chunk_end {
            Some(last) => last,
            // An upper bound, since the last chunk is compressed.
            None => first.saturating_add(self.fetch_current_offset_count().await?),
        };
        if let Some(offset) = self.search_back(first, last, tally, gaps).await? {
            let (offset, end) = (StreamOffset::At(offset), last.into());
            self.deliver(channel, inbox, offset, &end, tally, gaps).await?;
        }
        if last_chunk_end.is_none() {
            let last_delivered = gaps.range.map_or(first, |(_, last)| last);
            gaps.record_batch((last - first).saturating_sub(last_delivered.saturating_add(1)));
        }
        Ok(())
    }

    /// Reads from `offset` to `end`, which it finds if it is not set.
    async fn deliver(
        &self,
        channel: &Channel,
        inbox: Inbox,
        offset: StreamOffset,
        end: &OnceLock<u64>,
        tally: &mut Tally<'_>,
        gaps: &mut OffsetGaps,
    ) -> Result<(), AmqpError> {
        // Without the end as it is now, a peek at a busy stream would never catch up.
        let find_end = async {
            while end.get().is_none() {
                if let Some(last) = self.last_offset().await? {
                    end.get_or_init(|| last);
                }
            }
            std::future::pending().await
        };
        let deliver = async {
            let mut cursor = self.open(channel, inbox, offset, tally.wanted()).await?;
            while tally.stop.is_none() {
                let run = self.receive_batch(&mut cursor).await?;
                let last = end.get().copied().unwrap_or(u64::MAX);
                let caught_up = run.last().is_none_or(|(offset, _)| *offset >= last);
                for (offset, message) in run.into_iter().take_while(|(offset, _)| *offset <= last) {
                    take_message(tally, gaps, offset, message);
                }
                tally.flush();
                if caught_up {
                    tally.stop_for(Stop::End);
                }
            }
            Ok(())
        };
        tokio::select! {
            biased;
            delivered = deliver => delivered,
            failed = find_end => failed,
        }
    }

    /// Records the offsets in `from..first` that retention has not removed.
    async fn record_head(
        &self,
        from: u64,
        first: u64,
        last: u64,
        gaps: &mut OffsetGaps,
    ) -> Result<(), AmqpError> {
        if first <= from {
            return Ok(());
        }
        let mut outside_count = count_outside(self.offset_count, first, last);
        if self.is_unlimited && outside_count.is_none_or(|count| (2..first).contains(&count)) {
            let offset_count = self.fetch_current_offset_count().await?;
            let last = self.last_offset().await?.unwrap_or(last);
            outside_count = count_outside(offset_count, first, last);
        }
        match outside_count.unwrap_or(0) {
            count if count >= first => gaps.record_gap(first - from),
            // Retention has removed a segment, and the next starts with a tracking snapshot.
            count => gaps.record_gap(count.saturating_sub(1).min(first - from)),
        }
        Ok(())
    }

    /// For when the last chunk delivered nothing. The broker's `last` passes over tracking
    /// entries, so that chunk is compressed, or the stream is empty.
    async fn record_tail(
        &self,
        start: StreamStart,
        gaps: &mut OffsetGaps,
    ) -> Result<(), AmqpError> {
        let offset_count = match self.is_unlimited {
            true => self.fetch_current_offset_count().await?,
            false => self.offset_count,
        };
        match (gaps.range, start) {
            (Some((first, last)), StreamStart::First) => {
                gaps.record_batch(count_outside(offset_count, first, last).unwrap_or(0))
            }
            (Some((_, last)), _) => {
                gaps.record_batch(count_outside(offset_count, 0, last).unwrap_or(0))
            }
            (None, _) if offset_count == 0 => {}
            // The stream was empty, and has been published to since.
            (None, _) if self.last_offset().await?.is_some() => {}
            (None, StreamStart::First) => gaps.record_batch(offset_count),
            (None, StreamStart::Offset(from)) => {
                gaps.record_batch(offset_count.saturating_sub(from))
            }
            (None, _) => gaps.record_batch(1),
        }
        Ok(())
    }

    async fn fetch_current_offset_count(&self) -> Result<u64, AmqpError> {
        sleep(OFFSET_COUNT_LAG).await;
        Ok(self.session.census(self.queue).await?.map_or(0, |census| census.ready))
    }

    /// Acks what `cursor` has delivered, and returns its next messages.
    async fn receive_batch(
        &self,
        cursor: &mut Cursor<'_>,
    ) -> Result<Vec<(u64, Message)>, AmqpError> {
        // A message in a queue can carry the header from a stream that it was copied from. Only a
        // stream delivers it to a second consumer while it is unacked.
        if let (None, Some(offset)) = (self.is_verified.get(), cursor.last_offset) {
            let (channel, inbox) = self.session.channel().await?;
            let mut second = self.open(&channel, inbox, StreamOffset::At(offset), 1).await?;
            second.wait = WAIT_FOR_EXPECTED;
            if second.next_run().await?.first().map(|(offset, _)| *offset) != Some(offset) {
                return Err(create_not_a_stream_error());
            }
            self.is_verified.get_or_init(|| ());
        }
        // An ack makes the broker send what it has before it answers anything later.
        if let Some(tag) = cursor.unacked.take() {
            cursor.channel.ack_through(tag);
        }
        cursor.next_run().await
    }

    /// Finds the offset of the first of the last N, or hands them over itself. Offsets have gaps,
    /// so counting back N from the end can fall short.
    async fn search_back(
        &self,
        first: u64,
        last: u64,
        tally: &mut Tally<'_>,
        gaps: &mut OffsetGaps,
    ) -> Result<Option<u64>, AmqpError> {
        let wanted = tally.wanted();
        let mut span = wanted;
        loop {
            let from = last.saturating_add(1).saturating_sub(span).max(first);
            if from == first && span == wanted {
                return Ok(Some(first));
            }
            let (channel, inbox) = self.session.channel().await?;
            let mut cursor = self.open(&channel, inbox, StreamOffset::At(from), span).await?;
            let (mut offsets, mut messages, mut bytes) = (Vec::new(), Vec::new(), 0);
            while offsets.last().is_none_or(|&offset| offset < last) {
                let run = self.receive_batch(&mut cursor).await?;
                if run.first().is_none_or(|(offset, _)| *offset > last) {
                    break;
                }
                for (offset, message) in run.into_iter().take_while(|(offset, _)| *offset <= last) {
                    offsets.push(offset);
                    bytes += message.footprint();
                    messages.extend((bytes <= KEEP_WHILE_SEARCHING).then_some(message));
                }
            }
            if offsets.len() as u64 >= wanted || from == first {
                let surplus = offsets.len().saturating_sub(wanted as usize);
                if messages.len() < offsets.len() {
                    return Ok(offsets.get(surplus).copied());
                }
                for (offset, message) in offsets.into_iter().zip(messages).skip(surplus) {
                    take_message(tally, gaps, offset, message);
                }
                return Ok(None);
            }
            span = span.saturating_mul(2);
        }
    }

    async fn first_offset(&self) -> Result<Option<u64>, AmqpError> {
        let (channel, inbox) = self.session.channel().await?;
        let run = self.open(&channel, inbox, StreamOffset::First, 1).await?.next_run().await?;
        Ok(run.first().map(|(offset, _)| *offset))
    }

    /// The broker sends the last chunk in one go, so a round trip after its start sees all of it.
    async fn last_offset(&self) -> Result<Option<u64>, AmqpError> {
        let (channel, inbox) = self.session.channel().await?;
        let mut cursor = self.open(&channel, inbox, StreamOffset::LastChunk, PREFETCH).await?;
        let mut last = None;
        loop {
            let mut run = self.receive_batch(&mut cursor).await?;
            channel.round_trip().await?;
            run.extend(cursor.take_waiting(None)?);
            last = last.max(run.last().map(|(offset, _)| *offset));
            if (run.len() as u64) < PREFETCH {
                return Ok(last);
            }
        }
    }

    async fn open<'c>(
        &self,
        channel: &'c Channel,
        inbox: Inbox,
        offset: StreamOffset,
        wanted: u64,
    ) -> Result<Cursor<'c>, AmqpError> {
        channel
            .consume(self.queue, 1, wanted.min(PREFETCH) as u16, Subscription::Stream(offset))
            .await?;
        let expected = self.offset_count > 0 && offset == StreamOffset::First;
        Ok(Cursor {
            channel,
            inbox,
            unacked: None,
            last_offset: None,
            wait: if expected { WAIT_FOR_EXPECTED } else { WAIT_FOR_ANY },
        })
    }
}

impl Cursor<'_> {
    /// The next messages with their offsets; none once the cursor has caught up.
    async fn next_run(&mut self) -> Result<Vec<(u64, Message)>, AmqpError> {
        let silence = async {
            sleep(self.wait).await;
            self.channel.round_trip().await
        };
        let first = tokio::select! {
            biased;
            arrival = self.inbox.next() => Some(arrival?),
            answered = silence => answered.map(|()| None)?,
        };
        self.wait = WAIT_FOR_MORE;
        self.take_waiting(first)
    }

    fn take_waiting(&mut self, first: Option<Arrival>) -> Result<Vec<(u64, Message)>, AmqpError> {
        let mut run = Vec::new();
        for arrival in first.into_iter().chain(std::iter::from_fn(|| self.inbox.next_waiting())) {
            let Arrival::Delivery(delivery) = arrival else { return Err(AmqpError::Cancelled) };
            let offset = delivery.message.stream_offset().ok_or_else(create_not_a_stream_error)?;
            (self.unacked, self.last_offset) = (Some(delivery.tag), Some(offset));
            run.push((offset, delivery.message));
        }
        Ok(run)
    }
}
