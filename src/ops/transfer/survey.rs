//! Goes through the selected messages, so that a plan can say just what will be done to which.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Edits, Intent, Marks, Verb, describe};
use crate::decode::{Inspected, Lens};
use crate::display;
use crate::encode::{edit, replay};
use crate::message::{Fingerprint, Message};
use crate::ops::scan::{Feed, ScanError};
use crate::ops::send::Target;
use crate::ops::spool;
use crate::query::{Context, Filter, Halt, JqError, Placed, Selection};

const SAMPLES: usize = 3;
/// Messages that differ in how they would be addressed, to learn the plan's exceptions from.
const MOST_SPECIMENS: usize = 2000;
const MOST_EDITED_BYTES: u64 = 1 << 30;

/// Where a message is to go, as far as it can tell by itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Destination {
    Nowhere,
    Known(Target),
    /// The queue that this exchange routed it to, if there is just one.
    RoutedBy(Target),
}

/// Its destination's number, its routing key, whether it has `CC`, and its `user_id`.
type Addressing = (u32, Vec<u8>, bool, Option<Vec<u8>>);

pub struct Survey {
    pub(super) lens: Arc<Lens>,
    pub(super) count: u64,
    pub(super) bytes: u64,
    /// By how much edits make bodies and properties longer.
    pub(super) growth: u64,
    /// The size of the source's messages that are unacked during the plan, which it does not count.
    pub(super) held_bytes: u64,
    /// The source's ready count, for a plan that was made from that alone.
    pub(super) ready_count: u64,
    pub(super) samples: Vec<String>,
    pub(super) diff: Vec<String>,
    /// With how many go to each.
    pub(super) destinations: Vec<(Destination, u64)>,
    pub(super) specimens: HashMap<Addressing, Message>,
    /// Those that will be left alone, by reason.
    pub(super) skipped: BTreeMap<String, u64>,
    pub(super) marks: Marks,
    pub(super) edited: HashMap<u64, Message>,
    /// The messages themselves, if they need not be taken from a queue.
    pub(super) spool: Option<spool::Reader>,
}

struct Measured {
    row: Placed,
    fingerprint: Option<Fingerprint>,
    /// Or why nothing would be sent.
    outgoing: Result<Outgoing, String>,
}

struct Outgoing {
    /// After the user's own edit, and before a replay clears its failure headers.
    edited: Message,
    sent: Message,
    destination: Destination,
}

impl Survey {
    pub(in crate::ops) fn empty(lens: Arc<Lens>) -> Self {
        let (destinations, specimens, skipped, marks, edited) = Default::default();
        Self {
            lens,
            count: 0,
            bytes: 0,
            growth: 0,
            held_bytes: 0,
            ready_count: 0,
            samples: Vec::new(),
            diff: Vec::new(),
            destinations,
            specimens,
            skipped,
            marks,
            edited,
            spool: None,
        }
    }

    pub fn of(
        feed: Feed,
        filter: &Filter,
        intent: &Intent,
        cancel: &CancellationToken,
    ) -> Result<(Self, Selection), ScanError> {
        let keeps_rows = !intent.verb.operation().removes();
        let (survey, rows, selection) = Self::collect(feed, filter, intent, keeps_rows, cancel)?;
        Ok((Self { spool: keeps_rows.then_some(rows), ..survey }, selection))
    }

    /// For messages that are still unacked. Also returns those that were selected.
    pub(super) fn of_held(
        feed: Feed,
        filter: &Filter,
        intent: &Intent,
        cancel: &CancellationToken,
    ) -> Result<(Self, spool::Reader, Selection), ScanError> {
        Self::collect(feed, filter, intent, true, cancel)
    }

    fn collect(
        feed: Feed,
        filter: &Filter,
        intent: &Intent,
        keeps_rows: bool,
        cancel: &CancellationToken,
    ) -> Result<(Self, spool::Reader, Selection), ScanError> {
        let lens = Arc::new(feed.lens.for_editing());
        let (mut survey, removes) = (Self::empty(lens.clone()), intent.verb.operation().removes());
        let (mut numbers, mut edited_bytes, (mut spooling, spooled)) =
            (HashMap::new(), 0, spool::open());
        let measure = |message: &Inspected<'_>, context: &mut Context<'_>| {
            let outgoing =
                outgoing(&lens.inspect(message.position, message.message), intent, context)?;
            Ok(Measured {
                row: message.into(),
                // Renewal publishes the message again, and an interceptor may then rewrite it.
                fingerprint: removes.then(|| match intent.request.may_renew {
                    true => message.message.compute_republish_fingerprint(),
                    false => message.message.fingerprint(),
                }),
                outgoing,
            })
        };
        let selection = feed.sift(filter, cancel, measure, |measured, _| {
            let mut kept = Vec::new();
            for Measured { row, fingerprint, outgoing } in measured {
                let Outgoing { edited, sent, destination } = match outgoing {
                    Ok(outgoing) => outgoing,
                    Err(why) => {
                        super::report::count_reason(&mut survey.skipped, why, 1);
                        continue;
                    }
                };
                let number = *numbers.entry(destination).or_insert_with_key(|destination| {
                    survey.destinations.push((destination.clone(), 0));
                    survey.destinations.len() as u32 - 1
                });
                survey.add(&row, &sent, number);
                if let Verb::Edit { .. } = intent.verb {
                    edited_bytes += sent.footprint();
                    survey.add_edit(&row, &edited, sent);
                }
                if let Some(fingerprint) = fingerprint {
                    survey.marks.add(fingerprint, row.position, number);
                }
                if keeps_rows {
                    kept.push(row);
                }
            }
            if edited_bytes > MOST_EDITED_BYTES {
                return Err(io::Error::other(format!(
                    "one edit can change at most {}; take fewer with -n",
                    display::size(MOST_EDITED_BYTES)
                )));
            }
            spooling.push(kept).map(ControlFlow::Continue)
        })?;
        spooling.flush()?;
        Ok((survey, spooled, selection))
    }

    fn add(&mut self, row: &Placed, outgoing: &Message, destination: u32) {
        self.count += 1;
        self.bytes += row.message.footprint();
        self.destinations[destination as usize].1 += 1;
        if self.samples.len() < SAMPLES {
            self.samples.push(format!(
                "#{} {}",
                display::count(row.position),
                describe(&row.message)
            ));
        }
        // Past the limit, a destination's first message still counts.
        if self.specimens.len() < MOST_SPECIMENS || self.destinations[destination as usize].1 == 1 {
            let traits = (
                destination,
                outgoing.routing_key().into(),
                outgoing.headers().get("CC").is_some(),
                outgoing.properties().user_id.map(Into::into),
            );
            let without_body = || {
                Message::new(b"", outgoing.routing_key(), outgoing.encoded_properties(), b"")
                    .unwrap_or(outgoing.clone())
            };
            self.specimens.entry(traits).or_insert_with(without_body);
        }
    }

    fn add_edit(&mut self, row: &Placed, edited: &Message, sent: Message) {
        if self.edited.len() < SAMPLES {
            let [before, after] = [&row.message, edited]
                .map(|message| edit::text(&self.lens.inspect(row.position, message)));
            self.diff.push(format!("#{}", display::count(row.position)));
            self.diff.extend(
                display::diff(&before, &after)
                    .iter()
                    .take(40)
                    .map(|line| display::line_within(line, 200)),
            );
        }
        let get_growth = |get_part: fn(&Message) -> &[u8]| {
            get_part(&sent).len().saturating_sub(get_part(&row.message).len()) as u64
        };
        self.growth += get_growth(Message::body) + get_growth(Message::encoded_properties);
        self.edited.insert(row.position, sent);
    }
}

fn outgoing(
    message: &Inspected<'_>,
    intent: &Intent,
    context: &mut Context<'_>,
) -> Result<Result<Outgoing, String>, Halt> {
    let edited = match &intent.verb {
        Verb::Edit { edits: Edits::Made(made), .. } => Ok(made.get(&message.position).cloned()),
        Verb::Edit { edits: Edits::By(jq), .. } => match jq.edit(message, context) {
            Ok(document) if document.is_null() => Ok(None),
            Ok(document) => edit::from_document(message, &document.0),
            Err(JqError::Failed(why)) => Err(format!("the expression failed: {why}")),
            Err(JqError::Halted(halt)) => return Err(halt),
        },
        _ => Ok(Some(message.message.clone())),
    };
    Ok(edited.and_then(|edited| {
        let edited = edited.ok_or("the edit changes nothing")?;
        if intent.verb.sends_to_origin() {
            let inspected = message.lens.inspect(message.position, &edited);
            let destination =
                origin(&inspected).or_else(|| origin(message)).unwrap_or(Destination::Nowhere);
            return Ok(Outgoing {
                sent: replay::revived(&inspected)?,
                edited: edited.clone(),
                destination,
            });
        }
        let back = matches!(intent.verb, Verb::Edit { .. })
            .then(|| Target::Queue(intent.request.queue.clone()));
        let destination = back
            .or_else(|| intent.verb.target().cloned())
            .map_or(Destination::Nowhere, Destination::Known);
        Ok(Outgoing { sent: edited.clone(), edited, destination })
    }))
}

fn origin(message: &Inspected<'_>) -> Option<Destination> {
    let failure = message.failure()?;
    match &failure.origin {
        Some(queue) => Some(Destination::Known(Target::Queue(queue.parse().ok()?))),
        None => Some(Destination::RoutedBy(Target::Exchange {
            name: failure.exchange.clone()?,
            key: Some(failure.routing_key.clone()?),
        })),
    }
}
