//! `stackcollapse-recursive.pl` and `inferno-collapse-recursive`.

use bstr::ByteSlice;

use super::tidy::count_folded;
use crate::depth::TOO_DEEP;
use crate::text::builder::SampleBuilder;
use crate::text::folded;
use crate::text::lines::Parser;

#[derive(Default)]
pub struct Recursive {
    is_past_banner: bool,
    /// Lines that end in a number. They are stacks, unless prose follows them before any clear stack does.
    held: Vec<(String, u64)>,
}

impl Parser for Recursive {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let record = folded::record(line);
        self.is_past_banner |=
            line.contains(&b';') || record.is_some_and(|(stack, _)| !stack.contains(&b' '));
        match record.filter(|(_, count)| count.decimals == 0) {
            Some((stack, _)) if folded::is_too_deep(stack) => builder.reject(TOO_DEEP),
            Some((stack, count)) => self.held.push((stack.to_str_lossy().into_owned(), count.units)),
            None if line.is_empty() => {}
            None if self.is_past_banner => {
                builder.reject("the line does not end in a space and a whole number")
            }
            None => {
                builder.remark("lines left out as part of a banner", self.held.drain(..).count() as u64);
                return false;
            }
        }
        if self.is_past_banner {
            self.end(builder);
        }
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {}

    fn end(&mut self, builder: &mut SampleBuilder) {
        for (stack, count) in self.held.drain(..) {
            let mut frames: Vec<_> = stack.split(';').collect();
            frames.dedup();
            count_folded(&frames.join(";"), count, builder);
        }
    }
}
