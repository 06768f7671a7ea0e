//! `labelsHandler` and `finalizersHandler`: the wait for another controller to let go of the pod.

use super::seam::{HookStep, Place, Running, Status};
use crate::config::Hook;
use crate::hold::WaitingFor;
use crate::k8s::names::{HOOKED, STATE, kruise};
use crate::k8s::object::Pod;

/// These stay on the pod until the hook is over, so waiting for them would never end.
const LABELS_OF_THE_HOLD: [&str; 3] = [HOOKED, STATE, kruise::STATE];

pub(super) struct Handlers;

impl HookStep for Handlers {
    fn waiting_for(&self, _: &Hook) -> WaitingFor {
        WaitingFor::Handlers
    }

    fn status(&self, running: Running<'_>, _: Place) -> Status {
        if handlers(running.pod, running.hook).next().is_some() { Status::Waits } else { Status::Done }
    }
}

/// Those that the pod still has. A missing label reads as empty.
pub(crate) fn handlers<'a>(pod: &'a Pod, hook: &'a Hook) -> impl Iterator<Item = &'a str> {
    let labels =
        hook.labels_handler.iter().filter(|(key, value)| pod.meta.label(key).unwrap_or_default() == *value);
    let labels = labels.map(|(key, _)| key).filter(|key| !LABELS_OF_THE_HOLD.contains(key));
    let finalizers =
        hook.finalizers_handler.iter().filter(|finalizer| pod.meta.finalizers.contains(finalizer));
    labels.chain(finalizers.map(String::as_str))
}
