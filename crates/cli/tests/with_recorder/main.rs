//! `record` on this machine's kernel. It needs root, a C compiler, Node, a JDK, and the Pythons that `PYTHONS` holds.

mod binaries;
mod commands;
mod runtimes;
mod stacks;
mod support;
mod targets;
