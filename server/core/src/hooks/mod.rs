//! The preDelete controller: hooks that run before a workload's pod is removed.
//!
//! All state is one value on the pod, in [`hold`]. `transition::next` makes each change to it, from what
//! `observation` holds, and `verdict::admits` judges removals by it. What differs between kinds is in `workload`.

mod audit;
mod call;
mod drain;
mod gate;
mod guard;
pub mod hold;
mod inject;
mod limits;
mod marks;
mod missed_hook;
mod observation;
mod plan;
mod pre_stop;
mod profile;
pub mod rehearsal;
mod skipped;
mod steps;
mod transition;
mod turned_off;
mod validation;
mod verdict;
mod waiter;
mod workload;

pub use self::call::{Action, Call, CallId, CallOutcome, Command, HttpRequest};
pub(crate) use self::drain::drain_hook;
pub use self::drain::{DrainHook, Stage};
pub(crate) use self::marks::fails_closed;
pub use self::marks::{CannotCancel, cancel, delete_surplus, erase, is_still_to_go, open_new_gate, skip};
pub use self::missed_hook::{MissCause, MissedHook};
pub use self::plan::{Memory, Plan, plan, unit_of};
pub(crate) use self::pre_stop::{before_callers_removal, has_call_for_kubelet, is_lengthened};
pub use self::pre_stop::{short_deletion, what_the_kubelet_had};
pub use self::skipped::{FAILED_OPEN, skipped, skipped_with_node};
pub(crate) use self::steps::{dependents, handlers, step_end};
pub(crate) use self::validation::is_replaced_first;
pub use self::waiter::{NextTry, next_try};
pub(crate) use self::workload::Workload;
use crate::engine::{Context, Decision, Rule, Subject};
use crate::k8s::object::Object;

pub const RULE: Rule =
    Rule { name: hold::RULE_NAME, action: "RunPreDeleteHook", mode: |config| config.pre_delete.mode, judge };

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    let staying = |object| Workload::of_object(object).filter(|workload| !workload.meta.is_terminating());
    match subject {
        Subject::Write { new, old } if let Some(new) = staying(new) => {
            inject::workload(&new, old.and_then(Workload::of_object).as_ref(), cx, out)
        }
        Subject::NewPod(pod) => inject::new_pod(pod, cx, out),
        Subject::NodeUpdate { new, old, .. } => drain::node_update(new, old, cx, out),
        Subject::Drain { node, caller } => drain::marker_eviction(node, caller, cx, out),
        Subject::Removal(removal) => guard::removal(removal, false, cx, out),
        Subject::Existing(Object::Pod(pod)) if pod.is_active() => audit::pod(pod, cx, out),
        Subject::Existing(it) if let Some(workload) = staying(it) => audit::workload(&workload, cx, out),
        _ => {}
    }
}
