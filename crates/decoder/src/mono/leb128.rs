//! Numbers of seven bits a byte. Signed ones are given in two's complement.

const CONTINUES: u64 = 0x8080_8080_8080_8080;

/// The number, and how many bits it had.
#[inline(always)]
fn take(rest: &mut &[u8]) -> Option<(u64, u32)> {
    let (mut value, mut bits) = (0, 0);
    while bits < 70 {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << bits;
        bits += 7;
        if byte < 0x80 {
            return Some((value, bits));
        }
    }
    None
}

#[inline(always)]
fn extend_sign(value: u64, bits: u32) -> i64 {
    let unused = 64u32.saturating_sub(bits);
    (value << unused).cast_signed() >> unused
}

#[inline(always)]
pub fn unsigned(rest: &mut &[u8]) -> Option<u64> {
    take(rest).map(|(value, _)| value)
}

#[inline(always)]
pub fn signed(rest: &mut &[u8]) -> Option<u64> {
    take(rest).map(|(value, bits)| extend_sign(value, bits).cast_unsigned())
}

/// An unsigned number and a signed one. Where eight bytes hold both, no branch depends on their lengths,
/// which a processor cannot foresee.
#[inline(always)]
pub fn pair(rest: &mut &[u8]) -> Option<(u64, u64)> {
    let word = rest.first_chunk().map_or(CONTINUES, |bytes| u64::from_le_bytes(*bytes));
    let ends = !word & CONTINUES;
    let later_ends = ends & ends.wrapping_sub(1);
    if later_ends == 0 {
        std::hint::cold_path();
        return Some((unsigned(rest)?, signed(rest)?));
    }
    let (first, both) = (ends.trailing_zeros() / 8 + 1, later_ends.trailing_zeros() / 8 + 1);
    let bits = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let bits = bits & 0x0000_3fff_0000_3fff | (bits & 0x3fff_0000_3fff_0000) >> 2;
    let bits = bits & 0x0000_0000_0fff_ffff | (bits & 0x0fff_ffff_0000_0000) >> 4;
    *rest = rest.get(both as usize..)?;
    Some((bits & ((1 << (7 * first)) - 1), (extend_sign(bits, 7 * both) >> (7 * first)).cast_unsigned()))
}
