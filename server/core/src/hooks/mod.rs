//! Hooks that run before a DaemonSet's pod is removed.
//!
//! ```text
//!  config, labels, overrides ──profile──▶ the hook ──inject──▶ the DaemonSet, and its new pods
//!
//!  a removal ──guard──▶ DeleteRequested ──turns──▶ PreparingDelete ──steps──▶ ReadyToDelete
//!              any replica              the leader's `plan`, one DaemonSet at a time
//! ```
//!
//! All state is in [`hold`], on the pod. `motive` checks what the DaemonSet controller really wants.

mod flaws;
mod guard;
pub mod hold;
mod inject;
mod marks;
mod motive;
mod plan;
mod profile;
mod steps;
mod turns;
mod waiter;

pub use self::marks::{CannotCancel, cancel, erase, skip};
pub use self::plan::{Plan, plan, unit_of};
pub use self::profile::{Standing, standing};
pub use self::steps::{Call, CallId};
pub use self::waiter::{Turn, turn};
use crate::engine::{Context, Decision, Rule, Subject};
use crate::k8s::object::Object;

pub const RULE: Rule =
    Rule { name: "preDelete", action: "RunPreDeleteHook", mode: |config| config.pre_delete.mode, judge };

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    match subject {
        Subject::DaemonSet { new, old } if !new.meta.is_terminating() => {
            inject::daemon_set(new, old, cx, out)
        }
        Subject::NewPod(pod) => inject::new_pod(pod, cx, out),
        Subject::Removal(removal) => guard::removal(removal, cx, out),
        Subject::Existing(Object::DaemonSet(set)) if !set.meta.is_terminating() => flaws::audit(set, cx, out),
        Subject::Existing(Object::Pod(pod)) if pod.is_active() => {
            out.findings.extend(hold::trouble(pod, cx.now))
        }
        _ => {}
    }
}
