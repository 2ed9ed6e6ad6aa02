//! Which messages the user wants.

use regex::bytes::{Regex, RegexBuilder};

use super::{Context, Jq, JqError, SyntaxError};
use crate::decode::{Inspected, json};

const AND: &str = " && ";
const ASSIGNMENT_ERROR: &str = "an assignment is true for every message; use == to compare";

#[derive(Clone)]
pub enum Test {
    Text { needle: String, regex: Regex },
    Regex(Regex),
    Where { code: String, jq: Jq },
}

/// Selects the messages that pass every test; with none, all of them.
#[derive(Clone, Default)]
pub struct Filter(pub Vec<Test>);

pub(super) fn regex(pattern: &str, ignore_case: bool) -> Result<Regex, SyntaxError> {
    RegexBuilder::new(pattern).case_insensitive(ignore_case).multi_line(true).build().map_err(
        |error| {
            let (message, span) =
                match regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern) {
                    Err(regex_syntax::Error::Parse(error)) => {
                        (error.kind().to_string(), *error.span())
                    }
                    Err(regex_syntax::Error::Translate(error)) => {
                        (error.kind().to_string(), *error.span())
                    }
                    _ => return SyntaxError::new(error.to_string(), pattern, 0..0),
                };
            SyntaxError::new(message, pattern, span.start.offset..span.end.offset)
        },
    )
}

impl Test {
    /// Ignores case unless `needle` has a capital.
    pub fn text(needle: &str) -> Result<Self, SyntaxError> {
        let regex = regex(&regex::escape(needle), !needle.contains(char::is_uppercase))?;
        Ok(Self::Text { needle: needle.into(), regex })
    }

    pub fn regex(pattern: &str) -> Result<Self, SyntaxError> {
        regex(pattern, false).map(Self::Regex)
    }

    pub fn jq(code: &str) -> Result<Self, SyntaxError> {
        let jq = Jq::compile(code)?;
        match jq.misused_assignment.clone() {
            Some(span) => Err(SyntaxError::new(ASSIGNMENT_ERROR, code, span)),
            None => Ok(Self::Where { code: code.into(), jq }),
        }
    }

    /// As it would be typed into the TUI.
    fn typed(&self) -> String {
        match self {
            Self::Text { needle, .. } if needle.starts_with(['.', '~', '\\']) => {
                format!("\\{needle}")
            }
            Self::Text { needle, .. } => needle.clone(),
            Self::Regex(regex) => format!("~{regex}"),
            Self::Where { code, .. } if code.starts_with('.') => code.clone(),
            Self::Where { code, .. } => format!(". | {code}"),
        }
    }

    fn pattern(&self) -> Option<&Regex> {
        match self {
            Self::Text { regex, .. } | Self::Regex(regex) => Some(regex),
            Self::Where { .. } => None,
        }
    }
}

impl Filter {
    /// As typed in the TUI: jq after a `.`, a regex after a `~`, and otherwise, or after a `\`, text.
    /// Several are joined by ` && `.
    pub fn parse(typed: &str) -> Result<Self, SyntaxError> {
        let parts = typed.split(AND).map(Self::parse_one).collect::<Result<Vec<_>, _>>();
        // The separator can also be part of an expression.
        parts.map(|parts| Self(parts.into_iter().flat_map(|part| part.0).collect())).or_else(
            |error| match typed.find(&error.text) {
                Some(start) if error.message == ASSIGNMENT_ERROR => {
                    let span = start + error.span.start..start + error.span.end;
                    Err(SyntaxError::new(error.message, typed, span))
                }
                _ => Self::parse_one(typed),
            },
        )
    }

    fn parse_one(typed: &str) -> Result<Self, SyntaxError> {
        let test = match typed.split_at(typed.ceil_char_boundary(1)) {
            ("" | "~" | "\\", "") => return Ok(Self::default()),
            (".", _) => Test::jq(typed),
            ("~", pattern) => Test::regex(pattern),
            ("\\", needle) => Test::text(needle),
            _ => Test::text(typed),
        };
        Ok(Self(vec![test.map_err(|error| error.within(typed))?]))
    }

    pub fn typed(&self) -> String {
        self.0.iter().map(Test::typed).collect::<Vec<_>>().join(AND)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What to highlight.
    pub fn pattern(&self) -> Option<&Regex> {
        self.0.iter().find_map(Test::pattern)
    }

    /// Whether it can only match messages that `wider` matches, as when one more letter is typed.
    pub fn narrows(&self, wider: &Self) -> bool {
        match (self.0.as_slice(), wider.0.as_slice()) {
            ([Test::Text { needle, .. }], [Test::Text { needle: shorter, .. }]) => {
                needle.contains(shorter.as_str())
            }
            _ => wider.is_empty() || self == wider,
        }
    }

    pub(super) fn matches(
        &self,
        message: &Inspected<'_>,
        context: &mut Context<'_>,
    ) -> Result<bool, JqError> {
        for test in &self.0 {
            let passes = match test {
                Test::Text { regex, .. } | Test::Regex(regex) => {
                    message.any_text(&mut context.scratch, |text| regex.is_match(text))
                }
                Test::Where { jq, .. } => jq.holds(message, context)?,
            };
            if !passes {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Selects the messages with this one's `correlation_id` or trace id, if it has either.
    pub fn related_to(message: &Inspected<'_>) -> Option<Self> {
        let correlation = message.properties.correlation_id.filter(|id| !id.is_empty()).map(|id| {
            let mut literal = Vec::new();
            json::write_text(&mut literal, id);
            format!(".properties.correlation_id == {}", String::from_utf8_lossy(&literal))
        });
        let trace =
            message.trace_id().map(|id| format!(r#".headers | tojson | contains("-{id}-")"#));
        let code = match (correlation, trace) {
            (Some(correlation), Some(trace)) => format!("{correlation} or ({trace})"),
            (correlation, trace) => correlation.or(trace)?,
        };
        Self::parse(&code).ok()
    }
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(Test::typed).eq(other.0.iter().map(Test::typed))
    }
}

impl std::fmt::Debug for Filter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.typed().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::decode::Lens;
    use crate::message::{Field, Message, Properties, TableBuilder};

    fn matches(typed: &str, body: &str) -> bool {
        let mut headers = TableBuilder::default();
        headers.push(b"tenant", Field::String(b"north")).push(b"attempt", Field::I32(4711));
        let properties = Properties {
            headers: Some(headers.table()),
            message_id: Some(b"m-1"),
            ..Properties::default()
        };
        let message =
            Message::new(b"shop", b"order.paid", &properties.encode(), body.as_bytes()).unwrap();
        let filter = Filter::parse(typed).unwrap();
        filter
            .matches(&Lens::default().inspect(1, &message), &mut Context::new(&Default::default()))
            .unwrap()
    }

    #[test]
    fn text_is_found_wherever_a_reader_would_see_it() {
        let body = r#"{"name":"Caf\u00e9 Ünö","url":"a\/b"}"#;
        for typed in [
            "café",
            "Café",
            "ünö",
            "a/b",
            "north",
            "tenant",
            "4711",
            "m-1",
            "\\.paid",
            "~^m-\\d$",
            ".body.url == \"a/b\"",
        ] {
            assert!(matches(typed, body), "{typed}");
        }
        for typed in ["CAFÉ", "message_id", "n.rth", "~caf", ".body.missing"] {
            assert!(!matches(typed, body), "{typed}");
        }
        assert!(matches("r&d", "<a>R&amp;D</a>"));
    }

    #[test]
    fn a_bad_regex_points_at_its_place() {
        assert_eq!(Filter::parse("~ab(c").unwrap_err().pointer(), ["~ab(c", "   ^"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn typing_on_only_narrows(start in "[aAbé]{1,3}", more in "[aAbé]{1,2}", body in "[aAbBéÉ]{0,12}") {
            let longer = format!("{start}{more}");
            prop_assert!(Filter::parse(&longer).unwrap().narrows(&Filter::parse(&start).unwrap()));
            prop_assert!(!matches(&longer, &body) || matches(&start, &body));
        }

        #[test]
        fn a_filter_reads_back_as_it_is_shown(needle in "[.~\\\\a]{1,4}") {
            let filter = Filter(vec![Test::text(&needle).unwrap()]);
            prop_assert_eq!(Filter::parse(&filter.typed()), Ok(filter));
        }
    }
}
