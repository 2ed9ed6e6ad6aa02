//! Takes the terminal over, and gives it back however qx ends.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    self, DisableBracketedPaste, EnableBracketedPaste, KeyEventKind, MouseEventKind,
};
use crossterm::style::Print;
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

use super::event::{Event, HANGUP};

/// Clicks and the wheel only. crossterm's own command also reports every movement, which over SSH
/// is a packet for each cell that the pointer crosses.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

pub struct Screen {
    /// Dropping it prints to stderr if the terminal has gone, which then panics.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    keyboard: Arc<Keyboard>,
    has_mouse: bool,
}

/// Whoever has `turn` reads the keys. Waiting for it with `queue` in hand makes the wait fair.
#[derive(Default)]
struct Keyboard {
    queue: Mutex<()>,
    turn: Mutex<()>,
}

impl Keyboard {
    fn take(&self) -> MutexGuard<'_, ()> {
        let _queued = self.queue.lock();
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Screen {
    pub fn enter(events: Sender<Event>) -> io::Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout()));
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(backend)?),
            keyboard: Arc::default(),
            has_mouse: false,
        };
        take_over()?;

        let (report_panic, on_panic) = (std::panic::take_hook(), events.clone());
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report_panic(panic);
            _ = on_panic.send(Event::Exit(1));
        }));
        let keyboard = screen.keyboard.clone();
        std::thread::spawn(move || read_input(&keyboard, &events));
        Ok(screen)
    }

    /// Lets another program have the terminal.
    pub fn lend<T>(&mut self, program: impl FnOnce() -> T) -> io::Result<T> {
        let _turn = self.keyboard.take();
        restore();
        let result = program();
        take_over()?;
        self.has_mouse = false;
        let size = self.terminal.size()?;
        self.terminal.resize(size.into()).map(|()| result)
    }

    pub fn set_mouse(&mut self, is_on: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.has_mouse, is_on) == is_on {
            return Ok(());
        }
        execute!(io::stdout(), Print(if is_on { MOUSE_ON } else { MOUSE_OFF }))
    }

    /// By OSC 52, which reaches the user's own machine through SSH.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.draw(render).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn take_over() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(false) {
        _ = terminal::disable_raw_mode();
        _ = execute!(
            io::stdout(),
            Print(MOUSE_OFF),
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show
        );
    }
}

fn read_input(keyboard: &Keyboard, events: &Sender<Event>) {
    const TURN: Duration = Duration::from_millis(100);
    let next = || {
        let _turn = keyboard.take();
        event::poll(TURN)?.then(event::read).transpose()
    };
    while let Ok(input) = next() {
        let Some(input) = input else { continue };
        let event = match input {
            event::Event::Key(key) if key.kind != KeyEventKind::Release => Event::Key(key),
            event::Event::Mouse(mouse) if !matches!(mouse.kind, MouseEventKind::Up(_)) => {
                Event::Mouse(mouse)
            }
            event::Event::Paste(text) => Event::Paste(text),
            event::Event::Resize(..) => Event::Redraw,
            _ => continue,
        };
        _ = events.send(event);
    }
    _ = events.send(Event::Exit(HANGUP));
}
