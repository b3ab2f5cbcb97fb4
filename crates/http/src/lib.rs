//! HTTP: a server with limits on connections, sizes and time, and clients that treat proxies and certificates as curl
//! does. It knows nothing of what they carry.
//!
//! This crate is internal to stackmill and has no stable interface.

mod client;
mod proxy;
mod server;
#[cfg(feature = "tls")]
mod tls;

pub use client::{Endpoint, Reply, client_with};
pub use proxy::proxy_for;
pub use server::{Request, Response, Server};
