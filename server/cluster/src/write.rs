//! Carrying out effects. Every effect is conditional on the version that it was decided on.

use std::sync::Arc;

use holdfast_core::effect::{Effect, PodEdit, Target, Write};
use holdfast_core::facts::Feed;
use holdfast_core::names::IN_SERVICE;
use holdfast_core::patch;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::Cluster;
use crate::api::{Error, Verb, read_object};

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
        let _permit = self.permits.acquire().await;
        let mut target = effect.target.clone();
        for request in requests(&effect.write) {
            if !may_write() {
                return Ok(Outcome::Stale);
            }
            match self.send(request, &mut target).await {
                Ok(()) => {}
                Err(error) if error.is_not_found() => return Ok(Outcome::Gone),
                Err(error) if error.is_conflict() => return Ok(Outcome::Stale),
                Err(error) => return Err(error),
            }
        }
        Ok(Outcome::Done)
    }

    /// Sends one request, and moves `target` on to the version that it made.
    async fn send(&self, request: Request<'_>, target: &mut Target) -> Result<(), Error> {
        let Target { key, uid, resource_version } = &*target;
        let body = match request {
            Request::Delete => {
                let options = json!({"preconditions": {"uid": uid, "resourceVersion": resource_version}});
                return self.api.call_on(Verb::Delete(&options), key, None).await.map(drop);
            }
            Request::Patch(edits) => {
                // A stale version gives a 409, where a failed `test` would look like a bad patch.
                let condition = patch::add(["metadata", "resourceVersion"], resource_version.as_str().into());
                let edits: Vec<_> = std::iter::once(&condition).chain(edits).collect();
                self.api.call_on(Verb::JsonPatch(&json!(edits)), key, None).await?
            }
            Request::Marks(edit) => {
                let map = |pairs: &[(&str, Option<String>)]| -> Map<String, Value> {
                    pairs.iter().map(|(key, value)| ((*key).into(), json!(value))).collect()
                };
                let patch = json!({"metadata": {
                    "resourceVersion": resource_version,
                    "labels": map(&edit.labels),
                    "annotations": map(&edit.annotations),
                }});
                self.api.call_on(Verb::MergePatch(&patch), key, None).await?
            }
            Request::Gate(in_service) | Request::GateAfterMarks(in_service) => {
                let (status, reason) =
                    if in_service { ("True", "InService") } else { ("False", "PreparingDelete") };
                let now = format!("{:.0}", Timestamp::now());
                let condition = json!({"type": IN_SERVICE, "status": status, "reason": reason, "lastTransitionTime": now});
                let metadata = match request {
                    Request::Gate(_) => json!({"resourceVersion": resource_version}),
                    _ => json!({"uid": uid}),
                };
                let patch = json!({"metadata": metadata, "status": {"conditions": [condition]}});
                self.api.call_on(Verb::StrategicPatch(&patch), key, Some("status")).await?
            }
        };
        // Without this, the next pass could plan the same write again from a cache that lags.
        let written = Arc::new(read_object(key.resource, &body)?);
        for feed in Feed::of(key.resource) {
            self.cache.write()[feed].advance(key, resource_version, Arc::clone(&written));
        }
        target.resource_version = written.meta().resource_version.to_string();
        Ok(())
    }

    pub(crate) async fn dry_run(
        &self,
        Target { key, uid, .. }: &Target,
        is_eviction: bool,
    ) -> Result<(), Error> {
        let options = json!({"dryRun": ["All"], "preconditions": {"uid": uid}});
        let answer = if is_eviction {
            let metadata = json!({"name": key.name.as_str(), "namespace": key.namespace.as_str()});
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
            // In the URL too, since other webhooks learn of a dry run only from there.
            let url = crate::api::Url::of_object(key, "v1").then("eviction").with("dryRun", "All");
            self.api.call(Verb::Create(&eviction), &url).await
        } else {
            self.api.call_on(Verb::Delete(&options), key, None).await
        };
        answer.map(drop)
    }
}

#[derive(Clone, Copy)]
enum Request<'a> {
    Delete,
    Patch(&'a [json_patch::PatchOperation]),
    Marks(&'a PodEdit),
    Gate(bool),
    /// Conditional only on the pod's UID. The marks have settled the matter, and someone else's reaction
    /// to them must not leave the edit half made.
    GateAfterMarks(bool),
}

fn requests(write: &Write) -> Vec<Request<'_>> {
    match write {
        Write::Delete => vec![Request::Delete],
        Write::Patch(edits) => vec![Request::Patch(edits)],
        Write::EditPod(edit) => {
            let gate = edit.in_service.map(Request::Gate);
            let marks =
                (!edit.labels.is_empty() || !edit.annotations.is_empty()).then_some(Request::Marks(edit));
            match (marks, edit.in_service) {
                (Some(marks), Some(in_service)) if !edit.gate_goes_first() => {
                    vec![marks, Request::GateAfterMarks(in_service)]
                }
                _ => gate.into_iter().chain(marks).collect(),
            }
        }
    }
}
