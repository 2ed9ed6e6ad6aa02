//! Detects `=` typed for `==`. An assignment outputs the whole document, which jq counts as true,
//! so as a condition it would select every message.

use std::ops::Range;
use std::sync::LazyLock;

use jaq_core::load::parse::{BinaryOp, Term};
use regex::Regex;

/// Returns the span of an assignment operator, if `code` uses an assignment as a condition.
pub fn find_misused_assignment(code: &str) -> Option<Range<usize>> {
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:\\.|[^"\\])*"|[=!<>]=|((?://|[-+*/%|])?=)"#).expect("a valid pattern")
    });
    if !code.contains('=')
        || !has_misuse(&jaq_core::load::parse(code, |parser| parser.term())?, true)
    {
        return None;
    }
    let operator = TOKENS.captures_iter(code).find_map(|captures| captures.get(1));
    Some(operator.map_or(0..code.len(), |operator| operator.range()))
}

/// `is_condition` says whether the output of `term` is tested for truth.
fn has_misuse(term: &Term<&str>, is_condition: bool) -> bool {
    use BinaryOp::*;
    let check_nested = |term: &Term<&str>| has_misuse(term, is_condition);
    match term {
        Term::BinOp(_, Assign | Update | UpdateMath(_) | UpdateAlt, _) if is_condition => true,
        Term::BinOp(left, And | Or, right) => has_misuse(left, true) || has_misuse(right, true),
        // `.name |= ascii_downcase | .name == "x"` normalises its input, and is a real condition.
        Term::BinOp(left, Pipe(_), right) => {
            let is_transform = matches!(**left, Term::BinOp(_, Update, _))
                && !matches!(**right, Term::Call("not", _) | Term::Id);
            has_misuse(left, is_condition && !is_transform) || check_nested(right)
        }
        Term::BinOp(left, _, right) => check_nested(left) || check_nested(right),
        Term::Call("select" | "any" | "all", arguments) => {
            arguments.iter().any(|argument| has_misuse(argument, true))
        }
        Term::Call("with_entries" | "map_values" | "walk", arguments)
        | Term::Fold(_, _, _, arguments) => {
            arguments.iter().any(|argument| has_misuse(argument, false))
        }
        Term::Call(_, arguments) => arguments.iter().any(check_nested),
        Term::IfThenElse(branches, otherwise) => {
            branches.iter().any(|(test, then)| has_misuse(test, true) || check_nested(then))
                || otherwise.as_deref().is_some_and(check_nested)
        }
        Term::TryCatch(body, handler) => {
            check_nested(body) || handler.as_deref().is_some_and(check_nested)
        }
        Term::Def(definitions, body) => {
            definitions.iter().any(|definition| check_nested(&definition.body))
                || check_nested(body)
        }
        Term::Arr(Some(inner))
        | Term::Neg(inner)
        | Term::Label(_, inner)
        | Term::Path(inner, _) => check_nested(inner),
        _ => false,
    }
}

#[cfg(test)]
#[test]
fn assignments_are_found_only_where_they_act_as_conditions() {
    for (code, expected) in [
        (".a = 1", Some("=")),
        (r#".a == "x=y" and .b += 1"#, Some("+=")),
        (".a |= 1", Some("|=")),
        ("(.a //= 1) or .b", Some("//=")),
        (".body | .a = 1", Some("=")),
        (".a = 1 | not", Some("=")),
        ("(.a = 1)?", Some("=")),
        (".items[] | select(.a = 1) | .b > 2", Some("=")),
        (".items | map(.a = 1) | any", Some("=")),
        ("any(.items[]; .a = 1)", Some("=")),
        ("if .a = 1 then true else false end", Some("=")),
        ("def f: .a = 1; f", Some("=")),
        (r#".a == "b = c" and .d >= 1 and .e != 2"#, None),
        (".headers | with_entries(.key |= ascii_downcase) | .tenant == 1", None),
        (r#".name |= ascii_downcase | .name == "x""#, None),
        ("reduce .items[] as $item ({}; .[$item] += 1) | length > 1", None),
    ] {
        assert_eq!(find_misused_assignment(code).map(|span| &code[span]), expected, "{code}");
    }
}
