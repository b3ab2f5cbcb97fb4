//! Reads and writes the columns of Parquet files, for the format of that name and for stores.
//!
//! This crate is internal to stackmill and has no stable interface.

mod buffer;
mod column;
mod definition;
mod dictionary;
mod encoding;
mod layout;
mod pages;

pub use buffer::ColumnBuffer;
pub use column::Column;
pub use definition::{Definition, FrameValues};
pub use dictionary::DictionaryColumn;
pub use encoding::Value;
pub use layout::{Chunk, GroupLayout, MAGIC, MAX_FOOTER, RowGroup, footer_len};
pub use pages::Page;
