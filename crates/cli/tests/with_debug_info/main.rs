//! `functions`, `probe` and `symbolize` on programs that are built afresh. It needs x86-64, gcc, g++,
//! clang-19, lld-19, llvm-19, binutils, dwz, perf, rustc, go and python3.

mod copies;
mod names;
mod peers;
mod program;
mod shortcuts;
