use serde::Deserialize;

use super::{Column, Filter, Sort, SyntaxError};

/// Which messages a list shows, with which columns, in what order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub filter: Filter,
    pub columns: Vec<Column>,
    pub sort: Option<Sort>,
}

/// A view with each part as it would be typed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SavedView {
    pub columns: Vec<String>,
    pub filter: String,
    pub sort: String,
}

impl View {
    /// Replaces a column of the same name.
    pub fn add_column(&mut self, column: Column) {
        self.columns.retain(|own| own.name != column.name);
        self.columns.push(column);
    }

    pub fn saved(&self) -> SavedView {
        SavedView {
            columns: self.columns.iter().map(|column| column.definition.clone()).collect(),
            filter: self.filter.typed(),
            sort: self.sort.as_ref().map(|sort| sort.typed(&self.columns)).unwrap_or_default(),
        }
    }
}

impl SavedView {
    pub fn parse(&self) -> Result<View, SyntaxError> {
        let columns = self
            .columns
            .iter()
            .map(|definition| Column::parse(definition))
            .collect::<Result<Vec<_>, _>>()?;
        let sort =
            (!self.sort.is_empty()).then(|| Sort::parse(&self.sort, &columns)).transpose()?;
        Ok(View { filter: Filter::parse(&self.filter)?, columns, sort })
    }
}
