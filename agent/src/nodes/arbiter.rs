//! Which copy of a file or a static archive is in force when several nodes have one, and which node acts on it. Pure.

use super::Liveness;
use super::copies::{Copies, NodeCopy, Stance};

/// How many earlier winners are remembered, so that a new node with an old file rolls nothing back.
const REMEMBERED: usize = 32;
pub const REMEMBERED_DIGITS: usize = 16;

/// What this node finds in its directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Local<'a> {
    File {
        /// `None` if the file has no good content.
        checksum: Option<&'a str>,
        broken: bool,
        /// It was put there while this node was part of the cluster.
        arrived_later: bool,
        /// The operator ran `reconcile --take`.
        take: bool,
    },
    Skipped,
    Disabled {
        has_file: bool,
    },
    Absent {
        prune: bool,
        doubt: Option<String>,
        confirmed: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    Apply,
    /// Another node applies the same content.
    Follow,
    Superseded,
    Skipped,
    /// This node has dropped the addon, but the named one has not.
    Outvoted(String),
    Keep,
    Remove,
    /// This node never had the file.
    Bystander,
}

impl Copies {
    /// Records what `me` finds, and says what follows from it. `me` acts only if it is then the driver.
    pub fn arbitrate(&mut self, me: &str, local: Local<'_>, liveness: impl Fn(&str) -> Liveness) -> Role {
        let liveness = |node: &str| if node == me { Liveness::Live } else { liveness(node) };
        let has_file = matches!(
            local,
            Local::File { .. } | Local::Disabled { has_file: true } | Local::Absent { confirmed: true, .. }
        );
        if !self.nodes.contains_key(me) && !has_file {
            return if local == Local::Skipped { Role::Skipped } else { Role::Bystander };
        }
        if matches!(local, Local::File { checksum: Some(_), arrived_later: true, .. }) {
            self.outdate_removals(me);
        }
        let former_driver = self.driver.clone();
        self.record(me, local);
        let mine = self.nodes.get(me).cloned().unwrap_or_default();
        let winner_is_held =
            self.nodes.iter().any(|(node, copy)| self.holds_winner(copy) && liveness(node) != Liveness::Gone);
        if let Some(checksum) = mine.checksum.as_deref()
            && mine.candidate
            && mine.stance == Stance::Wanted
            && !winner_is_held
        {
            self.crown(me, checksum);
        }
        self.elect(me, &liveness);
        // The order to prune was given while this node was away, and must not outlast the file's return.
        if mine.stance == Stance::Wanted
            && self.driver != former_driver
            && let Some(copy) = former_driver.and_then(|driver| self.nodes.get_mut(&driver))
        {
            copy.forget_order();
        }
        // A node that cannot trust its directory has not said that the addon may go.
        let heeds_doubt = mine.stance != Stance::Kept && !mine.confirmed;
        let doubts = |(node, copy): &(&String, &NodeCopy)| {
            heeds_doubt && *node != me && copy.doubt.is_some() && liveness(node) != Liveness::Gone
        };
        let doubter = || self.nodes.iter().find(doubts).map(|(node, _)| node);
        // A removal is about the content that the node had. One that is down with a later content may only be restarting.
        let has_missed_the_winner =
            mine.stance == Stance::Removed && !mine.confirmed && mine.checksum != self.winner;
        let is_ahead = |(_, copy): &(&String, &NodeCopy)| has_missed_the_winner && self.holds_winner(copy);
        let ahead = || self.nodes.iter().find(is_ahead).map(|(node, _)| node);
        match (mine.stance, self.wanted_by(&liveness).next().or_else(doubter).or_else(ahead)) {
            (Stance::Wanted, _) if mine.stands_in && self.driver.as_deref() == Some(me) => Role::Apply,
            (Stance::Wanted, _) if !self.holds_winner(&mine) => Role::Superseded,
            (Stance::Wanted, _) if self.driver.as_deref() == Some(me) => Role::Apply,
            (Stance::Wanted, _) => Role::Follow,
            (Stance::Skipped, _) => Role::Skipped,
            (_, Some(node)) => Role::Outvoted(node.clone()),
            (Stance::Kept, None) => Role::Keep,
            (Stance::Removed | Stance::Disabled, None) => Role::Remove,
        }
    }

    /// For a node that has committed. A later bid of another node stands.
    pub fn accept_bid(&mut self, me: &str) {
        let Some(NodeCopy { bid: Some(own), checksum: Some(checksum), .. }) = self.nodes.get(me).cloned()
        else {
            return;
        };
        let is_later = |copy: &NodeCopy| copy.bid > Some(own) && copy.checksum.as_ref() != Some(&checksum);
        let later: Vec<_> = self
            .nodes
            .iter()
            .filter(|(_, copy)| is_later(copy))
            .map(|(node, copy)| (node.clone(), copy.bid))
            .collect();
        self.crown(me, &checksum);
        for (node, bid) in later {
            self.nodes.entry(node).and_modify(|copy| copy.bid = bid);
        }
    }

    /// Whether the file on `node` is still `text_before`, and the winner is made from another. Then a patch or a variable
    /// has changed its copy, and must not bring an outdated file into force.
    pub fn has_outdated_text(&self, node: &str, text_before: Option<&String>) -> bool {
        let own = self.nodes.get(node).and_then(|copy| copy.text.as_ref());
        let winning =
            self.nodes.values().filter(|copy| self.has_had_winner(copy)).find_map(|copy| copy.text.as_ref());
        own.is_some() && own == text_before && winning.is_some() && winning != own
    }

    /// Enters the copy of `me` so that it wins only once it changes.
    pub fn enter(&mut self, me: &str, checksum: &str) {
        let copy =
            NodeCopy { stance: Stance::Wanted, checksum: Some(checksum.into()), ..NodeCopy::default() };
        self.nodes.insert(me.into(), copy);
    }

    /// For the contents that the winner's node had before it, and never entered. A node that gets one now is late.
    pub fn note_passed_over(&mut self, checksums: &[String]) {
        for checksum in checksums {
            if self.winner.as_ref() != Some(checksum) {
                self.remember(checksum);
            }
        }
    }

    /// A former winner can have its place already, as after a suspension: before the contents that came and went meanwhile.
    fn remember(&mut self, checksum: &str) {
        if !self.former_winners.iter().any(|former| checksum.starts_with(former)) {
            self.former_winners.push(checksum.chars().take(REMEMBERED_DIGITS).collect());
        }
        self.former_winners.drain(..self.former_winners.len().saturating_sub(REMEMBERED));
    }

    /// For a change that turns out to be older than the winner.
    pub fn withdraw_bid(&mut self, me: &str) {
        if let Some(copy) = self.nodes.get_mut(me) {
            copy.bid = None;
        }
    }

    /// For when a rollback ends, or goes to another content.
    pub fn forget_earlier(&mut self) {
        for copy in self.nodes.values_mut() {
            copy.lacks_earlier = false;
            copy.stands_in = false;
        }
    }

    /// If the file comes back on `me`, the nodes that have removed it have yet to get it, even with the same content.
    fn outdate_removals(&mut self, me: &str) {
        if self.nodes.get(me).is_none_or(|copy| copy.stance != Stance::Removed) {
            return;
        }
        for (node, copy) in &mut self.nodes {
            if node != me && copy.stance == Stance::Removed {
                copy.checksum.take_if(|checksum| Some(&*checksum) == self.winner.as_ref());
                copy.forget_order();
            }
        }
    }

    fn record(&mut self, me: &str, local: Local<'_>) {
        let is_contested = self.nodes.iter().any(|(node, copy)| node != me && self.has_had_winner(copy));
        let next_bid = self.nodes.values().filter_map(|copy| copy.bid).max().unwrap_or(0).saturating_add(1);
        let copy = self.nodes.entry(me.into()).or_default();
        let doubt_before = copy.doubt.take();
        let confirmed_before = std::mem::take(&mut copy.confirmed);
        let bid_before = copy.bid.take();
        copy.broken = false;
        copy.has_waiting_change = false;
        match local {
            Local::Skipped => copy.stance = Stance::Skipped,
            Local::Disabled { .. } => copy.stance = Stance::Disabled,
            Local::Absent { prune, doubt, confirmed } => {
                copy.confirmed = confirmed || confirmed_before;
                copy.doubt = if copy.confirmed { None } else { doubt_before.or(doubt) };
                copy.stance = if copy.confirmed || (prune && copy.doubt.is_none()) {
                    Stance::Removed
                } else {
                    Stance::Kept
                };
            }
            Local::File { checksum, broken, arrived_later, take } => {
                (copy.stance, copy.broken) = (Stance::Wanted, broken);
                copy.bid = bid_before;
                let Some(checksum) = checksum else { return };
                let before = copy.checksum.replace(checksum.into());
                let won_at =
                    |content: &str| self.former_winners.iter().position(|it| content.starts_with(it));
                let is_unseen = self.winner.as_deref() != Some(checksum) && won_at(checksum).is_none();
                // It has won and lost since this node's last content: the node gets a deploy that it had missed.
                let is_outdated = won_at(checksum) > before.as_deref().and_then(won_at);
                copy.candidate |= before.is_none() && is_unseen;
                // On its way to the winner, a node that is catching up can pass through contents that nobody meant.
                let is_catching_up = is_contested && before != self.winner;
                let was_changed = before.map_or(arrived_later && is_unseen, |before| before != checksum);
                if self.winner.as_deref() == Some(checksum) {
                    copy.bid = None;
                    copy.candidate = false;
                    if take {
                        self.crown(me, checksum);
                    }
                } else if take || self.winner.is_none() || (was_changed && !is_catching_up) {
                    self.crown(me, checksum);
                } else if was_changed {
                    copy.bid = if is_outdated { None } else { Some(next_bid) };
                    copy.candidate = false;
                }
            }
        }
    }

    fn crown(&mut self, me: &str, checksum: &str) {
        for copy in self.nodes.values_mut() {
            copy.candidate = false;
            copy.bid = None;
        }
        if self.winner.as_deref() == Some(checksum) {
            return;
        }
        self.forget_earlier();
        let former = self.winner.replace(checksum.into());
        self.former_winners.retain(|earlier| !checksum.starts_with(earlier));
        if let Some(former) = former {
            self.remember(&former);
        }
        self.driver = Some(me.into());
    }

    fn elect(&mut self, me: &str, liveness: &impl Fn(&str) -> Liveness) {
        let can_apply = |copy: &NodeCopy| {
            (self.holds_winner(copy) && !copy.lacks_earlier)
                || (copy.stance == Stance::Wanted && copy.stands_in)
        };
        let rank = |node: &str| {
            self.nodes.get(node).map(|copy| (can_apply(copy), self.holds_winner(copy), copy.stance))
        };
        let is_outranked =
            self.nodes.keys().any(|node| rank(node) > rank(me) && liveness(node) != Liveness::Gone);
        let is_vacant = self
            .driver
            .as_deref()
            .is_none_or(|driver| rank(driver) < rank(me) || liveness(driver) != Liveness::Live);
        if is_vacant && !is_outranked {
            self.driver = Some(me.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is `NODE FINDS [commits] [-GONE_NODE | ~STOPPED_NODE] => ROLE`.
    fn play(steps: &[&str]) {
        let mut copies = Copies::default();
        for step in steps {
            let (input, expected) = step.split_once(" => ").unwrap();
            let words: Vec<_> = input.split(' ').collect();
            let file =
                |checksum, arrived_later, take| Local::File { checksum, broken: false, arrived_later, take };
            let absent = |prune, doubt: Option<&str>, confirmed| Local::Absent {
                prune,
                doubt: doubt.map(String::from),
                confirmed,
            };
            let local = match words[1].split_once(':').unwrap_or((words[1], "")) {
                ("skip", _) => Local::Skipped,
                ("disable", file) => Local::Disabled { has_file: file.is_empty() },
                ("keep", _) => absent(false, None, false),
                ("remove", _) => absent(true, None, false),
                ("vanish", _) => absent(true, Some("empty"), false),
                ("confirm", _) => absent(false, Some("empty"), true),
                ("unparsed", _) => file(None, false, false),
                (checksum, how) => file(Some(checksum), how == "later", how == "take"),
            };
            let liveness =
                |node: &str| match words.iter().find_map(|word| word.strip_suffix(node)?.chars().next()) {
                    Some('-') => Liveness::Gone,
                    Some('~') => Liveness::JustStopped,
                    _ => Liveness::Live,
                };
            if words.contains(&"commits") {
                copies.arbitrate(words[0], local.clone(), liveness);
                copies.accept_bid(words[0]);
            }
            assert_eq!(
                format!("{:?}", copies.arbitrate(words[0], local, liveness)),
                expected,
                "{step} in {steps:?}"
            );
        }
    }

    #[test]
    fn the_last_change_wins_and_a_restart_is_no_change() {
        play(&[
            "A v1 => Apply",
            "B v1 => Follow",
            "B v2 => Apply",
            "A v1 => Superseded",
            "A v1 -B => Superseded",
            "A v2 -B => Apply",
        ]);
        play(&["A v1 => Apply", "A v2 => Apply", "A v1 => Apply", "A unparsed => Apply"]);
        play(&["A v1 => Apply", "A skip => Skipped", "A v2 => Apply"]);
    }

    #[test]
    fn a_new_node_wins_only_with_unseen_content_that_nobody_contests() {
        play(&[
            "A v1 => Apply",
            "B v2 => Superseded",
            "B v2 ~A => Superseded",
            "B v2 -A => Apply",
            "A v1 => Superseded",
        ]);
        play(&["A v1 => Apply", "A v2 => Apply", "B v1 -A => Superseded", "B v1:take -A => Apply"]);
        play(&[
            "A v1 => Apply",
            "B v2 => Superseded",
            "C v3 => Superseded",
            "B v2 -A => Apply",
            "C v3 -A -B => Superseded",
        ]);
        play(&["A v1 => Apply", "B v2:later commits => Apply", "C v1:later commits => Superseded"]);
    }

    #[test]
    fn a_superseded_node_wins_only_when_it_commits() {
        let behind = ["A v1 => Apply", "B v1 => Follow", "C v1 => Follow", "A v2 => Apply"];
        let then = |steps: &[&str]| play(&[&behind, steps].concat());
        then(&["B half => Superseded", "A v2 => Apply", "B v2 commits => Follow", "A v2 => Apply"]);
        then(&["B v3 => Superseded", "B v3 -A => Superseded", "B v3 commits => Apply", "A v2 => Superseded"]);
        then(&["B v1 commits => Superseded", "B v3:take => Apply"]);
        then(&["D v3:later => Superseded", "D v3:later -A => Superseded", "D v3 commits => Apply"]);
        // A deploy that it had missed is no change, and going back further is one.
        then(&[
            "A v3 => Apply",
            "B half => Superseded",
            "B v2 commits => Superseded",
            "B v1 commits => Apply",
        ]);
        // The last change wins, whoever commits first.
        then(&["B v3 => Superseded", "A v4 => Apply", "B v3 commits => Superseded"]);
        then(&["B v3 => Superseded", "C v4 => Superseded", "B v3 commits => Apply", "C v4 commits => Apply"]);
        then(&[
            "B v3 => Superseded",
            "C v4 => Superseded",
            "C v4 commits => Apply",
            "B v3 commits => Superseded",
        ]);
        then(&["B v3 => Superseded", "C v2 => Follow", "B v3 commits => Apply"]);
        then(&["B v3 => Superseded", "B skip commits => Skipped", "A v2 => Apply"]);
    }

    #[test]
    fn a_node_with_the_earlier_content_stands_in_for_one_without() {
        let mut copies = Copies::default();
        let file = |checksum| Local::File {
            checksum: Some(checksum),
            broken: false,
            arrived_later: false,
            take: false,
        };
        for (node, checksum) in [("A", "v1"), ("B", "v1"), ("A", "v2")] {
            copies.arbitrate(node, file(checksum), |_| Liveness::Live);
        }
        copies.nodes.get_mut("B").unwrap().stands_in = true;
        assert_eq!(copies.arbitrate("B", file("v1"), |_| Liveness::Live), Role::Superseded);
        copies.nodes.get_mut("A").unwrap().lacks_earlier = true;
        assert_eq!(copies.arbitrate("B", file("v1"), |_| Liveness::Live), Role::Apply);
        assert_eq!(copies.arbitrate("A", file("v2"), |_| Liveness::Live), Role::Follow);
    }

    #[test]
    fn another_holder_takes_over_and_keeps_the_work() {
        play(&[
            "A v1 => Apply",
            "B v1 ~A => Apply",
            "A v1 => Follow",
            "B keep => Outvoted(\"A\")",
            "A v1 => Apply",
        ]);
    }

    #[test]
    fn a_removal_does_not_count_against_what_a_node_that_is_down_has_brought_since() {
        let removed =
            ["A v1 => Apply", "B v1 => Follow", "A remove => Outvoted(\"B\")", "B remove => Remove"];
        for back in ["A v2:later => Apply", "A v1:later => Apply"] {
            play(
                &[&removed[..], &[back, "B remove -A => Outvoted(\"A\")", "B confirm -A => Remove"]].concat(),
            );
        }
        play(&["A v1 => Apply", "B v1 => Follow", "B remove -A => Remove"]);
    }

    #[test]
    fn an_order_to_prune_ends_when_a_node_comes_back_with_the_file() {
        play(&[
            "A v1 => Apply",
            "B confirm -A => Remove",
            "A v1 => Apply",
            "A vanish => Keep",
            "B remove => Outvoted(\"A\")",
        ]);
    }

    #[test]
    fn removal_needs_every_live_node() {
        play(&[
            "A v1 => Apply",
            "B v1 => Follow",
            "A vanish => Outvoted(\"B\")",
            "B remove => Outvoted(\"A\")",
            "B confirm => Remove",
        ]);
        play(&[
            "A v1 => Apply",
            "B disable => Outvoted(\"A\")",
            "B disable ~A => Outvoted(\"A\")",
            "B disable -A => Remove",
        ]);
        play(&["A v1 => Apply", "B remove -A => Bystander", "B disable:nofile -A => Bystander"]);
        play(&["A v1 => Apply", "B v1 => Follow", "B skip => Skipped", "A remove => Outvoted(\"B\")"]);
    }

    #[test]
    fn a_doubted_absence_stays_doubted_until_the_operator_decides() {
        play(&[
            "A v1 => Apply",
            "A vanish => Keep",
            "A remove => Keep",
            "A confirm => Remove",
            "A vanish => Remove",
        ]);
        play(&[
            "A v1 => Apply",
            "A vanish => Keep",
            "A v1 => Apply",
            "A remove => Remove",
            "A v1 => Apply",
            "A keep => Keep",
        ]);
    }
}
