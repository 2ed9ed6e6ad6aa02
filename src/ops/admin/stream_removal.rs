//! Reads a stream that is to be deleted: to find what cannot be saved, and to save the rest.

use std::num::NonZeroU64;
use std::ops::ControlFlow;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::check_accepted;
use super::queue_observation::{
    QueueObservation, SAMPLE_INTERVAL, assess_consumers, create_hidden_risk, create_publisher_risk,
    fetch_counts,
};
use super::queue_removal::MORE_ARRIVED;
use crate::archive::journal::{self, Step, Writer};
use crate::broker::management::Record;
use crate::config::Top;
use crate::display::counted;
use crate::ops::peek::{self, Request, Stop, StreamStart};
use crate::ops::transfer::ChangeError;
use crate::ops::{Risk, Session};
use crate::query::Placed;

const READ_INCOMPLETE: &str = "the stream could not be read to its end";

struct StreamScan {
    message_count: u64,
    last_offset: Option<u64>,
    journal_bytes: u64,
    is_complete: bool,
    hidden_risk: Option<Risk>,
}

pub(super) async fn observe(
    session: &Session,
    request: &Request,
) -> Result<QueueObservation, ChangeError> {
    // Reading a stream holds nothing, so this may be stopped by dropping it.
    let cancel = CancellationToken::new();
    let (initial_offset, _) = fetch_newest(session, request, &cancel).await?;
    sleep(SAMPLE_INTERVAL).await;
    let census = fetch_counts(session, request).await?;
    let max_bytes = session.local.store.journal().size_limit();
    let scan = scan_stream(session, request, None, max_bytes, &cancel).await?;
    let (newest_offset, _) = fetch_newest(session, request, &cancel).await?;
    Ok(QueueObservation {
        message_count: if scan.is_complete { scan.message_count } else { census.ready },
        offset_count: census.ready,
        journal_bytes: scan.journal_bytes,
        can_hide_messages: scan.hidden_risk.is_some(),
        risks: [
            assess_consumers(&request.queue, census.consumers, 0),
            (newest_offset > initial_offset).then(|| create_publisher_risk(&request.queue)),
            scan.hidden_risk,
        ]
        .into_iter()
        .flatten()
        .collect(),
        time: Instant::now(),
    })
}

/// Saves the messages as in doubt, which they are until the stream is deleted, and counts them.
pub(super) async fn copy(
    session: &Session,
    request: &Request,
    writer: &mut Writer,
    max_bytes: u64,
    cancel: &CancellationToken,
) -> Result<u64, ChangeError> {
    let scan = scan_stream(session, request, Some(writer), max_bytes, cancel).await?;
    if !scan.is_complete {
        return Err(ChangeError::failed(READ_INCOMPLETE));
    }
    check_accepted(request, scan.hidden_risk.as_slice())?;
    writer.note(Step::Sending { items: (0..scan.message_count).collect(), copies: Vec::new() })?;
    writer.sync().await?;

    // Unbinding stops neither the default exchange nor the stream protocol.
    let (newest_offset, skipped_count) = fetch_newest(session, request, cancel).await?;
    if newest_offset > scan.last_offset {
        return Err(ChangeError::failed(MORE_ARRIVED));
    }
    check_accepted(request, assess_undelivered(request, skipped_count).as_slice())?;
    Ok(scan.message_count)
}

/// Reads from the first offset, into `writer` if given, until the messages exceed `max_bytes`.
async fn scan_stream(
    session: &Session,
    request: &Request,
    mut writer: Option<&mut Writer>,
    max_bytes: u64,
    cancel: &CancellationToken,
) -> Result<StreamScan, ChangeError> {
    let offset_count = fetch_counts(session, request).await?.ready;
    let (mut written, mut first_offset, mut last_offset, mut journal_bytes) =
        (Ok(()), None, None, 0);
    let mut take = |rows: Vec<Placed>| {
        let messages = rows.iter().map(|row| &row.message);
        first_offset = first_offset.or(rows.first().and_then(|row| row.message.stream_offset()));
        last_offset = rows.last().and_then(|row| row.message.stream_offset());
        journal_bytes += match &mut writer {
            Some(writer) => {
                let size_before = writer.size();
                written = writer.append(messages);
                writer.size() - size_before
            }
            None => messages.map(|message| journal::size_of(message.footprint(), 1)).sum(),
        };
        match written.is_ok() && journal_bytes <= max_bytes {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(Stop::Enough),
        }
    };
    let look = Box::pin(peek::peek(session, request, &mut take, cancel)).await?;
    written?;
    let is_complete = !look.left_some_unread();
    if !is_complete && look.stop != Stop::Enough {
        return Err(ChangeError::failed(READ_INCOMPLETE));
    }

    // Stricter than a peek, which takes a gap of one offset for a tracking entry.
    let span =
        first_offset.zip(last_offset).map_or(0, |(first, last)| last.saturating_sub(first) + 1);
    let mut undelivered_count =
        span.max(if is_complete { offset_count } else { 0 }).saturating_sub(look.read);
    if !session.skips_compressed_batches() {
        undelivered_count = 0;
    } else if undelivered_count > 0 {
        // Each segment but the stream's very first starts with a tracking snapshot.
        let has_first_segment = first_offset.is_none_or(|offset| offset <= 1);
        let snapshot_count =
            fetch_segment_count(session, request).await.saturating_sub(has_first_segment.into());
        undelivered_count = undelivered_count.saturating_sub(snapshot_count);
    }
    let hidden_risk = assess_undelivered(request, undelivered_count.max(look.skipped_count));
    Ok(StreamScan {
        message_count: look.read,
        last_offset,
        journal_bytes,
        is_complete,
        hidden_risk,
    })
}

fn assess_undelivered(request: &Request, offset_count: u64) -> Option<Risk> {
    let text = format!(
        "AMQP 0-9-1 does not deliver {} of it (compressed batches or stored consumer offsets), which qx cannot save",
        counted(offset_count, "offset")
    );
    (offset_count > 0).then(|| create_hidden_risk(&request.queue, "undelivered offsets", text))
}

/// 0 if unknown.
async fn fetch_segment_count(session: &Session, request: &Request) -> u64 {
    let Ok(api) = session.api() else { return 0 };
    let path = ["queues", api.vhost(), request.queue.as_str()];
    let stream = api.get::<Record>(&path, "columns=segments").await;
    stream.ok().and_then(|stream| stream.count("segments")).unwrap_or(0)
}

/// Returns the offset of the newest deliverable message, and how many were skipped after it.
async fn fetch_newest(
    session: &Session,
    request: &Request,
    cancel: &CancellationToken,
) -> Result<(Option<u64>, u64), ChangeError> {
    let mut newest_offset = None;
    let mut take = |rows: Vec<Placed>| {
        newest_offset = rows.last().and_then(|row| row.message.stream_offset());
        ControlFlow::Continue(())
    };
    let request = Request {
        top: Top::Count(NonZeroU64::MIN),
        stream_start: StreamStart::Last,
        ..request.clone()
    };
    let look = Box::pin(peek::peek(session, &request, &mut take, cancel)).await?;
    match look.stop {
        Stop::Top | Stop::End => Ok((newest_offset, look.skipped_count)),
        _ => Err(ChangeError::failed(READ_INCOMPLETE)),
    }
}
