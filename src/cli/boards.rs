//! Prints the broker's objects: a list as rows, and one object as a report.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::{Map, Value, json};

use super::Shell;
use super::failure::{Failure, USAGE, tell};
use super::output::{Cell, Format, OutputArgs, Printer};
use crate::display;
use crate::ops::Notice;
use crate::ops::boards::{self, Board, Chart, List, Listing, Subject, Unit};

#[derive(Clone, clap::Args)]
pub struct RowArgs {
    /// Only the rows with this substring in their name or in other text
    #[arg(long, value_name = "TEXT")]
    find: Option<String>,
    /// Sort by a column: text ascending and numbers descending, or the other way after a -
    #[arg(long, value_name = "COLUMN", allow_hyphen_values = true)]
    sort: Option<String>,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl RowArgs {
    pub async fn list(
        &self,
        shell: &Shell,
        subject: Subject,
        list: List,
    ) -> Result<ExitCode, Failure> {
        let listing =
            shell.interruptibly(boards::listing(shell.api().await?, &subject, list)).await??;
        self.print(shell, &listing)?;
        boards::hidden_from_login(shell.api().await?, &[list])
            .await
            .into_iter()
            .for_each(|gap| tell(&Notice::warning(gap)));
        if listing.rows.is_empty() && self.output.format == Format::Table {
            tell(&Notice::info(list.why_empty()));
        }
        Ok(ExitCode::SUCCESS)
    }

    pub fn print(&self, shell: &Shell, listing: &Listing) -> Result<(), Failure> {
        Ok(print_rows(listing, &self.shown(shell, listing)?, self.output.format)?)
    }

    /// The indexes of the rows that are asked for, in that order.
    pub fn shown(&self, shell: &Shell, listing: &Listing) -> Result<Vec<usize>, Failure> {
        shell.take_no_selection("they select messages; --find selects these rows")?;
        let keys =
            || listing.columns.iter().map(|column| column.key).collect::<Vec<_>>().join(", ");
        let order = self.sort.as_ref().map(|name| {
            listing
                .order_named(name)
                .ok_or_else(|| Failure::new(USAGE, format!("--sort: the columns are {}", keys())))
        });
        Ok(listing
            .arrange_by_substring(self.find.as_deref().unwrap_or_default(), order.transpose()?))
    }
}

fn print_rows(listing: &Listing, shown: &[usize], format: Format) -> io::Result<()> {
    let is_table = format == Format::Table;
    let columns: Vec<_> = listing
        .columns
        .iter()
        .enumerate()
        .filter(|(_, column)| !is_table || column.priority > 0)
        .collect();
    let names: Vec<_> = columns
        .iter()
        .map(|(_, column)| if is_table { column.heading } else { column.key })
        .collect();
    let mut printer = Printer::stdout(format, &names);
    for row in shown.iter().map(|&index| &listing.rows[index]) {
        let cell = |&(at, column): &(usize, &boards::Column)| match &row.cells[at] {
            value if is_table && column.unit.is_number() => Cell::Quantity(column.unit.show(value)),
            value if is_table => Cell::text(column.unit.show(value)),
            value => Cell::Value(crate::query::Value(value.to_string())),
        };
        printer.row(&columns.iter().map(cell).collect::<Vec<_>>())?;
    }
    printer.finish()
}

pub async fn show(
    shell: &Shell,
    subject: Subject,
    lists: &[List],
    output: OutputArgs,
) -> Result<ExitCode, Failure> {
    let board = shell.interruptibly(boards::board(shell.api().await?, &subject, lists)).await??;
    match output.format {
        Format::Table => print_report(&board)?,
        Format::Csv => {
            print_rows(&board.details(), &board.details().arrange("", None), Format::Csv)?
        }
        Format::Json | Format::Jsonl => {
            let mut line = Vec::new();
            crate::query::Value(document(&board).to_string()).write(&mut line);
            io::stdout().write_all(&[line, vec![b'\n']].concat())?;
        }
    }
    let unlisted = board.lists.iter().filter_map(|(list, listing)| {
        Some(format!("{} are not shown: {}.", list.title(), listing.as_ref().err()?))
    });
    board.gaps.iter().cloned().chain(unlisted).for_each(|gap| tell(&Notice::warning(gap)));
    Ok(ExitCode::SUCCESS)
}

fn own_lists(board: &Board) -> impl Iterator<Item = (List, &Listing)> {
    board
        .lists
        .iter()
        .filter(|(list, _)| *list != List::Details)
        .filter_map(|(list, listing)| Some((*list, listing.as_ref().ok()?)))
}

fn document(board: &Board) -> Value {
    let mut fields: Map<_, _> =
        board.facts.iter().map(|(column, value)| (column.key.into(), value.clone())).collect();
    let series = |chart: &Chart| {
        chart.series.iter().map(|(name, values)| (*name, json!(values))).collect::<Value>()
    };
    fields.insert(
        "charts".into(),
        board
            .charts
            .iter()
            .map(|chart| (chart.title.to_lowercase().replace("/s", "_per_second"), series(chart)))
            .collect(),
    );
    for (list, listing) in own_lists(board) {
        let rows = listing.rows.iter().map(|row| {
            listing
                .columns
                .iter()
                .map(|column| column.key)
                .zip(row.cells.clone())
                .collect::<Value>()
        });
        // A count of the same name keeps it.
        let name = list.title().to_lowercase();
        fields.insert(
            if fields.contains_key(&name) {
                format!("{}_details", name.trim_end_matches('s'))
            } else {
                name
            },
            rows.collect(),
        );
    }
    fields.into()
}

fn print_report(board: &Board) -> io::Result<()> {
    let mut out = io::stdout();
    let mut lines: Vec<_> = board
        .details()
        .rows
        .iter()
        .map(|row| [0, 1].map(|at| Unit::Text.show(&row.cells[at])))
        .collect();
    for chart in &board.charts {
        lines.extend(
            chart
                .series
                .iter()
                .map(|(name, values)| [format!("{}, {name}", chart.title), sparkline(values)]),
        );
    }
    let width = lines.iter().map(|[name, _]| name.len()).max().unwrap_or(0).min(40);
    lines.iter().try_for_each(|[name, value]| {
        writeln!(out, "{}", display::line(format!("{name:width$}  {value}").trim_end()))
    })?;
    own_lists(board).filter(|(_, listing)| !listing.rows.is_empty()).try_for_each(
        |(list, listing)| {
            writeln!(out, "\n{}:", list.title())?;
            print_rows(listing, &listing.arrange("", None), Format::Table)
        },
    )
}

fn sparkline(values: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = values.iter().copied().fold(0.0, f64::max);
    let bars: String = values
        .chunks(2)
        .map(|pair| {
            BARS[(pair.iter().copied().fold(0.0, f64::max) / most * 7.0).ceil() as usize % 8]
        })
        .collect();
    format!(
        "{bars}  5 min, up to {}",
        if most.fract() == 0.0 { display::count(most as u64) } else { display::rate(Some(most)) }
    )
}
