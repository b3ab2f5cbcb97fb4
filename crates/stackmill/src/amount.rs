//! Weights as results give them.

use std::fmt;
use std::ops::AddAssign;

use serde::{Serialize, Serializer};
use stackmill_model::text::{Decimal, Grouped};

/// A sum of weights. It is whole unless the input, such as folded text, has fractions.
///
/// It displays for people, with thousands separators.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount {
    billionths: u128,
}

const BILLION: u128 = 1_000_000_000;

impl Amount {
    pub(crate) fn of(decimal: Decimal) -> Self {
        Self { billionths: u128::from(decimal.units) * 10u128.pow(9 - u32::from(decimal.decimals)) }
    }

    pub(crate) fn of_billionths(billionths: u128) -> Self {
        Self { billionths }
    }

    /// The exact value, if it is whole and fits.
    pub fn as_u64(self) -> Option<u64> {
        (self.billionths / BILLION).try_into().ok().filter(|_| self.billionths.is_multiple_of(BILLION))
    }

    /// The nearest floating-point value.
    pub fn as_f64(self) -> f64 {
        self.billionths as f64 / BILLION as f64
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.billionths = self.billionths.saturating_add(other.billionths);
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_u64() {
            Some(whole) => Grouped(whole).fmt(f),
            None => f.pad(&self.as_f64().to_string()),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_u64() {
            Some(whole) => serializer.serialize_u64(whole),
            None => serializer.serialize_f64(self.as_f64()),
        }
    }
}
