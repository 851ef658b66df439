//! From bytes to what each addon should be. Knows no cluster.
//!
//! A `Text` is what one layer has at a path, and an `Original` is its good content. The `Site` picks the highest
//! text of each path and patches it into a `FileRevision`: read `settling`, then `trying` and `concluding`.
//!
//! Between two commits nothing goes away: `stack` carries over shadows, `offers` patches, and `layer_history` marks.
//! The `Stage` feeds the site and commits it, the `Keeper` stores it, and `Covers` lay another revision over the
//! directories.
//!
//! Variables come before patches: `declarations` says which count, `refill` reads again what they change, and `screen`
//! keeps back a text that lacks one. The `Opener` decrypts and builds.

mod by_name;
mod commit;
mod concluding;
mod covers;
mod declarations;
mod disabling;
mod file;
mod file_revision;
mod filling;
mod findings;
mod history;
mod keeper;
mod layer_history;
mod offers;
mod opener;
mod original;
mod patching;
mod reading;
mod recipe;
mod refill;
mod resuming;
mod room;
mod screen;
mod settling;
mod site;
mod stack;
mod stage;
mod strays;
mod suspect;
#[cfg(test)]
mod tests;
mod text;
mod trials;
mod trying;
mod variable_list;

pub use self::disabling::{Candidate, Disabling};
pub use self::file::{Condition, File, Shadowed, Update};
pub use self::file_revision::FileRevision;
pub use self::findings::PatchFinding;
pub use self::history::History;
pub use self::opener::Locked;
pub use self::original::Original;
pub use self::reading::Reading;
pub use self::refill::Job;
pub use self::screen::lost_variable;
pub use self::site::Site;
pub use self::stack::Pin;
pub use self::stage::Stage;
pub use self::text::Text;
pub use self::variable_list::{ListedVariable, VariableState};
