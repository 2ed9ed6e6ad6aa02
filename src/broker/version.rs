/// A RabbitMQ release series, which is what queue behaviour depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl Version {
    /// The newest series whose queue rules qx implements.
    pub const NEWEST_KNOWN: Self = Self(4, 4);

    /// Finds the series in `4.2.5`, `4.3.0-rc.1` or `tanzu+rabbitmq.v4.1.2`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
        Some(Self(numbers.next()?, numbers.next()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_compare_by_number() {
        assert!(Version::parse("3.10.8") > Version::parse("3.9.1"));
        assert_eq!(Version::parse("tanzu+rabbitmq.v4.3.0-rc.1"), Some(Version(4, 3)));
        assert_eq!(Version::parse("dev"), None);
    }
}
