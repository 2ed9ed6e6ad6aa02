//! Hides what differs between two reports of the same error.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
    let word = format!(r"(?:{uuid}|[0-9A-Za-z_]*(?:[0-9]|[a-fA-F]{{8}})[0-9A-Za-z_]*)");
    let calendar =
        "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec),? +";
    let pattern = format!(
        r"(?:(?-u:\b){calendar})*{word}(?:(?:[-:./,+]+| +\+?)(?:{calendar})*{word})*(?: [AP]M(?-u:\b))?"
    );
    Regex::new(&pattern).expect("a valid pattern")
});

/// Each run of numbers, ids and times becomes one `#`. The same mark serves for all, since a
/// random id is now and then all digits.
pub fn mask(error: &str) -> Cow<'_, str> {
    let is_class = |word: &str| {
        word.starts_with(char::is_uppercase)
            && (word.ends_with("Exception") || word.ends_with("Error"))
    };
    VARYING.replace_all(
        error,
        |found: &Captures<'_>| if is_class(&found[0]) { found[0].to_owned() } else { "#".into() },
    )
}

#[cfg(test)]
#[test]
fn numbers_ids_and_times_are_masked() {
    for (error, masked) in [
        ("order 48213: no answer in 3000ms", "order #: no answer in #"),
        ("cart abcdefab-abcd-4bcd-abcd-abcdefabcdef of c-03059", "cart # of c-#"),
        ("pay_deadbeef, 12345678 and 9f8e7d6c", "#, # and #"),
        ("at 2027-01-02T14:30:00.123+01:00 by 10.0.0.1:5672", "at # by #"),
        ("since Sat, 02 Jan 2027 2:30:00 PM; owes 1,250.50", "since #; owes #"),
        ("S3Exception: May not be null", "S3Exception: May not be null"),
    ] {
        assert_eq!(mask(error), masked);
    }
}
