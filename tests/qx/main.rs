//! The `qx` binary against real brokers and in a real pty. Run through `scripts/test`.

mod admin;
mod boards;
mod change_faults;
mod changes;
mod connecting;
mod doctor;
mod files;
mod finding;
mod interruptions;
mod looks;
mod messages;
mod modes;
mod producers;
mod quorum;
mod replays;
mod shell;
mod streams;
mod tap;
mod tui;
mod tui_boards;
mod tui_changes;
mod tui_finding;
mod undo;
mod user;
