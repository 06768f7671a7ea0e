//! The rule `preDelete`: which part of the hooks each subject goes to.

use super::drain;
use super::findings::RULE_NAME;
use super::kinds::Workload;
use super::report::audit;
use super::webhook::{inject, removal};
use crate::engine::{Context, Decision, Rule, Subject};
use crate::k8s::object::Object;

pub const RULE: Rule =
    Rule { name: RULE_NAME, action: "RunPreDeleteHook", mode: |config| config.pre_delete.mode, judge };

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    let staying = |object| Workload::of_object(object).filter(|workload| !workload.meta.is_terminating());
    match subject {
        // `report::pod_keys` judges a pod's own hook.
        Subject::Write { new: Object::Pod(_), .. } => {}
        Subject::Write { new, old } if let Some(new) = staying(new) => {
            inject::workload(&new, old.and_then(Workload::of_object).as_ref(), cx, out)
        }
        Subject::NewPod(pod) => inject::new_pod(pod, cx, out),
        Subject::NodeUpdate { new, old, .. } => drain::node_update(new, old, cx, out),
        Subject::Drain { node, caller } => drain::marker_eviction(node, caller, cx, out),
        Subject::Removal(asked) => removal::judge(asked, cx, out),
        Subject::Existing(Object::Pod(pod)) if pod.is_active() => audit::pod(pod, cx, out),
        Subject::Existing(Object::Pod(_)) => {}
        Subject::Existing(object) if let Some(workload) = staying(object) => {
            audit::workload(&workload, cx, out)
        }
        _ => {}
    }
}
