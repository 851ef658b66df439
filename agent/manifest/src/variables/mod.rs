//! Variables: the documents that declare them, and which value counts.

mod document;
mod merge;
#[cfg(test)]
mod tests;

pub use self::document::{Declaration, KIND, declared_in, is_document, seems_declared_in};
pub use self::merge::{Binding, Offer, Origin, Variables};
pub use crate::fill::{Filler, MOST_ADDED_BYTES, Usage, Values, VariableValue, is_name};
