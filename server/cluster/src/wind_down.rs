//! Before an uninstall: asking the leader to start no new hook, and waiting for those that run.

use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_core::engine::{Code, Effect, Finding, Write};
use holdfast_core::facts::WatchKind;
use holdfast_core::hooks::hold::{Phase, State};
use holdfast_core::hooks::{self, delete_surplus, unit_of};
use holdfast_core::k8s::object::{Key, Pod, Target};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::client::Error;
use crate::{Cluster, events};

/// Annotation on the Lease. It names a time, so that a clean-up that is interrupted leaves nothing behind that counts.
pub(crate) const NO_HOOKS_UNTIL: &str = "holdfast.dev/no-hooks-until";
/// The leader sees the annotation at its next renewal.
const TIME_TO_NOTICE: Duration = Duration::from_secs(3);
const EVENTS_AT_ONCE: usize = 8;
const TIME_TO_STOP: Duration = Duration::from_secs(30);
/// A Lease that has not been renewed for so long has no holder who could end a hook.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_secs(60);

impl Cluster {
    /// Waits for at most `most`, and returns the pods whose hooks an uninstall now cuts short.
    pub async fn wind_down(&self, namespace: &str, name: &str, most: Duration) -> Result<Vec<Key>, Error> {
        let (start, now) = (Instant::now(), Timestamp::now());
        let until = now.saturating_add(most + TIME_TO_STOP).unwrap_or(now);
        let patch = Patch::Merge(json!({"metadata": {"annotations": {NO_HOOKS_UNTIL: until}}}));
        let leases = Api::<Lease>::namespaced(self.api.kube(), namespace);
        let renewed = match leases.patch(name, &PatchParams::default(), &patch).await.map_err(Error::from) {
            Err(error) if matches!(error.code(), Some(403 | 404)) => None,
            lease => lease?.spec.and_then(|spec| spec.renew_time),
        };
        let has_leader = renewed.is_some_and(|renewed| now.duration_since(renewed.0) < LONGEST_SILENCE);
        loop {
            let hooked = self.api.list(&WatchKind::HookedPods.query()).await?;
            let pods = hooked.iter().filter_map(|pod| pod.view::<Pod>()).filter(|pod| pod.is_active());
            let mut holds =
                Vec::from_iter(pods.filter_map(|pod| Some((pod, Phase::of(pod, Timestamp::now()).state()?))));
            let may_start = start.elapsed() < TIME_TO_NOTICE;
            let is_busy = holds.iter().any(|(_, state)| may_start || *state == State::PreparingDelete);
            if has_leader && is_busy && start.elapsed() < most {
                sleep(Duration::from_secs(1)).await;
                continue;
            }
            // A surplus pod that still waits for its turn is deleted too.
            holds.retain(|(pod, state)| match state {
                State::DeleteRequested => delete_surplus(pod).is_some(),
                _ => *state == State::PreparingDelete,
            });
            stream::iter(&holds)
                .for_each_concurrent(EVENTS_AT_ONCE, |(pod, _)| self.report_cut_short(pod))
                .await;
            return Ok(holds.into_iter().map(|(pod, _)| pod.key()).collect());
        }
    }

    /// Helm shows nobody the output of its hook's Job.
    async fn report_cut_short(&self, pod: &Pod) {
        let (unit, message) =
            (unit_of(pod), format!("an uninstall cut the preDelete hook of pod {} short", pod.key()));
        let workload = self.api.get(&unit).await.ok().flatten();
        let about = workload.map_or_else(|| pod.target(), |it| Target::new(unit.resource, it.meta()));
        let finding = Finding { rule: hooks::RULE.name, ..Finding::warning(Code::HookSkipped, message) };
        // Its version names the Event, which has to be one for each pod.
        let about = Target { resource_version: pod.meta.uid.clone(), ..about };
        events::record_once(self, "cleanup", &Effect::new(about, Write::Delete).with_event(finding)).await;
    }
}
