//! The findings about a hold that the webhook, the leader and `audit` all make.

use crate::engine::{Code, Finding, label_command};
use crate::hold::{Unreadable, WaitingFor};
use crate::k8s::names::HOOKED;
use crate::k8s::object::Pod;

pub(crate) const RULE_NAME: &str = "preDelete";

pub(crate) fn unreadable(pod: &Pod, error: &Unreadable) -> Finding {
    let message = format!("the hold of pod {} cannot be read, and is dropped: {error}", pod.key());
    Finding::warning(Code::HoldUnreadable, message).remedy("Ask for the removal again")
}

pub(crate) fn overdue(pod: &Pod, step: WaitingFor) -> Finding {
    let message = format!("the hook of pod {} is past its deadline, and still waits for {step}", pod.key());
    Finding::warning(Code::HookOverdue, message).remedy(format!("To let it go: {}", skip_command(pod)))
}

pub(crate) fn skip_command(pod: &Pod) -> String {
    label_command(pod, format_args!("{HOOKED}=false --overwrite"))
}
