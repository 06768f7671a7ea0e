//! Before an uninstall: asking the leader to start no new hook, and waiting for those that run.

use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_core::engine::{Code, Effect, Finding, Write};
use holdfast_core::facts::WatchKind;
use holdfast_core::hooks::{self, unit_of};
use holdfast_core::k8s::object::{Pod, Target};
use holdfast_core::reports::uninstall::UnfinishedHook;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::client::Error;
use crate::{Cluster, events};

/// Annotation on the Lease. It names a time, so that a clean-up that is killed leaves nothing behind that counts.
pub(crate) const NO_HOOKS_UNTIL: &str = "holdfast.dev/no-hooks-until";
/// Annotation on the Lease, with the value `true`, that stands for `--force`. `helm uninstall` takes no values, and
/// once it has failed Helm refuses to upgrade the release, so there is no other way to tell the chart's Job.
pub const FORCE_CLEANUP: &str = "holdfast.dev/force-cleanup";
/// The leader sees the annotation at its next renewal.
const TIME_TO_NOTICE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_secs(1);
const EVENTS_AT_ONCE: usize = 8;
const TIME_TO_STOP: Duration = Duration::from_secs(30);
/// A Lease that has not been renewed for so long has no holder who could end a hook.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_secs(60);

/// The time in which the leader starts no new hook.
pub struct WindDown<'a> {
    cluster: &'a Cluster,
    lease: LeaseHandle<'a>,
    began: Instant,
    longest_wait: Duration,
    /// Whether a leader is there to end the hooks that run.
    pub has_leader: bool,
    /// Whether the Lease has [`FORCE_CLEANUP`].
    pub is_forced: bool,
}

impl<'a> WindDown<'a> {
    /// Asks the leader of the installation `name` in `namespace` to start no new hook.
    pub async fn begin(
        cluster: &'a Cluster,
        namespace: &str,
        name: &'a str,
        longest_wait: Duration,
    ) -> Result<Self, Error> {
        let now = Timestamp::now();
        let until = now.saturating_add(longest_wait + TIME_TO_STOP).unwrap_or(now);
        let lease = LeaseHandle { api: Api::namespaced(cluster.api.kube(), namespace), name };
        let stored = lease.set_no_hooks_until(Some(until)).await?.unwrap_or_default();
        let is_forced = stored.annotations().get(FORCE_CLEANUP).is_some_and(|value| value == "true");
        let renewed = stored.spec.and_then(|spec| spec.renew_time);
        let has_leader = renewed.is_some_and(|renewed| now.duration_since(renewed.0) < LONGEST_SILENCE);
        Ok(Self { cluster, lease, began: Instant::now(), longest_wait, has_leader, is_forced })
    }

    /// Waits until no hook runs or the time is up. Returns the hooks that an uninstall would then cut short.
    pub async fn wait(&self) -> Result<Vec<(Pod, UnfinishedHook)>, Error> {
        if self.has_leader {
            sleep(TIME_TO_NOTICE).await;
        }
        loop {
            let hooked = self.cluster.api.list(&WatchKind::HookedPods.query()).await?;
            let unfinished: Vec<_> = hooked
                .iter()
                .filter_map(|object| object.view::<Pod>())
                .filter_map(|pod| UnfinishedHook::of(pod).map(|hook| (pod.clone(), hook)))
                .collect();
            let may_end = self.has_leader && unfinished.iter().any(|(_, hook)| hook.is_running());
            if !may_end || self.began.elapsed() >= self.longest_wait {
                return Ok(unfinished);
            }
            sleep(POLL).await;
        }
    }

    /// Lets the leader start hooks again.
    pub async fn call_off(self) -> Result<(), Error> {
        self.lease.set_no_hooks_until(None).await.map(drop)
    }

    /// Records an Event for each pod, where the owner of its workload will look.
    pub async fn report_cut_short(&self, pods: impl IntoIterator<Item = &Pod>) {
        stream::iter(pods).for_each_concurrent(EVENTS_AT_ONCE, |pod| self.report_one(pod)).await;
    }

    async fn report_one(&self, pod: &Pod) {
        let unit = unit_of(pod);
        let workload = self.cluster.api.get(&unit).await.ok().flatten();
        let about = workload.map_or_else(|| pod.target(), |found| Target::new(unit.resource, found.meta()));
        let kubelet = hooks::what_the_kubelet_had(pod);
        let message = format!("an uninstall cut the preDelete hook of pod {} short; {kubelet}", pod.key());
        let finding = Finding { rule: hooks::RULE.name, ..Finding::warning(Code::HookSkipped, message) };
        // The target's version names the Event, which has to be one for each pod.
        let about = Target { resource_version: pod.meta.uid.clone(), ..about };
        let effect = Effect::new(about, Write::Delete).with_event(finding);
        events::record_once(self.cluster, "cleanup", &effect).await;
    }
}

struct LeaseHandle<'a> {
    api: Api<Lease>,
    name: &'a str,
}

impl LeaseHandle<'_> {
    /// Returns the Lease as it now is, or `None` if no replica has ever made it.
    async fn set_no_hooks_until(&self, until: Option<Timestamp>) -> Result<Option<Lease>, Error> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {NO_HOOKS_UNTIL: until}}}));
        match self.api.patch(self.name, &PatchParams::default(), &patch).await.map_err(Error::from) {
            Err(error) if error.is_not_found() => Ok(None),
            patched => patched.map(Some),
        }
    }
}
