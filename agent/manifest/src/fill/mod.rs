//! Fills `%{NAME}%` in a text. Where the values come from is the matter of `variables`.

mod filler;
mod scan;
mod value;

pub use self::filler::{Filler, MOST_ADDED_BYTES, Usage};
pub use self::scan::is_name;
pub(crate) use self::scan::{has_stand_in, with_stand_ins, without_stand_ins};
pub use self::value::{Values, VariableValue};
