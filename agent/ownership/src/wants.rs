//! What an owner wants. Not knowing is the default, so a restart starts from it and forgetting is safe.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use manifestd_manifest::digest::Digest;
use manifestd_manifest::{Mentions, Object, ObjectId};

use crate::Owner;

#[derive(Debug, Clone)]
pub enum Wants {
    /// A good file, or a release that is deployed at its inputs. An owner that is being removed wants nothing.
    Known(Arc<[Object]>),
    /// It wants `so_far`, and perhaps whatever one of the doubts covers.
    Unknown { so_far: Arc<[Object]>, doubts: Vec<Doubt> },
}

impl Default for Wants {
    fn default() -> Self {
        Self::new(Arc::default(), vec![Doubt { cause: Cause::Unread, scope: Scope::Anything }])
    }
}

impl Wants {
    pub fn new(objects: Arc<[Object]>, doubts: Vec<Doubt>) -> Self {
        if doubts.is_empty() { Self::Known(objects) } else { Self::Unknown { so_far: objects, doubts } }
    }

    pub fn objects(&self) -> &Arc<[Object]> {
        match self {
            Self::Known(objects) | Self::Unknown { so_far: objects, .. } => objects,
        }
    }

    pub fn doubts(&self) -> &[Doubt] {
        match self {
            Self::Known(_) => &[],
            Self::Unknown { doubts, .. } => doubts,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Doubt {
    pub cause: Cause,
    pub scope: Scope,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cause {
    /// It has not been read since the start, or since its inputs last changed. That ends by itself.
    Unread,
    File(FileTrouble),
    /// The copy of the file on that server cannot be applied.
    OnNode(String),
    /// The release is not at its inputs.
    Undeployed,
    /// The file has yet to apply a chart's input. The digest stands for what it is to become.
    Unapplied(Digest),
    /// The same, as another server has recorded it.
    UnappliedOn(String),
    /// The same, where that server's copy has only said that it changes some chart.
    AheadOn(String),
    /// The same, where the file was rolled back before that had ever been Ready.
    SetAside(Digest),
    /// The file has dropped a HelmChartConfig, which has yet to be deleted.
    Unremoved,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileTrouble {
    Skipped,
    HalfWritten,
    /// It declares this once the change is committed.
    Uncommitted,
    Broken,
    Held,
    Unreadable,
    RolledBack,
}

/// The dropped objects that a doubt covers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    Anything,
    /// Those whose names stand in a text.
    Mentioned(Arc<Mentions>),
    Named(BTreeSet<Arc<str>>),
    /// Whatever a chart may come to render. `input` is its HelmChart, its config or a Secret with its values.
    Chart {
        input: ObjectId,
        attempt: Attempt,
    },
    /// Whatever the files of one server drop, unless one of the other servers named has those files too.
    DropsOf {
        node: String,
        unless: BTreeSet<String>,
    },
}

/// How far it has come with deploying a chart's present inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attempt {
    /// It covers every drop.
    UnderWay,
    /// It has ended without success. It still covers every drop, and each of those now records the chart.
    Failed,
    /// All have done so. It covers only those, so that one bad chart does not hold every later change.
    Marked,
}

impl Scope {
    /// The scopes about charts go by the drop and not by its name, which only the index can judge.
    pub fn has_name(&self, name: &str) -> bool {
        match self {
            Self::Anything => true,
            Self::Mentioned(mentions) => mentions.has(name),
            Self::Named(names) => names.contains(name),
            Self::Chart { .. } | Self::DropsOf { .. } => false,
        }
    }
}

impl Doubt {
    /// What the files of `node` drop may be meant for a chart that is different there, unless one of `unless` has them too.
    pub fn ahead_on(node: &str, unless: BTreeSet<String>) -> Self {
        Self { cause: Cause::AheadOn(node.into()), scope: Scope::DropsOf { node: node.into(), unless } }
    }

    /// Follows "not pruned while".
    pub(crate) fn describe(&self, owner: &Owner) -> String {
        let input = match &self.scope {
            Scope::Chart { input, .. } => input.to_string(),
            _ => "a change".into(),
        };
        match (&self.cause, &self.scope) {
            (Cause::Unread, _) => format!("{owner} is still being read"),
            (Cause::File(trouble), Scope::Anything) => format!("{owner} {trouble}, and might declare it"),
            (Cause::File(trouble), _) => format!("{owner}, which {trouble}, mentions its name"),
            (Cause::OnNode(node), _) => {
                format!("{owner} on node {node}, which cannot be applied, might want it")
            }
            (Cause::Undeployed, _) => format!("{owner}, which changed with it, is not deployed"),
            (Cause::Unapplied(_), _) => format!("{owner} has yet to apply {input}"),
            (Cause::UnappliedOn(node), _) => format!("{owner} on node {node} has yet to apply {input}"),
            (Cause::AheadOn(node), _) if owner.is_chart() => {
                format!("node {node} has another archive for {owner}, which is not in force")
            }
            (Cause::AheadOn(node), _) => {
                format!("{owner} on node {node} changes a chart, and is not applied")
            }
            (Cause::SetAside(_), _) => format!("{owner}, which changes {input}, is rolled back"),
            (Cause::Unremoved, _) => format!("{owner} has yet to remove {input}"),
        }
    }
}

impl fmt::Display for FileTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Skipped => "is skipped",
            Self::HalfWritten => "is half written",
            Self::Uncommitted => "waits for the commit",
            Self::Broken => "is broken",
            Self::Held => "is held",
            Self::Unreadable => "cannot be read",
            Self::RolledBack => "is rolled back",
        })
    }
}
