//! What the leader carries from one plan of a workload to the next. Losing it costs only requests.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use jiff::Timestamp;

use crate::config::Hook;
use crate::hooks::call::{CallId, CallOutcome};
use crate::k8s::object::Pod;
use crate::text::Duration;

/// The pause between dry runs grows with the hold's age.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE_IF_BLOCKED: Duration = Duration::from_secs(30);

/// How long a check may fail before hooks start without it. That is before their requests would be abandoned.
pub(super) fn longest_failure(hook: &Hook) -> Duration {
    Duration::from_secs((std::time::Duration::from(hook.abandon_after).as_secs() / 2).min(30))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    /// The calls that have been started.
    pub calls: BTreeMap<CallId, CallOutcome>,
    /// The cache has been seen to show every hook that an earlier leader began, and no write has been lost since.
    pub is_cache_current: bool,
    /// An uninstall waits for the hooks that run.
    pub starts_no_hooks: bool,
    pub(super) idle: Option<Round>,
    pub(super) failing_since: Option<Timestamp>,
    /// When each call of `http.cancel` began, by the pod's UID.
    pub(super) cancels: BTreeMap<String, Timestamp>,
    /// Of a node: the UIDs of the markers that were on it while it was out of service, and when the last one left.
    pub(super) markers: BTreeSet<String>,
    pub(super) marker_left_at: Option<Timestamp>,
    /// The cache had fewer of the workload's pods than its controller counts.
    pub(super) was_short_of_pods: bool,
    /// By the pod's UID. Other webhooks and policies can only be polled.
    pub(super) dry_runs: BTreeMap<String, DryRun>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct DryRun {
    /// The version of the pod whose removal was refused, and why.
    refusal: Option<(CompactString, String)>,
    /// When to repeat it. `None` once the next plan may.
    next: Option<Timestamp>,
}

/// What the pods have said in the scale-down to one generation of the Deployment.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Round {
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
        planned.min_by_key(|dry_run| dry_run.next).into_iter().for_each(|first| first.next = None);
    }

    pub(super) fn is_asking_for_idle_pods(&self) -> bool {
        self.idle.as_ref().is_some_and(|round| round.idle.is_none())
    }

    /// Leaves the choice of pods to their controller. False if it had that already.
    pub(super) fn forget_idle_pods(&mut self) -> bool {
        self.idle
            .as_mut()
            .and_then(|round| round.idle.as_mut())
            .is_some_and(|it| !std::mem::take(it).is_empty())
    }

    pub(super) fn has_failed_for(&self, time: Duration, now: Timestamp) -> bool {
        self.failing_since.is_some_and(|since| since + time < now)
    }

    /// Why the removal of this very version of `pod` was refused, unless it is time to ask again.
    pub(super) fn refusal(&self, pod: &Pod) -> Option<&str> {
        let dry_run = self.dry_runs.get(&pod.meta.uid).filter(|dry_run| dry_run.next.is_some())?;
        let (version, why) = dry_run.refusal.as_ref()?;
        (*version == pod.meta.resource_version).then_some(why)
    }

    /// Whether to repeat the dry run for a hook that began at `since`.
    pub(super) fn is_dry_run_due(&mut self, pod: &Pod, since: Timestamp, now: Timestamp) -> bool {
        let is_due = self.dry_runs.get(&pod.meta.uid).map(|dry_run| dry_run.next.is_none());
        if is_due != Some(false) {
            self.note_dry_run(pod, None, since, now);
        }
        is_due == Some(true)
    }

    pub(super) fn note_dry_run(&mut self, pod: &Pod, no: Option<&str>, since: Timestamp, now: Timestamp) {
        let pause = Duration::between(since, now).max(SHORTEST_PAUSE);
        let pause = if no.is_some() { pause.min(LONGEST_PAUSE_IF_BLOCKED) } else { pause };
        let refusal = no.map(|why| (pod.meta.resource_version.clone(), why.into()));
        self.dry_runs.insert(pod.meta.uid.clone(), DryRun { refusal, next: Some(now + pause) });
    }
}
