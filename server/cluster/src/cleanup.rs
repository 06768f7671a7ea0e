//! Uninstalling: removing all that Holdfast has put on workloads, without racing its own replicas.

use std::time::Duration;

use backon::Retryable;
use futures::{StreamExt, stream};
use holdfast_core::config::Config;
use holdfast_core::engine::{Context, Identity};
use holdfast_core::facts::{Query, WatchKind};
use holdfast_core::hooks::{Call, delete_if_it_cannot_stay, erase, is_still_to_go, unit_of};
use holdfast_core::k8s::names::HOOKED;
use holdfast_core::k8s::object::{Key, Object, Pod, Resource};
use holdfast_core::k8s::selector::Selector;
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v1::{Scale, ScaleSpec};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, Patch, PatchParams};
use tokio::time::{Instant, sleep, timeout};

use crate::retry::{Backoff, PAUSES};
use crate::{Cluster, Outcome, client};

/// Longer than a replica's grace period.
const STOP_TIMEOUT: Duration = Duration::from_secs(90);
const WRITES_AT_ONCE: usize = 8;
const CALLS_AT_ONCE: usize = 64;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const TRIES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not {0}")]
    Api(String, #[source] client::Error),
    #[error("{0} replica(s) have not stopped, and would put the marks back")]
    StillRunning(usize),
    #[error("{0} kept changing")]
    Contended(Key),
    #[error("{0} object(s) could not be cleaned, and all others were. The first")]
    Incomplete(usize, #[source] Box<Error>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cleaned {
    pub pods: usize,
    pub daemon_sets: usize,
    /// Deployments and StatefulSets.
    pub other_workloads: usize,
    /// The caller may not list those kinds.
    pub may_have_missed_some: bool,
}

/// Cleans up after the installation `name` in `namespace`. It can be run again after any failure.
///
/// `cancel` is given the `cancel` call of each pod that has been told to prepare, and stays.
pub async fn run(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    config: &Config,
    cancel: impl AsyncFn(Call),
) -> Result<Cleaned, Error> {
    // The entries that fail closed go first, so that none is left to refuse a removal that nothing records.
    for configuration in [name, &format!("{name}-effects")] {
        delete(api::<ValidatingWebhookConfiguration>(cluster, ""), configuration).await?;
        delete(api::<MutatingWebhookConfiguration>(cluster, ""), configuration).await?;
    }
    stop_replicas(cluster, namespace, name).await?;

    delete_markers(cluster, namespace).await?;

    let hooked = cluster.api.list(&WatchKind::HookedPods.query()).await;
    let hooked = hooked.map_err(|error| Error::Api("list pods".into(), error))?;
    let pods = hooked.iter().filter_map(|pod| pod.view::<Pod>()).filter(|pod| pod.is_active());
    let identity = &Identity::default();
    let end_hook = async |pod: &Pod| {
        if let Some(deletion) = delete_if_it_cannot_stay(pod)
            && let Ok(Outcome::Done | Outcome::Gone) = cluster.apply(&deletion).await
        {
            return;
        }

        let due = cluster.settle(Instant::now() + CALL_TIMEOUT, |facts| {
            let cx = Context { config, identity, facts, now: Timestamp::now() };
            Call::of_cancel(pod, cx.now, cx).filter(|_| !is_still_to_go(pod, cx))
        });
        if let Some(call) = due.await {
            cancel(call).await;
        }
    };
    stream::iter(pods).for_each_concurrent(CALLS_AT_ONCE, end_hook).await;

    // Pods first, so that their gates open as early as can be.
    let mut failures = Vec::new();
    let mut cleaned =
        Cleaned { pods: erase_all(cluster, Resource::Pod, &mut failures).await?, ..Cleaned::default() };
    for resource in Resource::DAEMON_SETS {
        cleaned.daemon_sets += erase_all(cluster, resource, &mut failures).await?;
    }
    for resource in [Resource::Deployment, Resource::StatefulSet, Resource::ReplicaSet] {
        match erase_all(cluster, resource, &mut failures).await {
            // The rights of the first release's clean-up are enough where only DaemonSets had hooks.
            Err(Error::Api(_, error)) if error.code() == Some(403) => cleaned.may_have_missed_some = true,
            count if resource == Resource::ReplicaSet => _ = count?,
            count => cleaned.other_workloads += count?,
        }
    }
    match erase_all(cluster, Resource::Node, &mut failures).await {
        // An earlier release's clean-up has no such right, and that release has written nothing on nodes.
        Err(Error::Api(_, error)) if error.code() == Some(403) => {}
        count => _ = count?,
    }
    if !failures.is_empty() {
        return Err(Error::Incomplete(failures.len(), Box::new(failures.swap_remove(0))));
    }
    delete(api::<Lease>(cluster, namespace), name).await?;
    delete(api::<Secret>(cluster, namespace), &format!("{name}-ca")).await?;
    Ok(cleaned)
}

/// Makes a call, a few times if need be. An error says how the last attempt ended.
pub async fn call(cluster: &Cluster, call: &Call) -> Result<(), String> {
    let attempt =
        || async { cluster.attempt(call).await.error().map_or(Ok(()), |error| Err(error.to_owned())) };
    let attempts = attempt.retry(PAUSES.with_max_times(2));
    timeout(CALL_TIMEOUT, attempts).await.map_err(|_| "no answer")?
}

/// Untyped, since nothing here reads more than one field. A cluster-scoped kind takes an empty namespace.
fn api<K: kube::Resource<DynamicType = ()>>(cluster: &Cluster, namespace: &str) -> Api<DynamicObject> {
    Api::all_with(cluster.api.kube(), &ApiResource::erase::<K>(&())).constrain(namespace)
}

async fn delete(api: Api<DynamicObject>, name: &str) -> Result<(), Error> {
    let deleted = api.delete_opt(name, &DeleteParams::default()).await;
    deleted
        .map(drop)
        .map_err(|error| Error::Api(format!("delete {}/{name}", api.resource_url()), error.into()))
}

async fn stop_replicas(cluster: &Cluster, namespace: &str, name: &str) -> Result<(), Error> {
    let failed = |error| Error::Api("stop the replicas".into(), error);
    let deployments = api::<Deployment>(cluster, namespace);
    let Some(deployment) = deployments.get_opt(name).await.map_err(|error| failed(error.into()))? else {
        return Ok(());
    };
    let selector: Selector = serde_json::from_value(deployment.data["spec"]["selector"].clone())
        .map_err(|error| failed(client::Error::unreadable(error)))?;
    let none = Patch::Merge(Scale { spec: Some(ScaleSpec { replicas: Some(0) }), ..Scale::default() });
    deployments
        .patch_scale(name, &PatchParams::default(), &none)
        .await
        .map_err(|error| failed(error.into()))?;

    let (query, deadline) = (
        Query::all(Resource::Pod).in_namespace(namespace).matching(&selector),
        Instant::now() + STOP_TIMEOUT,
    );
    loop {
        let pods = cluster.api.list(&query).await.map_err(failed)?;
        let running: Vec<_> =
            pods.iter().filter_map(|pod| pod.view::<Pod>()).filter(|pod| !pod.is_finished()).collect();
        let is_late = Instant::now() >= deadline;
        // A pod that is still terminating by then is on a node that cannot be reached.
        if running.iter().all(|pod| is_late && pod.meta.is_terminating()) {
            return Ok(());
        }
        if is_late {
            return Err(Error::StillRunning(running.len()));
        }
        sleep(Duration::from_millis(500)).await;
    }
}

async fn delete_markers(cluster: &Cluster, namespace: &str) -> Result<(), Error> {
    let markers = cluster.api.list(&WatchKind::Markers.query().in_namespace(namespace)).await;
    for marker in markers.map_err(|error| Error::Api("list the markers".into(), error))? {
        delete(api::<k8s_openapi::api::core::v1::Pod>(cluster, namespace), &marker.meta().name).await?;
    }
    Ok(())
}

/// Goes through every object, since a pod with a closed gate may have lost the label to find it by.
/// One that cannot be written must not leave the others out of service, so it only adds to `failures`.
async fn erase_all(cluster: &Cluster, resource: Resource, failures: &mut Vec<Error>) -> Result<usize, Error> {
    let query = Query::all(resource);
    let (mut pages, mut count, mut restarts) = (cluster.api.pages(&query), 0, 0);
    let failed = |error| Error::Api(format!("list {}", resource.endpoint().plural), error);
    loop {
        let page = match pages.next().await {
            // The list has outlasted etcd's history. What is clean by now is quick to pass again.
            Err(error) if error.code() == Some(410) && restarts < TRIES => {
                (pages, restarts) = (cluster.api.pages(&query), restarts + 1);
                continue;
            }
            page => page.map_err(failed)?,
        };
        let Some(page) = page else {
            return Ok(count);
        };
        let erased = stream::iter(page).map(|object| erase_one(cluster, resource, object));
        for result in erased.buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await {
            match result {
                Ok(was_marked) => count += usize::from(was_marked),
                Err(error) => failures.push(error),
            }
        }
    }
}

async fn erase_one(cluster: &Cluster, resource: Resource, mut object: Object) -> Result<bool, Error> {
    let key = object.meta().key(resource);
    let failed = |error| Error::Api(format!("clean {} {key}", resource.endpoint().kind), error);
    if erase(&object, None).is_none() && object.meta().label(HOOKED).is_none() {
        return Ok(false);
    }
    let owner = match object.view().map(unit_of).filter(|owner| *owner != key) {
        Some(owner) => match cluster.api.get(&owner).await {
            Err(error) if error.code() == Some(403) && !Resource::DAEMON_SETS.contains(&owner.resource) => {
                None
            }
            found => found.map_err(failed)?,
        },
        None => None,
    };
    if erase(&object, owner.as_ref()).is_none() {
        return Ok(false);
    }
    let mut backoff = Backoff::default();
    for _ in 0..TRIES {
        let Some(effect) = erase(&object, owner.as_ref()) else {
            return Ok(true);
        };
        if cluster.apply(&effect).await.map_err(failed)? != Outcome::Stale {
            return Ok(true);
        }
        sleep(backoff.fail() / 10).await;
        match cluster.api.get(&key).await.map_err(failed)? {
            Some(fresh) => object = fresh,
            None => return Ok(true),
        }
    }
    Err(Error::Contended(key))
}
