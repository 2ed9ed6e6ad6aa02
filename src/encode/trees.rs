//! Applies an edit, made in JSON, to a document in its own format. What the edit left alone keeps
//! its type and its digits.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use super::{is_same, written};
use crate::decode::json::{Token, Tokens, members, write_list, write_string};

pub(super) type Child<T> = (Option<T>, T);

pub trait Tree: Sized {
    fn of_json(json: &str) -> serde_json::Result<Self>;
    /// Keys and values, in the order of its JSON, if it is a map or an array.
    fn take_children(&mut self) -> Option<Vec<Child<Self>>>;
    fn put_children(&mut self, children: Vec<Child<Self>>);
    /// `json` as the type that this has, if that isn't the type it would get anyway.
    fn retyped(&self, json: &str) -> Option<Self>;
}

/// A new member's key and value, and the index of the old one that it continues.
type Pair<'a> = (Option<Cow<'a, str>>, &'a str, Option<usize>);

/// For each new item of a list, the old one that it continues: its like, wherever that was, or else
/// the one in its place, if the list is as long as it was.
pub(super) fn continuations(old: &[&str], new: &[&str]) -> Vec<Option<usize>> {
    let is_unmoved = |index: usize| {
        old.get(index).zip(new.get(index)).is_some_and(|(old, new)| is_same(old, new))
    };
    let compact = |json: &str| json.split_ascii_whitespace().collect::<String>();
    let (mut places, mut is_taken) = (HashMap::<_, VecDeque<_>>::new(), vec![false; old.len()]);
    (0..old.len())
        .filter(|&index| !is_unmoved(index))
        .for_each(|index| places.entry(compact(old[index])).or_default().push_back(index));
    let like = |index: usize| {
        if is_unmoved(index) {
            Some(index)
        } else {
            places.get_mut(&compact(new[index]))?.pop_front()
        }
    };
    let found: Vec<_> = (0..new.len()).map(like).collect();
    found.iter().flatten().for_each(|&index| is_taken[index] = true);
    let in_place = |index: usize| (old.len() == new.len() && !is_taken[index]).then_some(index);
    found.into_iter().enumerate().map(|(index, found)| found.or_else(|| in_place(index))).collect()
}

type Member<'a> = (Option<Cow<'a, str>>, &'a str);

/// `new` is the same kind of container as the one that has `olds`.
fn pair_up<'a>(olds: &[Member<'_>], new: &'a str) -> Vec<Pair<'a>> {
    let news: Vec<_> = members(new).collect();
    let continued = if new.starts_with('[') {
        let (old, new): (Vec<_>, Vec<_>) = (
            olds.iter().map(|(_, json)| *json).collect(),
            news.iter().map(|(_, json)| *json).collect(),
        );
        continuations(&old, &new)
    } else {
        let mut places = HashMap::<_, VecDeque<_>>::new();
        olds.iter().enumerate().for_each(|(index, (key, _))| {
            places.entry(key.as_deref()).or_default().push_back(index)
        });
        news.iter().map(|(key, _)| places.get_mut(&key.as_deref())?.pop_front()).collect()
    };
    news.into_iter().zip(continued).map(|((key, json), index)| (key, json, index)).collect()
}

fn are_same_container(old: &str, new: &str) -> bool {
    old.starts_with(['{', '[']) && old.as_bytes().first() == new.as_bytes().first()
}

pub fn merge<T: Tree>(mut old: T, old_json: &str, new_json: &str) -> Result<T, String> {
    if is_same(old_json, new_json) {
        return Ok(old);
    }
    let Some(children) =
        are_same_container(old_json, new_json).then(|| old.take_children()).flatten()
    else {
        return old.retyped(new_json).map_or_else(|| parse(new_json), Ok);
    };
    let shown: Vec<_> = members(old_json).collect();
    let mut olds: Vec<_> = children.into_iter().zip(&shown).map(Some).collect();
    let merged = pair_up(&shown, new_json).into_iter().map(|(key, json, index)| {
        match index.and_then(|index| olds.get_mut(index)?.take()) {
            Some(((key, value), (_, old_json))) => Ok((key, merge(value, old_json, json)?)),
            None => Ok((
                key.map(|key| parse(&written(|out| write_string(out, &key)))).transpose()?,
                parse(json)?,
            )),
        }
    });
    old.put_children(merged.collect::<Result<_, String>>()?);
    Ok(old)
}

pub(super) fn parse<T: Tree>(json: &str) -> Result<T, String> {
    let is_huge = |text: &str| {
        !text.contains(['.', 'e', 'E'])
            && text.parse::<i64>().is_err()
            && text.parse::<u64>().is_err()
    };
    match Tokens(json).find(|(token, text)| *token == Token::Number && is_huge(text)) {
        Some((_, number)) => Err(format!("{number} is too large for it")),
        None => T::of_json(json).map_err(|error| error.to_string()),
    }
}

/// In JSON itself, what is left alone also keeps its spacing and its escapes.
pub fn merge_json(out: &mut Vec<u8>, old: &str, new: &str) {
    let value = old.trim_ascii();
    if is_same(old, new) {
        return out.extend_from_slice(old.as_bytes());
    }
    if !are_same_container(value, new) {
        return Tokens(new).for_each(|(_, text)| out.extend_from_slice(text.as_bytes()));
    }
    let olds: Vec<_> = members(value).collect();
    let pairs = pair_up(&olds, new);
    if pairs.iter().map(|(.., index)| *index).eq((0..olds.len()).map(Some)) {
        let mut copied = 0;
        for ((_, old_member), (_, new_member, _)) in olds.into_iter().zip(pairs) {
            let start = old_member.as_ptr().addr() - old.as_ptr().addr();
            out.extend_from_slice(&old.as_bytes()[copied..start]);
            merge_json(out, old_member, new_member);
            copied = start + old_member.len();
        }
        return out.extend_from_slice(&old.as_bytes()[copied..]);
    }
    write_list(
        out,
        if new.starts_with('{') { b"{}" } else { b"[]" },
        pairs.into_iter(),
        |out, (key, json, index)| {
            if let Some(key) = key {
                write_string(out, &key);
                out.push(b':');
            }
            merge_json(out, index.map_or("", |index| olds[index].1), json);
        },
    );
}
