//! The hook's call as the pod's `preStop`.
//!
//! Admission does not see every way in which a container stops, but the kubelet does. So a new pod gets its hook's call
//! as a `preStop`, and a grace period that is long enough for it.
//!
//! | File | Decides |
//! |---|---|
//! | `action` | What a hook has the kubelet do |
//! | `containers` | Which containers that is for |
//! | `injection` | The edits to a new pod |
//! | `record` | How a pod says what it was given |
//! | `short_removal` | When a pod goes with its author's grace period after all |
//! | `fallback` | When a call that Holdfast cannot make is left to the kubelet |
//! | `findings` | What users are told |

mod action;
mod containers;
mod fallback;
pub(super) mod findings;
mod injection;
mod record;
mod short_removal;

pub(super) use self::containers::PodLayout;
pub(super) use self::fallback::{LeaveToKubelet, has_call_as_pre_stop};
pub(crate) use self::findings::has_call_for_kubelet;
pub use self::findings::what_the_kubelet_had;
pub(super) use self::injection::edits;
pub(super) use self::short_removal::own_removal;
pub use self::short_removal::short_deletion;
pub(crate) use self::short_removal::{before_callers_removal, is_lengthened};

#[cfg(test)]
mod fixtures {
    use serde_json::{Value, json};

    use crate::config::Hook;
    use crate::k8s::object::Pod;

    pub(super) fn hook(fields: &str) -> Hook {
        serde_saphyr::from_str(fields).unwrap()
    }

    /// A DaemonSet's pod whose one container has a named port, with `fields` merged in.
    pub(super) fn manifest(fields: Value) -> Value {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": true});
        let app = json!({"name": "app", "ports": [{"name": "admin", "containerPort": 8080}]});
        let mut pod = json!({
            "metadata": {"namespace": "apps", "annotations": {}, "ownerReferences": [owner]},
            "spec": {"containers": [app], "terminationGracePeriodSeconds": 30},
        });
        json_patch::merge(&mut pod, &fields);
        pod
    }

    pub(super) fn read(manifest: &Value) -> Pod {
        serde_json::from_value(manifest.clone()).unwrap()
    }

    /// The pod as the API server stores it, if it is created under `hook`.
    pub(super) fn created_under(hook: &Hook, manifest: &Value) -> Value {
        let (pod, mut stored) = (read(manifest), manifest.clone());
        json_patch::patch(&mut stored, &super::edits(&pod, super::PodLayout::of_pod(&pod, None), hook))
            .unwrap();
        stored
    }

    pub(super) fn load_balanced() -> Value {
        json!({"spec": {"readinessGates": [{"conditionType": "target-health.elbv2.k8s.aws/web"}]}})
    }
}
