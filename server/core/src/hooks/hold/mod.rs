//! A hold: the value (`phase`), its form on the pod (`stored`), and here the findings about it.

mod phase;
mod stored;
mod terms;
#[cfg(test)]
mod tests;

pub use self::phase::*;
pub use self::stored::*;
pub use self::terms::{State, Via, WaitingFor};
use crate::engine::{Code, Finding};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Name, Pod};

pub(crate) const RULE_NAME: &str = "preDelete";

pub(crate) fn unreadable(pod: &Pod, error: &Unreadable) -> Finding {
    let message = format!("the hold of pod {} cannot be read, and is dropped: {error}", pod.key());
    Finding::warning(Code::HoldUnreadable, message).remedy("Ask for the removal again")
}

pub(crate) fn overdue(pod: &Pod, step: WaitingFor) -> Finding {
    let message = format!("the hook of pod {} is past its deadline, and still waits for {step}", pod.key());
    let pod = format!("pod/{} -n {}", Name(&pod.meta.name), Name(&pod.meta.namespace));
    Finding::warning(Code::HookOverdue, message)
        .remedy(format!("To let it go: kubectl label {pod} {HOOKED}=false --overwrite"))
}
