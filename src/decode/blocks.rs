//! Looks at 32 bytes at once. The release build is optimised for size, so no loop is vectorised for us.

use wide::u8x32;

pub const LEN: usize = 32;

/// Each test gives a bit for each byte, the first byte's lowest.
#[derive(Clone, Copy)]
pub struct Block(u8x32);

impl Block {
    /// Takes one off the front. The last is filled up with spaces.
    #[inline(always)]
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        if let Some((block, rest)) = bytes.split_first_chunk() {
            *bytes = rest;
            return Some(Self(u8x32::from(*block)));
        }
        let (last, mut filled) = (std::mem::take(bytes), [b' '; LEN]);
        filled[..last.len()].copy_from_slice(last);
        (!last.is_empty()).then_some(Self(u8x32::from(filled)))
    }

    #[inline(always)]
    pub fn equal(self, byte: u8) -> u32 {
        self.0.simd_eq(u8x32::splat(byte)).to_bitmask()
    }

    #[inline(always)]
    pub fn at_most(self, byte: u8) -> u32 {
        self.0.min(u8x32::splat(byte)).simd_eq(self.0).to_bitmask()
    }
}

#[inline(always)]
pub fn all(mut bytes: &[u8], holds: impl Fn(Block) -> bool) -> bool {
    while let Some(block) = Block::take(&mut bytes) {
        if !holds(block) {
            return false;
        }
    }
    true
}
