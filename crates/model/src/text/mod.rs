//! Names and numbers as they are shown.

mod decimal;
mod name;
mod number;

pub use self::decimal::{Decimal, MAX_DECIMALS};
pub use self::name::{Text, UNKNOWN, base_name, foldable, printable};
pub use self::number::{Grouped, counted, percent, share};
