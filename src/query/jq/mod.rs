//! jq expressions, by jaq, over the message document.

mod assignment;
mod fields;
mod guard;

use std::ops::Range;
use std::sync::Arc;

use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, ValT, Vars, native};
use jaq_json::Val;

pub use guard::{Halt, STACK_SIZE};

use super::{Context, SyntaxError, Value};
use crate::decode::{Inspected, document};
use crate::display;
use guard::{Guard, Guarded};

const LONGEST_EXPRESSION: usize = 8 << 10;
/// Replace natives that would show the environment, which may hold a password, or count on
/// without passing the guard.
const OVERRIDES: &str =
    "def env: {}; def range($from; $to; $by): unguarded_range($from; $to; $by) | .;";

#[derive(Clone)]
pub struct Jq {
    program: Arc<jaq_core::Filter<Guarded>>,
    /// The document's fields that it reads; `None` if it may read any.
    fields: Option<Vec<String>>,
    /// The same for the members of the body, which spares parsing the rest of it.
    body_members: Option<Vec<String>>,
    /// If it is plain that it gives the document, the body's members that it reads or changes.
    edited_members: Option<Vec<String>>,
    /// The span of an assignment operator that makes it unfit to be a condition.
    pub(super) misused_assignment: Option<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum JqError {
    /// On this message; the next may do better.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Halted(#[from] Halt),
}

impl Jq {
    pub fn compile(code: &str) -> Result<Self, SyntaxError> {
        if code.len() > LONGEST_EXPRESSION {
            return Err(SyntaxError::new(
                format!("longer than {LONGEST_EXPRESSION} bytes"),
                "",
                0..0,
            ));
        }
        // Parsing recurses, so it runs where the stack is known to be deep enough.
        let thread = std::thread::Builder::new().stack_size(16 * STACK_SIZE);
        let compiled = std::thread::scope(|scope| {
            thread.spawn_scoped(scope, || Self::compile_here(code)).ok()?.join().ok()
        });
        compiled.unwrap_or_else(|| Err(SyntaxError::new("can't be compiled", code, 0..0)))
    }

    fn compile_here(code: &str) -> Result<Self, SyntaxError> {
        let at = |place: &str, message: String| {
            let span = load::span(code, place);
            SyntaxError::new(message, code, if span.end <= code.len() { span } else { 0..0 })
        };
        let overrides = load::parse(OVERRIDES, |parser| parser.defs()).unwrap_or_default();
        let definitions = overrides
            .into_iter()
            .chain(jaq_core::defs())
            .chain(jaq_std::defs())
            .chain(jaq_json::defs());
        let natives = jaq_core::funs()
            .chain(jaq_std::funs())
            .chain(jaq_json::funs())
            .filter(|(name, ..)| *name != "env");
        let natives = natives.map(|(name, arguments, run): native::Fun<Guarded>| {
            (if name == "range" { "unguarded_range" } else { name }, arguments, run)
        });

        let arena = Arena::default();
        let modules =
            Loader::new(definitions).load(&arena, File { code, path: () }).map_err(|errors| {
                let first = errors.into_iter().find_map(|(_, error)| match error {
                    load::Error::Io(errors) => {
                        errors.first().map(|(place, why)| at(place, why.clone()))
                    }
                    load::Error::Lex(errors) => errors.first().map(|(expected, rest)| {
                        at(
                            &rest[..rest.ceil_char_boundary(1)],
                            format!("expected {}", expected.as_str()),
                        )
                    }),
                    load::Error::Parse(errors) => errors.first().map(|(expected, place)| {
                        at(place, format!("expected {}", expected.as_str()))
                    }),
                });
                first.unwrap_or_else(|| at(code, "not jq".into()))
            })?;
        let program =
            Compiler::default().with_funs(natives).compile(modules).map_err(|errors| {
                let first = errors.into_iter().flat_map(|(_, errors)| errors).next();
                first.map_or_else(
                    || at(code, "not jq".into()),
                    |(name, what)| at(name, format!("no such {}: {name}", what.as_str())),
                )
            })?;
        let read = fields::read_by(code);
        let body_members = read.as_deref().and_then(fields::body_members);
        Ok(Self {
            program: program.into(),
            fields: read.map(|read| read.into_iter().map(|(field, _)| field).collect()),
            body_members,
            misused_assignment: assignment::find_misused_assignment(code),
            edited_members: fields::edited_by(code).as_deref().and_then(fields::body_members),
        })
    }

    /// Whether any of its outputs is true in jq's sense, as `select` would have it.
    pub fn holds(
        &self,
        message: &Inspected<'_>,
        context: &mut Context<'_>,
    ) -> Result<bool, JqError> {
        self.run(message, self.body_members.as_deref(), context, |outputs| {
            for output in outputs {
                if output?.as_bool() {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// Its output; null if it has none, and an array if it has several.
    pub fn value(
        &self,
        message: &Inspected<'_>,
        context: &mut Context<'_>,
    ) -> Result<Value, JqError> {
        self.value_of(message, self.body_members.as_deref(), context)
    }

    /// As [`Self::value`], for an expression that should give the document. It is not on one line.
    pub fn edit(
        &self,
        message: &Inspected<'_>,
        context: &mut Context<'_>,
    ) -> Result<Value, JqError> {
        if let Some(names) =
            self.edited_members.as_deref().filter(|_| document::object_body(message).is_some())
        {
            let part = self.value_of(message, Some(names), context)?;
            if let Some(whole) = document::with_rest_of_body(&part.0, message, names) {
                return Ok(Value(whole));
            }
        }
        self.value(message, context)
    }

    fn value_of(
        &self,
        message: &Inspected<'_>,
        body_members: Option<&[String]>,
        context: &mut Context<'_>,
    ) -> Result<Value, JqError> {
        self.run(message, body_members, context, |outputs| {
            let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
            let value = if outputs.len() > 1 {
                outputs.into_iter().collect()
            } else {
                outputs.into_iter().next().unwrap_or_default()
            };
            let text = value.to_string();
            // jaq has values that JSON lacks, such as NaN and byte strings.
            Ok(if crate::decode::json::Json::check(&text).is_ok() {
                Value(text)
            } else {
                Value::of_text(Some(text))
            })
        })
    }

    fn run<T>(
        &self,
        message: &Inspected<'_>,
        body_members: Option<&[String]>,
        context: &mut Context<'_>,
        consume: impl FnOnce(&mut dyn Iterator<Item = Result<Val, JqError>>) -> Result<T, JqError>,
    ) -> Result<T, JqError> {
        let (scratch, cancel) = (&mut context.scratch, context.cancel);
        scratch.clear();
        document::write_part(scratch, message, body_members, |name| {
            self.fields.as_ref().is_none_or(|fields| fields.iter().any(|field| field == name))
        });
        let input = jaq_json::read::parse_single(scratch)
            .map_err(|error| JqError::Failed(error.to_string()))?;
        let guard = Guard::new(&self.program.lut, cancel, scratch.len());
        guard.catch(|| {
            let outputs = self.program.id.run((Ctx::<Guarded>::new(&guard, Vars::new([])), input));
            consume(&mut outputs.map(|output| {
                guard.step();
                output.map_err(|exception| {
                    let why = exception
                        .get_err()
                        .map_or("it called halt".into(), |error| error.to_string());
                    JqError::Failed(display::line_within(&why, 200))
                })
            }))
        })?
    }
}

/// How jq spells the step to an object's `key`: `.name`, or `["other text"]`.
pub fn path_step(key: &str) -> String {
    let is_name = key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name { format!(".{key}") } else { format!("[{}]", Value::of_text(Some(key)).0) }
}

#[cfg(test)]
mod tests {
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::decode::Lens;
    use crate::message::Message;

    fn value_with(code: &str, cancel: &CancellationToken) -> Result<String, JqError> {
        let message = Message::new(
            b"",
            b"key",
            b"\0\0",
            br#"{"id":12345678901234567890123,"p":1.50,"z":[1,2],"a b":3}"#,
        )
        .unwrap();
        let jq = Jq::compile(code).unwrap();
        let run = || {
            jq.value(&Lens::default().inspect(7, &message), &mut Context::new(cancel))
                .map(|value| value.0)
        };
        std::thread::scope(|scope| {
            std::thread::Builder::new()
                .stack_size(STACK_SIZE)
                .spawn_scoped(scope, run)
                .unwrap()
                .join()
                .unwrap()
        })
    }

    fn value(code: &str) -> Result<String, JqError> {
        value_with(code, &CancellationToken::new())
    }

    #[test]
    fn digits_survive_and_every_field_that_is_read_is_there() {
        for (code, expected) in [
            (".body.id", "12345678901234567890123"),
            (".body.p", "1.50"),
            (".body.p + (.body | length)", "5.5"),
            (".body.z[.body[\"a b\"] - 2]", "2"),
            (".body.z[]", "[1,2]"),
            (".body.z[.position - 6]", "2"),
            (".size as $s | .routing_key", "\"key\""),
            ("{position}", r#"{"position":7}"#),
            (r#""\(.routing_key)" + (.format | ascii_upcase)"#, "\"keyJSON\""),
            ("keys | length", "11"),
            ("empty", "null"),
            ("nan", "\"NaN\""),
            ("[range(3)]", "[0,1,2]"),
            (&format!(".body{}", path_step("a b")), "3"),
        ] {
            assert_eq!(value(code).as_deref(), Ok(expected), "{code}");
        }
    }

    #[test]
    fn an_expression_reaches_neither_the_environment_nor_the_process() {
        assert_eq!(value("env").as_deref(), Ok("{}"));
        assert!(matches!(value("halt"), Err(JqError::Failed(_))));
    }

    #[test]
    fn runaways_are_stopped() {
        for code in
            ["last(repeat(1))", "def f: 1 + f; f", "[range(1e18)]", "try last(repeat(1)) catch 0"]
        {
            assert_eq!(value(code), Err(Halt::Runaway.into()), "{code}");
        }
        let cancelled = CancellationToken::new();
        cancelled.cancel();
        assert_eq!(value_with("last(repeat(1))", &cancelled), Err(Halt::Cancelled.into()));
    }

    #[test]
    fn a_syntax_error_points_at_its_place() {
        let pointer = |code: &str| Jq::compile(code).err().unwrap().pointer()[1].clone();
        assert_eq!(pointer(".a | nope(1)"), "     ^^^^");
        assert_eq!(pointer(".a == "), "      ^");
        assert_eq!(pointer("\"注\" ¤"), "     ^");
        assert!(Jq::compile(&"[".repeat(LONGEST_EXPRESSION)).is_err());
    }
}
