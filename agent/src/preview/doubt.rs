//! What a file that is not applied keeps others from deleting.

use crate::ownership::{Cause, Doubt, FileTrouble, Scope};
use crate::site::desired::{Condition, File};

pub fn doubt_of_file(file: &File, is_skipped: bool) -> Option<Doubt> {
    let trouble = match &file.condition {
        Condition::Empty => return None,
        Condition::Good | Condition::Unreadable(_) | Condition::Dangling(_) if is_skipped => {
            FileTrouble::Skipped
        }
        Condition::Good => return None,
        Condition::Unfinished | Condition::Uncommitted(_) => FileTrouble::HalfWritten,
        Condition::Broken(_) => FileTrouble::Broken,
        Condition::Held(_) => FileTrouble::Held,
        Condition::Unreadable(_) | Condition::Dangling(_) => FileTrouble::Unreadable,
    };
    let scope = match &file.mentions {
        Some(words) => Scope::Mentioned(words.clone()),
        None if is_skipped => return None,
        None => Scope::Anything,
    };
    Some(Doubt { cause: Cause::File(trouble), scope })
}
