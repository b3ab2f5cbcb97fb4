//! JSON's numbers, kept in decimal. A double cannot hold a date in nanoseconds, nor a weight of 0.01.

use stackmill_model::text::{Decimal, MAX_DECIMALS};

/// The number `digits * 10^exponent`. Digits that do not fit are dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Number {
    digits: u64,
    exponent: i32,
    is_negative: bool,
}

impl Number {
    /// `None` unless all of `text` is a number.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (is_negative, text) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
        text.first().filter(|first| first.is_ascii_digit())?;
        let mut number = Self { is_negative, ..Self::default() };
        let (mut is_fraction, mut is_full) = (false, false);
        for (index, &byte) in text.iter().enumerate() {
            match byte {
                b'0'..=b'9' => {
                    let longer =
                        number.digits.checked_mul(10).and_then(|tens| tens.checked_add((byte - b'0').into()));
                    if let Some(longer) = longer.filter(|_| !is_full) {
                        number.digits = longer;
                        number.exponent -= i32::from(is_fraction);
                    } else {
                        is_full = true;
                        number.exponent += i32::from(!is_fraction);
                    }
                }
                b'.' if !is_fraction => is_fraction = true,
                b'e' | b'E' => {
                    let exponent: i16 = str::from_utf8(&text[index + 1..]).ok()?.parse().ok()?;
                    number.exponent += i32::from(exponent);
                    break;
                }
                _ => return None,
            }
        }
        Some(number)
    }

    #[inline]
    pub fn whole(digits: u64) -> Self {
        Self { digits, exponent: 0, is_negative: false }
    }

    /// The number times `10^power`, rounded. `None` if a `T` cannot hold that.
    #[inline]
    pub fn scaled<T: TryFrom<i128>>(self, power: u8) -> Option<T> {
        let (digits, power) = (i128::from(self.digits), self.exponent + i32::from(power));
        let size = match power {
            0 => digits,
            1..=18 => digits * i128::from(10u64.pow(power.unsigned_abs())),
            -19..0 => {
                let divisor = 10u64.pow(power.unsigned_abs());
                i128::from(self.digits / divisor) + i128::from(self.digits % divisor >= divisor / 2)
            }
            _ if power < 0 || digits == 0 => 0,
            _ => return None,
        };
        T::try_from(if self.is_negative { -size } else { size }).ok()
    }

    #[inline]
    pub fn integer<T: TryFrom<i128>>(self) -> Option<T> {
        self.scaled(0)
    }

    /// The decimal places that it needs, up to the limit of a weight.
    pub fn decimals(self) -> u8 {
        let (mut digits, mut places) = (self.digits, -self.exponent);
        while places > 0 && digits % 10 == 0 {
            digits /= 10;
            places -= 1;
        }
        places.clamp(0, MAX_DECIMALS.into()) as u8
    }

    pub fn to_weight(self) -> Option<Decimal> {
        let decimals = self.decimals();
        Some(Decimal { units: self.scaled(decimals)?, decimals })
    }

    pub fn to_f64(self) -> f64 {
        let scale = 10f64.powi(self.exponent.abs());
        let size = if self.exponent < 0 { self.digits as f64 / scale } else { self.digits as f64 * scale };
        if self.is_negative { -size } else { size }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_scale_without_loss() {
        let cases = [
            ("0.01", 9, Some(10_000_000)),
            ("1777139239400418.2", 3, Some(1_777_139_239_400_418_200)),
            ("-12", 3, Some(-12_000)),
            ("1e-7", 9, Some(100)),
            ("2.5E+2", 0, Some(250)),
            ("0.9999999999999999999999999", 3, Some(1000)),
            ("0.0004", 3, Some(0)),
            ("0e999", 0, Some(0)),
            ("1e19", 0, None),
            ("123456789012345678901234567890", 0, None),
        ];
        for (text, power, expected) in cases {
            assert_eq!(Number::parse(text.as_bytes()).unwrap().scaled::<i64>(power), expected, "{text}");
        }
        for text in ["", "-", "0x10", "1.2.3", "1e", "NaN"] {
            assert_eq!(Number::parse(text.as_bytes()), None, "{text}");
        }
    }
}
