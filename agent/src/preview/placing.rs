//! Finds the addon that a draft stands for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::Draft;
use crate::addon::{Addons, Standing, plan};
use crate::desired::Revision;
use crate::manifest::Object;
use crate::objects::Inventory;
use crate::owner::RelPath;
use crate::settings::Settings;
use crate::text::some_of;

/// A draft that parsed, in the place that it would take.
pub struct Placed {
    pub path: RelPath,
    pub standing: Standing,
    pub objects: Arc<[Object]>,
    pub is_blank: bool,
    /// With what the draft drops marked as dropped.
    pub inventory: Arc<Inventory>,
}

pub fn place(addons: &Addons, settings: &Settings, draft: &Draft) -> Result<Placed, String> {
    let bytes = STANDARD.decode(&draft.content).map_err(|_| "the request is malformed")?;
    let objects = Revision::build(&bytes, &settings.vars).map_err(|error| error.to_string())?.objects;
    let root =
        std::fs::canonicalize(&settings.manifests_dir).unwrap_or_else(|_| settings.manifests_dir.clone());
    let path = matching_path(draft, &root, &addons.paths())?;
    let standing = addons.standing(&path);
    let mut inventory = Inventory::clone(&standing.inventory);
    plan::mark_dropped(&objects, &mut inventory);
    Ok(Placed { path, standing, objects, is_blank: Revision::is_blank(&bytes), inventory: inventory.into() })
}

/// By its path in the directory, else by the longest known path that its own ends with, else by file name.
fn matching_path(draft: &Draft, root: &Path, known: &[RelPath]) -> Result<RelPath, String> {
    let (path, own) = (PathBuf::from(&draft.path), RelPath::from(&*draft.name));
    if let Ok(inside) = path.strip_prefix(root) {
        return Ok(RelPath::from(&*inside.to_string_lossy()));
    }
    let is_in_folder = own.as_str() != own.file_name();
    let fits =
        |known: &&RelPath| path.ends_with(known.as_str()) && known.as_str().len() >= own.as_str().len();
    if let Some(longest) = known.iter().filter(fits).max_by_key(|known| known.as_str().len()) {
        return Ok(longest.clone());
    }
    match known
        .iter()
        .filter(|known| !is_in_folder && known.file_name() == own.file_name())
        .collect::<Vec<_>>()[..]
    {
        [] => Ok(own),
        [only] => Ok(only.clone()),
        ref several => Err(format!(
            "it could stand for {}; put the draft in a folder of the same name",
            some_of(several, 3)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_finds_its_addon() {
        let known = ["a.yaml", "x/a.yaml", "x/b.yaml", "x/c.yaml", "y/c.yaml"].map(RelPath::from);
        for (path, name, expected) in [
            ("/manifests/new/b.yaml", "b.yaml", Some("new/b.yaml")),
            ("/home/a.yaml", "a.yaml", Some("a.yaml")),
            ("/home/x/a.yaml", "a.yaml", Some("x/a.yaml")),
            ("/home/b.yaml", "b.yaml", Some("x/b.yaml")),
            ("/home/z/a.yaml", "z/a.yaml", Some("z/a.yaml")),
            ("/home/d.yaml", "d.yaml", Some("d.yaml")),
            ("/home/c.yaml", "c.yaml", None),
        ] {
            let draft = Draft { path: path.into(), name: name.into(), content: String::new() };
            assert_eq!(
                matching_path(&draft, Path::new("/manifests"), &known).ok(),
                expected.map(RelPath::from),
                "{path}"
            );
        }
    }
}
