//! Weights and times with a fraction, kept exact.

use std::fmt;

/// Weights keep this many decimal places.
pub const MAX_DECIMALS: u8 = 9;

/// The fixed-point number `units / 10^decimals`, shown without trailing zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub units: u64,
    pub decimals: u8,
}

impl Decimal {
    pub fn to_f64(self) -> f64 {
        self.units as f64 / 10f64.powi(self.decimals.into())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = 10u64.pow(self.decimals.into());
        write!(f, "{}", self.units / scale)?;
        match self.units % scale {
            0 => Ok(()),
            fraction => {
                let digits = format!("{fraction:0width$}", width = self.decimals.into());
                write!(f, ".{}", digits.trim_end_matches('0'))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailing_zeros_are_left_out() {
        assert_eq!(Decimal { units: 1050, decimals: 3 }.to_string(), "1.05");
        assert_eq!(Decimal { units: 3000, decimals: 3 }.to_string(), "3");
    }
}
