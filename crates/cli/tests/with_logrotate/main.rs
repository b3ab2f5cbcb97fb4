//! `tail` beside the tools that run around it: logrotate, promtool, and Pyroscope's Python client.

mod monitoring;
mod rotation;
