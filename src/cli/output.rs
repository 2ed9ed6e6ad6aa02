//! Rows as a table, JSON, JSON Lines or CSV, streamed in bounded memory.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use super::table::Table;
use crate::decode::json::write_string;
use crate::display;
use crate::query::Value;

const FLUSH_AT: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Jsonl,
    Csv,
}

#[derive(Clone, Copy, clap::Args)]
pub struct OutputArgs {
    /// The output format
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        default_value = "table",
        ignore_case = true
    )]
    pub format: Format,
}

#[derive(Clone, Debug)]
pub enum Cell<'a> {
    Text(Cow<'a, str>),
    Count(u64),
    Rate(f64),
    /// Shown as it is and aligned as a number, in tables only.
    Quantity(String),
    Value(Value),
    Unknown,
}

pub enum Row {
    /// On one line.
    Json(Vec<u8>),
    Cells(Vec<Cell<'static>>),
}

impl<'a> Cell<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn known<T>(value: Option<T>, cell: impl FnOnce(T) -> Self) -> Self {
        value.map_or(Self::Unknown, cell)
    }
}

pub struct Printer<W: Write> {
    format: Format,
    /// As JSON and CSV name them.
    columns: Vec<String>,
    out: W,
    buffer: Vec<u8>,
    rows: u64,
    table: Table,
}

impl Printer<io::Stdout> {
    pub fn stdout(format: Format, columns: &[&str]) -> Self {
        let mut printer = Self::new(io::stdout(), format, columns);
        if format == Format::Table && io::stdout().is_terminal() {
            printer.table.terminal_width = crossterm::terminal::size()
                .ok()
                .map(|(width, _)| width.into())
                .filter(|&width| width > 0);
        }
        printer
    }
}

impl<W: Write> Printer<W> {
    fn new(out: W, format: Format, columns: &[&str]) -> Self {
        let table = Table::new(columns.len());
        let columns = columns.iter().map(ToString::to_string).collect();
        Self { format, columns, out, buffer: Vec::new(), rows: 0, table }
    }

    pub fn put(&mut self, row: Row) -> io::Result<()> {
        match row {
            Row::Json(line) if line.len() > FLUSH_AT && self.format == Format::Jsonl => {
                self.flush_rows().and_then(|()| self.out.write_all(&line))?;
                self.document(|_| {})
            }
            Row::Json(line) => self.document(|out| out.extend_from_slice(&line)),
            Row::Cells(cells) => self.row(&cells),
        }
    }

    /// A row of a JSON format, written on one line by `write`.
    fn document(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        if self.format == Format::Json {
            self.buffer.extend_from_slice(if self.rows == 0 { b"[\n" } else { b",\n" });
        }
        write(&mut self.buffer);
        if self.format == Format::Jsonl {
            self.buffer.push(b'\n');
        }
        self.end_row()
    }

    pub fn row(&mut self, cells: &[Cell<'_>]) -> io::Result<()> {
        match self.format {
            Format::Json | Format::Jsonl => {
                let object = json_object(&self.columns, cells);
                return self.document(|out| out.extend_from_slice(&object));
            }
            Format::Csv => {
                self.start_csv();
                put_csv_record(&mut self.buffer, cells);
            }
            Format::Table => {
                self.table.add(cells);
                if self.table.is_sized() {
                    self.table.write(&self.columns, &mut self.buffer);
                }
            }
        }
        self.end_row()
    }

    /// Writes the rows so far, unless that would leave a JSON array's last line open.
    pub fn flush_rows(&mut self) -> io::Result<()> {
        match self.format {
            Format::Json => return Ok(()),
            Format::Table if self.rows > 0 => self.table.write(&self.columns, &mut self.buffer),
            _ => {}
        }
        self.out.write_all(&std::mem::take(&mut self.buffer)).and_then(|()| self.out.flush())
    }

    pub fn finish(mut self) -> io::Result<()> {
        match self.format {
            Format::Json => {
                self.buffer.extend_from_slice(if self.rows == 0 { b"[]\n" } else { b"\n]\n" })
            }
            Format::Jsonl => {}
            Format::Csv => self.start_csv(),
            Format::Table if self.rows == 0 => {}
            Format::Table => self.table.write(&self.columns, &mut self.buffer),
        }
        self.out.write_all(&self.buffer).and_then(|()| self.out.flush())
    }

    fn start_csv(&mut self) {
        if self.rows == 0 {
            put_csv_record(
                &mut self.buffer,
                &self.columns.iter().map(Cell::text).collect::<Vec<_>>(),
            );
        }
    }

    fn end_row(&mut self) -> io::Result<()> {
        self.rows += 1;
        if self.buffer.len() >= FLUSH_AT {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}

fn json_object(columns: &[String], cells: &[Cell<'_>]) -> Vec<u8> {
    let mut out = Vec::new();
    for (name, cell) in columns.iter().zip(cells) {
        out.push(if out.is_empty() { b'{' } else { b',' });
        write_string(&mut out, name);
        out.push(b':');
        match cell {
            Cell::Text(text) => write_string(&mut out, text),
            Cell::Quantity(text) => write_string(&mut out, text),
            Cell::Count(count) => _ = write!(out, "{count}"),
            Cell::Rate(rate) => _ = write!(out, "{rate}"),
            Cell::Value(value) => value.write(&mut out),
            Cell::Unknown => out.extend_from_slice(b"null"),
        }
    }
    out.push(b'}');
    out
}

fn put_csv_record(out: &mut Vec<u8>, cells: &[Cell<'_>]) {
    let fields = cells.iter().map(|cell| match cell {
        Cell::Text(text) => inert(text),
        Cell::Quantity(text) => inert(text),
        Cell::Count(count) => count.to_string(),
        Cell::Rate(rate) => rate.to_string(),
        Cell::Value(value) => inert(&value.text()),
        Cell::Unknown => String::new(),
    });
    _ = csv::Writer::from_writer(out).write_record(fields);
}

/// Text that neither a spreadsheet runs as a formula nor a terminal obeys.
fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with('\t');
    let is_number = text.strip_prefix('-').is_some_and(|rest| {
        !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_digit() || b == b'.')
    });
    let mut out = String::with_capacity(text.len() + 1);
    if is_formula && !is_number {
        out.push('\'');
    }
    let mut rest = text;
    while let Some((at, c)) = rest.char_indices().find(|&(_, c)| display::is_unsafe(c)) {
        out.push_str(&rest[..at]);
        rest = &rest[at + c.len_utf8()..];
        match c {
            '\n' | '\t' => out.push(c),
            '\r' if rest.starts_with('\n') => out.push(c),
            _ => display::escape_into(&mut out, c),
        }
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(format: Format, rows: &[[Cell<'_>; 2]]) -> String {
        let mut out = Vec::new();
        let mut printer = Printer::new(&mut out, format, &["queue_name", "ready"]);
        rows.iter().for_each(|row| printer.row(row).unwrap());
        printer.finish().unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn each_format_keeps_text_as_text_and_unknown_as_unknown() {
        let rows = [[Cell::text("=注\x1b,"), Cell::Count(1200)], [Cell::text("-5"), Cell::Unknown]];
        assert_eq!(
            printed(Format::Table, &rows),
            "QUEUE NAME  READY\n=注\\x1b,    1,200\n-5              ?\n"
        );
        assert_eq!(printed(Format::Csv, &rows), "queue_name,ready\n\"'=注\\x1b,\",1200\n-5,\n");
        let lines =
            [r#"{"queue_name":"=注\u001b,","ready":1200}"#, r#"{"queue_name":"-5","ready":null}"#];
        assert_eq!(printed(Format::Jsonl, &rows), lines.join("\n") + "\n");
        assert_eq!(printed(Format::Json, &rows), format!("[\n{}\n]\n", lines.join(",\n")));
    }

    #[test]
    fn no_rows_are_still_well_formed() {
        let formats = [Format::Table, Format::Json, Format::Jsonl, Format::Csv];
        assert_eq!(
            formats.map(|format| printed(format, &[])),
            ["", "[]\n", "", "queue_name,ready\n"]
        );
    }

    #[test]
    fn formulas_are_defused() {
        assert_eq!(
            ["@SUM(A1)", " +1", "-1+2", "\t=1", "a\r\nb\rc"].map(inert),
            ["'@SUM(A1)", "' +1", "'-1+2", "'\t=1", "a\r\nb\\rc"]
        );
    }
}
