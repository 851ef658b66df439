//! Which server's copy of a static archive is in force. It is decided as for a file, and stored on the HelmChart. Pure.

use std::collections::BTreeSet;
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::fields;
use crate::digest::Digest;
use crate::nodes::Liveness;
use crate::nodes::copies::{Copies, NodeCopy, Stance};
use crate::runtime::{Failure, Result, StatusReason};
use crate::text::some_of;

pub const KEY: &str = "manifestd.io/archive-copies";
/// A chart that goes back to an earlier archive finds the same winner there.
const PATHS_KEPT: usize = 4;

/// The copies of one archive. A checksum is the one that ends the hash of a release made from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArchiveCopies {
    /// Below the static directories.
    path: String,
    #[serde(flatten)]
    pub copies: Copies,
    /// The nodes with `--helm-executor none`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub without_helm: BTreeSet<String>,
}

/// How a copy stands to the winner, by whose files name the archive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It wins at once.
    Above,
    Equal,
    /// It does not even win when the winner's servers are gone.
    Below,
}

pub fn checksum_of(archive: &Bytes) -> String {
    Digest::of(archive).suffix()
}

fn all_on(chart: &Value) -> Vec<ArchiveCopies> {
    fields::annotation(chart, KEY).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

impl ArchiveCopies {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_string_lossy().into(), ..Self::default() }
    }

    /// What `chart` has on record for the archive at `path`.
    pub fn on(chart: &Value, path: &Path) -> Option<Self> {
        all_on(chart).into_iter().find(|recorded| recorded.path == path.to_string_lossy())
    }

    /// The annotation of `chart` once this is stored in it.
    pub fn stored_in(&self, chart: &Value) -> String {
        let mut all = all_on(chart);
        all.retain(|recorded| recorded.path != self.path);
        all.push(self.clone());
        all.drain(..all.len().saturating_sub(PATHS_KEPT));
        serde_json::to_string(&all).unwrap_or_default()
    }

    /// The nodes that have the winning archive.
    pub fn holders(&self) -> impl Iterator<Item = &String> {
        self.copies.nodes.iter().filter(|(_, copy)| self.copies.holds_winner(copy)).map(|(node, _)| node)
    }

    /// The nodes with another archive. Of the others' copies, one that was in force before is merely old.
    pub fn rivals<'a>(&'a self, me: &'a str) -> impl Iterator<Item = &'a String> {
        let is_rival = move |(node, copy): &(&String, &NodeCopy)| {
            let is_other = copy.stance == Stance::Wanted && !self.copies.holds_winner(copy);
            is_other && (*node == me || !self.copies.has_ever_won(copy))
        };
        self.copies.nodes.iter().filter(is_rival).map(|(node, _)| node)
    }

    /// Another node that could run Helm with the winning archive.
    pub fn successor(&self, me: &str, liveness: impl Fn(&str) -> Liveness) -> Option<&String> {
        self.holders().find(|node| {
            *node != me && !self.without_helm.contains(*node) && liveness(node) == Liveness::Live
        })
    }

    /// `declaring` are the servers whose files in force name the archive. Where no file does, not even a superseded one,
    /// it is no part of the site. It may be left over from long ago, or be half of another server's deploy.
    pub fn standing(&self, me: &str, declaring: &BTreeSet<String>, is_named_here: bool) -> Standing {
        let own = self.copies.nodes.get(me);
        let has_had_no_turn = own.is_none_or(|copy| copy.bid.is_none() && !self.copies.has_ever_won(copy));
        let is_winner_named = self.holders().any(|node| declaring.contains(node));
        match (declaring.contains(me), is_winner_named) {
            (true, false) if has_had_no_turn && self.holders().next().is_some() => Standing::Above,
            (false, true) if own.is_none() || !is_named_here => Standing::Below,
            _ => Standing::Equal,
        }
    }

    /// Whether the copy of a node other than `me` has changed since `earlier`.
    pub fn has_changed_elsewhere(&self, earlier: &Self, me: &str) -> bool {
        let has_changed = |(node, copy): (&String, &NodeCopy)| {
            node != me
                && earlier.copies.nodes.get(node).is_some_and(|before| before.checksum != copy.checksum)
        };
        self.path == earlier.path && self.copies.nodes.iter().any(has_changed)
    }

    /// The archive that `me` goes by, if it has `own` on its disk. A change that has yet to win or lose counts, so that
    /// the chart is not taken for deployed.
    pub fn usable(&self, me: &str, own: Result<Bytes>) -> Result<Bytes> {
        let own = own?;
        let is_superseded = self.copies.nodes.get(me).is_some_and(|copy| {
            copy.bid.is_none()
                && copy.checksum != self.copies.winner
                && copy.checksum == Some(checksum_of(&own))
        });
        if !is_superseded {
            return Ok(own);
        }
        let holders = some_of(self.holders(), 5);
        let winner =
            if holders.is_empty() { "a later one that is gone".into() } else { format!("that on {holders}") };
        let message = format!(
            "the static archive {:?} on node {me} is superseded by {winner}; make the copies equal, or run \
             `manifestd reconcile --take` with the chart's name",
            self.path
        );
        Err(Failure::retry(StatusReason::StaticArchiveMissing, message))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::nodes::arbiter::Local;

    /// Each node in turn finds that content.
    fn after(findings: &[(&str, &'static str)]) -> ArchiveCopies {
        let mut archive = ArchiveCopies::new(Path::new("a.tgz"));
        for (node, content) in findings {
            let checksum = checksum_of(&Bytes::from(*content));
            let local =
                Local::File { checksum: Some(&checksum), broken: false, arrived_later: false, take: false };
            archive.copies.arbitrate(node, local, |_| Liveness::Live);
        }
        archive
    }

    #[test]
    fn only_a_superseded_copy_is_unusable() {
        let is_usable =
            |archive: &ArchiveCopies, node, own: &'static str| archive.usable(node, Ok(own.into())).is_ok();
        let archive = after(&[("a", "1"), ("b", "1"), ("a", "2")]);
        assert!(is_usable(&archive, "a", "2"));
        assert!(!is_usable(&archive, "b", "1"));
        assert!(is_usable(&archive, "b", "3"), "a preview of another archive");
        assert!(is_usable(&after(&[("a", "1"), ("b", "1"), ("a", "2"), ("b", "3")]), "b", "3"), "a bid");
    }

    #[test]
    fn a_copy_that_its_server_names_stands_above_one_that_is_left_over() {
        let archive = after(&[("a", "1")]);
        for (me, declaring, expected) in [
            ("b", &["b"][..], Standing::Above),
            ("b", &["a"], Standing::Below),
            ("b", &["a", "b"], Standing::Equal),
            ("b", &["c"], Standing::Equal),
            ("b", &[], Standing::Equal),
            ("a", &["a"], Standing::Equal),
        ] {
            let declaring = declaring.iter().map(ToString::to_string).collect();
            assert_eq!(archive.standing(me, &declaring, false), expected, "{me} {declaring:?}");
        }
    }

    #[test]
    fn a_later_change_counts_only_on_a_server_whose_files_name_the_archive() {
        let mut archive = after(&[("a", "1"), ("b", "1")]);
        let only = |node: &str| BTreeSet::from([node.to_owned()]);
        assert_eq!(archive.standing("b", &only("a"), true), Standing::Equal);
        assert_eq!(archive.standing("b", &only("a"), false), Standing::Below);
        archive.copies.enter("b", "new");
        assert_eq!(archive.standing("b", &only("b"), true), Standing::Above, "the file has followed");
        let outdated = after(&[("a", "1"), ("b", "1"), ("a", "2")]);
        assert_eq!(outdated.standing("b", &only("b"), true), Standing::Equal);
    }

    #[test]
    fn helm_goes_only_to_a_live_holder_that_runs_it() {
        let mut archive = after(&[("a", "1"), ("b", "1"), ("c", "1"), ("a", "2"), ("c", "2")]);
        assert_eq!(archive.successor("b", |_| Liveness::Live).unwrap(), "a");
        archive.without_helm.insert("a".into());
        assert_eq!(archive.successor("b", |_| Liveness::Live).unwrap(), "c");
        assert_eq!(archive.successor("b", |_| Liveness::JustStopped), None);
    }

    #[test]
    fn the_last_paths_stay_on_record() {
        let mut chart = json!({"metadata": {"annotations": {KEY: "not JSON"}}});
        let paths = ["0", "1", "2", "3", "0", "4"].map(Path::new);
        for path in paths {
            chart["metadata"]["annotations"][KEY] = ArchiveCopies::new(path).stored_in(&chart).into();
        }
        assert_eq!(
            paths.map(|path| ArchiveCopies::on(&chart, path).is_some()),
            [true, false, true, true, true, true]
        );
    }
}
