//! Filters, sorts and groups messages that are all in memory.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Batch, Context, Filter, Group, GroupBy, Groups, Halt, Placed, Selection, Sort};
use crate::decode::{Inspected, Lens, Recipe};

/// Messages by index, from one queue or several.
#[derive(Clone, Default)]
pub struct Collection {
    batches: Vec<Batch>,
    /// The index after each batch's last.
    ends: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Criteria {
    pub filter: Filter,
    pub sort: Option<Sort>,
    pub group_by: Option<GroupBy>,
}

pub struct Arrangement {
    pub criteria: Criteria,
    /// How many messages the collection had.
    pub covers: u32,
    pub rows: Vec<u32>,
    pub groups: Vec<Group<u32>>,
    pub selection: Selection,
}

impl Collection {
    pub fn count(&self) -> u32 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn push(&mut self, batch: Batch) {
        if !batch.rows.is_empty() {
            self.ends.push(self.count() + batch.rows.len() as u32);
            self.batches.push(batch);
        }
    }

    /// `index` must be below the count.
    pub fn get(&self, index: u32) -> (&Arc<Lens>, &Placed) {
        let at = self.ends.partition_point(|&end| end <= index);
        let batch = &self.batches[at];
        (&batch.lens, &batch.rows[batch.rows.len() - (self.ends[at] - index) as usize])
    }

    pub fn inspect(&self, index: u32) -> Inspected<'_> {
        let (lens, row) = self.get(index);
        row.inspect(lens)
    }

    /// Without the messages at these `positions` of `queue`, which are in order, and with those
    /// behind them moved up.
    pub fn without(&self, queue: &str, positions: &[u64]) -> Self {
        let mut rest = Self::default();
        for batch in &self.batches {
            let gone = if batch.lens.queue == queue { positions } else { &[] };
            let moved_up = |row: &Placed| {
                gone.binary_search(&row.position)
                    .err()
                    .map(|before| Placed { position: row.position - before as u64, ..row.clone() })
            };
            rest.push(Batch {
                lens: batch.lens.clone(),
                rows: batch.rows.iter().filter_map(moved_up).collect(),
            });
        }
        rest
    }

    pub fn decode_by(&mut self, recipe: &Recipe) {
        for batch in &mut self.batches {
            Arc::make_mut(&mut batch.lens).recipe = recipe.clone();
        }
    }

    /// An `earlier` arrangement of the same messages can spare it those that can't match.
    pub fn arrange(
        &self,
        criteria: Criteria,
        earlier: Option<&Arrangement>,
        cancel: &CancellationToken,
    ) -> Result<Arc<Arrangement>, Halt> {
        let wider = earlier.filter(|earlier| {
            earlier.covers == self.count()
                && criteria.filter != earlier.criteria.filter
                && criteria.filter.narrows(&earlier.criteria.filter)
        });
        let mut candidates =
            wider.map_or_else(|| (0..self.count()).collect(), |wider| wider.rows.clone());
        candidates.sort_unstable();
        let measure = |&index: &u32, message: &Inspected<'_>, context: &mut Context<'_>| {
            let order = criteria
                .sort
                .as_ref()
                .map(|sort| sort.column.value(message, context))
                .transpose()?;
            let group = criteria
                .group_by
                .as_ref()
                .map(|by| Ok((by.key(message, context)?, message.time())))
                .transpose()?;
            Ok((order, (index, group)))
        };
        let (measured, selection) = criteria.filter.sift(
            &candidates,
            true,
            cancel,
            |&index| self.inspect(index),
            measure,
        )?;
        let ordered: Vec<_> = match &criteria.sort {
            Some(sort) => sort
                .apply(
                    measured.into_iter().filter_map(|(order, row)| Some((order?, row))).collect(),
                )
                .collect(),
            None => measured.into_iter().map(|(_, row)| row).collect(),
        };
        let (mut rows, mut groups) = (Vec::with_capacity(ordered.len()), Groups::default());
        for (index, group) in ordered {
            rows.push(index);
            if let Some((key, time)) = group {
                groups.add(key, time, index);
            }
        }
        Ok(Arc::new(Arrangement {
            covers: self.count(),
            rows,
            groups: criteria.group_by.as_ref().map(|by| groups.finish(by)).unwrap_or_default(),
            selection: match wider {
                Some(wider) => selection.among(&wider.selection),
                None => selection,
            },
            criteria,
        }))
    }
}
