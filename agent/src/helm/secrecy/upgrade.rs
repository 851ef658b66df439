//! The screen for the diff of a release. Both sides are probed, as the old one has secrets of its own.

use super::inputs::SecretInputs;
use super::probe::Prober;
use super::rendered::objects_of;
use super::screen::Screen;
use crate::helm::package::Archive;
use crate::helm::release::archives::{archive_for, archive_of};
use crate::helm::release::{Body, History, Release};
use crate::helm::template::{Api, Capabilities, Template};
use crate::helm::wanted::Wanted;
use crate::runtime::Result;

/// An install or an upgrade that a dry run has rendered.
pub struct Upgrade<'a> {
    pub release: &'a Release,
    pub history: &'a History,
    /// The inputs as the cluster has them. They tell which of the old values are plain.
    pub live: &'a Wanted,
    pub wanted: &'a Wanted,
    pub archive: &'a Archive,
    pub rendered: &'a Body,
    /// These would be there by then.
    pub coming: &'a [Api],
}

impl Upgrade<'_> {
    pub fn may_have_secret_crds(&self) -> bool {
        [self.live, self.wanted].iter().any(|inputs| SecretInputs::of(inputs).reach_crds())
    }

    pub async fn screen(&self) -> Result<Screen> {
        let Self { release, history, live, wanted, archive, .. } = *self;
        let capabilities = &Capabilities::of(&release.cluster, None).await?.with_apis(self.coming);
        let Release { helm, name, namespace, .. } = release;
        let template =
            |is_upgrade| Template { helm, name, namespace, capabilities, is_upgrade, cluster: None };

        let mut screen = Screen::default();
        let live_inputs = SecretInputs::of(live);
        let mut new = SecretInputs::of(wanted);
        new.mark_like(&live_inputs);
        let prober = Prober { template: template(history.ever_deployed()), archive };
        screen.learn(Some(&prober), &mut new, &objects_of(self.rendered)).await;
        if self.may_have_secret_crds() {
            screen.learn_crds(&prober, &new);
        }

        let Some(base) = history.base() else { return Ok(screen) };
        let record = release.record_in(history, base).await?;
        let mut old = live_inputs.of_record(&record);
        old.mark_like(&new);
        // An archive of unknown origin may have been encrypted, unless it is cached.
        let old_archive = if live_inputs.are_of(&record) {
            archive_for(release, &record, live).await.ok()
        } else {
            archive_of(release, &record)
        };
        let prober =
            old_archive.as_ref().map(|archive| Prober { template: template(base.number > 1), archive });
        screen.learn(prober.as_ref(), &mut old, &objects_of(&record.body)).await;
        Ok(screen)
    }
}
