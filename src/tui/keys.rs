use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// A key as the action table and the help spell it: `q`, `G`, `Enter`, `Ctrl-D`.
pub fn name(key: KeyEvent) -> String {
    let base = match key.code {
        KeyCode::Char(' ') => "Space".into(),
        KeyCode::Char(c) if key.modifiers.contains(KeyModifiers::CONTROL) => {
            format!("Ctrl-{}", c.to_ascii_uppercase())
        }
        KeyCode::Char(c) => c.to_string(),
        KeyCode::BackTab => "Shift-Tab".into(),
        KeyCode::PageUp => "PgUp".into(),
        KeyCode::PageDown => "PgDn".into(),
        KeyCode::F(number) => format!("F{number}"),
        other => format!("{other:?}"),
    };
    if key.modifiers.contains(KeyModifiers::ALT) { format!("Alt-{base}") } else { base }
}

/// The key that a dialog's hint names.
pub fn event(name: &str) -> KeyEvent {
    let named = [
        KeyCode::Enter,
        KeyCode::Esc,
        KeyCode::Tab,
        KeyCode::Down,
        KeyCode::Right,
        KeyCode::Char(' '),
    ]
    .map(KeyEvent::from);
    let typed = || KeyCode::Char(name.chars().next().unwrap_or_default()).into();
    named.into_iter().find(|&key| self::name(key) == name).unwrap_or_else(typed)
}

/// The [`name`] of a key as a person may type it: `ctrl+r`, `PAGEUP`, `f5`.
pub fn spelling(typed: &str) -> Option<String> {
    use KeyCode::*;
    let (modifiers, base) = match typed
        .split_once(['-', '+'])
        .map(|(modifier, base)| (modifier.to_lowercase(), base))
    {
        Some((modifier, base)) if modifier == "ctrl" => (KeyModifiers::CONTROL, base),
        Some((modifier, base)) if modifier == "alt" => (KeyModifiers::ALT, base),
        _ => (KeyModifiers::NONE, typed),
    };
    let named = [
        Enter,
        Esc,
        Tab,
        BackTab,
        Backspace,
        Delete,
        Insert,
        Up,
        Down,
        Left,
        Right,
        Home,
        End,
        PageUp,
        PageDown,
        Char(' '),
    ]
    .into_iter()
    .chain((1..=12).map(F));
    let is_it = |code: &KeyCode| {
        [name((*code).into()), format!("{code:?}")]
            .iter()
            .any(|own| own.eq_ignore_ascii_case(&base.replace('+', "-")))
    };
    let code = base.parse().map(Char).ok().or(named.into_iter().find(is_it))?;
    Some(name(KeyEvent::new(code, modifiers)))
}
