//! Follows the nesting of JSON text without reading its tokens.

use super::escapes::Escapes;
use crate::decode::blocks::{Block, LEN};

/// Where the first bracket ends that leaves the text at a depth that is `sought`.
#[inline(always)]
pub fn find_depth(json: &[u8], sought: impl Fn(isize) -> bool) -> Option<usize> {
    let (mut rest, mut start, mut depth) = (json, 0, 0);
    let (mut escapes, mut in_string) = (Escapes::default(), false);
    while let Some(block) = Block::take(&mut rest) {
        let quoted =
            after_an_odd_number(escapes.bare_quotes(block)) ^ if in_string { u32::MAX } else { 0 };
        in_string = quoted >> (LEN - 1) == 1;
        let opens = block.equal(b'{') | block.equal(b'[');
        let mut brackets = (opens | block.equal(b'}') | block.equal(b']')) & !quoted;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            depth += if opens >> at & 1 == 1 { 1 } else { -1 };
            if sought(depth) {
                return Some(start + at as usize + 1);
            }
            brackets &= brackets - 1;
        }
        start += LEN;
    }
    None
}

/// Each bit says whether an odd number of `bits` are set up to it.
#[inline(always)]
fn after_an_odd_number(mut bits: u32) -> u32 {
    bits ^= bits << 1;
    bits ^= bits << 2;
    bits ^= bits << 4;
    bits ^= bits << 8;
    bits ^ bits << 16
}
