use std::cmp::Reverse;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

/// The items that match `query`, best first: an exact name, then by score, then as they came.
pub fn rank<'a, T>(query: &str, items: impl Iterator<Item = (T, &'a str)>) -> Vec<T> {
    if query.is_empty() {
        return items.map(|(item, _)| item).collect();
    }
    let pattern = Pattern::new(query, CaseMatching::Smart, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut scratch) = (Matcher::new(Config::DEFAULT), Vec::new());
    let mut scored: Vec<_> = items
        .filter_map(|(item, text)| {
            Some((
                item,
                text == query,
                pattern.score(Utf32Str::new(text, &mut scratch), &mut matcher)?,
            ))
        })
        .collect();
    scored.sort_by_key(|&(_, exact, score)| Reverse((exact, score)));
    scored.into_iter().map(|(item, ..)| item).collect()
}
