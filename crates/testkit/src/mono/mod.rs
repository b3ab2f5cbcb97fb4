//! Writes Mono logs of any data version. Methods and classes are small numbers, named `M3` and `C3`.

mod buffer;
mod event;
mod example;
mod log;

pub use event::*;
pub use example::*;
pub use log::*;
