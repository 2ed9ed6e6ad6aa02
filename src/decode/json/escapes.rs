//! Finds the bytes that a backslash escapes, a block at a time.

use crate::decode::blocks::{Block, LEN};

/// Remembers whether the last block ended in the middle of an escape.
#[derive(Default)]
pub struct Escapes(bool);

impl Escapes {
    /// A bit for each quote of the next block that is not escaped.
    #[inline(always)]
    pub fn bare_quotes(&mut self, block: Block) -> u32 {
        const ODD: u32 = 0xaaaa_aaaa;
        let (backslashes, carried) = (block.equal(b'\\'), u32::from(self.0));
        let starting = backslashes & !carried;
        // As simdjson found, the borrow runs along a row of backslashes and marks every other one.
        let marked = (starting << 1 | ODD).wrapping_sub(starting) ^ ODD;
        self.0 = (marked & backslashes) >> (LEN - 1) == 1;
        block.equal(b'"') & !(marked ^ (backslashes | carried))
    }
}

/// How many of `bytes`, which start inside a string, can be passed over. It stops before a closing quote
/// or a line break, never inside an escape, and anywhere in the last few bytes.
#[inline]
pub fn skip_in_string(bytes: &[u8]) -> usize {
    let (mut rest, mut passed, mut escapes) = (bytes, 0, Escapes::default());
    while rest.len() >= LEN
        && let Some(block) = Block::take(&mut rest)
    {
        match escapes.bare_quotes(block) | block.equal(b'\n') {
            0 => passed += LEN,
            ends => return passed + ends.trailing_zeros() as usize,
        }
    }
    passed - usize::from(escapes.0)
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn only_whole_escapes_and_plain_bytes_are_skipped(
        inside in r#"(a{1,9}|\\\\|\\"){0,60}"#,
        after in r#"(["\n][a\\"]{0,40})?"#,
    ) {
        let skipped = skip_in_string(format!("{inside}{after}").as_bytes());
        proptest::prop_assert!(skipped <= inside.len() && skipped + LEN >= inside.len());
        let backslashes = inside[..skipped].bytes().rev().take_while(|byte| *byte == b'\\');
        proptest::prop_assert_eq!(backslashes.count() % 2, 0);
    }
}
