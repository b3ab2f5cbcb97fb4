mod answer;
mod chart;
mod choice;
mod content;
mod flame;
mod lanes;
mod memo;
mod names;
mod overview;
mod pack;
mod page;
mod query;
mod server;
mod tables;

pub use content::{Details, SharedState};
pub use overview::{About, Command, Compared};
pub use page::write_offline;
pub use server::{Activity, Server};
