//! Asks `diff` and `preflight` about the working copy, deploys it, and compares.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde_json::{Value, json};

use super::World;
use super::commands::status;
use crate::api::items;
use crate::oracle::{Breach, Violation};
use crate::previews::{Snapshot, files_of, judge};
use crate::story::Manner;
use crate::trace::Detail;

const PATIENCE: Duration = Duration::from_secs(120);
/// For a chart that has failed, and is due again only after a pause.
const MOST_RESTS: usize = 8;

impl World {
    pub(super) async fn foreseen_deploy(&mut self) -> Result<(), Violation> {
        let wrong = |message: String| Violation::new(Breach::Unforeseen, message);
        let server = self.server(0);
        // A shortened story may have no rest before this.
        self.rest().await;
        let before = self.snapshot().await;
        let proposal = proposal(&files_of(&self.release().site));
        let ask = async |request: Value, answer: &str| {
            let mut reply = server.command(request, PATIENCE).await.unwrap_or_default();
            self.trace.say(Detail::Requests, format_args!("{reply}"));
            if reply[answer].is_null() {
                Err(wrong(format!("{answer} got {reply}")))
            } else {
                Ok(reply[answer].take())
            }
        };
        let diff = ask(json!({"DiffChange": proposal}), "Diff").await?;
        let mut question = proposal;
        question["adopt"] = false.into();
        let preflight = ask(json!({"PreflightChange": question}), "Preflight").await?;
        self.tell(&diff, &preflight);

        self.deploy(&Manner::default()).await;
        let mut verdict = Ok(());
        for _ in 0..MOST_RESTS {
            self.rest().await;
            verdict = judge(items(&diff), &preflight, &before, &self.snapshot().await).map(drop);
            if verdict.is_ok() {
                break;
            }
        }
        verdict.map_err(wrong)
    }

    async fn snapshot(&self) -> Snapshot {
        let reports = status(&self.server(0)).await;
        Snapshot::new(self.api.all().iter().map(|(_, object)| &**object), &reports)
    }

    fn tell(&self, diff: &Value, preflight: &Value) {
        for file in items(diff) {
            if file["error"].is_string() || file["hold"].is_string() {
                let line = format_args!("diff: {} {} {}", file["file"], file["error"], file["hold"]);
                self.trace.say(Detail::Changes, line);
            }
            for it in items(&file["changes"]) {
                let line = format_args!(
                    "diff: {} {} {} {}",
                    file["file"], it["action"], it["object"], it["message"]
                );
                self.trace.say(Detail::Changes, line);
            }
        }
        self.trace.say(Detail::Changes, format_args!("preflight: {preflight}"));
    }
}

/// As the command line would read `--tree`, `--static` and `--vendor-dir`.
fn proposal(files: &BTreeMap<PathBuf, Bytes>) -> Value {
    let below = |root: &str, extension: &str| -> Vec<(String, String)> {
        let entry = |(path, content): (&PathBuf, &Bytes)| {
            let name =
                path.strip_prefix(root).ok().filter(|it| it.extension().is_some_and(|it| it == extension))?;
            Some((name.display().to_string(), BASE64_STANDARD.encode(content)))
        };
        files.iter().filter_map(entry).collect()
    };
    let shipped = |all: Vec<(String, String)>| -> Value {
        all.into_iter().map(|(path, content)| json!({"path": path, "content": {"Ok": content}})).collect()
    };
    let directory = |skips: &[String]| json!({"is_missing": false, "has_entries": true, "blind_spots": {}, "skips": skips, "devices": {}});
    let skips: Vec<_> = below("manifests", "skip")
        .iter()
        .map(|(name, _)| Path::new(name).with_extension("").display().to_string())
        .collect();
    let manifests = below("manifests", "yaml");
    let names: Vec<_> = manifests.iter().map(|(name, _)| name).collect();
    let drafts: Vec<_> = manifests
        .iter()
        .map(|(name, content)| json!({"path": "", "name": name, "content": content}))
        .collect();
    let release = json!({"directory": directory(&[]), "manifests": shipped(below("vendor/manifests", "yaml")), "archives": []});
    json!({
        "drafts": drafts,
        "tree": {"directory": directory(&skips), "names": names},
        "archives": shipped(below("static", "tgz")),
        "releases": [release],
    })
}
