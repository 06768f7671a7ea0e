//! What a caller is told whose removal is held.

use crate::config::Hook;
use crate::engine::{Code, Finding, Refusal};
use crate::hold::Phase;
use crate::hooks::findings::skip_command;
use crate::hooks::machine::{Asker, is_carried_out};
use crate::k8s::object::{Name, Pod};

/// A request may never be recorded, so this promises only what `phase` shows.
pub(super) fn held(pod: &Pod, phase: &Phase, asker: Asker, hook: Option<&Hook>) -> Finding {
    let deadline = if let Phase::Preparing { request, .. } = phase { request.deadline } else { None };
    let refusal = |message| Finding::refusal(Code::PodHeld, Refusal::NotYet, message).until(deadline);
    let has_owner = pod.meta.controller.is_some() || pod.has_left_replica_set();
    let will_go =
        has_owner && phase.request().zip(hook).is_some_and(|(request, hook)| is_carried_out(request, hook));
    let key = pod.key();
    // Controllers and drainers ask again and again, and show each refusal as a warning.
    match asker {
        Asker::Eviction if will_go => {
            return refusal(format!(
                "this is expected: pod {key} goes after its preDelete hook, unless holdfast cancel keeps it"
            ));
        }
        Asker::Controller | Asker::Drain | Asker::Eviction => {
            return refusal(format!(
                "this is expected: pod {key} may go only once its preDelete hook has run"
            ));
        }
        Asker::Deletion => {}
    }

    let progress = match (phase, hook) {
        (Phase::Requested { waiting_for, .. } | Phase::Preparing { waiting_for, .. }, _) => {
            let until =
                deadline.map(|deadline| format!(", with the deadline {deadline:.0}")).unwrap_or_default();
            format!("; it waits for {}{until}", phase.progress().awaited(*waiting_for))
        }
        (_, Some(hook)) => format!("; that takes up to {}", hook.timeout),
        (_, None) => String::new(),
    };
    let state = if phase.request().is_some() { "is held until" } else { "may go only once" };
    let named = format!("pod/{} -n {}", Name(&pod.meta.name), Name(&pod.meta.namespace));
    let next_step = if will_go {
        format!("Holdfast then deletes it. To keep it: holdfast cancel {named}")
    } else {
        format!("To see it through: holdfast delete {named}")
    };
    refusal(format!("pod {key} {state} its preDelete hook has run{progress}"))
        .remedy(format!("{next_step}. To skip the hook: {}", skip_command(pod)))
}
