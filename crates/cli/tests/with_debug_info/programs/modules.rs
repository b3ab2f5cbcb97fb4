use std::hint::black_box;

mod north {
    #[inline(never)]
    pub fn turn() -> u8 {
        std::hint::black_box(1)
    }
}

mod south {
    #[inline(never)]
    pub fn turn() -> u8 {
        std::hint::black_box(2)
    }
}

#[inline(never)]
fn keep<T>(value: T) -> T {
    black_box(value)
}

fn main() {
    black_box((keep(1u8), keep(2u64), north::turn(), south::turn()));
}
