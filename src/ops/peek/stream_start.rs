use std::fmt;
use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, ZonedDateTime};

/// Where to start reading a stream. Other queues are always read from their head.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StreamStart {
    #[default]
    First,
    /// So as to end with the newest message.
    Last,
    Offset(u64),
    Time(Timestamp),
}

impl StreamStart {
    fn parse(text: &str, now: &ZonedDateTime) -> Option<Self> {
        let text = text.trim();
        let local = |time: DateTime| {
            Some(time.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp())
        };
        let ago = |span: Span| Some(now.checked_sub(span.abs()).ok()?.timestamp());
        match text.to_lowercase().as_str() {
            "first" => Some(Self::First),
            "last" => Some(Self::Last),
            digits if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                digits.parse().ok().map(Self::Offset)
            }
            _ => (text.parse().ok())
                .or_else(|| local(text.parse().ok()?))
                .or_else(|| local(now.date().to_datetime(text.parse::<Time>().ok()?)))
                .or_else(|| ago(text.parse().ok()?))
                .map(Self::Time),
        }
    }
}

impl FromStr for StreamStart {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text, &ZonedDateTime::now())
            .ok_or("expected first, last, an offset, a time (14:30 or 2027-01-02T14:30:00Z) or an age (15m)")
    }
}

impl fmt::Display for StreamStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::First => f.write_str("first"),
            Self::Last => f.write_str("last"),
            Self::Offset(offset) => write!(f, "offset {offset}"),
            Self::Time(time) => {
                f.write_str(&crate::display::short_time(*time, &ZonedDateTime::now()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    #[test]
    fn starts_are_read_as_people_type_them() {
        let at = |time: &str| time.parse::<Timestamp>().unwrap();
        let now = at("2027-01-02T12:00:00Z").to_zoned_datetime(TimeZone::fixed(offset(2)));
        let start = |text| StreamStart::parse(text, &now);
        assert_eq!(start("LAST"), Some(StreamStart::Last));
        assert_eq!(start("1430"), Some(StreamStart::Offset(1430)));
        for text in ["2027-01-02T11:30:00Z", "2027-01-02 13:30", "13:30", "30m", "30 min ago"] {
            assert_eq!(start(text), Some(StreamStart::Time(at("2027-01-02T11:30:00Z"))), "{text}");
        }
        assert_eq!(["", "01/02/2027", "soon"].map(start), [None; 3]);
    }
}
