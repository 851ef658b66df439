//! Copies the working copy to the servers, as the manual allows it: with no pause as long as the prune delay.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use tokio::time::sleep;

use super::World;
use crate::machine::ModelDisk;
use crate::server::{MANIFESTS, STATIC, Server, VENDOR};
use crate::site::{Draft, LOCAL_PATH, REMOTE_CHART, Site, render};
use crate::story::Manner;

type Tree = BTreeMap<PathBuf, Bytes>;

impl World {
    /// The working copy as it is to be deployed. Its remote charts are published.
    pub(super) fn release(&self) -> Draft {
        let vendors_files =
            |site: &Site| Vec::from_iter(site.files.clone().into_iter().filter(|(it, _)| it.is_vendors));
        let mut draft = self.draft.clone();
        if vendors_files(&self.oracle.lock().state().site) != vendors_files(&draft.site) {
            draft.release_vendor_files();
        }
        for chart in draft.site.files.values().filter_map(|file| file.charts.get(&REMOTE_CHART)) {
            self.repository.publish("app", &render::version(chart), render::archive(REMOTE_CHART, chart));
        }
        draft
    }

    pub(super) async fn deploy(&mut self, manner: &Manner) {
        let deployed = self.oracle.lock().state().site.clone();
        // A change of the last server's own file that left it out would be no change.
        let is_local_change = deployed.top(LOCAL_PATH) != self.draft.site.top(LOCAL_PATH);
        let count = self.servers.len();
        let left_out = manner.leaves_out.map(|server| server % count);
        let left_out = left_out.filter(|server| count > 1 && !(is_local_change && server + 1 == count));
        if left_out.is_some() {
            self.rest().await;
        }
        self.draft = self.release();
        let site = self.draft.site.clone();
        // Around these, a file that is removed keeps its objects until the operator prunes.
        let is_ignoring =
            site.files.values().any(|file| file.trouble == Some(crate::site::FileTrouble::Ignored));
        self.keeps_removed_files |= manner.wipe_first || is_ignoring;
        self.oracle.lock().begin_deploy(site.clone());

        let mut random = Rng::with_seed(manner.order);
        let mut servers: Vec<_> =
            self.servers.iter().filter(|server| Some(server.number) != left_out).collect();
        if manner.order != 0 {
            random.shuffle(&mut servers);
        }
        for (place, server) in servers.into_iter().enumerate() {
            if place > 0 {
                sleep(manner.between_servers).await;
            }
            let has_local_file = server.number + 1 == self.servers.len();
            self.oracle.lock().begin_copy(server.number, manner.wipe_first);
            swap_vendor(server, render::tree(&site, true, false));
            copy(&server.disk, render::tree(&site, false, has_local_file), manner, &mut random).await;
            self.oracle.lock().deployed_on(server.number);
        }
        // The agents start with their first files.
        if deployed == Site::default() {
            self.servers.iter().for_each(Server::start);
        }
    }
}

/// As an OS update does it, all at once.
fn swap_vendor(server: &Server, tree: Tree) {
    if server.disk.files_in(Path::new(VENDOR)) != tree {
        server.disk.remove(Path::new(VENDOR));
        for (path, content) in tree {
            server.disk.rename_in(&path, content);
        }
    }
}

async fn copy(disk: &ModelDisk, tree: Tree, manner: &Manner, random: &mut Rng) {
    if manner.wipe_first {
        for path in disk.files_in(Path::new(MANIFESTS)).keys() {
            disk.remove(path);
        }
    }
    let mut present = disk.files_in(Path::new(MANIFESTS));
    present.extend(disk.files_in(Path::new(STATIC)));
    let changed = tree.iter().filter(|(path, content)| present.get(*path) != Some(content));
    let removed = present.keys().filter(|path| !tree.contains_key(*path));
    let mut steps: Vec<_> = changed.map(|(path, content)| (path, Some(content))).collect();
    steps.extend(removed.map(|path| (path, None)));
    if manner.order != 0 {
        random.shuffle(&mut steps);
    }
    // A mark covers its file all along, and an archive comes before its chart, as the manual advises.
    let rules = Path::new(MANIFESTS).join(".manifestdignore");
    if let Some((old, new)) = present.get(&rules).zip(tree.get(&rules)).filter(|(old, new)| old != new) {
        disk.rename_in(&rules, [&old[..], &new[..]].concat().into());
    }
    steps.sort_by_key(|(path, content)| match path.extension() {
        Some(extension) if extension == "yaml" => 1,
        _ if content.is_none() || (**path == rules && present.contains_key(&rules)) => 2,
        _ => 0,
    });
    let ignored = [present.get(&rules), tree.get(&rules)]
        .map(|text| String::from_utf8_lossy(text.map_or(&[], |it| &it[..])));
    let is_ignored = |path: &Path| {
        let mut lines = ignored.iter().flat_map(|text| text.lines());
        lines.any(|line| path == Path::new(MANIFESTS).join(line.trim_start_matches('/')))
    };
    for (place, (path, content)) in steps.into_iter().enumerate() {
        let is_manifest = path.extension().is_some_and(|extension| extension == "yaml");
        // An ignored file is no part of the site, so its change does not carry the deploy on.
        if place > 0 && is_manifest && !is_ignored(path) {
            sleep(manner.gap).await;
        }
        match content {
            None => drop(disk.remove(path)),
            Some(content) if manner.in_place && is_manifest => {
                disk.write_in_place(path, content.slice(..content.len() / 2));
                sleep((manner.gap / 4).max(Duration::from_millis(1))).await;
                disk.write_in_place(path, content.clone());
                disk.close(path);
            }
            Some(content) => disk.rename_in(path, content.clone()),
        }
    }
}
