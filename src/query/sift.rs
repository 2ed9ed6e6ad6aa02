//! Runs a query over many messages, and accounts for each.

use std::sync::{Arc, LazyLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio_util::sync::CancellationToken;

use super::{Filter, Halt, JqError, STACK_SIZE};
use crate::decode::{Inspected, Lens};
use crate::display::{count, counted};
use crate::message::Message;

/// A message, and its place in the look or file that it came from.
#[derive(Clone, Debug)]
pub struct Placed {
    /// From 1.
    pub position: u64,
    pub message: Message,
}

/// Messages of one queue. Cloning it is cheap.
#[derive(Clone)]
pub struct Batch {
    pub lens: Arc<Lens>,
    pub rows: Arc<[Placed]>,
}

/// What evaluating anything takes. It is one thread's, which must have a stack of `STACK_SIZE`.
pub struct Context<'a> {
    pub(super) scratch: Vec<u8>,
    pub(super) cancel: &'a CancellationToken,
    /// Why an expression failed on the message in hand.
    pub(super) failure: Option<String>,
}

/// What became of the messages that a query saw.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub seen: u64,
    pub matched: u64,
    failed: Trouble,
    undecodable: Trouble,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Trouble {
    count: u64,
    first: Option<String>,
}

/// What a query made of the messages that matched, in their order.
pub type Sifted<T> = Result<(Vec<T>, Selection), Halt>;

impl Placed {
    pub fn inspect<'a>(&'a self, lens: &'a Lens) -> Inspected<'a> {
        lens.inspect(self.position, &self.message)
    }
}

impl From<&Inspected<'_>> for Placed {
    fn from(inspected: &Inspected<'_>) -> Self {
        Self { position: inspected.position, message: inspected.message.clone() }
    }
}

impl<'a> Context<'a> {
    pub fn new(cancel: &'a CancellationToken) -> Self {
        Self { scratch: Vec::new(), cancel, failure: None }
    }
}

impl Filter {
    /// Applies `work` to each item whose message matches.
    pub fn sift<'m, I: Sync, T: Send>(
        &self,
        items: &'m [I],
        on_every_core: bool,
        cancel: &CancellationToken,
        inspect: impl Fn(&'m I) -> Inspected<'m> + Sync,
        work: impl Fn(&I, &Inspected<'_>, &mut Context<'_>) -> Result<T, Halt> + Sync,
    ) -> Sifted<T> {
        static POOL: LazyLock<Option<ThreadPool>> =
            LazyLock::new(|| ThreadPoolBuilder::new().stack_size(STACK_SIZE).build().ok());
        let sift_part = |part: &'m [I]| {
            let (mut context, mut results, mut selection) =
                (Context::new(cancel), Vec::new(), Selection::default());
            for item in part {
                // Asking takes a lock, which a small message isn't worth.
                let message = inspect(item);
                if (selection.seen % 64 == 0 || message.message.body().len() > 4096)
                    && cancel.is_cancelled()
                {
                    return Err(Halt::Cancelled);
                }
                match self.matches(&message, &mut context) {
                    Ok(true) => results.push(work(item, &message, &mut context)?),
                    Ok(false) => {}
                    Err(JqError::Failed(why)) => context.failure = Some(why),
                    Err(JqError::Halted(halt)) => return Err(halt),
                }
                selection.seen += 1;
                selection.failed.note(message.position, context.failure.take().as_deref());
                selection.undecodable.note(message.position, message.problem_so_far());
            }
            selection.matched = results.len() as u64;
            Ok((results, selection))
        };
        let Some(pool) = on_every_core.then(|| POOL.as_ref()).flatten() else {
            return sift_part(items);
        };
        let part_size = items.len() / (8 * pool.current_num_threads()) + 1;
        let parts: Result<Vec<_>, _> =
            pool.install(|| items.par_chunks(part_size).map(sift_part).collect());
        let (mut results, mut selection) = (Vec::new(), Selection::default());
        for (more, seen) in parts? {
            results.extend(more);
            selection.add(seen);
        }
        Ok((results, selection))
    }
}

impl Trouble {
    fn note(&mut self, position: u64, why: Option<&str>) {
        if let Some(why) = why {
            self.count += 1;
            self.first.get_or_insert_with(|| format!("#{position}: {why}"));
        }
    }
}

impl Selection {
    pub fn add(&mut self, other: Self) {
        self.seen += other.seen;
        self.matched += other.matched;
        for (own, more) in
            [(&mut self.failed, other.failed), (&mut self.undecodable, other.undecodable)]
        {
            own.count += more.count;
            own.first = own.first.take().or(more.first);
        }
    }

    /// For a query that saw only what a `wider` one matched.
    pub fn among(self, wider: &Self) -> Self {
        let undecodable =
            if wider.undecodable.count > 0 { wider.undecodable.clone() } else { self.undecodable };
        Self { seen: wider.seen, undecodable, ..self }
    }

    /// `61 match`.
    pub fn summary(&self) -> String {
        format!("{} match", count(self.matched))
    }

    /// A sentence for each kind of trouble.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        [("The expression failed on", &self.failed), ("Could not decode", &self.undecodable)]
            .into_iter()
            .filter_map(|(what, trouble)| {
                Some(format!(
                    "{what} {}; first {}.",
                    counted(trouble.count, "message"),
                    trouble.first.as_ref()?
                ))
            })
    }
}
