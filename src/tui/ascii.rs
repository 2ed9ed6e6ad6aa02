//! Redraws a frame in ASCII alone.

use ratatui::buffer::Buffer;

/// Whether the environment says outright that the terminal takes no UTF-8.
pub fn is_needed() -> bool {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let charset = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .find_map(variable)
        .and_then(|locale| Some(locale.split_once('.')?.1.to_lowercase()));
    charset.is_some_and(|charset| !charset.starts_with("utf"))
        || variable("TERM").is_some_and(|term| term.starts_with("vt") && !term.starts_with("vte"))
}

pub fn convert(buffer: &mut Buffer) {
    for cell in buffer.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
        cell.set_char(match cell.symbol().chars().next().unwrap_or(' ') {
            '─' => '-',
            '│' => '|',
            '╭' | '╮' | '╰' | '╯' | '├' | '└' => '+',
            '▸' => '>',
            '↓' | '▾' => 'v',
            '↑' => '^',
            '…' => '~',
            '█' => '#',
            '░' | '·' => '.',
            '\u{2800}' => ' ',
            '●' | '•' | '\u{2801}'..='\u{28ff}' => '*',
            _ => '?',
        });
    }
}
