use std::hint::black_box;

struct Counter<T>(T);

#[inline(always)]
fn inner(mut state: u64) -> u64 {
    let mut left = 40_000_000;
    while left > 0 {
        state = (state ^ state >> 7).wrapping_mul(6_364_136_223_846_793_005);
        left -= 1;
    }
    state
}

#[inline(never)]
fn spin(seed: u64) -> u64 {
    inner(seed)
}

impl<T: Into<u64>> Counter<T> {
    #[inline(never)]
    fn run(self) -> u64 {
        black_box(spin(self.0.into())) + 1
    }
}

fn main() {
    black_box(Counter(black_box(7u8)).run());
}
