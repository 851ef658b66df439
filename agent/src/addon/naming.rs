//! Names for Addons.

use crate::digest::Digest;
use crate::manifest::RelPath;
use crate::text::slug;

const LONGEST: usize = 200;

/// The name that a new file gets: k3s's if that `is_free`, and else another.
pub fn likely_name(path: &RelPath, is_free: impl Fn(&str) -> bool) -> String {
    path.k3s_name().filter(|name| is_free(name)).map_or_else(|| other_name(path, &is_free), String::from)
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

fn without_extension(path: &str) -> &str {
    path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).map_or(path, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::text::is_dns_subdomain;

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
            let k3s = path.k3s_name().filter(|name| *name != taken).map(String::from);
            assert_eq!(k3s.unwrap_or_else(|| other_name(&path, |name| name != taken)), expected);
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
