//! Names for Addons, and what `--disable` matches.

use crate::digest::Digest;
use crate::manifest::RelPath;
use crate::text::{is_dns_subdomain, slug};

const LONGEST: usize = 200;

/// k3s's name for the file, if that is valid: the file name up to its first dot.
pub fn k3s_name(path: &RelPath) -> Option<&str> {
    path.file_name().split('.').next().filter(|name| is_dns_subdomain(name))
}

/// The name that a new file gets: k3s's if that `is_free`, and else another.
pub fn likely_name(path: &RelPath, is_free: impl Fn(&str) -> bool) -> String {
    k3s_name(path).filter(|name| is_free(name)).map_or_else(|| other_name(path, &is_free), String::from)
}

/// A valid name that `is_free`, as readable as can be.
pub fn other_name(path: &RelPath, is_free: impl Fn(&str) -> bool) -> String {
    let whole = slug(without_extension(path.as_str()), LONGEST);
    let readable = [slug(without_extension(path.file_name()), LONGEST), whole.clone()];
    let stem = if whole.is_empty() { "addon" } else { &whole };
    let unique = (0_u64..).map(|round| format!("{stem}-{}", Digest::of(format!("{path}\n{round}")).suffix()));
    readable.into_iter().chain(unique).find(|name| !name.is_empty() && is_free(name)).unwrap_or_default()
}

/// How a command can name the addon `name` at `path`. A bare name goes by files first.
pub fn in_commands(name: &str, path: &RelPath) -> String {
    if path.stem() == name { name.into() } else { format!("addon/{name}") }
}

/// The entry of `disable` that covers this addon: its name, its path, its file's stem or one of its folders.
pub fn disabled_by<'a>(disable: &'a [String], path: &RelPath, name: &str) -> Option<&'a str> {
    let own = [name, path.as_str(), without_extension(path.as_str()), without_extension(path.file_name())];
    let covers = |entry: &str| own.contains(&entry) || path.folders().any(|folder| folder == entry);
    disable
        .iter()
        .map(|entry| entry.trim().trim_end_matches('/'))
        .find(|entry| !entry.is_empty() && covers(entry))
}

fn without_extension(path: &str) -> &str {
    path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).map_or(path, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_are_k3s_names_or_readable() {
        for (path, taken, expected) in [
            ("traefik.yaml", "", "traefik"),
            ("sub/x.one.yaml", "", "x"),
            ("x.two.yaml", "x", "x-two"),
            ("b/namespace.yml", "namespace", "b-namespace"),
            ("my_secret.yaml", "", "my-secret"),
            ("ingress-Config.YAML", "", "ingress-config"),
        ] {
            let path = RelPath::from(path);
            let k3s = k3s_name(&path).filter(|name| *name != taken).map(String::from);
            assert_eq!(k3s.unwrap_or_else(|| other_name(&path, |name| name != taken)), expected);
        }
    }

    #[test]
    fn disable_matches_a_name_a_stem_or_a_folder() {
        let path = RelPath::from("net/edge/cni.v2.yaml");
        for (entry, matches) in [
            ("cni", true),
            ("cni.v2", true),
            ("net", true),
            ("net/edge/", true),
            ("net/edge/cni.v2.yaml", true),
            ("edge", false),
            ("ne", false),
            ("", false),
        ] {
            assert_eq!(disabled_by(&[entry.into()], &path, "cni").is_some(), matches, "{entry}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn any_paths_get_valid_distinct_names(paths in prop::collection::btree_set("[aB_./é\n-]{1,6}|.{200,300}", 1..30)) {
            let mut names = BTreeSet::new();
            for path in &paths {
                let name = other_name(&format!("{path}.yaml").as_str().into(), |name| !names.contains(name));
                prop_assert!(is_dns_subdomain(&name), "{name:?}");
                prop_assert!(names.insert(name));
            }
        }
    }
}
