//! Only the terminal's own palette, on its own background, so that light and dark both work.

use ratatui::style::{Color, Modifier, Style};

use crate::config::Assignment;
use crate::ops::Level;

/// What a piece of text is, as opposed to how it looks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ink {
    #[default]
    Plain,
    Muted,
    Strong,
    Accent,
    Key,
    String,
    Number,
    Literal,
    /// A control character or stray byte, spelled out.
    Escape,
    Match,
    Removed,
    Warning,
    Error,
}

impl Ink {
    pub fn of_diff(line: &str) -> Self {
        match line.as_bytes().first() {
            Some(b'+') => Self::String,
            Some(b'-') => Self::Removed,
            _ => Self::Muted,
        }
    }
}

impl From<Level> for Ink {
    fn from(level: Level) -> Self {
        match level {
            Level::Info => Self::Plain,
            Level::Warning => Self::Warning,
            Level::Error => Self::Error,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Theme {
    pub colour: bool,
    /// The user's own, for the inks in the order of [`NAMED_INKS`] and then for the selection.
    chosen: [Option<Style>; NAMED_INKS.len() + 1],
}

const NAMED_INKS: [Ink; 13] = {
    use Ink::*;
    [
        Plain, Muted, Strong, Accent, Key, String, Number, Literal, Escape, Match, Removed,
        Warning, Error,
    ]
};

/// Such as `bold red on black`, `#ff8800` or `208`.
fn parse_style(text: &str) -> Option<Style> {
    let (mut style, text) = (Style::new(), text.to_lowercase());
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        style = match Modifier::from_name(&word.to_uppercase()) {
            Some(modifier) => style.add_modifier(modifier),
            None if word == "on" => style.bg(words.next()?.parse().ok()?),
            None => style.fg(word.parse().ok()?),
        };
    }
    Some(style)
}

impl Theme {
    /// The error has the line and the fault.
    pub fn with(assignments: &[Assignment]) -> Result<Self, (usize, String)> {
        let mut theme = Self {
            colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            chosen: Default::default(),
        };
        let names: Vec<_> = NAMED_INKS
            .iter()
            .map(|ink| format!("{ink:?}").to_lowercase())
            .chain(["selection".into()])
            .collect();
        for Assignment { name, value, line } in assignments {
            let index = names.iter().position(|own| own == name).ok_or_else(|| {
                (*line, format!("a theme has no '{name}'; it has {}", names.join(", ")))
            })?;
            let style = parse_style(value).ok_or_else(|| {
                (
                    *line,
                    format!(
                        "'{value}' is no style; styles look like bold red, or #ff8800 on black"
                    ),
                )
            })?;
            theme.chosen[index] =
                Some(if theme.colour { style } else { Style { fg: None, bg: None, ..style } });
        }
        Ok(theme)
    }

    /// A band in a profile's colour, which stands out even where there is no colour.
    pub fn band(self, colour: &str) -> Option<Style> {
        let colour = Some(colour.parse().ok()?).filter(|_| self.colour);
        Some(
            Style { fg: colour, ..Style::reset() }
                .add_modifier(Modifier::REVERSED | Modifier::BOLD),
        )
    }

    pub fn style(self, ink: Ink) -> Style {
        if let Some(style) = NAMED_INKS
            .iter()
            .zip(self.chosen)
            .find_map(|(own, style)| style.filter(|_| *own == ink))
        {
            return style;
        }
        let none = Modifier::empty();
        // No yellow, white or black: each vanishes on some common background.
        let (colour, modifier) = match ink {
            Ink::Plain => (None, none),
            Ink::Muted => (None, Modifier::DIM),
            Ink::Strong => (None, Modifier::BOLD),
            Ink::Accent => (Some(Color::Cyan), Modifier::BOLD),
            Ink::Key => (Some(Color::Cyan), none),
            Ink::String => (Some(Color::Green), none),
            Ink::Number | Ink::Literal => (Some(Color::Magenta), none),
            Ink::Escape => (Some(Color::Red), Modifier::UNDERLINED),

            Ink::Match => return self.highlight(),
            Ink::Removed => (Some(Color::Red), none),
            Ink::Warning => (Some(Color::Magenta), Modifier::BOLD),
            Ink::Error => (Some(Color::Red), Modifier::BOLD),
        };
        Style { fg: colour.filter(|_| self.colour), ..Style::new().add_modifier(modifier) }
    }

    fn highlight(self) -> Style {
        let plain = Style::new().remove_modifier(Modifier::all()).add_modifier(Modifier::BOLD);
        if self.colour {
            plain.fg(Color::Black).bg(Color::LightYellow)
        } else {
            plain.add_modifier(Modifier::UNDERLINED)
        }
    }

    pub fn selection(self, focused: bool) -> Style {
        if focused {
            Style::reset().patch(self.chosen[NAMED_INKS.len()].unwrap_or(Modifier::REVERSED.into()))
        } else {
            Style::new().add_modifier(Modifier::BOLD).remove_modifier(Modifier::DIM)
        }
    }
}
