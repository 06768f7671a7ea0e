//! What users rely on.
//!
//! Each property is judged from what happens to the pods and what they are told. Of a hold it reads only what users
//! do: the label `holdfast.dev/state`, and the Events.

mod budgets;
mod drains;
mod exceptions;
mod grace;
mod happening;
mod history;
mod hooks;
mod life;
mod progress;
mod removals;
mod scene;
mod service;

pub use self::exceptions::Exception;
pub(crate) use self::happening::{Happening, PodEvent, Remover};
pub(crate) use self::history::History;
pub(crate) use self::scene::Scene;
use crate::kubernetes::store::{Pod, PodId};

/// One promise.
pub(crate) struct Property {
    pub(crate) name: &'static str,
    /// Whether the promise is kept for this pod, at this happening.
    holds: fn(Scene<'_>, &Pod, Happening) -> bool,
    /// Where it need not be.
    exceptions: &'static [Exception],
}

/// `docs/testing.md` has a line for each.
const PROPERTIES: &[Property] = &[
    hooks::POD_OUTLASTS_ITS_HOOK,
    hooks::REASON_IS_TRUE,
    hooks::REPORT_IS_TRUE,
    hooks::GATE_CLOSES_FIRST,
    hooks::KUBELET_IS_THE_LAST_RESORT,
    grace::KUBELET_HAS_TIME_TO_CALL,
    grace::TIMEOUT_IS_GIVEN_ONCE,
    drains::DRAIN_WAITS_FOR_HOOKS,
    drains::LAST_IS_LAST,
    removals::REMOVAL_IS_JUSTIFIED,
    removals::PROTECTED_POD_STAYS,
    removals::PROTECTED_POD_GOES_LAST,
    removals::UNPROVEN_REVIEW_HAS_NO_EFFECT,
    budgets::ROLLOUT_KEEPS_ITS_BUDGET,
    budgets::DISRUPTION_BUDGET_HOLDS,
    budgets::HOOKS_TAKE_TURNS,
    budgets::CALLERS_WAIT_FOR_REPLACEMENTS,
    service::SERVING_POD_IS_NOT_DRAINED,
    service::NO_STRAY_POD,
    progress::HOOK_STARTS,
    progress::HOOK_ENDS,
    progress::REQUEST_IS_CARRIED_OUT,
    progress::LOST_POD_IS_REPLACED,
    progress::COMES_TO_REST,
];

pub fn property_names() -> impl Iterator<Item = &'static str> {
    PROPERTIES.iter().map(|property| property.name)
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Violation {
    pub(crate) property: &'static str,
    pub(crate) pod: PodId,
}

impl Violation {
    /// Of two in one step. The order of the properties decides.
    pub(crate) fn worse(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        let rank = |violation: &Self| property_names().position(|name| name == violation.property);
        first.into_iter().chain(second).min_by_key(rank)
    }
}

/// What all properties make of one happening.
#[derive(Default)]
pub(crate) struct Judgement {
    pub(crate) violation: Option<Violation>,
    /// Those that a property needed.
    pub(crate) exceptions: Vec<Exception>,
}

pub(crate) fn judge(scene: Scene<'_>, happening: Happening) -> Judgement {
    let mut judgement = Judgement::default();
    for pod in scene.store().pods.iter().filter(|pod| happening.concerns(scene.case, pod)) {
        for property in PROPERTIES.iter().filter(|property| !(property.holds)(scene, pod, happening)) {
            if let Some(exception) =
                property.exceptions.iter().find(|exception| exception.applies(scene, pod))
            {
                judgement.exceptions.push(*exception);
                continue;
            }
            let violation = Violation { property: property.name, pod: pod.id };
            judgement.violation = Violation::worse(judgement.violation, Some(violation));
        }
    }
    judgement
}
