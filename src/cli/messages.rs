//! Prints messages in any output format, with the user's columns and order.

use std::io::{self, Stdout};
use std::ops::ControlFlow;

use jiff::ZonedDateTime;
use tokio_util::sync::CancellationToken;

use super::Shell;
use super::failure::{Failure, USAGE};
use super::output::{Cell, Format, OutputArgs, Printer, Row};
use crate::decode::json::{members, write_list, write_string};
use crate::decode::{Inspected, document};
use crate::display;
use crate::ops::scan::{Feed, ScanError};
use crate::query::{Column, Context, Filter, Halt, Selection, Sort, Summary, Value, View};

const PREVIEW_COLUMNS: usize = 200;

#[derive(clap::Args)]
pub struct ListArgs {
    /// Add a column: NAME=JQ, or NAME=~REGEX for the regex's first group
    #[arg(long, value_name = "NAME=EXPR")]
    column: Vec<String>,
    /// Sort by a column or by jq; descending after a -
    #[arg(long, value_name = "COLUMN", allow_hyphen_values = true)]
    sort: Option<String>,
    /// Use the columns, filter and sort saved for this queue, or those saved under NAME
    #[arg(long, value_name = "NAME", num_args = 0..=1, require_equals = true)]
    view: Option<Option<String>>,
    #[command(flatten)]
    pub output: OutputArgs,
}

pub struct MessagePrinter {
    pub filter: Filter,
    layout: Layout,
    printer: Printer<Stdout>,
    /// Rows that wait to be sorted.
    unsorted: Vec<(Value, Row)>,
    cancel: CancellationToken,
}

struct Layout {
    format: Format,
    columns: Vec<Column>,
    sort: Option<Sort>,
    highlight: Filter,
    spans_queues: bool,
    /// Only a table needs the time zone, which takes a moment to load.
    now: Option<ZonedDateTime>,
}

impl ListArgs {
    pub fn plain(output: OutputArgs) -> Self {
        Self { column: Vec::new(), sort: None, view: None, output }
    }

    /// `queue` is `None` for messages of several.
    pub fn printer(&self, shell: &Shell, queue: Option<&str>) -> Result<MessagePrinter, Failure> {
        let mut view = self.saved_view(shell, queue)?;
        view.filter.0.extend(shell.options.filter.0.clone());
        for definition in &self.column {
            view.add_column(Column::parse(definition).map_err(Failure::syntax("--column"))?);
        }
        if let Some(sort) = &self.sort {
            view.sort = Some(Sort::parse(sort, &view.columns).map_err(Failure::syntax("--sort"))?);
        }
        let format = self.output.format;
        let now = (format == Format::Table).then(ZonedDateTime::now);
        let layout = Layout {
            format,
            columns: view.columns,
            sort: view.sort,
            highlight: view.filter.clone(),
            spans_queues: queue.is_none(),
            now,
        };
        let printer = Printer::stdout(format, &layout.headings());
        Ok(MessagePrinter {
            filter: view.filter,
            layout,
            printer,
            unsorted: Vec::new(),
            cancel: shell.cancel().clone(),
        })
    }

    fn saved_view(&self, shell: &Shell, queue: Option<&str>) -> Result<View, Failure> {
        let Some(name) = &self.view else { return Ok(View::default()) };
        let name = name.as_deref().or(queue).unwrap_or("*");
        let (_, saved) = shell
            .setup
            .config
            .view_for(name)
            .ok_or_else(|| Failure::new(USAGE, format!("no view is saved for '{name}'")))?;
        saved.parse().map_err(Failure::syntax(&format!("the view for '{name}'")))
    }
}

impl MessagePrinter {
    pub fn print(&mut self, feed: Feed) -> Result<Selection, ScanError> {
        let layout = &self.layout;
        let measure = |message: &Inspected<'_>, context: &mut Context<'_>| {
            let key =
                layout.sort.as_ref().map(|sort| sort.column.value(message, context)).transpose()?;
            Ok((key, layout.row(message, context)?))
        };
        feed.sift(&self.filter, &self.cancel, measure, |rows, _| {
            for (key, row) in rows {
                match key {
                    Some(key) => self.unsorted.push((key, row)),
                    None => self.printer.put(row)?,
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// For rows that go on coming, and whose last must be printed even after a signal.
    pub fn live(self) -> Option<Self> {
        self.layout.sort.is_none().then(|| Self { cancel: CancellationToken::new(), ..self })
    }

    pub fn flush_rows(&mut self) -> io::Result<()> {
        self.printer.flush_rows()
    }

    /// Writes every row, so that what is said on stderr comes after them.
    pub fn flush(mut self) -> io::Result<Self> {
        if let Some(sort) = &self.layout.sort {
            sort.apply(std::mem::take(&mut self.unsorted))
                .try_for_each(|row| self.printer.put(row))?;
        }
        self.printer.flush_rows().map(|()| self)
    }

    pub fn finish(self) -> io::Result<()> {
        self.printer.finish()
    }
}

impl Layout {
    fn headings(&self) -> Vec<&str> {
        let own = self.columns.iter().map(|column| column.name.as_str());
        match self.format {
            Format::Table => ["queue", "#", "time", "routing_key", "origin", "error", "size"]
                .into_iter()
                .chain(own)
                .chain(["body"])
                .collect(),
            _ => document::field_names().chain(own).collect(),
        }
    }

    fn row(&self, message: &Inspected<'_>, context: &mut Context<'_>) -> Result<Row, Halt> {
        let values = self
            .columns
            .iter()
            .map(|column| column.value(message, context))
            .collect::<Result<Vec<_>, _>>()?;
        if let Some(now) = &self.now {
            return Ok(Row::Cells(self.table_row(message, values, now)));
        }
        let mut line = Vec::with_capacity(message.message.footprint() as usize + 256);
        document::write(&mut line, message);
        if self.format == Format::Csv {
            let fields = members(str::from_utf8(&line).unwrap_or_default())
                .take(document::field_names().count());
            return Ok(Row::Cells(
                fields
                    .map(|(_, value)| Value(value.into()))
                    .chain(values)
                    .map(Cell::Value)
                    .collect(),
            ));
        }
        if !values.is_empty() {
            line.pop();
            line.extend_from_slice(br#","columns":"#);
            write_list(
                &mut line,
                b"{}",
                self.columns.iter().zip(values),
                |out, (column, value)| {
                    write_string(out, &column.name);
                    out.push(b':');
                    value.write(out);
                },
            );
            line.push(b'}');
        }
        Ok(Row::Json(line))
    }

    fn table_row(
        &self,
        message: &Inspected<'_>,
        values: Vec<Value>,
        now: &ZonedDateTime,
    ) -> Vec<Cell<'static>> {
        let summary = Summary::of(message, &self.highlight, PREVIEW_COLUMNS);
        let fixed = [
            Cell::text(if self.spans_queues { message.lens.queue.clone() } else { String::new() }),
            Cell::Count(message.position),
            Cell::text(summary.time.map(|time| display::short_time(time, now)).unwrap_or_default()),
            // Where a message failed says more than how it was routed afterwards.
            Cell::text(
                display::line(if summary.error.is_empty() {
                    message.message.routing_key()
                } else {
                    b""
                })
                .into_owned(),
            ),
            Cell::text(summary.origin),
            Cell::text(display::line_within(&summary.error, 32)),
            Cell::Quantity(display::size(message.message.body().len() as u64)),
        ];
        let own = values.iter().map(|value| Cell::text(display::line_within(&*value.text(), 60)));
        fixed.into_iter().chain(own).chain([Cell::text(summary.preview)]).collect()
    }
}
