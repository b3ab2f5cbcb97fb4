//! Unwinding and naming, on programs that are built and recorded afresh. It needs x86-64, the right
//! to record, and perf (or the one that `PERF` names), gcc, g++, clang-19, lld-19, mold, llvm-19,
//! binutils, dwz, xz, debuginfod, unshare, nsenter, ip, rustc, go, node and a JDK.

mod cache;
mod debug_files;
mod debuginfod;
mod identity;
mod languages;
mod llvm;
mod project;
mod terminal;
mod unwinding;
