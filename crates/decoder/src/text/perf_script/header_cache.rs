//! A fast path for headers. A thread's header mostly differs from its last one only in the time.

use super::header::{DECISIVE_DECIMALS, Header, is_gap};

const THREADS: usize = 16;
/// With no more digits before the point, nanoseconds cannot overflow.
const MAX_SECOND_DIGITS: usize = 10;

#[derive(Clone, Copy)]
struct CachedHeader<'a> {
    header: Header<'a>,
    /// The line before its time, and from the colon after that.
    thread_fields: &'a [u8],
    event_fields: &'a [u8],
    /// How many digits stand before and after the time's point.
    second_digits: usize,
    decimals: usize,
}

#[derive(Default)]
pub struct HeaderCache<'a> {
    known: Vec<CachedHeader<'a>>,
    misses: usize,
}

impl<'a> HeaderCache<'a> {
    /// Gives what [`Header::with_time`] does.
    #[inline]
    pub fn read(&mut self, line: &'a [u8]) -> Option<Header<'a>> {
        self.known.iter_mut().find_map(|known| known.read(line)).or_else(|| self.learn(line))
    }

    fn learn(&mut self, line: &'a [u8]) -> Option<Header<'a>> {
        let (header, time) = Header::around_time(line)?;
        let point = line[time.clone()].iter().position(|&byte| byte == b'.')?;
        let decimals = time.len() - point - 1;
        if point <= MAX_SECOND_DIGITS
            && decimals >= DECISIVE_DECIMALS
            && !line[..time.start].windows(2).any(|pair| pair[0] == b':' && is_gap(&pair[1]))
        {
            let known = CachedHeader {
                header,
                thread_fields: &line[..time.start],
                event_fields: &line[time.end..],
                second_digits: point,
                decimals,
            };
            match self.known.get_mut(self.misses % THREADS) {
                Some(oldest) => *oldest = known,
                None => self.known.push(known),
            }
            self.misses += 1;
        }
        Some(header)
    }
}

impl<'a> CachedHeader<'a> {
    #[inline]
    fn read(&mut self, line: &'a [u8]) -> Option<Header<'a>> {
        // Thread fields differ most at their ends, and one word is quicker to compare.
        let (thread_fields, rest) = line.split_at_checked(self.thread_fields.len())?;
        if thread_fields.last_chunk::<16>() != self.thread_fields.last_chunk()
            || thread_fields != self.thread_fields
        {
            return None;
        }
        let (seconds, [b'.', rest @ ..]) = rest.split_at_checked(self.second_digits)? else { return None };
        let (fraction, event_fields @ ([b':'] | [b':', b' ' | b'\t', ..])) =
            rest.split_at_checked(self.decimals)?
        else {
            return None;
        };
        let append = |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| 10 * sum + u64::from(byte - b'0'));
        let time = fraction.iter().try_fold(seconds.iter().try_fold(0, append)?, append)?;
        if event_fields != self.event_fields {
            self.header.read_event_fields(&event_fields[1..]);
            self.event_fields = event_fields;
        }
        Some(Header { time: Some(time * 10u64.pow(9 - self.decimals as u32)), ..self.header })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn one_of(texts: &'static [&'static str]) -> impl Strategy<Value = &'static str> {
        prop::sample::select(texts)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_header_reads_the_same_whatever_came_before(parts in prop::collection::vec((
            one_of(&["", "app 7 ", "app 8 ", "a:b 1/2 [003]   ", "x 1.5: y 3 ", "x 1.5:\ty 3 ", "app\t7 ", "a long name of a thread 12 "]),
            one_of(&["1.000001", "2.999999", "1.5", "12.00000", "1.00x001", "9999999999.999999999", "1.50000000  ", "1.5000000000", ""]),
            one_of(&["", ":", ":x", ": 10 cycles: ", ": 11 cycles: ", ":\t\t12 cycles:", ": sched:switch: a=1", ": 1.000002: b:"]),
        ), 0..200)) {
            let lines: Vec<_> = parts.iter().map(|(thread_fields, time, rest)| format!("{thread_fields}{time}{rest}")).collect();
            let mut recent = HeaderCache::default();
            for line in lines.iter().map(String::as_bytes) {
                prop_assert_eq!(recent.read(line), Header::with_time(line));
            }
        }
    }
}
