//! Text logs, through `fold` and `collapse`.

mod collapse;
mod damage;
mod fixtures;
mod folded;
mod names;
mod reading;
mod recognition;
#[path = "../support/mod.rs"]
mod support;
mod wrappings;
