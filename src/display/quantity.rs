const UNKNOWN: &str = "?";

/// `20000` as `20,000`.
pub fn count(value: u64) -> String {
    let digits = value.to_string();
    let mut out = String::with_capacity(digits.len() + 6);
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

pub fn count_or_unknown(value: Option<u64>) -> String {
    value.map_or_else(|| UNKNOWN.into(), count)
}

/// `1 message`, `2 messages`.
pub fn counted(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

pub fn rate(per_second: Option<f64>) -> String {
    match per_second {
        None => UNKNOWN.into(),
        Some(rate) if rate >= 100.0 => count(rate.round() as u64),
        Some(rate) => format!("{rate:.1}"),
    }
}

/// Never 0% of something, nor 100% of less than all.
pub fn percent(part: u64, whole: u64) -> String {
    match (part * 200 + whole) / (2 * whole).max(1) {
        0 if part > 0 => "<1%".into(),
        100 if part < whole => ">99%".into(),
        rounded => format!("{rounded}%"),
    }
}

pub fn size(bytes: u64) -> String {
    let (unit, name) = match bytes {
        0..1024 => return format!("{bytes} B"),
        1024..0x10_0000 => (1 << 10, "KiB"),
        0x10_0000..0x4000_0000 => (1 << 20, "MiB"),
        _ => (1 << 30, "GiB"),
    };
    let value = bytes as f64 / f64::from(unit);
    format!("{value:.*} {name}", usize::from(value < 9.95))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_naturally() {
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(
            [1, 125, 999, 1000].map(|part| percent(part, 1000)),
            ["<1%", "13%", ">99%", "100%"]
        );
        assert_eq!([173, 1536, 16 << 20].map(size), ["173 B", "1.5 KiB", "16 MiB"]);
        assert_eq!([None, Some(0.0), Some(1234.5)].map(rate), ["?", "0.0", "1,235"]);
    }
}
