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
