//! A program in a real pty, and the screen that its output makes.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

/// Reads only when asked, so that closing it really closes the pty.
pub struct Terminal {
    pty: Option<Pty>,
    child: Box<dyn Child + Send + Sync>,
    parser: vt100::Parser,
    /// Every byte that the program wrote.
    pub output: Vec<u8>,
}

struct Pty {
    master: Box<dyn MasterPty + Send>,
    file: File,
}

/// The emulator can't do without a second row and column.
fn cells(count: u16) -> std::num::NonZeroU16 {
    count.max(2).try_into().unwrap()
}

impl Terminal {
    pub fn run(command: &Command, (cols, rows): (u16, u16)) -> Self {
        let pair =
            native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env("TERM", "xterm-256color");
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => builder.env(key, value),
                None => builder.env_remove(key),
            }
        }
        let child = pair.slave.spawn_command(builder).unwrap();
        let master =
            filedescriptor::FileDescriptor::dup(&pair.master.as_raw_fd().unwrap()).unwrap();
        let pty = Pty { file: master.as_file().unwrap(), master: pair.master };
        Self {
            pty: Some(pty),
            child,
            parser: vt100::Parser::new(cells(rows), cells(cols), 0),
            output: Vec::new(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    /// A line for each row, whether or not the terminal thinks of it as wrapped.
    pub fn text(&self) -> String {
        self.screen().rows(0, self.screen().size().1.get()).collect::<Vec<_>>().join("\n")
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.pty.as_mut().unwrap().file.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Clicks on the first cell of `text`.
    #[track_caller]
    pub fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.see(text).text();
        let found = screen
            .lines()
            .enumerate()
            .find_map(|(row, line)| Some((row, line[..line.find(text)?].chars().count())));
        let (row, column) = found.unwrap();
        self.press(&format!("\x1b[<0;{0};{1}M\x1b[<0;{0};{1}m", column + 1, row + 1))
    }

    pub fn resize(&mut self, (cols, rows): (u16, u16)) {
        self.pty
            .as_ref()
            .unwrap()
            .master
            .resize(PtySize { rows, cols, ..PtySize::default() })
            .unwrap();
        self.parser.screen_mut().set_size(cells(rows), cells(cols));
    }

    #[track_caller]
    pub fn see(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("{text:?} is on screen"), |terminal| {
            terminal.text().contains(text)
        })
    }

    #[track_caller]
    pub fn see_no(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("{text:?} is gone"), |terminal| !terminal.text().contains(text))
    }

    #[track_caller]
    pub fn wait_until(
        &mut self,
        what: &str,
        mut holds: impl FnMut(&mut Self) -> bool,
    ) -> &mut Self {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !holds(self) {
            assert!(Instant::now() < deadline, "timed out waiting until {what}:\n{}", self.text());
            self.read(Duration::from_millis(10));
        }
        self
    }

    /// Takes in what the program writes within `patience`, and says whether there was any.
    pub fn read(&mut self, patience: Duration) -> bool {
        use filedescriptor::{AsRawFileDescriptor, POLLIN, poll, pollfd};
        let mut buffer = [0; 64 << 10];
        let len = self.pty.as_mut().and_then(|pty| {
            let mut wanted =
                [pollfd { fd: pty.file.as_raw_file_descriptor(), events: POLLIN, revents: 0 }];
            if poll(&mut wanted, Some(patience)).ok()? == 0 {
                Some(0)
            } else {
                pty.file.read(&mut buffer).ok()
            }
        });
        let Some(len) = len else {
            std::thread::sleep(patience);
            return false;
        };
        self.parser.process(&buffer[..len]);
        self.output.extend_from_slice(&buffer[..len]);
        len > 0
    }

    /// As when SSH drops.
    pub fn hang_up(&mut self) {
        self.pty = None;
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        self.wait_until("the program exits", |terminal| {
            terminal.child.try_wait().unwrap().is_some()
        });
        while self.read(Duration::from_millis(10)) {}
        self.child.wait().unwrap().exit_code()
    }

    /// Whether a shell could carry on here.
    pub fn is_restored(&self) -> bool {
        let screen = self.screen();
        let modes =
            format!("{:?}", self.pty.as_ref().unwrap().master.get_termios().unwrap().local_flags);
        let mouse_is_off = screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None;
        modes.contains("ICANON")
            && mouse_is_off
            && !screen.alternate_screen()
            && !screen.hide_cursor()
            && !screen.bracketed_paste()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.hang_up();
            _ = self.child.kill();
        }
    }
}
