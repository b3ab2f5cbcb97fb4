//! A bar's colour tells what kind of code it is. The shade depends only on the name.

use std::fmt;

use stackmill_model::{FrameName, Origin};

#[derive(Clone, Copy, Debug)]
pub(super) struct Colour([u8; 3]);

impl Colour {
    pub const ROOT: Self = Self([205, 200, 194]);

    pub const VANISHED: Self = Self([72, 196, 180]);

    /// From -1, the largest fall, to 1, the largest rise.
    pub fn of_change(change: f64) -> Self {
        Self::between(
            [238, 235, 230],
            if change > 0.0 { [246, 96, 84] } else { [84, 150, 246] },
            change.abs().min(1.0).sqrt(),
        )
    }

    pub fn of(name: &FrameName) -> Self {
        let (from, to) = match name.origin {
            None => return Self::ROOT,
            _ if name.is_unnamed => ([196, 192, 188], [216, 212, 208]),
            Some(Origin::Kernel) => ([126, 174, 232], [170, 206, 244]),
            Some(Origin::Jit) => ([118, 200, 120], [176, 226, 140]),
            Some(Origin::User) if name.is_always_inlined => ([252, 206, 130], [253, 230, 160]),
            Some(Origin::User) => ([240, 118, 84], [250, 178, 72]),
        };
        // FNV-1a, since a function should keep its colour from one graph to the next.
        let hash = name
            .text
            .iter()
            .fold(0x811c_9dc5u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        Self::between(from, to, f64::from(hash >> 8 & 0xff) / 255.0)
    }

    fn between(from: [u8; 3], to: [u8; 3], position: f64) -> Self {
        Self([0, 1, 2].map(|channel| {
            (f64::from(from[channel]) * (1.0 - position) + f64::from(to[channel]) * position) as u8
        }))
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}
