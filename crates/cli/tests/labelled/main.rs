//! Labels, dates and events, and that every command counts them alike.

mod agreement;
mod dates;
mod events;
mod inputs;
mod labels;
mod stored;
