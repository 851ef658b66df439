//! Passes what helm renders through the agent, before helm applies it. Helm calls that a post-renderer.

use std::fs::File;
use std::io::{self, Write};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

use super::sandbox::Sandbox;
use super::{LONGEST_OUTPUT, Run};
use crate::runtime::Result;

const SHELL: &str = "/bin/sh";
/// Prints nothing unless the agent says that it is done: helm would take half a manifest for the whole.
const SCRIPT: &str = "cd /proc/self/cwd && exec 3<done && cat >rendered && read -r word <&3 && cat corrected";

pub struct Filter {
    rendered: pipe::Receiver,
    corrected: File,
    done: pipe::Sender,
}

impl Filter {
    pub(super) fn attach(sandbox: &Sandbox, run: &mut Run, is_v4: bool) -> io::Result<Self> {
        if is_v4 {
            run.env.push(("HELM_PLUGINS".into(), sandbox.make_folder("plugins")?));
            sandbox.make_folder("plugins/filter")?;
            let plugin = json!({
                "apiVersion": "v1", "type": "postrenderer/v1", "name": "filter", "version": "1.0.0", "runtime": "subprocess",
                "runtimeConfig": {"platformCommand": [{"command": SHELL, "args": ["-c", SCRIPT]}]},
            });
            sandbox.write("plugins/filter/plugin.yaml", plugin.to_string())?;
            run.flag("post-renderer", "filter");
        } else {
            run.flag("post-renderer", SHELL)
                .flag("post-renderer-args", "-c")
                .flag("post-renderer-args", SCRIPT);
        }
        // Opened before the process starts, which could put something else in their place.
        let rendered = pipe::OpenOptions::new().open_receiver(sandbox.make_pipe("rendered")?)?;
        let done = pipe::OpenOptions::new().read_write(true).open_sender(sandbox.make_pipe("done")?)?;
        Ok(Self { rendered, corrected: sandbox.create("corrected")?, done })
    }

    /// Never ends if helm fails before it has rendered.
    pub async fn serve(&mut self, correct: impl FnOnce(&str) -> Result<String>) -> Result<()> {
        let mut manifest = String::new();
        if (&mut self.rendered).take(LONGEST_OUTPUT).read_to_string(&mut manifest).await? as u64
            == LONGEST_OUTPUT
        {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge).into());
        }
        self.corrected.write_all(correct(&manifest)?.as_bytes())?;
        Ok(self.done.write_all(b"\n").await?)
    }
}
