//! Finds which of the document's fields an expression reads, so that the rest needn't be decoded.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::path::Part;

/// A field of the document and, if only one is read, its member.
pub type Read = (String, Option<String>);

/// `None` unless it is plain that the expression reads only these.
pub fn read_by(code: &str) -> Option<Vec<Read>> {
    found_by(collect, code)
}

/// `None` unless it is plain that it gives the document, and reads and changes only these.
pub fn edited_by(code: &str) -> Option<Vec<Read>> {
    found_by(collect_edits, code)
}

/// `None` if they include the body as a whole.
pub fn body_members(fields: &[Read]) -> Option<Vec<String>> {
    fields.iter().filter(|(field, _)| field == "body").map(|(_, member)| member.clone()).collect()
}

fn found_by(find: fn(&Term<&str>, &mut Vec<Read>) -> Option<()>, code: &str) -> Option<Vec<Read>> {
    let mut fields = Vec::new();
    find(&jaq_core::load::parse(code, |parser| parser.term())?, &mut fields)?;
    Some(fields)
}

fn collect_edits(term: &Term<&str>, fields: &mut Vec<Read>) -> Option<()> {
    let (place, value) = match term {
        Term::BinOp(first, BinaryOp::Pipe(None), second) => {
            return collect_edits(first, fields).and_then(|()| collect_edits(second, fields));
        }
        Term::BinOp(
            place,
            BinaryOp::Assign | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt,
            value,
        ) => (&**place, Some(value)),
        Term::BinOp(place, BinaryOp::Update, _) => (&**place, None),
        Term::Call("del", places) => (places.first()?, None),
        _ => return None,
    };
    matches!(place, Term::Path(start, _) if matches!(**start, Term::Id)).then_some(())?;
    value
        .into_iter()
        .try_for_each(|value| collect(value, fields))
        .and_then(|()| collect(place, fields))
}

/// `term`'s input is the document.
fn collect(term: &Term<&str>, fields: &mut Vec<Read>) -> Option<()> {
    match term {
        Term::Num(_) | Term::Arr(None) => Some(()),
        Term::Call("true" | "false" | "null", arguments) if arguments.is_empty() => Some(()),
        Term::Str(None, parts) => parts.iter().try_for_each(|part| match part {
            StrPart::Term(inner) => collect(inner, fields),
            _ => Some(()),
        }),
        Term::Arr(Some(inner))
        | Term::Neg(inner)
        | Term::TryCatch(inner, _)
        | Term::BinOp(inner, BinaryOp::Pipe(None), _) => collect(inner, fields),
        Term::BinOp(
            left,
            BinaryOp::Comma
            | BinaryOp::Alt
            | BinaryOp::Or
            | BinaryOp::And
            | BinaryOp::Math(_)
            | BinaryOp::Cmp(_),
            right,
        ) => collect(left, fields).and_then(|()| collect(right, fields)),
        Term::Path(start, path) => {
            match &**start {
                Term::Id => fields.push((
                    name(&path.0.first()?.0)?,
                    path.0.get(1).and_then(|(part, _)| name(part)),
                )),
                _ => collect(start, fields)?,
            }
            // What stands in brackets sees the document too.
            path.0.iter().try_for_each(|(part, _)| match part {
                Part::Index(index) => collect(index, fields),
                Part::Range(from, to) => {
                    from.iter().chain(to).try_for_each(|bound| collect(bound, fields))
                }
            })
        }
        _ => None,
    }
}

fn name(part: &Part<Term<&str>>) -> Option<String> {
    let Part::Index(Term::Str(None, parts)) = part else { return None };
    if let [StrPart::Str(name)] = parts.as_slice() { Some((*name).into()) } else { None }
}

#[cfg(test)]
#[test]
fn plain_expressions_name_their_fields() {
    assert_eq!(
        read_by(r#".headers["a"] == 1 or (.size | . > 2)"#).unwrap(),
        [("headers".into(), Some("a".into())), ("size".into(), None)]
    );
    assert_eq!([".", ".[]", "tojson", ".size as $s | ."].map(read_by), [const { None }; 4]);
}
