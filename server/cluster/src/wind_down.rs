//! Before an uninstall: asking the leader to start no new hook, and waiting for those that run.

use std::time::Duration;

use holdfast_core::facts::WatchKind;
use holdfast_core::hooks::hold::{Hold, State};
use holdfast_core::k8s::object::{Key, Pod};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::Cluster;
use crate::client::Error;

/// Annotation on the Lease. It names a time, so that a clean-up that is interrupted leaves nothing behind that counts.
pub(crate) const NO_HOOKS_UNTIL: &str = "holdfast.dev/no-hooks-until";
/// The leader sees the annotation at its next renewal.
const TIME_TO_NOTICE: Duration = Duration::from_secs(3);
const TIME_TO_STOP: Duration = Duration::from_secs(30);
/// A Lease that has not been renewed for so long has no holder who could end a hook.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_secs(60);

impl Cluster {
    /// Waits for at most `most`, and returns the pods whose hooks still run.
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
            let pods = self.api.list(&WatchKind::HookedPods.query()).await?;
            let pods = pods.iter().filter_map(|pod| pod.view::<Pod>()).filter(|pod| pod.is_active());
            let holds = Vec::from_iter(
                pods.filter_map(|pod| Some((pod.key(), Hold::read(pod, Timestamp::now()).ok()??))),
            );
            let may_start = !holds.is_empty() && start.elapsed() < TIME_TO_NOTICE;
            let running = holds.into_iter().filter(|(_, hold)| hold.state == State::PreparingDelete);
            let running = Vec::from_iter(running.map(|(pod, _)| pod));
            if !has_leader || most <= start.elapsed() || (running.is_empty() && !may_start) {
                return Ok(running);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}
