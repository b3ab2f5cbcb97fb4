//! Each export, opened by the program that it is for. `CONSUMERS` is the absolute path of the folder that
//! `.ci/install-consumers` filled; Go, Valgrind, Chromium and Firefox come from the system.

mod browser;
mod consumers;
mod exploring;
mod exports;
mod go;
mod store;
mod viewer;
