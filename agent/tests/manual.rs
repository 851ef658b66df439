//! Holds the manual against the code: its tables of annotations and reasons are complete, and its links lead somewhere.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The files below `folder` with this extension.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root().join(folder)).unwrap() {
        let path = folder.join(entry.unwrap().file_name());
        if root().join(&path).is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found
}

/// The first group of each match.
fn matches(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|it| it[1].to_owned()).collect()
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("there is no {start:?}"));
    rest.split(end).next().unwrap()
}

/// The names in the first column of the table below `heading`.
fn listed(page: &str, heading: &str) -> BTreeSet<String> {
    let table = between(between(page, heading, "\n## "), "|---|\n", "\n\n");
    table.lines().flat_map(|row| matches("`([^`]+)`", row.split('|').nth(1).unwrap())).collect()
}

#[track_caller]
fn assert_same(listed: &BTreeSet<String>, in_code: &BTreeSet<String>, page: &str) {
    let (missing, extra): (Vec<_>, Vec<_>) =
        (in_code.difference(listed).collect(), listed.difference(in_code).collect());
    assert!(!in_code.is_empty(), "nothing was found in the code");
    assert!(missing.is_empty() && extra.is_empty(), "{page} lacks {missing:?}, and the code lacks {extra:?}");
}

#[test]
fn every_reason_is_listed() {
    const PAGE: &str = "docs/reference/reasons.md";
    let source = read("agent/src/runtime/reason.rs");
    let in_code = matches(r"(?m)^    (\w+),$", between(&source, "\nstatus_reasons! {", "\n}"));
    assert_same(&listed(&read(PAGE), "# Reasons"), &in_code, PAGE);
}

#[test]
fn every_annotation_is_listed() {
    const PAGE: &str = "docs/reference/annotations.md";
    let page = read(PAGE);
    let mut directives =
        matches(r#""([a-z-]+)""#, between(&read("agent/manifest/src/directives.rs"), "const KEYS", "\n];"));
    // It is read from the live object, and never from a file.
    directives.insert("suspend".into());
    assert_same(&listed(&page, "## Those that you set"), &directives, PAGE);

    let mut own = BTreeSet::new();
    for path in files("agent".as_ref(), "rs").iter().filter(|path| !path.to_string_lossy().contains("tests"))
    {
        let source = read(path);
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        own.extend(matches(r#""manifestd\.io/([a-z-]+)""#, code));
    }
    assert_same(&listed(&page, "## Those that the agent writes"), &(&own - &directives), PAGE);
}

/// A page without its code blocks.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// The anchors of a page's headings, as GitHub makes them.
fn anchors(page: &str) -> BTreeSet<String> {
    let anchor = |heading: &String| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || "-_ ".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    matches(r"(?m)^#+ (.+)$", &prose(page)).iter().map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_has_one_in_the_readme() {
    let manual = files("docs".as_ref(), "md");
    let mut broken = Vec::new();
    for page in manual.iter().cloned().chain(["README.md".into(), "CHANGELOG.md".into()]) {
        for link in matches(r"\]\(([^)\s]+)\)", &prose(&read(&page))).iter().filter(|it| !it.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !root().join(&target).exists()
                || (!anchor.is_empty() && !anchors(&read(target)).contains(anchor))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere: {broken:#?}");

    let readme = read("README.md");
    let unlisted: Vec<_> =
        manual.iter().filter(|page| !readme.contains(&format!("({})", page.display()))).collect();
    assert!(unlisted.is_empty(), "README.md has no link to {unlisted:?}");
}
