//! What the journal's entries say to a person.

use super::{Notice, transfer};
use crate::archive::journal::{Entry, Heading, Interruption, Journal, Operation, State};
use crate::config::Endpoint;
use crate::display::{self, counted};

/// What an earlier qx was doing when it was killed, or could not rebind a queue. Each is told once.
pub fn interruptions(journal: &Journal) -> Vec<Notice> {
    let tell = |Interruption { id, heading, done, in_doubt, examples }| {
        let place = if heading.queue.is_empty() {
            format!("to {}", heading.to)
        } else {
            format!("of {}", heading.queue)
        };
        let mut text = format!(
            "The {} {place} ({id}) was interrupted after {}.",
            heading.operation.as_str(),
            counted(done, "message")
        );
        match heading.operation {
            _ if in_doubt == 0 => text += " None is in doubt.",
            Operation::Delete | Operation::Remove | Operation::Purge | Operation::TakeBack
                if heading.operation != Operation::TakeBack || heading.to.is_empty() =>
            {
                text += &format!(" {} more may have been deleted", display::count(in_doubt))
            }
            operation if operation.removes() => {
                text += &format!(" {} more may now exist twice", display::count(in_doubt))
            }
            _ => text += &format!(" {} more may have been sent.", display::count(in_doubt)),
        }
        if !examples.is_empty() {
            let examples: Vec<_> = examples.iter().map(transfer::describe).collect();
            text += &format!(
                ", such as {}; `qx history {id} --uncertain` prints them all.",
                examples.join(" and ")
            );
        }
        let ledger = journal.open(&id).and_then(|reader| reader.into_ledger()).unwrap_or_default();
        let is_staging_queue = |queue: &str| queue.starts_with(transfer::STAGING_QUEUE_PREFIX);
        for (queue, _) in ledger.copies().filter(|(queue, _)| is_staging_queue(queue)) {
            text += &format!(" Messages may remain in the staging queue {queue}.");
        }
        let (queue, vhost) = (&heading.queue, &heading.vhost);
        Notice::error(if has_unbound_queue(&heading) {
            format!(
                "{text} Queue '{queue}' in vhost '{vhost}' may still be unbound, and then receives nothing from its exchanges. `qx undo {id}` rebinds it and restores its messages."
            )
        } else if heading.operation.is_users_own() {
            format!("{text} `qx undo {id}` reverses it.")
        } else if heading.operation.is_peek_backup() {
            format!("{text} `qx undo {id}` restores any that the queue no longer has.")
        } else {
            text
        })
    };
    journal.interruptions().into_iter().map(tell).collect()
}

/// Whether the operation deletes a queue that had bindings, which it removes first.
fn has_unbound_queue(heading: &Heading) -> bool {
    let bindings = heading.definitions.as_ref().and_then(|saved| saved["bindings"].as_array());
    heading.operation == Operation::Remove
        && !heading.queue.is_empty()
        && bindings.is_some_and(|bindings| !bindings.is_empty())
}

/// An entry's state, in a few words.
pub fn result(entry: &Entry) -> String {
    let interrupted = if has_unbound_queue(&entry.heading) {
        "interrupted; may be unbound"
    } else {
        "interrupted"
    };
    let outcome = match &entry.state {
        State::Running => return "running".into(),
        State::Interrupted => return interrupted.into(),
        State::Ended(outcome) if outcome.undone => return "undone".into(),
        State::Ended(outcome) => outcome,
    };
    let counts =
        [(outcome.uncertain, "may exist twice"), (outcome.dropped, "dropped by the broker")];
    let counts = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, fate)| format!("{count} {fate}"));
    let troubles: Vec<_> = outcome
        .interrupted
        .then(|| interrupted.into())
        .into_iter()
        .chain(counts)
        .chain(outcome.problem.clone())
        .collect();
    if troubles.is_empty() { "done".into() } else { troubles.join("; ") }
}

/// How many messages an entry is about.
pub fn size(entry: &Entry) -> u64 {
    match &entry.state {
        State::Ended(outcome) if entry.heading.operation.is_users_own() => outcome.done,
        _ => entry.saved,
    }
}

pub fn is_at(entry: &Entry, endpoint: &Endpoint) -> bool {
    entry.heading.vhost == endpoint.vhost
        && super::undo::is_same_address(&entry.heading.broker, &endpoint.cluster())
}

/// `move 3 a to b`.
pub fn title(entry: &Entry) -> String {
    let heading = &entry.heading;
    if heading.operation == Operation::Alter {
        return heading.to.clone();
    }
    let (what, count) = (heading.operation.as_str().replace('_', " "), display::count(size(entry)));
    let words = [
        what.as_str(),
        &count,
        &heading.queue,
        if heading.to.is_empty() { "" } else { "to" },
        &heading.to,
    ];
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<&str>>().join(" ")
}
