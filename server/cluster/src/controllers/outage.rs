//! Reports the hooks that were lost between the last leader's last sign of life and this replica's start.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use holdfast_core::facts::WatchKind;
use holdfast_core::hooks::outage::{self, Trace};
use holdfast_core::k8s::object::Object;
use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::replica::Leader;
use crate::client::Error;
use crate::retry::PAUSES;

/// For the watches that depend on the config to have listed.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn report(leader: &Leader, outage: Range<Timestamp>) {
    sleep(SETTLING_TIME).await;
    for (namespace, workloads) in hooked_workloads(leader).await {
        let traces = (|| traces(leader, &namespace)).retry(PAUSES.with_max_times(5)).await;
        let traces =
            traces.inspect_err(|error| warn!(namespace, %error, "cannot tell what went in the outage"));
        let removed = outage::removed_pods(traces.unwrap_or_default(), &outage);
        let lost = leader.cluster.settle(Instant::now() + READ_TIMEOUT, |facts| {
            let skipped = |it: &Arc<Object>| outage::skipped(it, &removed, &outage, leader.context(facts));
            Vec::from_iter(workloads.iter().filter_map(skipped))
        });
        lost.await.iter().for_each(|(workload, finding)| leader.recorder.standing(workload, finding));
    }
}

/// By namespace.
async fn hooked_workloads(leader: &Leader) -> BTreeMap<String, Vec<Arc<Object>>> {
    let all = leader.cluster.with_cache(|cache| {
        Vec::from_iter(
            WatchKind::WORKLOADS.iter().flat_map(|it| cache[*it].range(it.resource(), None)).cloned(),
        )
    });
    let hooked = leader.cluster.settle(Instant::now() + READ_TIMEOUT, |facts| {
        Vec::from_iter(all.iter().filter(|it| outage::is_hooked(it, leader.context(facts))))
    });
    let mut namespaces = BTreeMap::<_, Vec<_>>::new();
    for workload in hooked.await {
        namespaces.entry(workload.meta().namespace.to_string()).or_default().push(Arc::clone(workload));
    }
    namespaces
}

async fn traces(leader: &Leader, namespace: &str) -> Result<Vec<Trace>, Error> {
    let mut traces = Vec::new();
    leader.cluster.api.each_event(namespace, None, |event| traces.extend(trace(event))).await?;
    Ok(traces)
}

fn trace(event: Event) -> Option<Trace> {
    let time = event.deprecated_last_timestamp.map(|time| time.0).or(event.event_time.map(|time| time.0))?;
    Trace::of_event(&event.reason?, &event.regarding?.name?, &event.note.unwrap_or_default(), time)
}
