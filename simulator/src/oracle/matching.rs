//! Ready is never false, and a site that is mended comes to match.

use serde_json::Value;

use super::{Breach, Oracle, Violation, is_terminating, patch_stamp_of, stamp_of};
use crate::api::{Key, has_condition, items, text};
use crate::site::render::{EXTRA, addon_name};
use crate::site::{File, STATIC_CHART, Stamp, Thing};

impl Oracle {
    /// For an Addon or a HelmChart that has just been written.
    pub(super) fn check_status(
        &self,
        key: &Key,
        before: Option<&Value>,
        object: &Value,
    ) -> Result<(), Violation> {
        let is_ready = |object: &Value| has_condition(object, "Ready") && !is_terminating(object);
        let subject =
            |object: &'_ Value| (object["spec"]["checksum"].clone(), object["status"]["revision"].clone());
        // Whoever repeats an old verdict says nothing new.
        if !is_ready(object)
            || before.is_some_and(|before| is_ready(before) && subject(before) == subject(object))
        {
            return Ok(());
        }
        if let Some(Thing::Chart(number)) = Thing::of(key) {
            let stamp = text(&object["status"]["chartVersion"])
                .trim_start_matches("1.0.")
                .parse()
                .unwrap_or_default();
            return self.check_chart(number, stamp, items(&object["status"]["notes"]));
        }
        match self.contents.get(text(&object["spec"]["checksum"])) {
            Some(file) => self.check_file(&key.name, file),
            None => Ok(()),
        }
    }

    /// For what `wait` or `run --once` has returned on `server`.
    pub fn check_verdict(&self, server: usize, status: &Value) -> Result<(), Violation> {
        if self.disks.iter().any(|state| *state != self.disks[server]) {
            return Ok(());
        }
        let is_ready = |kind: &str, name: &str| {
            items(&status["items"])
                .iter()
                .any(|it| it["kind"] == kind && it["name"] == name && it["state"] == "Ready")
        };
        let state = self.history.now();
        for (slot, file) in state.site.tops().filter(|(_, file)| !file.is_in_doubt()) {
            let is_there = slot.path != crate::site::LOCAL_PATH || server + 1 == self.disks.len();
            let item = items(&status["items"]).iter().find(|item| item["file"] == *slot.path);
            if !is_there || item.is_none_or(|item| item["state"] != "Ready") {
                continue;
            }
            self.check_file(addon_name(&slot.path), file)?;
            for (number, chart) in &file.charts {
                // A server cannot know of an archive that has only just reached another.
                let is_news_elsewhere = *number == STATIC_CHART
                    && server != self.last_deployed
                    && self.completed_at[&self.newest_complete].elapsed() < super::IN_FLIGHT;
                if is_ready("HelmChart", &Thing::Chart(*number).to_string()) && !is_news_elsewhere {
                    self.check_chart(*number, chart.stamp, &[])?;
                }
            }
        }
        Ok(())
    }

    fn check_file(&self, name: &str, file: &File) -> Result<(), Violation> {
        file.things.iter().try_for_each(|(thing, stamp)| self.check_present(name, *thing, *stamp))
    }

    fn check_chart(&self, number: u8, stamp: Stamp, notes: &[Value]) -> Result<(), Violation> {
        let Some(chart) = self.history.chart(number, stamp) else { return Ok(()) };
        let name = Thing::Chart(number).to_string();
        // A chart that no file has any more leaves its objects to their next owners, and has to say so.
        let has_it = |file: &File| !file.is_in_doubt() && file.things.contains_key(&Thing::Chart(number));
        let was_removed = self.history.states[self.floor()..]
            .iter()
            .any(|it| !it.site.tops().any(|(slot, file)| has_it(file) && !it.may_go_back(&slot.path, file)));
        let is_given_away =
            |thing: Thing| was_removed && notes.iter().any(|note| note["object"] == thing.key().to_string());
        let mut things =
            chart.things.iter().filter(|thing| chart.optional != Some(**thing) && !is_given_away(**thing));
        things.try_for_each(|thing| self.check_present(&name, *thing, stamp))
    }

    fn check_present(&self, owner: &str, thing: Thing, stamp: Stamp) -> Result<(), Violation> {
        let live = self.api.get(&thing.key()).and_then(|live| stamp_of(&live));
        // The owner may have moved on since the verdict was reached, and let another have the object.
        let has_moved_on = live > Some(stamp) && (self.disks.len() > 1 || self.has_just_moved(stamp, live));
        let is_vendors = self.history.origin(stamp).is_some_and(|origin| origin.is_vendors);
        // Nothing can call back a request that the former node in charge has sent. It is repaired as drift.
        let was_crossed = self.crossed_at.get(&thing).is_some_and(|at| at.elapsed() < super::IN_FLIGHT);
        if live == Some(stamp)
            || (is_vendors && self.is_merged_below(thing, live))
            || has_moved_on
            || was_crossed
            || self.tampered.contains(&thing)
        {
            return Ok(());
        }
        Err(Violation::new(
            Breach::FalseReady,
            format!("{owner} is Ready, but {thing} has the stamp {live:?}, not {stamp}"),
        ))
    }

    /// Whether a deploy that is still in flight has given the object to another owner.
    fn has_just_moved(&self, stamp: Stamp, live: Option<Stamp>) -> bool {
        let origins = self.history.origin(stamp).zip(live.and_then(|live| self.history.origin(live)));
        origins.is_some_and(|(old, new)| old.owner != new.owner && new.state > self.floor())
    }

    /// Whether `live` is the stamp of an operator's config that can still be in force. It wins over a vendor's.
    fn is_merged_below(&self, thing: Thing, live: Option<Stamp>) -> bool {
        let now = self.history.now();
        let mut recent = self.history.states[self.floor()..].iter().flat_map(|state| &state.site.files);
        let has_last_good_content = recent.any(|(slot, file)| !slot.is_vendors && file.is_in_doubt());
        let may_be_frozen =
            now.maybe_all_suspended || !now.maybe_suspended.is_empty() || has_last_good_content;
        let first = if may_be_frozen { 0 } else { self.floor() };
        let mut files = self.history.states[first..].iter().flat_map(|state| &state.site.files);
        matches!(thing, Thing::Config(_))
            && live.is_some()
            && files.any(|(slot, file)| !slot.is_vendors && file.things.get(&thing) == live.as_ref())
    }

    /// What the cluster lacks of the newest state.
    pub fn missing(&self) -> Option<String> {
        let site = &self.history.now().site;
        for (thing, (stamp, chart)) in &site.wanted() {
            let Some(live) = self.api.get(&thing.key()) else { return Some(format!("{thing} is missing")) };
            let patch = site.patch_for(*thing, *chart).map(|(.., patch)| patch.stamp);
            let is_edited = live["data"]["stamp"].as_str().is_some_and(|data| data != stamp.to_string());
            if stamp_of(&live) != Some(*stamp)
                || patch_stamp_of(&live) != patch
                || is_edited
                || is_terminating(&live)
            {
                let found = (stamp_of(&live), patch_stamp_of(&live));
                return Some(format!(
                    "{thing} has the stamps {found:?} and should have {:?}",
                    (stamp, patch)
                ));
            }
        }
        None
    }

    /// How the cluster differs from the newest state.
    pub fn mismatch(&self) -> Option<String> {
        if let Some(missing) = self.missing() {
            return Some(missing);
        }
        let site = &self.history.now().site;
        let wanted = site.wanted();
        let has_owner = |name: &str| {
            site.tops().any(|(slot, _)| addon_name(&slot.path) == name)
                || name.parse().is_ok_and(|it| site.declares(it))
        };
        self.api.all().into_iter().find_map(|(key, live)| {
            let is_extra = key.name.strip_prefix(EXTRA).filter(|_| key.kind != "Event");
            let release = live["metadata"]["labels"]["name"].as_str().filter(|_| key.kind == "Secret");
            let is_unwanted = Thing::of(&key).is_some_and(|thing| !wanted.contains_key(&thing))
                || is_extra.is_some_and(|owner| key.kind != "ConfigMap" || !has_owner(owner))
                || release.is_some_and(|chart| !has_owner(chart));
            let is_untaken = live["metadata"]["annotations"]["manifestd.io/addon"].is_null();
            if is_unwanted && !(is_untaken && self.left_by_order.contains(super::uid_of(&live))) {
                return Some(format!("{key} is left over"));
            }
            let has_status = key.kind == "Addon" || key.kind == "HelmChart";
            let condition = items(&live["status"]["conditions"]).iter().find(|it| it["type"] == "Ready");
            let message = condition.map_or("", |condition| text(&condition["message"]));
            (has_status && !has_condition(&live, "Ready")).then(|| format!("{key} is not Ready: {message}"))
        })
    }
}
