use super::Line;
use crate::tui::theme::Ink;

pub const BYTES_PER_LINE: usize = 16;

pub fn line_count(bytes: &[u8]) -> usize {
    bytes.len().div_ceil(BYTES_PER_LINE)
}

pub fn line(bytes: &[u8], index: usize) -> Line<'static> {
    let row = bytes.chunks(BYTES_PER_LINE).nth(index).unwrap_or_default();
    let pair = |(at, byte): (usize, &u8)| format!("{}{byte:02x} ", if at == 8 { " " } else { "" });
    let pairs: String = row.iter().enumerate().map(pair).collect();
    let text: String = row
        .iter()
        .map(|&byte| if matches!(byte, b' '..=b'~') { byte.into() } else { '.' })
        .collect();
    let spans = vec![
        (format!("{:08x} ", index * BYTES_PER_LINE).into(), Ink::Muted),
        (format!("{pairs:50}").into(), Ink::Plain),
        (text.into(), Ink::String),
    ];
    Line { indent: 0, spans }
}
