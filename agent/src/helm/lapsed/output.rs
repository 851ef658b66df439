//! Compares what a chart renders, when some of that is random. Pure.

use std::collections::HashMap;

use crate::digest::Digest;

/// How often each line occurs.
#[derive(PartialEq)]
pub struct Lines(HashMap<Digest, usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        let mut lines = HashMap::new();
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            *lines.entry(Digest::of(line)).or_default() += 1;
        }
        Self(lines)
    }

    fn count(&self, line: &Digest) -> usize {
        self.0.get(line).copied().unwrap_or(0)
    }

    fn total(&self) -> usize {
        self.0.values().sum()
    }

    /// Whether it differs in more than what `bases`, which had the same values, differ in among themselves.
    pub fn differs_from(&self, bases: &[Self]) -> bool {
        let Some(first) = bases.first() else { return true };
        let lacks = |line| bases.iter().all(|base| base.count(line) > self.count(line));
        first.0.keys().any(lacks)
            || (self.total() != first.total() && bases.iter().all(|base| base.total() == first.total()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_lines_are_no_difference() {
        let bases = ["a: 1\nkey: xyz\nb: 2", "a: 1\nkey: pqr\nb: 2"].map(Lines::of);
        for (text, differs) in [
            ("a: 1\nkey: uvw\nb: 2", false),
            ("a: 3\nkey: uvw\nb: 2", true),
            ("a: 1\nkey: uvw", true),
            ("a: 1\nkey: uvw\nb: 2\nb: 2", true),
        ] {
            assert_eq!(Lines::of(text).differs_from(&bases), differs, "{text}");
        }
    }
}
