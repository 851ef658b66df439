//! During a suspension, the contest between the copies of a file or an archive goes on aside from what is in force. Pure.
//!
//! Without it, the nodes would tell their changes in the order in which they resume, and an older one could win.

use std::collections::BTreeMap;

use super::copies::{Aside, Copies, NodeCopy, Stance};

impl Aside {
    fn of(copies: &Copies, in_force: Option<String>) -> Self {
        let mut nodes = BTreeMap::<String, NodeCopy>::new();
        for (node, copy) in copies.nodes.iter().filter(|(_, copy)| copy.stance == Stance::Wanted) {
            copy_content(copy, nodes.entry(node.clone()).or_default());
        }
        Self { in_force, winner: copies.winner.clone(), former_winners: copies.former_winners.clone(), nodes }
    }
}

fn copy_content(from: &NodeCopy, to: &mut NodeCopy) {
    to.stance = Stance::Wanted;
    to.checksum.clone_from(&from.checksum);
    to.text.clone_from(&from.text);
    to.candidate = from.candidate;
    to.bid = from.bid;
    to.patched_by.clone_from(&from.patched_by);
    to.variables.clone_from(&from.variables);
}

impl Copies {
    /// Lets `contend` change the copies as they would be without the suspension, and remembers how they then stand.
    pub fn contend_aside(&mut self, contend: impl FnOnce(&mut Self)) {
        let mut unsuspended = self.clone();
        if let Some(aside) = unsuspended.take_aside() {
            unsuspended.winner = aside.winner;
            unsuspended.former_winners = aside.former_winners;
            for (node, copy) in aside.nodes {
                copy_content(&copy, unsuspended.nodes.entry(node).or_default());
            }
        }
        contend(&mut unsuspended);
        let aside = Aside::of(&unsuspended, self.winner.clone());
        let is_news = aside != Aside::of(self, self.winner.clone());
        self.aside = is_news.then(|| Box::new(aside));
    }

    /// Records the changes that have lost during a suspension. The one that has won is left for its own node to record,
    /// as that also puts it on trial.
    pub fn end_suspension(&mut self) {
        let Some(aside) = self.take_aside() else { return };
        self.former_winners = aside.former_winners;
        for (node, lost) in aside.nodes {
            let has_lost = lost.checksum != aside.winner && lost.bid.is_none();
            if has_lost && let Some(copy) = self.nodes.get_mut(&node) {
                copy_content(&lost, copy);
            }
            // The winner's node may have joined meanwhile. What it records next has to count as a change, whatever that is.
            if lost.checksum == aside.winner
                && !self.nodes.contains_key(&node)
                && let Some(in_force) = &aside.in_force
            {
                self.enter(&node, in_force);
            }
        }
    }

    fn take_aside(&mut self) -> Option<Box<Aside>> {
        self.aside.take().filter(|aside| aside.in_force == self.winner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nodes::Liveness;
    use crate::nodes::arbiter::{Local, Role};

    fn find(copies: &mut Copies, node: &str, checksum: &str) -> Role {
        let file = Local::File { checksum: Some(checksum), broken: false, arrived_later: false, take: false };
        copies.arbitrate(node, file.clone(), |_| Liveness::Live);
        copies.accept_bid(node);
        copies.arbitrate(node, file, |_| Liveness::Live)
    }

    fn after_a_suspension_with(changes: &[(&str, &str)]) -> Copies {
        let mut copies = Copies::default();
        for node in ["A", "B", "C"] {
            find(&mut copies, node, "v1");
        }
        for (node, checksum) in changes {
            copies.contend_aside(|copies| _ = find(copies, node, checksum));
            assert_eq!(copies.winner.as_deref(), Some("v1"));
        }
        copies
    }

    #[test]
    fn the_last_change_wins_whoever_resumes_first() {
        for (changes, last_of_a, last_of_b, winner) in [
            (&[("A", "v2"), ("B", "v2"), ("A", "v3")][..], "v3", "v2", "v3"),
            (&[("A", "v2"), ("B", "v2"), ("A", "v1")], "v1", "v2", "v1"),
            (&[("A", "v2"), ("A", "v3"), ("B", "v2")], "v3", "v2", "v3"),
            (&[("A", "v2"), ("B", "v3")], "v2", "v3", "v3"),
        ] {
            for order in [[("A", last_of_a), ("B", last_of_b)], [("B", last_of_b), ("A", last_of_a)]] {
                let mut copies = after_a_suspension_with(changes);
                copies.end_suspension();
                for (node, checksum) in order {
                    find(&mut copies, node, checksum);
                    let in_force = copies.winner.as_deref().unwrap();
                    assert!(["v1", winner].contains(&in_force), "{in_force} wins after {changes:?}");
                }
                assert_eq!(copies.winner.as_deref(), Some(winner), "{changes:?}");
            }
        }
    }

    #[test]
    fn a_node_that_was_down_all_along_does_not_win_with_a_deploy_that_it_has_missed() {
        let mut copies = after_a_suspension_with(&[("A", "v2"), ("A", "v3")]);
        copies.end_suspension();
        find(&mut copies, "A", "v3");
        assert_eq!(find(&mut copies, "C", "v2"), Role::Superseded);
    }

    #[test]
    fn nothing_is_stored_without_a_change_and_an_older_agents_change_voids_it() {
        assert_eq!(after_a_suspension_with(&[("A", "v1"), ("B", "v1")]).aside, None);
        let mut copies = after_a_suspension_with(&[("B", "v2"), ("A", "v3")]);
        find(&mut copies, "B", "v4");
        copies.end_suspension();
        assert_eq!((copies.nodes["B"].checksum.as_deref(), &copies.aside), (Some("v4"), &None));
    }
}
