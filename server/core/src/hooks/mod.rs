//! The preDelete controller: hooks that run before a workload's pod is removed.
//!
//! ```text
//!  config, labels, overrides ──profile──▶ the hook ──inject──▶ the workload, and its new pods
//!
//!  a removal ──guard──▶ DeleteRequested ──start──▶ PreparingDelete ──steps──▶ ReadyToDelete
//!              any replica              the leader's `plan`, one workload at a time
//! ```
//!
//! All state is in [`hold`], on the pod, and `plan::transition` decides its next state. All that differs
//! between kinds of workload is in `workload`.

mod audit;
mod call;
mod drain;
mod gate;
mod guard;
pub mod hold;
mod inject;
mod marks;
mod plan;
mod profile;
mod skipped;
mod steps;
mod validation;
mod waiter;
mod workload;

pub use self::call::{Call, CallId};
pub(crate) use self::drain::drain_hook;
pub use self::drain::{DrainHook, Stage};
pub use self::marks::{CannotCancel, cancel, erase, open_new_gate, skip};
pub use self::plan::{Memory, Plan, plan, unit_of};
pub use self::profile::HookResolution;
pub use self::skipped::{skipped, skipped_with_node};
pub(crate) use self::steps::step_end;
pub(crate) use self::validation::is_replaced_first;
pub use self::waiter::{NextTry, next_try};
pub(crate) use self::workload::Workload;
use crate::engine::{Context, Decision, Rule, Subject};
use crate::k8s::object::Object;

pub const RULE: Rule =
    Rule { name: "preDelete", action: "RunPreDeleteHook", mode: |config| config.pre_delete.mode, judge };

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    match subject {
        Subject::DaemonSet { new, old } if !new.meta.is_terminating() => {
            inject::workload(&new.into(), old.map(Workload::from).as_ref(), cx, out)
        }
        Subject::Write { new, old } if !new.meta().is_terminating() => {
            if let Some(new) = Workload::of_object(new) {
                inject::workload(&new, old.and_then(Workload::of_object).as_ref(), cx, out)
            }
        }
        Subject::NewPod(pod) => inject::new_pod(pod, cx, out),
        Subject::NodeUpdate { new, old, .. } => drain::node_update(new, old, cx, out),
        Subject::Drain { node, caller } => drain::marker_eviction(node, caller, cx, out),
        Subject::Removal(removal) => guard::removal(removal, cx, out),
        Subject::Existing(Object::Pod(pod)) if pod.is_active() => audit::pod(pod, cx, out),
        Subject::Existing(object) if !object.meta().is_terminating() => {
            Workload::of_object(object).iter().for_each(|workload| audit::workload(workload, cx, out))
        }
        _ => {}
    }
}
