//! How text, numbers and times are shown to people, in both faces. No I/O.

mod diff;
mod passwords;
mod quantity;
mod text;
mod time;

pub use diff::diff;
pub use passwords::{
    find_passwords, is_connection_string, without_passwords, without_typed_passwords,
};
pub use quantity::{count, count_or_unknown, counted, percent, rate, size};
pub use text::{escape_into, fit, is_unsafe, line, line_within, width};
pub use time::{ago, date_time, moment, short_time, span};
