//! Two renderings of a chart as a diff shows them: without secrets.

use serde_json::Value;

use super::{Action, PlannedChange, contrast, shown};
use crate::helm::release::{Contents, Item};
use crate::helm::secrecy::Screen;
use crate::manifest::ObjectId;

pub fn changes(before: &Contents, after: &Contents, screen: &Screen) -> Vec<(ObjectId, PlannedChange)> {
    let dropped = before.items.iter().filter(|item| !after.contains(&item.id));
    let of =
        |Item { id, .. }: &Item| Some((id.clone(), change(id, body(before, id), body(after, id), screen)?));
    after.items.iter().chain(dropped).filter_map(of).collect()
}

fn body<'a>(contents: &'a Contents, id: &ObjectId) -> Option<&'a Value> {
    contents.items.iter().find(|item| item.id == *id).map(|item| &item.object)
}

/// `None` if the two are the same.
pub fn change(
    id: &ObjectId,
    old: Option<&Value>,
    new: Option<&Value>,
    screen: &Screen,
) -> Option<PlannedChange> {
    let action = match (old, new) {
        _ if old == new => return None,
        (None, _) => Action::Create,
        (_, None) => Action::Prune,
        _ => Action::Change,
    };
    let [before, after] =
        contrast::masked([old, new], |object| shown::without_credentials(screen.mask(object)));
    Some(PlannedChange { before, after, ..PlannedChange::new(action, id) })
}
