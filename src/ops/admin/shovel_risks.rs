//! The cases in which a move by shovel can lose a message. Nothing is saved, so each is a risk.

use crate::broker::management::QueueDetails;
use crate::broker::{QueueKind, QueueName};
use crate::display::count;
use crate::ops::settings::{Limit, Settings};
use crate::ops::transfer::{self, ChangeError};
use crate::ops::{Risk, RiskKind, Session};

pub(super) const PREFETCH_COUNT: u64 = 1000;

pub(super) async fn assess_source(
    session: &Session,
    queue: &QueueName,
    details: &QueueDetails,
) -> Result<Option<Risk>, ChangeError> {
    if details.kind == QueueKind::Classic {
        return Ok(None);
    }
    let policies = session.api()?.policies().await.ok();
    let settings = Settings::of(queue.as_str(), details, policies.as_ref());
    let limit = match settings.delivery_limit(session.version()) {
        Limit::Unlimited => return Ok(None),
        Limit::At(limit) => format!("has a delivery limit of {limit}"),
        Limit::Unknown => "may have a delivery limit".into(),
    };
    let text = format!(
        "'{queue}' {limit}; if the shovel stops or the destination refuses a message, up to {} prefetched messages are requeued, and the broker drops or dead-letters those past the limit",
        count(PREFETCH_COUNT)
    );
    Ok(Some(Risk::new(RiskKind::DeliveryLimit, format!("{queue}: shovel"), text)))
}

pub(super) async fn assess_destination(session: &Session, queue: &QueueName) -> Vec<Risk> {
    let fetched = async {
        let api = session.api()?;
        tokio::try_join!(api.queue(queue), api.live_queue(queue.as_str()), api.policies())
    };
    let Ok((details, record, policies)) = fetched.await else {
        return vec![transfer::unknown_limits(&format!("'{queue}'"))];
    };
    let settings = Settings::of(queue.as_str(), &details, Some(&policies));
    let is_stream = details.kind == QueueKind::Stream;
    let has_setting = |key| !is_stream && settings.lowest(key).is_some();
    let causes = [
        (has_setting("message-ttl"), "has a message TTL, after which the messages expire"),
        (has_setting("expires"), "is deleted with its messages once it is unused"),
        (details.auto_delete, "is auto-delete, and is deleted with its last consumer"),
        (record.is("exclusive"), "is exclusive, and is deleted with its connection"),
        (!record.is("durable"), "is not durable, and is deleted when its node restarts"),
        (
            is_stream,
            "is a stream, which drops table headers such as x-death, and messages past its retention",
        ),
    ];
    let create_risk = |(_, cause)| {
        let text = format!("'{queue}' {cause}, and a shovel saves no copy");
        Risk::new(RiskKind::DestinationLimits, format!("{queue}: {cause}"), text)
    };
    causes.into_iter().filter(|(applies, _)| *applies).map(create_risk).collect()
}
