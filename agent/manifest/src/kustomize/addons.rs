//! Which of a layer's kustomizations are built.

use std::collections::BTreeMap;

use super::inputs::{Inputs, is_within};
use super::references::FILE_NAMES;
use crate::RelPath;

/// The path of the addon that `folder` is. The root of a layer has none of its own.
pub fn addon_path(folder: &str) -> RelPath {
    RelPath::from(if folder.is_empty() { FILE_NAMES[0] } else { folder })
}

/// Those that no other uses or has in its folder. Folders that use each other are built too, so that they fail aloud.
pub fn addons(all: &[Inputs]) -> Vec<&Inputs> {
    let mut users = BTreeMap::<&str, Vec<&str>>::new();
    for inputs in all {
        inputs.bases.iter().for_each(|base| users.entry(base).or_default().push(&inputs.folder));
    }
    let is_addon = |inputs: &&Inputs| {
        let folder = inputs.folder.as_str();
        let mut others = users.get(folder).into_iter().flatten().copied().chain(
            all.iter()
                .map(|outer| outer.folder.as_str())
                .filter(|outer| *outer != folder && is_within(folder, outer)),
        );
        !inputs.is_component && others.all(|other| inputs.bases.contains(other))
    };
    all.iter().filter(is_addon).collect()
}
