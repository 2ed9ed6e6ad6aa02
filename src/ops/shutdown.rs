//! The ways the outside asks qx to stop or pause. Each first lets it give messages back.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// How long a write to a stalled pipe or a dead terminal may keep qx alive, once nothing is held.
const LAST_WORDS: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Shutdown(Arc<State>);

#[derive(Debug, Default)]
struct State {
    stopping: CancellationToken,
    exit_code: OnceLock<u8>,
    holds: Mutex<usize>,
    released: Condvar,
    child_has_terminal: AtomicBool,
    #[cfg(unix)]
    modes_before_prompt: Mutex<Option<rustix::termios::Termios>>,
}

/// While one exists, qx neither exits nor pauses.
pub struct Postponed(Shutdown);

impl Shutdown {
    /// Takes the signals over, on a thread that nothing else can block.
    #[cfg(unix)]
    pub fn watch_signals(&self) -> io::Result<()> {
        use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

        let mut signals =
            signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP])?;
        let this = self.clone();
        std::thread::spawn(move || {
            for signal in &mut signals {
                let this = this.clone();
                match signal {
                    SIGINT | SIGQUIT if this.0.child_has_terminal.load(Ordering::Relaxed) => {}
                    SIGTSTP => _ = std::thread::spawn(move || this.suspend()),
                    _ => this.begin(128 + signal as u8),
                }
            }
        });
        Ok(())
    }

    #[cfg(not(unix))]
    pub fn watch_signals(&self) -> io::Result<()> {
        let (runtime, this) =
            (tokio::runtime::Builder::new_current_thread().enable_all().build()?, self.clone());
        std::thread::spawn(move || {
            runtime.block_on(tokio::signal::ctrl_c()).map(|()| this.begin(130))
        });
        Ok(())
    }

    /// Cancels all work, and sees to it that qx exits soon after the messages are back.
    pub fn begin(&self, exit_code: u8) {
        if self.0.exit_code.set(exit_code).is_err() {
            return;
        }
        self.0.stopping.cancel();
        let this = self.clone();
        std::thread::spawn(move || {
            drop(this.nothing_held());
            std::thread::sleep(LAST_WORDS);
            let _nothing_held = this.nothing_held();
            this.abandon_prompt();
            std::process::exit(exit_code.into());
        });
    }

    /// Stops the process as Ctrl-Z does, once nothing is held. Returns when it is continued.
    pub fn suspend(&self) {
        let _nothing_held = self.nothing_held();
        #[cfg(unix)]
        let _ = signal_hook::low_level::raise(signal_hook::consts::SIGSTOP);
    }

    /// Ctrl-C in an editor or a pager is meant for it alone.
    pub fn lend_terminal<T>(&self, child: impl FnOnce() -> T) -> T {
        self.0.child_has_terminal.store(true, Ordering::Relaxed);
        let result = child();
        self.0.child_has_terminal.store(false, Ordering::Relaxed);
        result
    }

    /// A password prompt turns echo off, and a signal can end qx before it is turned on again.
    pub fn while_prompting<T>(&self, prompt: impl FnOnce() -> T) -> T {
        #[cfg(unix)]
        self.swap_modes_before_prompt(rustix::termios::tcgetattr(io::stderr()).ok());
        let answer = prompt();
        #[cfg(unix)]
        self.swap_modes_before_prompt(None);
        answer
    }

    /// On the way out, undoes what an unanswered prompt did to the terminal.
    pub fn abandon_prompt(&self) {
        #[cfg(unix)]
        if let Some(modes) = self.swap_modes_before_prompt(None) {
            _ = rustix::termios::tcsetattr(
                io::stderr(),
                rustix::termios::OptionalActions::Now,
                &modes,
            );
        }
    }

    #[cfg(unix)]
    fn swap_modes_before_prompt(
        &self,
        modes: Option<rustix::termios::Termios>,
    ) -> Option<rustix::termios::Termios> {
        let mut kept = self.0.modes_before_prompt.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut kept, modes)
    }

    pub fn stopping(&self) -> &CancellationToken {
        &self.0.stopping
    }

    /// The code that shells expect, if a signal came.
    pub fn exit_code(&self) -> Option<u8> {
        self.0.exit_code.get().copied()
    }

    pub(super) fn postpone(&self) -> Postponed {
        *self.holds() += 1;
        Postponed(self.clone())
    }

    fn holds(&self) -> MutexGuard<'_, usize> {
        self.0.holds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn nothing_held(&self) -> MutexGuard<'_, usize> {
        self.0
            .released
            .wait_while(self.holds(), |holds| *holds > 0)
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        *self.0.holds() -= 1;
        self.0.0.released.notify_all();
    }
}
