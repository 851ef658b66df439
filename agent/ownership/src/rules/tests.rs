use super::*;
use crate::fixtures::{self, Example};

/// In the order of `RULES`.
const TABLES: [fn() -> Vec<Example>; RULES.len()] = [
    being_written::examples,
    gone::examples,
    taken::examples,
    not_the_same::examples,
    signed_by_another::examples,
    terminating::examples,
    declared::examples,
    unclear_annotations::examples,
    gate::examples,
    on_trial::examples,
    going_back::examples,
    not_quiet::examples,
    might_be_wanted::examples,
    unread::examples,
    borrowed::examples,
    annotated::examples,
    protected::examples,
    credentials::examples,
    needed::examples,
    dependents::examples,
    resources::examples,
];

/// The examples that `rules` get wrong.
fn mistakes(rules: &[Rule], examples: &[Example]) -> Vec<String> {
    let mut mistakes = Vec::new();
    for (story, scene, expected) in examples {
        let verdict = format!("{:?}", decide_by(rules, &scene.case()));
        if !verdict.starts_with(expected) {
            mistakes.push(format!("{story}: {verdict}, and not {expected}"));
        }
    }
    mistakes
}

#[test]
fn what_no_rule_objects_to_is_deleted() {
    assert_eq!(decide(&fixtures::file().case()), Verdict::Delete);
    assert_eq!(decide(&fixtures::release().case()), Verdict::Delete);
}

#[test]
fn the_list_decides_every_example() {
    for (rule, examples) in RULES.iter().zip(TABLES) {
        assert_eq!(mistakes(&RULES, &examples()), [""; 0], "{}", rule.name);
    }
}

#[test]
fn no_rule_can_be_taken_out_unnoticed() {
    for (position, examples) in TABLES.iter().enumerate() {
        let mut rules = RULES.to_vec();
        let missing = rules.remove(position);
        assert!(!mistakes(&rules, &examples()).is_empty(), "nothing needs the rule {}", missing.name);
    }
}

#[test]
fn the_manual_lists_exactly_the_rules() {
    let manual = include_str!("../../../../docs/reference/deleting.md");
    let listed: Vec<_> =
        manual.lines().filter_map(|line| line.strip_prefix("| **")?.split("**").next()).collect();
    assert_eq!(listed, RULES.map(|rule| rule.name));
}
