//! Stores, and the commands that ask a history.

mod agreement;
mod fleet;
mod questions;
mod safety;
mod stores;
