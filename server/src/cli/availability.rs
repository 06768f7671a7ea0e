//! Gathering the signs of whether Holdfast is running. The core says what they mean.

use holdfast_cluster::client::{ApiClient, Error};
use holdfast_core::engine::Removal;
use holdfast_core::facts::WatchKind;
use holdfast_core::k8s::caller::Caller;
use holdfast_core::k8s::object::Pod;
use holdfast_core::reports::availability::{Availability, LeaseState, Signs, WebhookCall};
use holdfast_core::reports::outage::{self, Passage};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;

use super::installation::{Installation, Installed};
use super::session::{Scope, Session};

/// A pod whose hook has ended is admitted, which shows nothing. So a few of each kind are tried.
const PODS_TO_TRY: usize = 3;

/// `None` where the question does not arise: on a snapshot, or where Holdfast is not installed.
pub(super) async fn find(session: &Session, scope: &Scope) -> Option<Availability> {
    let api = session.cluster()?.api();
    let mut signs = match session.installed() {
        Installed::No => return None,
        Installed::Unknown | Installed::Public(_) => Signs::default(),
        Installed::Yes(installation) => {
            let (ready_replicas, lease) = tokio::join!(
                ready_replicas(api, installation),
                lease(api, installation.namespace(), installation.release_name())
            );
            Signs { ready_replicas, lease, dry_run: None }
        }
    };
    if signs.need_dry_run() {
        signs.dry_run = try_guarded_pods(session, api, scope).await;
    }
    // The Lease shows an outage only after a while, so a tenant's dry run comes first.
    if let (Installed::Public(public), None) = (session.installed(), signs.dry_run) {
        signs.lease = lease(api, &public.namespace, &public.lease).await;
    }
    Some(signs.availability())
}

async fn ready_replicas(api: &ApiClient, installation: &Installation) -> Option<usize> {
    if installation.is_called_by_url() {
        return None;
    }
    let deployments = Api::<Deployment>::namespaced(api.kube(), installation.namespace());
    let status = deployments.get(installation.release_name()).await.ok()?.status?;
    status.ready_replicas.unwrap_or_default().try_into().ok()
}

async fn lease(api: &ApiClient, namespace: &str, name: &str) -> Option<LeaseState> {
    let leases = Api::<Lease>::namespaced(api.kube(), namespace);
    let lease = leases.get_opt(name).await.ok()?;
    let last_renewal = lease.and_then(|lease| lease.spec?.renew_time).map(|time| time.0);
    Some(LeaseState::of(last_renewal, Timestamp::now()))
}

/// Makes dry runs of deleting pods that fail closed, which a tenant may do in its own namespace.
async fn try_guarded_pods(session: &Session, api: &ApiClient, scope: &Scope) -> Option<WebhookCall> {
    let caller = &Caller::default();
    for kind in [WatchKind::HookedPods, WatchKind::ProtectedPods] {
        let page = api.pages(&scope.narrow(kind.query())).next().await.ok()?.unwrap_or_default();
        let fail_closed: Vec<&Pod> = session
            .settle(|cx| {
                let fails = |pod: &&Pod| {
                    let passage = outage::by_default(Removal { pod, caller, is_eviction: false }, cx);
                    matches!(passage, Ok(Passage::Fails))
                };
                page.iter().filter_map(|object| object.view()).filter(fails).take(PODS_TO_TRY).collect()
            })
            .await;
        for pod in fail_closed {
            match try_deleting(api, pod).await {
                // One call can fail while another replica still answers.
                Some(WebhookCall::Failed) => return try_deleting(api, pod).await,
                Some(WebhookCall::Answered) => return Some(WebhookCall::Answered),
                None => {}
            }
        }
    }
    None
}

async fn try_deleting(api: &ApiClient, pod: &Pod) -> Option<WebhookCall> {
    match api.delete(&pod.key(), &pod.meta.uid, None, true).await {
        Err(Error::Status { message, .. }) => WebhookCall::of_refusal(&message),
        Ok(()) | Err(_) => None,
    }
}
