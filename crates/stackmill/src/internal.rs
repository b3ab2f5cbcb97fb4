//! What only the `stackmill` command needs.
//!
//! None of it is part of the library's interface, and any release may change it. The command depends on
//! exactly its own version of this crate.

pub use crate::collapse::{Dialect, Flags, GhcColumn, Imitation, inliner, pipeline as collapse};
pub use crate::config::parse_duration;
pub use crate::inspect::{Kinds, functions, probe, symbolize};
pub use crate::view::Viewer;

/// The names of the input formats and of the output formats, each joined by commas and spaces.
pub fn formats() -> (String, String) {
    (stackmill_decoder::Format::list(), stackmill_sink::Format::list())
}
