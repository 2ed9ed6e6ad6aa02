//! Finds passwords in text that quotes a URL or a connection string, well-formed or not. Where the
//! end of a password is ambiguous, the longer reading wins.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// `password=` and its variants. Group 1 is set in a URL's query; group 2 is the rest of the line.
static KEY_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r#"(?i)(?:([?&])password=|(?:password|passwd|pwd)=|(?:^|[;,'"\s])(?:password|passwd|pwd|pass)\s*=|"password"\s*:)(.*)"#,
    )
});

/// Whether `text` has a `password=` pair outside a URL's query.
pub fn is_connection_string(text: &str) -> bool {
    KEY_VALUE.captures_iter(text).any(|captures| captures.get(1).is_none())
}

/// Returns the byte ranges of the passwords in URLs and connection strings. They may overlap.
pub fn find_passwords(text: &str) -> Vec<Range<usize>> {
    static USER: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"://[^:/\s\[]*:"));
    static PORT: LazyLock<Regex> =
        LazyLock::new(|| compile_pattern(r#"^\d{1,5}(?:[/,?#]\S*|['"`).:;]*)(?:\s|$)"#));
    let mut ranges = Vec::new();
    if !text.contains([':', '=']) {
        return ranges;
    }
    for user in USER.find_iter(text) {
        let rest = text[user.end()..].lines().next().unwrap_or_default();
        if PORT.find(rest).is_none_or(|port| port.as_str().contains('@')) {
            ranges.push(user.end()..user.end() + rest.rfind('@').unwrap_or(rest.len()));
        }
    }
    let mut start = 0;
    while let Some(captures) = KEY_VALUE.captures_at(text, start)
        && let Some(value) = captures.get(2)
    {
        let query_value_len = captures.get(1).and_then(|_| value.as_str().find('&'));
        start = value.start() + query_value_len.unwrap_or(value.len());
        // `password == "x"` is a jq comparison.
        if value.as_str().starts_with("= ") {
            start = value.start();
        } else {
            ranges.push(value.start()..start);
        }
    }
    ranges
}

/// Replaces the password of any URL or connection string with `***`.
pub fn without_passwords(text: &str) -> Cow<'_, str> {
    redact_ranges(text, find_passwords(text))
}

/// For text that may quote user input, where `user:password@host` needs no scheme.
pub fn without_typed_passwords(text: &str) -> Cow<'_, str> {
    static LOGIN: LazyLock<Regex> =
        LazyLock::new(|| compile_pattern(r"\w:((?:[^\s/]|/[^\s/])\S*)@"));
    let mut ranges = find_passwords(text);
    if text.contains('@') {
        ranges.extend(LOGIN.captures_iter(text).filter_map(|login| Some(login.get(1)?.range())));
    }
    redact_ranges(text, ranges)
}

fn redact_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> Cow<'_, str> {
    if ranges.is_empty() {
        return text.into();
    }
    ranges.sort_by_key(|range| range.start);
    let (mut redacted, mut end) = (String::new(), 0);
    for range in ranges {
        if range.start > end {
            redacted.extend([&text[end..range.start], "***"]);
        }
        end = end.max(range.end);
    }
    (redacted + &text[end..]).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::{Endpoint, Profile};

    #[test]
    fn only_passwords_are_redacted() {
        for (text, expected) in [
            ("bad 'amqp://me:p@s/s@host/v'", "bad 'amqp://me:***@host/v'"),
            ("amqp://host?password=p&heartbeat=5", "amqp://host?password=***&heartbeat=5"),
            ("host=x;username=u;Password=p;q", "host=x;username=u;Password=***"),
            ("no queue 'me:pw@host'", "no queue 'me:***@host'"),
        ] {
            assert_eq!(without_typed_passwords(text), expected);
        }
        for text in [
            "the API at http://host:15672/ refused guest@host:5672",
            "amqp://me@[::1]:5672, amqps://me@host:5671.",
            r#"{"email":"a@example.com"} .password == "x""#,
        ] {
            assert_eq!(without_typed_passwords(text), text);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// No template has a `Z` or a `z`, so either one in the output is part of the password.
        #[test]
        fn no_part_of_a_password_is_shown(
            template in prop::sample::select(vec![
                "amqp://me:{}@host/v", "amqps://me:{}@ho st:99999", "ampq://me:{}@host",
                "http://me@corp:{}@[::1", "amqp://:{}@host", "host=x;username=u;password={}",
                "Host=x;PASSWORD={};Port=1", "host=x; Pwd = {}", "amqp://host/v;passWord={}",
            ]),
            password in "[0-9]{0,2}Z[ -~é]{0,8}Z",
        ) {
            let input = template.replace("{}", &password);
            let parsed = Endpoint::parse(&input).map_or_else(
                |error| error.to_string(),
                |endpoint| format!("{endpoint} {}", endpoint.vhost),
            );
            let profile = Profile { url: input.clone(), ..Profile::default() };
            let quoted = format!("there is no queue '{input}' in vhost '/'");
            for shown in [&*without_passwords(&quoted), &parsed, &profile.without_passwords().url] {
                prop_assert!(!shown.contains(['Z', 'z']), "{input} is shown as {shown}");
            }
        }
    }
}
