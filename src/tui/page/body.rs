//! The Body tab.

use super::{Builder, Page};
use crate::decode::json::{Json, Token, string_value};
use crate::decode::xml::Element;
use crate::decode::{Content, Inspected};
use crate::query::path_step;
use crate::tui::theme::Ink;

const ROOT: &str = ".body";

pub fn page(message: &Inspected<'_>) -> Page {
    let body = message.body();
    let page = match &body.content {
        Content::Json(value) => Page::text(|out| json(out, value)),
        Content::Xml(_, root) => {
            Page::text(|out| xml(out, root, 0, &format!("{ROOT}{}", path_step(&root.name))))
        }
        Content::Binary(bytes) => Page::hex(bytes),
        Content::Text(text) => Page::text(|out| {
            out.new_value(0, ROOT);
            match &**text {
                "" => out.push("(empty body)", Ink::Muted),
                text => out.push_lines(text, 0, Ink::Plain),
            }
        }),
    };
    Page { label: body.chain().into(), problem: body.problem.clone(), ..page }
}

/// Indents and inks the tokens, and changes none of them.
fn json(out: &mut Builder, value: &Json<'_>) {
    // For each open array, its next item's index; `None` for an object.
    let mut open: Vec<Option<usize>> = Vec::new();
    let mut tokens = value.tokens().peekable();
    out.new_value(0, ROOT);
    while let Some((token, text)) = tokens.next() {
        let (next, next_text) = tokens.peek().copied().unzip();
        let ink = match token {
            Token::String if next == Some(Token::Colon) => Ink::Key,
            Token::String => Ink::String,
            Token::Number => Ink::Number,
            Token::Literal => Ink::Literal,
            _ => Ink::Plain,
        };
        out.push(text, ink);
        match (token, next) {
            (Token::Open, Some(Token::Close)) => {}
            (Token::Open | Token::Comma, _) => {
                open.extend((token == Token::Open).then_some((text == "[").then_some(0)));
                let step = match open.last_mut() {
                    Some(Some(index)) => format!("[{}]", std::mem::replace(index, *index + 1)),
                    _ => path_step(&next_text.and_then(string_value).unwrap_or_default()),
                };
                out.new_value(open.len(), &step);
            }
            (_, Some(Token::Close)) => {
                open.pop();
                out.new_closing_line(open.len());
            }
            (Token::Colon, _) => out.push(" ", ink),
            _ => {}
        }
    }
}

fn xml(out: &mut Builder, element: &Element, depth: usize, step: &str) {
    out.new_value(depth, step);
    out.push(format!("<{}", element.name), Ink::Key);
    for (name, value) in &element.attributes {
        out.push(format!(" {name}="), Ink::Literal);
        out.push(format!("\"{value}\""), Ink::String);
    }
    if element.text.is_empty() && element.children.is_empty() {
        return out.push("/>", Ink::Key);
    }
    out.push(">", Ink::Key);
    out.push_lines(&element.text, depth + 1, Ink::Plain);
    let mut namesakes = std::collections::HashMap::<_, (usize, usize)>::new();
    element.children.iter().for_each(|child| namesakes.entry(&child.name).or_default().1 += 1);
    for child in &element.children {
        let (seen, count) = namesakes.entry(&child.name).or_default();
        let index = if *count > 1 { format!("[{seen}]") } else { String::new() };
        *seen += 1;
        xml(out, child, depth + 1, &(path_step(&child.name) + &index));
    }
    if !element.children.is_empty() {
        out.new_closing_line(depth);
    }
    out.push(format!("</{}>", element.name), Ink::Key);
}
