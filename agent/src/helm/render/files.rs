//! Has helm print what a chart renders against the cluster, without looking up any kind. Pure.

use super::rewrite::{SOURCE, append};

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::render::rewrite::{source_of, split};
    use crate::manifest::documents;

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
