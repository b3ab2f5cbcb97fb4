//! The viewer: one page, which asks a server on loopback, or answers itself from data that it holds.
//!
//! This crate is internal to stackmill and has no stable interface.

mod answer;
mod flame;
mod names;
mod overview;
mod pack;
mod page;
mod query;
mod server;

pub use overview::{About, Command};
pub use page::write_offline;
pub use server::{Server, SharedState};
