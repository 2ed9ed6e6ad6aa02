//! The terminal interface. The app does no I/O: it turns events into effects, which a worker runs.

pub mod actions;
mod app;
mod ascii;
mod dialogs;
mod event;
mod keymap;
mod keys;
mod page;
mod screens;
mod terminal;
mod theme;
mod widgets;
mod worker;

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use app::App;
use event::{Effect, Event, HANGUP, TerminalEffect};
use keymap::Keymap;
use terminal::Screen;
use theme::Theme;
use worker::Worker;

use crate::display;
use crate::ops::{Level, Local, LookOptions, Notice, Setup, external};

/// While messages stream in, frames are drawn no more often than this. Keys are answered at once.
const BUSY_FRAME: Duration = Duration::from_millis(40);

/// A frame waits this long for rows or a page that are being made, rather than flicker without them.
const WHOLE_FRAME: Duration = Duration::from_millis(6);

/// What the config file says of keys and colours.
#[derive(Clone, Copy)]
pub struct Appearance {
    keys: Keymap,
    theme: Theme,
    needs_ascii: bool,
}

impl Appearance {
    pub fn of(setup: &Setup) -> Result<Self, String> {
        let placed =
            |(line, fault)| format!("{}, line {line}: {fault}", setup.config_file.path().display());
        Ok(Self {
            keys: Keymap::with(&setup.config.keys).map_err(placed)?,
            theme: Theme::with(&setup.config.theme).map_err(placed)?,
            needs_ascii: ascii::is_needed(),
        })
    }
}

pub fn run(setup: Setup, options: LookOptions, appearance: Appearance) -> io::Result<ExitCode> {
    if !io::stdout().is_terminal() || !io::stdin().is_terminal() {
        return Err(io::Error::other(
            "the TUI needs a terminal; in scripts, use `qx queues` and `qx peek`",
        ));
    }
    let (sender, events) = mpsc::channel();
    let worker = Worker::start(&setup, sender.clone())?;
    let (local, filters) = (setup.local.clone(), setup.local.store.filter_history());
    // Each is told only once, so it also goes where it outlasts the screen.
    let interruptions = crate::ops::history::interruptions(&setup.local.store.journal());
    tell(&interruptions);
    let mut app = App::new(setup, options, appearance, filters);
    app.show_notices("The last run was interrupted", &interruptions);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut screen = Screen::enter(sender)?;
        run_app(&mut app, &mut screen, &worker, &events, &local)
    }));

    worker.stop();
    local.access.close_tunnels();
    report_unseen(&events);
    outcome.unwrap_or_else(|_| {
        Err(io::Error::other("qx crashed, after giving back every message it held"))
    })
}

fn run_app(
    app: &mut App,
    screen: &mut Screen,
    worker: &Worker,
    events: &Receiver<Event>,
    local: &Local,
) -> io::Result<ExitCode> {
    let effects = app.start();
    perform(effects, app, screen, worker, local)?;
    loop {
        screen.set_mouse(app.wants_mouse())?;
        match screen.draw(|frame| app.draw(frame)) {
            Err(_) if !io::stdout().is_terminal() => return Ok(HANGUP.into()),
            drawn => drawn?,
        }
        let drawn = Instant::now();
        let mut next = events.recv().ok();
        let (mut is_stream, woken) = (true, Instant::now());
        // Work that was going on before a key is not what that key's frame should wait for.
        let may_wait = !(app.is_busy() && matches!(next, Some(Event::Key(_))));
        while let Some(event) = next {
            is_stream &= app.is_streaming(&event);
            let effects = update(app, event);
            perform(effects, app, screen, worker, local)?;
            if let Some(code) = app.exit_code {
                return Ok(code.into());
            }
            next = match (is_stream, may_wait && app.is_busy()) {
                (true, _) => BUSY_FRAME
                    .checked_sub(drawn.elapsed())
                    .and_then(|rest| events.recv_timeout(rest).ok()),
                (false, true) => WHOLE_FRAME
                    .checked_sub(woken.elapsed())
                    .and_then(|rest| events.recv_timeout(rest).ok()),
                (false, false) => events.try_recv().ok(),
            };
        }
    }
}

/// Logs what the event made the app say.
fn update(app: &mut App, event: Event) -> Vec<Effect> {
    let said = app.notices().to_vec();
    let effects = app.update(event);
    app.notices().iter().filter(|notice| !said.contains(notice)).for_each(Notice::log);
    effects
}

fn perform(
    effects: Vec<Effect>,
    app: &mut App,
    screen: &mut Screen,
    worker: &Worker,
    local: &Local,
) -> io::Result<()> {
    let mut effects = VecDeque::from(effects);
    while let Some(effect) = effects.pop_front() {
        if let Some(own) = worker.perform(effect)
            && let Some(event) = use_terminal(own, screen, local)?
        {
            effects.extend(update(app, event));
        }
    }
    Ok(())
}

fn use_terminal(
    effect: TerminalEffect,
    screen: &mut Screen,
    Local { shutdown, access, .. }: &Local,
) -> io::Result<Option<Event>> {
    match effect {
        TerminalEffect::Suspend => screen.lend(|| shutdown.suspend()).map(|()| None),
        TerminalEffect::Unlock(ticket, endpoint) => screen.lend(|| {
            tell([&Notice::info(format!("Connecting to {}…", endpoint.cluster()))]);
            Some(Event::Unlocked(
                ticket,
                access
                    .prompting()
                    .prepare(*endpoint, shutdown)
                    .map(drop)
                    .map_err(|error| error.to_string()),
            ))
        }),
        TerminalEffect::Copy(text) => screen.copy(&text).map(|()| None),
        TerminalEffect::Edit(lens, row, earlier) => screen.lend(|| {
            shutdown.lend_terminal(|| Some(Event::Edited(external::edit(&lens, &row, earlier))))
        }),
        TerminalEffect::Page(text) => {
            let paged = screen.lend(|| shutdown.lend_terminal(|| external::page(&text)))?;
            Ok(paged.err().map(|error| Event::Done(Notice::failure(error))))
        }
    }
}

/// A look or a change that ended after the screen closed may still have something to say.
fn report_unseen(events: &Receiver<Event>) {
    for event in events.try_iter() {
        match event {
            Event::LookEnded(_, Ok(look)) => {
                tell(look.notices().iter().filter(|notice| notice.level > Level::Info))
            }
            Event::Changed(operation, Ok(report)) => tell(&report.notices(operation)),
            Event::Changed(_, Err(error)) => tell([&Notice::failure(error)]),
            _ => {}
        }
    }
}

fn tell<'a>(notices: impl IntoIterator<Item = &'a Notice>) {
    notices.into_iter().for_each(|notice| {
        _ = writeln!(
            io::stderr(),
            "qx: {}",
            display::line(&*display::without_typed_passwords(&notice.text))
        )
    });
}
