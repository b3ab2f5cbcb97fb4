//! Every kind of perf.data, written with known content and read by the real binary.

mod address_spaces;
mod call_chains;
mod containers;
mod damage;
mod events;
mod filters;
mod off_cpu;
mod ordering;
mod running;
mod wall;
