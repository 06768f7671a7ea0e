//! Carrying out effects. Every effect is conditional on the version that it was decided on.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_core::engine::{ControllerChange, Effect, PodEdit, ShortRemoval, Write};
use holdfast_core::k8s::names::IN_SERVICE;
use holdfast_core::k8s::object::{Owner, Resource, Target};
use holdfast_core::k8s::patch;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PodCondition, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::api::{ObjectMeta, Patch, PostParams};
use serde::Serialize;
use tokio::time::timeout;

use crate::Cluster;
use crate::client::Error;

const WRITE_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The object is gone, which leaves nothing to do.
    Gone,
    /// The object has changed since it was judged, so it has to be judged again.
    Stale,
}

impl Cluster {
    pub async fn apply(&self, effect: &Effect) -> Result<Outcome, Error> {
        self.apply_while(effect, &|| true).await
    }

    /// `may_write` is asked right before each request, after all waiting.
    pub(crate) async fn apply_while(
        &self,
        effect: &Effect,
        may_write: &(dyn Fn() -> bool + Sync),
    ) -> Result<Outcome, Error> {
        let _place = self.requests.take(&effect.target.key.namespace).await;
        let mut target = effect.target.clone();
        let mut has_marks = false;
        for request in requests(&effect.write) {
            if !may_write() {
                return Ok(Outcome::Stale);
            }
            let sent =
                timeout(WRITE_TIMEOUT, self.send(request, &mut target)).await.unwrap_or(Err(Error::TimedOut));
            let is_marks = matches!(
                (request, target.key.resource),
                (Request::Marks(_), _) | (Request::Patch(_), Resource::Node)
            );
            match sent {
                Ok(()) if is_marks => {
                    self.cache.write().failed_writes.note_success(&target.uid);
                    has_marks = true;
                }
                Ok(()) => {}
                Err(error) if matches!(request, Request::CreateMarker) => return Err(error),
                Err(error) if error.is_not_found() => return Ok(Outcome::Gone),
                // The change that came in between wakes the leader, which sets the gate from the marks.
                Err(error) if error.is_conflict() && has_marks => break,
                Err(error) if error.is_conflict() => return Ok(Outcome::Stale),
                Err(error) => {
                    if is_marks {
                        let (cause, now) = (error.to_string(), Timestamp::now());
                        self.cache.write().failed_writes.note_failure(
                            &target.uid,
                            &cause,
                            error.is_refusal(),
                            now,
                        );
                    }
                    return Err(error);
                }
            }
        }
        Ok(Outcome::Done)
    }

    /// Tries an edit of a pod's marks and changes nothing. A failure is remembered as that of a trial.
    pub(crate) async fn dry_run(&self, Effect { target, write, .. }: &Effect) -> Result<Outcome, Error> {
        let Write::EditPod(edit) = write else { return Ok(Outcome::Done) };
        let _place = self.requests.take(&target.key.namespace).await;
        let patch = marks(edit, &target.resource_version);
        let tried = timeout(WRITE_TIMEOUT, self.api.dry_run_patch(&target.key, &patch)).await;
        let failed_trials = &mut self.cache.write().failed_trials;
        match tried.unwrap_or(Err(Error::TimedOut)) {
            Ok(()) => {
                failed_trials.note_success(&target.uid);
                Ok(Outcome::Done)
            }
            Err(error) if error.is_not_found() => Ok(Outcome::Gone),
            Err(error) if error.is_conflict() => Ok(Outcome::Stale),
            Err(error) => {
                failed_trials.note_failure(
                    &target.uid,
                    &error.to_string(),
                    error.is_refusal(),
                    Timestamp::now(),
                );
                Err(error)
            }
        }
    }

    /// Sends one request, and moves `target` on to the version that it made.
    async fn send(&self, request: Request<'_>, target: &mut Target) -> Result<(), Error> {
        let Target { key, uid, resource_version } = &*target;
        let written = match request {
            Request::Delete => {
                return self.api.delete(key, uid, Some(resource_version), false).await;
            }
            Request::Evict => {
                return self.api.evict(key, uid, Some(resource_version), false).await;
            }
            Request::ShortRemoval(removal) => {
                return self.api.remove(key, uid, Some(resource_version), removal).await;
            }
            Request::CreateMarker => return self.create_marker(&key.name, PostParams::default()).await,
            Request::Patch(edits) => {
                // A stale version gives a 409, where a failed `test` would look like a bad patch.
                let condition = patch::add(["metadata", "resourceVersion"], resource_version.as_str().into());
                let edits = json_patch::Patch([&[condition], edits].concat());
                self.api.patch(key, None, &Patch::<()>::Json(edits)).await?
            }
            Request::Marks(edit) => self.api.patch(key, None, &marks(edit, resource_version)).await?,
            Request::Gate(edit) => {
                let mut metadata = ObjectMeta::default();
                match edit.gate_needs_version() && !resource_version.is_empty() {
                    true => metadata.resource_version = Some(resource_version.clone()),
                    false => metadata.uid = Some(uid.clone()),
                }
                let status = PodStatus {
                    conditions: Some(Vec::from_iter(edit.in_service.map(gate))),
                    ..PodStatus::default()
                };
                self.api
                    .patch(key, Some("status"), &Patch::Strategic(StatusPatch { metadata, status }))
                    .await?
            }
        };
        target.resource_version = written.meta().resource_version.to_string();
        self.show_write(&target.key, written);
        Ok(())
    }
}

/// Strategic, so that owners are merged by their UIDs.
fn marks<'a>(edit: &PodEdit, resource_version: &'a str) -> Patch<BTreeMap<&'static str, Marks<'a>>> {
    let marks = Marks {
        resource_version,
        labels: edit.labels.iter().cloned().collect(),
        annotations: edit.annotations.iter().cloned().collect(),
        owner_references: edit.controller.as_ref().map(owners),
    };
    Patch::Strategic(BTreeMap::from([("metadata", marks)]))
}

/// A null removes a key, which `ObjectMeta` has no way to say.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Marks<'a> {
    resource_version: &'a str,
    labels: BTreeMap<&'a str, Option<String>>,
    annotations: BTreeMap<&'a str, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_references: Option<[OwnerPatch; 2]>,
}

#[derive(Debug, Serialize)]
struct OwnerPatch {
    #[serde(flatten)]
    reference: OwnerReference,
    #[serde(rename = "$patch", skip_serializing_if = "Option::is_none")]
    directive: Option<&'static str>,
}

/// One owner takes the place of the other, since Linkerd and kubernetes-mixin go wrong over a pod that has two.
///
/// `blockOwnerDeletion` is left out. On OpenShift it takes a right that a tenant who runs `holdfast cancel` lacks.
fn owners(ControllerChange { from, to }: &ControllerChange) -> [OwnerPatch; 2] {
    [(from, false), (to, true)].map(|(Owner { resource, name, uid }, is_controller)| OwnerPatch {
        reference: OwnerReference {
            api_version: "apps/v1".into(),
            kind: resource.map(|resource| resource.endpoint().kind).unwrap_or_default().into(),
            name: name.to_string(),
            uid: uid.clone(),
            controller: Some(is_controller),
            block_owner_deletion: None,
        },
        directive: (!is_controller).then_some("delete"),
    })
}

/// A `Pod` without its spec, whose code would otherwise be linked in for nothing.
#[derive(Debug, Serialize)]
struct StatusPatch {
    metadata: ObjectMeta,
    status: PodStatus,
}

fn gate(in_service: bool) -> PodCondition {
    let (status, reason) = if in_service { ("True", "InService") } else { ("False", "PreparingDelete") };
    PodCondition {
        type_: IN_SERVICE.into(),
        status: status.into(),
        reason: Some(reason.into()),
        last_transition_time: Some(Time(Timestamp::now())),
        ..PodCondition::default()
    }
}

#[derive(Clone, Copy)]
enum Request<'a> {
    Delete,
    Evict,
    ShortRemoval(ShortRemoval),
    CreateMarker,
    Patch(&'a [json_patch::PatchOperation]),
    Marks(&'a PodEdit),
    /// Conditional only on the pod's UID if its target names no version.
    Gate(&'a PodEdit),
}

fn requests(write: &Write) -> Vec<Request<'_>> {
    match write {
        Write::Delete => vec![Request::Delete],
        Write::Evict => vec![Request::Evict],
        Write::ShortRemoval(removal) => vec![Request::ShortRemoval(*removal)],
        Write::CreateMarker => vec![Request::CreateMarker],
        Write::Patch(edits) => vec![Request::Patch(edits)],
        Write::EditPod(edit) => {
            let gate = edit.in_service.map(|_| Request::Gate(edit));
            let marks = (!edit.is_only_the_gate()).then_some(Request::Marks(edit));
            if edit.gate_goes_first() { [gate, marks] } else { [marks, gate] }.into_iter().flatten().collect()
        }
    }
}
