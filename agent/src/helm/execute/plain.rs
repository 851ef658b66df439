//! What a chart renders when no post-renderer is in use, and how Helm 4 is made to apply it. Pure.
//!
//! Helm 4 does not show a post-renderer the text that it rendered. It parses and prints it first, and again
//! afterwards, which cuts newlines off block scalars, adds some to folded ones, turns nulls into empty strings and
//! takes Lists apart. So the agent passes over what Helm 4 shows it. It edits the output of a plain dry run, and
//! hands that back in a form that survives the second round.

use serde_json::{Value, json};

use crate::helm::release::record::Body;
use crate::helm::render::rewrite::{SOURCE, append, document_of, source_of, split};
use crate::manifest::documents;

/// By this annotation Helm 4 tells which template an object is from, which decides its place in the order.
const FILE_NAME: &str = "postrenderer.helm.sh/postrender-filename";

/// The manifest of a release and its hooks, in one.
pub fn with_hooks(body: &Body) -> String {
    let mut manifest = body.manifest();
    for hook in body.hooks() {
        append(&mut manifest, &format!("{SOURCE}{}\n{}", hook.path, hook.manifest));
    }
    manifest
}

/// A template that makes `helm template --debug` print what all others render for this revision: it comes first,
/// and is not valid YAML. Returns its path and text.
pub fn stopper(revision: u64) -> (String, String) {
    let text = format!("{{{{- $_ := set .Release \"Revision\" {revision} }}}}[");
    (format!("templates/{}{STOPPER}", "_/".repeat(30)), text)
}

const STOPPER: &str = "manifestd-stop.yaml";

/// The manifest for what helm printed because of the `stopper`: whole files, in any order. `None` if it printed
/// something else.
pub fn from_files(printed: &str) -> Option<String> {
    let printed = format!("\n{printed}");
    let files = printed
        .split(&format!("\n---\n{SOURCE}"))
        .filter_map(|file| file.split_once('\n'))
        .collect::<Vec<_>>();
    let (stoppers, mut files): (Vec<_>, Vec<_>) =
        files.into_iter().filter(|(path, _)| !path.is_empty()).partition(|(path, _)| path.ends_with(STOPPER));
    if stoppers.is_empty() {
        return None;
    }
    files.sort_by_key(|(path, _)| *path);
    let mut manifest = String::new();
    for (path, text) in files {
        // As helm cuts a file: at each line that begins with three dashes, whatever follows them.
        for document in format!("\n{text}").split("\n---").map(str::trim).filter(|it| !it.is_empty()) {
            append(&mut manifest, &format!("{SOURCE}{path}\n{document}"));
        }
    }
    Some(manifest)
}

/// `manifest` as the output of a post-renderer.
pub fn for_helm_4(manifest: &str) -> String {
    // Helm refuses empty output, and takes a List apart if it is the only document.
    let mut output = String::from("# Rendered without a post-renderer\n");
    for text in split(manifest) {
        let Ok(read) = documents(text) else {
            append(&mut output, text);
            continue;
        };
        for mut object in read {
            if let Some(path) = source_of(text) {
                name_file(&mut object, path);
            }
            append(&mut output, &document_of(&object));
        }
    }
    output
}

fn name_file(object: &mut Value, path: &str) {
    if object.is_object() {
        json_patch::merge(object, &json!({"metadata": {"annotations": {FILE_NAME: path}}}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_files_are_cut_and_sorted_as_helm_does() {
        let printed = "---\n# Source: c/b.yaml\nkind: B\n---kind: C\n--- # D\nkind: D\n\n\
                       ---\n# Source: c/_/manifestd-stop.yaml\n[\n---\n# Source: c/a.yaml\n---\nkind: A\n";
        let manifest = from_files(printed).unwrap();
        let read = |text| format!("{} {}", source_of(text).unwrap(), documents(text).unwrap()[0]["kind"]);
        let expected = [r#"c/a.yaml "A""#, r#"c/b.yaml "B""#, r#"c/b.yaml "C""#, r#"c/b.yaml "D""#];
        assert_eq!(split(&manifest).map(read).collect::<Vec<_>>(), expected);
        assert_eq!(from_files("---\n# Source: c/a.yaml\nkind: A\n"), None);
    }
}
