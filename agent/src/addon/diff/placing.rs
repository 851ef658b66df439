//! Finds the addon that a draft stands for.

use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::Draft;
use crate::addon::engine::Engine;
use crate::addon::inventory::Inventory;
use crate::manifest::{self, Object};
use crate::source::RelPath;
use crate::text::some_of;

/// A draft that parsed, in the place that it would take.
pub struct Placed {
    pub path: RelPath,
    pub addon: Option<String>,
    pub objects: Vec<Object>,
    pub is_blank: bool,
    pub inventory: Inventory,
}

pub fn place(engine: &Engine, draft: &Draft) -> Result<Placed, String> {
    let settings = &engine.context.settings;
    let bytes = STANDARD.decode(&draft.content).map_err(|_| "the request is malformed")?;
    let objects = manifest::parse(&bytes, &settings.vars).map_err(|error| error.to_string())?.objects;
    let root =
        std::fs::canonicalize(&settings.manifests_dir).unwrap_or_else(|_| settings.manifests_dir.clone());
    let known: Vec<_> = engine.world.lock().places.keys().cloned().collect();
    let path = matching_path(draft, &root, &known)?;
    let addon = engine.world.lock().places.get(&path).and_then(|place| place.name.clone());
    Ok(Placed {
        addon,
        objects,
        is_blank: bytes.trim_ascii().is_empty(),
        inventory: inventory_of(engine, &path),
        path,
    })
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

pub fn inventory_of(engine: &Engine, path: &RelPath) -> Inventory {
    engine.world.lock().ledger(path).map(|ledger| ledger.objects.clone()).unwrap_or_default()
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
