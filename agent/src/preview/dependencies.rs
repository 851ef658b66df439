//! The `depends-on` that can never be met. A board of its own decides, on which all that exists is Ready.

use std::collections::BTreeSet;

use crate::manifest::{Object, ObjectId, RelPath, kinds};
use crate::status::{Blocked, Board, Report, State};
use crate::subject::{ChartName, Subject};

/// A file of a site.
pub struct Member<'a> {
    pub addon: String,
    pub path: RelPath,
    pub objects: &'a [Object],
}

pub struct Unmet<'a> {
    pub path: RelPath,
    /// The first one in the file that asks for it.
    pub object: &'a Object,
    pub blocked: Blocked,
}

pub fn has_any(objects: &[Object]) -> bool {
    objects.iter().any(|object| !object.directives.depends_on.is_empty())
}

/// `other_charts` exist too, though none of the `members` declares them.
pub fn unmet<'a>(members: &[Member<'a>], other_charts: &[ChartName]) -> Vec<Unmet<'a>> {
    let board = Board::new(Default::default(), Default::default());
    other_charts.iter().for_each(|chart| board.publish(ready(&chart.subject())));
    // Each that waits, with the objects that make it wait. A HelmChart holds back its release, and not its file.
    let mut waiting = Vec::new();
    for Member { addon, path, objects } in members {
        let mut charts = Vec::new();
        for object in objects.iter().filter(|object| object.is(kinds::HELM_CHART)) {
            let Some(chart) = ObjectId::as_written(object).chart() else { continue };
            board.publish(ready(&chart.subject()));
            charts.push(chart.to_string());
            waiting.push((chart.subject(), path, vec![object]));
        }
        let subject = Subject::Addon(addon.clone());
        board.publish(Report { file: Some(path.to_string()), charts, ..ready(&subject) });
        waiting.push((subject, path, objects.iter().filter(|it| !it.is(kinds::HELM_CHART)).collect()));
    }
    for (_, _, objects) in &mut waiting {
        objects.retain(|object| !object.directives.depends_on.is_empty());
    }
    waiting.retain(|(_, _, objects)| !objects.is_empty());
    let all_of = |objects: &[&Object]| -> BTreeSet<_> {
        objects.iter().flat_map(|object| &object.directives.depends_on).cloned().collect()
    };
    // A circle shows only once the board knows all its steps.
    for (subject, _, objects) in &waiting {
        board.check_dependencies(subject, &all_of(objects)).ok();
    }
    let mut found = Vec::new();
    for (subject, path, objects) in &waiting {
        let Err(blocked) = board.check_dependencies(subject, &all_of(objects)) else { continue };
        let asks = |object: &&&Object| match &blocked {
            Blocked::Unknown(missing) => object.directives.depends_on.contains(missing),
            _ => true,
        };
        found.push(Unmet {
            path: RelPath::clone(path),
            object: objects.iter().find(asks).unwrap_or(&objects[0]),
            blocked,
        });
    }
    found
}

fn ready(subject: &Subject) -> Report {
    let report = match subject {
        Subject::Addon(name) => Report { name: name.clone(), ..Report::default() },
        Subject::Chart(chart) => Report::of_chart(chart),
    };
    Report { state: State::Ready, ..report }
}
