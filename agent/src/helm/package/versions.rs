//! Versions and ranges as Helm reads them, and the tags that stand for versions in a registry. Pure.

use std::cmp::Reverse;

use semver::{Version, VersionReq};

pub fn parse(version: &str) -> Option<Version> {
    Version::parse(version.trim_start_matches('v')).ok()
}

/// Whether `range`, in Helm's syntax, admits `version`. No range admits any.
pub fn admits(range: &str, version: &str) -> bool {
    let Some(parsed) = parse(version).filter(|_| !range.is_empty() && range != version) else {
        return range.is_empty() || range == version;
    };
    // Rebuilds of one version, such as 1.2.3+up4, are told apart by nothing else.
    if let Some(exact) = parse(range).filter(|exact| !exact.build.is_empty()) {
        return exact == parsed;
    }
    let is_met = |operator: &str, bound: &str| {
        let bound = bound.trim_start_matches('v');
        let parts: Vec<_> = bound.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*")).collect();
        let (plain, is_negated) = match operator {
            "" | "=" => ("=", false),
            "!=" => ("=", true),
            "=>" => (">=", false),
            "=<" => ("<=", false),
            "~>" => ("~", false),
            other => (other, false),
        };
        // To Helm, one bound with a prerelease lets in the prereleases of every version.
        let release = Version::new(parsed.major, parsed.minor, parsed.patch);
        let is_elsewhere =
            parse(bound).is_none_or(|it| Version::new(it.major, it.minor, it.patch) != release);
        let version =
            if is_elsewhere && range.replace(" - ", " ").contains('-') { &release } else { &parsed };
        parts.is_empty()
            || VersionReq::parse(&format!("{plain}{}", parts.join(".")))
                .is_ok_and(|bound| bound.matches(version) != is_negated)
    };
    range.split("||").any(|alternative| {
        if let Some((from, to)) = alternative.split_once(" - ") {
            return is_met(">=", from.trim()) && is_met("<=", to.trim());
        }
        let mut operator = "";
        alternative.split([' ', ',']).filter(|word| !word.is_empty()).all(|word| {
            let bound = word.trim_start_matches(['<', '>', '=', '!', '~', '^']);
            if bound.len() < word.len() {
                operator = &word[..word.len() - bound.len()];
            }
            bound.is_empty() || is_met(std::mem::take(&mut operator), bound)
        })
    })
}

/// `version` as a tag, unless it can only be a range. A tag cannot hold a plus.
pub fn as_tag(version: &str) -> Option<String> {
    let tag = version.replace('+', "_");
    let is_tag = tag.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let has_wildcard = tag.split('.').any(|part| part.eq_ignore_ascii_case("x"));
    (is_tag && (!has_wildcard || parse(version).is_some())).then_some(tag)
}

/// The other spelling of a tag that is a whole version: with its `v`, or without.
pub fn twin_tag(tag: &str) -> Option<String> {
    of_tag(tag)?;
    Some(tag.strip_prefix('v').map_or_else(|| format!("v{tag}"), String::from))
}

fn of_tag(tag: &str) -> Option<Version> {
    parse(&tag.replace('_', "+"))
}

/// The tags that are versions. Of two spellings, the one without `v` comes first.
pub fn newest_first(tags: &[String]) -> Vec<&str> {
    let mut versions: Vec<_> =
        tags.iter().filter_map(|tag| Some((Reverse(of_tag(tag)?), tag.as_str()))).collect();
    versions.sort();
    versions.into_iter().map(|(_, tag)| tag).collect()
}

/// The newest tag that `range` admits. A prerelease counts only for a range that names one.
pub fn choose<'a>(tags: &'a [String], range: &str) -> Option<&'a str> {
    let range = range.replace('_', "+");
    let wants_prereleases = range.replace(" - ", " ").contains('-');
    newest_first(tags).into_iter().find(|tag| {
        let is_release = of_tag(tag).is_some_and(|version| version.pre.is_empty());
        (is_release || wants_prereleases) && admits(&range, &tag.replace('_', "+"))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::helm::values::set::tests::seeded;

    #[test]
    fn ranges_are_read_as_helm_reads_them() {
        let admitting = "|*|1.4.2|v1.4.2|=1.4.2|1.4|1|1.x|1.4.*|^1.2|~1.4.0|~> 1.4|>=1.0.0 <2|>= 1.2, < 1.5|<=1.4|\
                         1.2 - 1.4.5|!=1.4.3|>=1.0.0-0";
        for range in admitting.split('|').chain(["^2 || ^1"]) {
            assert!(admits(range, "1.4.2") && admits(range, "v1.4.2+up3"), "{range}");
        }
        for range in "1.4.3|2|1.5.x|^2|~1.3|>1.4|>=1 <1.4|1.0 - 1.3|>=1, !=1.4.2|1.4.2+up4|latest".split('|')
        {
            assert!(!admits(range, "1.4.2+up3"), "{range}");
        }
        for (range, is_admitted) in
            [("", true), ("2.0.0-rc.1", true), (">=1.0.0-0", true), ("^2", false), ("2.0.0-rc.2", false)]
        {
            assert_eq!(admits(range, "2.0.0-rc.1"), is_admitted, "{range}");
        }
    }

    #[test]
    fn tags_count_with_and_without_a_v() {
        let tags = [
            "latest",
            "0.9.0",
            "v1.2.0",
            "1.2.0",
            "v1.10.0_up2",
            "v2.0.0",
            "v3.0.0-rc.1",
            "4",
            "sha256-0.sig",
        ];
        let tags = tags.map(String::from);
        for (range, expected) in [
            ("", Some("v2.0.0")),
            ("*", Some("v2.0.0")),
            ("^1.1", Some("v1.10.0_up2")),
            ("v1.x", Some("v1.10.0_up2")),
            ("1.10.0", Some("v1.10.0_up2")),
            ("=v1.2.0", Some("1.2.0")),
            ("<1", Some("0.9.0")),
            (">=1.0.0-0", Some("v3.0.0-rc.1")),
            ("!=2.0.0", Some("v1.10.0_up2")),
            ("^3", None),
            ("stable", None),
        ] {
            assert_eq!(choose(&tags, range), expected, "{range}");
        }
    }

    #[test]
    fn only_what_can_be_a_tag_is_asked_for_by_name() {
        for (version, tag) in
            [("v1.2.0+up1", Some("v1.2.0_up1")), ("1.2", Some("1.2")), ("edge", Some("edge"))]
        {
            assert_eq!(as_tag(version).as_deref(), tag);
        }
        for range in ["", "^1", "1.x", "=1.2.0", "1 - 2", "..", "a/b", "a?b"] {
            assert_eq!(as_tag(range), None, "{range}");
        }
        let twins = ["1.2.0_up1", "v1.2.0", "v1.2"].map(twin_tag);
        assert_eq!(twins, [Some("v1.2.0_up1".into()), Some("1.2.0".into()), None]);
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_v_never_changes_which_version_is_chosen(
            versions in prop::collection::vec(("[0-3]\\.[0-3]\\.[0-3](-rc\\.[12])?", any::<bool>()), 0..12),
            range in "(|\\^|~|>=|<|=)[0-3](\\.[0-3](\\.[0-3](-0)?)?)?|",
        ) {
            let plain: Vec<_> = versions.iter().map(|(version, _)| version.clone()).collect();
            let spell = |(version, has_v): &(String, bool)| format!("{}{version}", if *has_v { "v" } else { "" });
            let mixed: Vec<_> = versions.iter().map(spell).collect();
            prop_assert_eq!(choose(&mixed, &range).map(|tag| tag.trim_start_matches('v')), choose(&plain, &range));
        }
    }
}
