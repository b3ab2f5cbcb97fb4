//! Text logs, through `fold` and `collapse`.

mod collapse;
mod damage;
mod fixtures;
mod folded;
mod layouts;
mod names;
mod nuls;
mod reading;
mod recognition;
mod service_shapes;
mod services;
mod wrappings;
