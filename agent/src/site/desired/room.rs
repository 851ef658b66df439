//! Bounds what variables add to the whole site. Many short files can name one long value. Pure.

use super::filling::{FREE_BYTES, MOST_FOR_THE_SITE};
use super::stack::{Stack, Stacks};
use crate::manifest::variables::MOST_ADDED_BYTES;

/// What the files take that need more than is free. A file that has its share keeps it.
pub(super) struct Room {
    taken: usize,
}

impl Room {
    pub fn of(stacks: &Stacks) -> Self {
        Self { taken: stacks.values().map(|stack| share_of(stack)).sum() }
    }

    /// The most bytes that variables may add to a text of `stack`.
    pub fn for_text_of(&self, stack: &Stack) -> usize {
        let of_others = self.taken.saturating_sub(share_of(stack));
        MOST_FOR_THE_SITE.saturating_sub(of_others).clamp(FREE_BYTES, MOST_ADDED_BYTES)
    }

    /// Keeps account while `change` gives `stack` another text.
    pub fn follow(&mut self, stack: &mut Stack, change: impl FnOnce(&mut Stack)) {
        let before = share_of(stack);
        change(stack);
        self.taken = self.taken + share_of(stack) - before;
    }
}

/// Its last good content counts too, as that stays while the file fails.
fn share_of(stack: &Stack) -> usize {
    let last_good = stack.last_good.as_ref().and_then(|last| last.original.filled.as_deref());
    let all = stack.texts.iter().filter_map(|(_, text)| text.filled()).chain(last_good);
    let added = all.map(|filled| filled.usage.added_bytes);
    added.filter(|bytes| *bytes > FREE_BYTES).max().unwrap_or_default()
}
