//! What can keep a hook from starting, as an ordered list.

#[cfg(test)]
mod tests;

use super::candidate::{Candidate, OtherPods, Question, ReplacementState};
use crate::facts::{Objection, Objector};
use crate::hold::{Replacement, Via, WaitingFor};
use crate::hooks::container::{Absence, HookContainer};
use crate::hooks::fact::Fact;
use crate::hooks::machine::{Demand, Start, Wait};
use crate::text::{Duration, one_line};

/// How long a status may say that a container is being created, though the container runs.
pub(crate) const TIME_TO_BE_CREATED: Duration = Duration::from_secs(10);

/// The first check that does not pass decides. Those that take a request come last, so that only as many pods cost
/// requests as there is room for.
const CHECKS: [fn(&Candidate<'_>) -> Check; 12] = [
    other_pods_have_left,
    removal_is_known_to_be_wanted,
    earlier_cancel_is_done,
    controller_has_room,
    container_is_created,
    container_runs,
    has_a_turn,
    replacement_is_available,
    budget_has_room,
    removal_would_pass,
    controller_can_delete_it,
    reads_have_succeeded,
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outcome {
    Decided(Start),
    /// Only a read is missing. The pod keeps its turn and its room meanwhile.
    NextInLine,
    /// The checks need this fact, and are then to be run again.
    Read(Question),
}

/// `Ok` if the check passes.
type Check = Result<(), Outcome>;

pub(crate) fn decide(pod: &Candidate<'_>) -> Outcome {
    match CHECKS.iter().try_for_each(|check| check(pod)).and_then(|()| go(pod)) {
        Ok(start) => Outcome::Decided(start),
        Err(outcome) => outcome,
    }
}

/// `None` if the read has failed.
fn read<T>(fact: &Fact<T>, question: Question) -> Result<Option<&T>, Outcome> {
    match fact {
        Fact::Unread => Err(Outcome::Read(question)),
        Fact::Known(value) => Ok(Some(value)),
        Fact::Unknown => Ok(None),
    }
}

fn decided(start: Start) -> Check {
    Err(Outcome::Decided(start))
}

fn wait(wait: Wait) -> Check {
    decided(Start::Wait(wait))
}

/// `onDrain: last`.
fn other_pods_have_left(pod: &Candidate<'_>) -> Check {
    if pod.waiting_for != WaitingFor::OtherPods {
        return Ok(());
    }
    match read(&pod.other_pods, Question::OtherPods)? {
        Some(OtherPods::HaveLeft) => decided(Start::OtherPodsHaveLeft),
        Some(OtherPods::AwaitedUntil(until)) => wait(Wait::OtherPods { until: *until }),
        Some(OtherPods::Overdue(names)) => decided(Start::GiveUpOnOtherPods(names.clone())),
        None => wait(Wait::Reads),
    }
}

fn removal_is_known_to_be_wanted(pod: &Candidate<'_>) -> Check {
    if pod.starts_are_paused || *pod.demand == Demand::Unknown { wait(Wait::Reads) } else { Ok(()) }
}

/// Otherwise that `cancel` could arrive after this hook's call.
fn earlier_cancel_is_done(pod: &Candidate<'_>) -> Check {
    if pod.is_restored { Ok(()) } else { wait(Wait::EarlierCancel) }
}

/// A kubelet's report lags, so a container that is said to be being created may be at work.
fn container_is_created(pod: &Candidate<'_>) -> Check {
    let has_waited = pod.waiting_for != WaitingFor::Turn && pod.request.since + TIME_TO_BE_CREATED <= pod.now;
    if pod.container == HookContainer::BeingCreated && !has_waited { wait(Wait::Container) } else { Ok(()) }
}

/// A controller's request waits for room in its rollout or its scale-down.
fn controller_has_room(pod: &Candidate<'_>) -> Check {
    if pod.request.via != Via::Controller {
        return Ok(());
    }
    match read(&pod.controller_has_room, Question::ControllerHasRoom)? {
        Some(true) => Ok(()),
        Some(false) | None => wait(Wait::Room),
    }
}

/// A pod with no hook to run needs no turn, and budgets and other webhooks judge its real removal.
fn container_runs(pod: &Candidate<'_>) -> Check {
    match pod.container {
        HookContainer::Running { .. } => Ok(()),
        HookContainer::BeingCreated => decided(Start::Skip(Absence::NotRunning)),
        HookContainer::Absent(absence) => decided(Start::Skip(absence)),
    }
}

fn has_a_turn(pod: &Candidate<'_>) -> Check {
    if pod.has_turn { Ok(()) } else { wait(Wait::Turn) }
}

/// `replaceFirst`.
fn replacement_is_available(pod: &Candidate<'_>) -> Check {
    let is_due = pod.hook.replace_first
        && pod.request.via.is_one_callers()
        && pod.request.replacement != Some(Replacement::GivenUp)
        && !matches!(pod.demand, Demand::NoHook(_));
    if !is_due {
        return Ok(());
    }
    match read(&pod.replacement, Question::Replacement)? {
        Some(ReplacementState::NotAskedFor) => decided(Start::AskForReplacement),
        Some(ReplacementState::Starting) => wait(Wait::Replacement),
        Some(ReplacementState::Hopeless(why)) => decided(Start::GiveUpOnReplacement(why.clone())),
        Some(ReplacementState::Available | ReplacementState::Impossible) | None => Ok(()),
    }
}

fn budget_has_room(pod: &Candidate<'_>) -> Check {
    if pod.request.via != Via::Eviction {
        return Ok(());
    }
    match read(&pod.full_budget, Question::FullBudget)? {
        Some(Some(name)) => wait(Wait::DisruptionBudget(name.clone())),
        Some(None) | None => Ok(()),
    }
}

/// No hook starts for a removal that another webhook would refuse after it.
fn removal_would_pass(pod: &Candidate<'_>) -> Check {
    // A mark has no way back, a drain removes no such pod, and a surplus has had its dry run.
    if matches!(pod.request.via, Via::Mark | Via::Drain) || pod.request.is_surplus() {
        return Ok(());
    }
    match read(&pod.objection, Question::Objection)? {
        Some(Some(objection)) if !may_be_only_against_holdfast(objection, pod) => {
            wait(Wait::DryRun(one_line(&objection.message, 400).into_owned()))
        }
        _ => Ok(()),
    }
}

/// RBAC and admission policies run before webhooks, so the caller has passed them. A webhook's refusal could be for
/// anyone. But a controller's request has no deadline, so in the end the controller gets to try.
fn may_be_only_against_holdfast(objection: &Objection, pod: &Candidate<'_>) -> bool {
    let has_waited = pod.request.since + pod.hook.abandon_after <= pod.now;
    objection.by == Objector::Policy || (pod.request.via == Via::Controller && has_waited)
}

/// Whether Holdfast may not be able to remove the pod. A controller keeps asking, so it gets the benefit of a doubt.
fn is_left_to_caller(pod: &Candidate<'_>) -> bool {
    matches!(pod.objection, Fact::Known(Some(_)))
        || (pod.request.via == Via::Controller && pod.has_unknown_facts())
}

/// A controller deletes only the pods that it has picked itself.
fn controller_can_delete_it(pod: &Candidate<'_>) -> Check {
    if pod.request.via != Via::Controller || !is_left_to_caller(pod) {
        return Ok(());
    }
    match read(&pod.overrules_controller, Question::OverrulesController)? {
        Some(true) => wait(Wait::ControllersChoice),
        Some(false) | None => Ok(()),
    }
}

/// The checks count pods in the cache, which shows this leader's writes but may not yet show an earlier leader's.
fn reads_have_succeeded(pod: &Candidate<'_>) -> Check {
    read(&pod.membership, Question::Membership)?;
    let is_current =
        !pod.has_unknown_facts() && read(&pod.is_cache_current, Question::IsCacheCurrent)? == Some(&true);
    let goes_unchecked = pod.has_unknown_facts() && pod.reads_have_long_failed;
    if is_current || goes_unchecked { Ok(()) } else { Err(Outcome::NextInLine) }
}

fn go(pod: &Candidate<'_>) -> Result<Start, Outcome> {
    const UNCHECKED: Option<&str> = Some("Holdfast could not read whether the pod can be spared");
    let is_left_to_caller = is_left_to_caller(pod);
    let membership = match pod.membership {
        // A ReplicaSet would never ask again for a pod that had left it.
        Fact::Known(membership) if !(is_left_to_caller && pod.request.via == Via::Controller) => membership,
        _ => pod.request.membership,
    };
    let stays_ready = if pod.hook.mark_pod_not_ready {
        match read(&pod.stays_ready, Question::StaysReady { is_left_to_caller })? {
            Some(None) if !pod.has_unknown_facts() => None,
            Some(Some(why)) => Some(*why),
            _ => UNCHECKED,
        }
    } else {
        None
    };
    Ok(Start::Go { membership, is_left_to_caller, stays_ready })
}
