//! Takes in the files of one layer, on the thread that follows it.

use super::handle::Stage;
use crate::manifest::RelPath;
use crate::manifest::kustomize::Bundle;
use crate::site::desired::{Condition, Text};
use crate::site::source::{Content, Directory, LayerId, Reader};
use std::sync::Arc;

/// Gathers one layer's batch of changes.
pub struct LayerReader {
    stage: Stage,
    rank: usize,
    layer: LayerId,
    /// With the content of a large file.
    batch: Vec<(RelPath, Option<Text>, Option<Content>)>,
}

impl Stage {
    pub fn reader(&self, rank: usize) -> LayerReader {
        let layer = self.state.lock().site.layout().0[rank].0.id.clone();
        LayerReader { stage: self.clone(), rank, layer, batch: Vec::new() }
    }
}

impl Reader for LayerReader {
    fn changed(&mut self, path: RelPath, content: Option<Content>) {
        let (text, large) = match content {
            Some(content) if is_build(&content) => {
                (Some(Text::for_later(content, &self.stage.reading)), None)
            }
            Some(content) if can_wait(&content) => (Some(Text::bare(Condition::Unfinished)), Some(content)),
            content => (content.map(|it| Text::read(it, &path, &self.layer, &self.stage.reading)), None),
        };
        self.batch.push((path, text, large));
    }

    fn publish(&mut self, directory: Arc<Directory>) {
        let mut state = self.stage.state.lock();
        let rank = self.rank;
        for (path, text, large) in std::mem::take(&mut self.batch) {
            state.set_text(rank, &path, text);
            match large {
                Some(content) => state.waiting.insert((rank, path), content),
                None => state.waiting.remove(&(rank, path)),
            };
        }
        let is_last_to_be_listed = state.unlisted == [rank];
        if state.directories[rank] != directory || state.unlisted.contains(&rank) {
            state.directories[rank] = directory;
            state.show_directory(rank);
        }
        if is_last_to_be_listed {
            state.load();
            state.site.resume();
            state.keeper.mend(&state.site);
        } else if state.store_is_locked_to.is_some_and(|keys| keys != state.reading.opener.key_version()) {
            state.load();
        }
        state.unlisted.retain(|other| *other != rank);
        state.publish();
        if !state.waiting.is_empty() {
            state.slow_work.try_send(()).ok();
        }
    }

    fn retries(&mut self) -> Option<Vec<RelPath>> {
        let state = self.stage.state.lock();
        let locked = state.locked.iter().filter(|((rank, _), _)| *rank == self.rank);
        let locked: Vec<_> = locked.map(|((_, path), tried)| (path.clone(), *tried)).collect();
        drop(state);
        let (keys, _) = (!locked.is_empty()).then(|| self.stage.reading.opener.look_at_keys())?;
        Some(locked.into_iter().filter(|(_, tried)| *tried != keys).map(|(path, _)| path).collect())
    }
}

fn is_build(content: &Content) -> bool {
    matches!(content, Content::Whole { bytes, .. } if Bundle::is_one(bytes))
}

fn can_wait(content: &Content) -> bool {
    let (Content::Whole { bytes, .. } | Content::Partial(bytes)) = content else { return false };
    !Bundle::is_one(bytes) && Text::can_wait(bytes)
}
