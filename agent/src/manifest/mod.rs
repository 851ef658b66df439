//! Turns bytes into objects, as kubectl would.

mod object;

pub use object::{Directives, Object, Position};
