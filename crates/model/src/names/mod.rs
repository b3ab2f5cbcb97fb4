//! The forms of a function's name: mangled, whole, stable from run to run, and short.

mod demangle;
mod display;
mod path;
mod short;
mod stable;
mod standard;

pub use self::demangle::{NameForm, demangle, demangle_as};
pub use self::display::display_names;
pub use self::short::short_name;
pub use self::stable::{stable_name, without_build_marks};
pub use self::standard::{is_interpreter, is_standard};

/// For patterns that are literals in this module.
fn compile(pattern: &str) -> regex::bytes::Regex {
    regex::bytes::Regex::new(&format!("(?s-u){pattern}")).expect("the pattern is a valid literal")
}
