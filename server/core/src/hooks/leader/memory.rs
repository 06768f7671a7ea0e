//! What the leader carries from one plan of a unit to the next.
//!
//! A new leader starts without it. Its waits then begin anew, and it does not know which callers' turns are still taken
//! by a pod that has gone.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use jiff::Timestamp;

use crate::facts::Objection;
use crate::hooks::start::Vacancies;
use crate::k8s::object::Pod;
use crate::text::Duration;

/// The pause between dry runs grows with the hold's age.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE_IF_BLOCKED: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub(super) idle: Option<IdleRound>,
    /// See `Preference::controller_chooses`.
    pub(super) controller_chooses: bool,
    pub(super) vacancies: Vacancies,
    /// Since when each plan has had a read that failed.
    pub(super) failing_since: Option<Timestamp>,
    /// By the pod's UID.
    pub(super) cancels: BTreeMap<String, CancelProgress>,
    /// By the pod's UID. Other webhooks and policies can only be polled.
    pub(super) dry_runs: BTreeMap<String, DryRun>,
    /// The cache had fewer of the workload's pods than its controller counts.
    pub(super) was_short_of_pods: bool,
    /// Of a node: the UIDs of the markers that were on it while it was out of service.
    pub(super) markers: BTreeSet<String>,
    pub(super) marker_left_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CancelProgress {
    TriedSince(Timestamp),
    /// That has yet to be recorded on the pod.
    Succeeded,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct DryRun {
    refusal: Option<Refusal>,
    /// When to repeat it. `None` once the next plan may.
    next: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
struct Refusal {
    pod_version: CompactString,
    objection: Objection,
}

/// The question to a workload's pods of which are idle.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct IdleRound {
    /// Of the workload, when the answers were in.
    pub(super) generation: i64,
    pub(super) since: Timestamp,
    /// The UIDs of the idle pods. `None` while some may yet answer, and no pod is picked.
    pub(super) idle: Option<BTreeSet<String>>,
}

impl Memory {
    /// When a dry run is next due. The caller paces those of all workloads with [`Self::allow_dry_run`].
    pub fn next_dry_run(&self) -> Option<Timestamp> {
        self.dry_runs.values().filter_map(|dry_run| dry_run.next).min()
    }

    /// Lets the next plan repeat the dry run that is due first.
    pub fn allow_dry_run(&mut self) {
        let planned = self.dry_runs.values_mut().filter(|dry_run| dry_run.next.is_some());
        if let Some(first) = planned.min_by_key(|dry_run| dry_run.next) {
            first.next = None;
        }
    }

    pub(super) fn is_asking_for_idle_pods(&self) -> bool {
        self.idle.as_ref().is_some_and(|round| round.idle.is_none())
    }

    pub(super) fn has_failed_for(&self, time: Duration, now: Timestamp) -> bool {
        self.failing_since.is_some_and(|since| since + time < now)
    }

    /// What a dry run of removing this very version of `pod` has met, unless it is time to ask again.
    pub(super) fn objection(&self, pod: &Pod) -> Option<&Objection> {
        let refusal =
            self.dry_runs.get(&pod.meta.uid).filter(|dry_run| dry_run.next.is_some())?.refusal.as_ref()?;
        (refusal.pod_version == pod.meta.resource_version).then_some(&refusal.objection)
    }

    /// Whether to repeat the dry run for a hook that began at `since`. If so, the next one is planned.
    pub(super) fn take_turn_for_dry_run(&mut self, pod: &Pod, since: Timestamp, now: Timestamp) -> bool {
        let planned = self.dry_runs.get(&pod.meta.uid);
        let is_due = planned.is_some_and(|dry_run| dry_run.next.is_none());
        if is_due || planned.is_none() {
            self.note_dry_run(pod, None, since, now);
        }
        is_due
    }

    pub(super) fn note_dry_run(
        &mut self,
        pod: &Pod,
        objection: Option<&Objection>,
        since: Timestamp,
        now: Timestamp,
    ) {
        let pause = Duration::between(since, now).max(SHORTEST_PAUSE);
        let pause = if objection.is_some() { pause.min(LONGEST_PAUSE_IF_BLOCKED) } else { pause };
        let refusal = objection.map(|objection| Refusal {
            pod_version: pod.meta.resource_version.clone(),
            objection: objection.clone(),
        });
        self.dry_runs.insert(pod.meta.uid.clone(), DryRun { refusal, next: Some(now + pause) });
    }

    /// Drops what it has about pods that need it no more.
    pub(super) fn keep_only(&mut self, pods: &[&Pod]) {
        let uids = |is_kept: fn(&Pod) -> bool| -> BTreeSet<&str> {
            pods.iter().filter(|pod| is_kept(pod)).map(|pod| pod.meta.uid.as_str()).collect()
        };
        // A pod that only waits for its turn has had no dry run that is worth repeating.
        if !self.dry_runs.is_empty() {
            let kept = uids(|pod| pod.is_held() && !pod.hold().only_waits_for_its_turn());
            self.dry_runs
                .retain(|uid, dry_run| kept.contains(uid.as_str()) || dry_run.is_new_refusal(uid, pods));
        }
        if !self.cancels.is_empty() {
            let kept = uids(|pod| pod.is_active() && pod.hold().awaits_cancel());
            self.cancels.retain(|uid, _| kept.contains(uid.as_str()));
        }
        self.controller_chooses &= pods.iter().any(|pod| pod.is_held());
    }
}

impl DryRun {
    /// The pod has yet to show that it is blocked.
    fn is_new_refusal(&self, uid: &str, pods: &[&Pod]) -> bool {
        self.refusal.is_some() && pods.iter().any(|pod| pod.meta.uid == uid && pod.is_held())
    }
}
