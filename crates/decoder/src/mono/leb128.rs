//! Numbers of seven bits a byte. Signed ones are given in two's complement.

/// The number, and how many bits it had.
#[inline(always)]
fn take(rest: &mut &[u8]) -> Option<(u64, u32)> {
    let mut value = 0;
    let mut bits = 0;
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

/// A call's deltas of time and method. The time has one byte or two at random, so it is decoded without a
/// branch. The method's length depends on the call, which the branch predictor learns.
#[inline(always)]
pub fn call_deltas(rest: &mut &[u8]) -> Option<(u64, u64)> {
    let Some(&[low, high, ..]) = rest.first_chunk::<8>().filter(|bytes| bytes[0] & bytes[1] < 0x80) else {
        std::hint::cold_path();
        return Some((unsigned(rest)?, signed(rest)?));
    };
    let is_long = low >> 7;
    let time = u64::from(low & 0x7f) | u64::from(high & is_long.wrapping_neg()) << 7;
    *rest = &rest[1 + usize::from(is_long)..];
    let mut value = 0;
    for (index, &byte) in (0..4).zip(*rest) {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *rest = &rest[index as usize + 1..];
            return Some((time, extend_sign(value, 7 * (index + 1)).cast_unsigned()));
        }
    }
    Some((time, signed(rest)?))
}
