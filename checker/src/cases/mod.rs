//! The workloads that are checked.

mod daemon_sets;
mod deployments;
mod pods;
mod stateful_sets;

use holdfast_core::config::Reason;
use holdfast_core::engine::Code;

use crate::case::{Bound, Case, Event, Fault, Hook, Kind, Network, Program, Verb};
use crate::goal::{Goal, Sign};
use crate::promises::{PodEvent, Remover};

/// Any two events, with a fault at any moment.
const SMALL: &[Bound] = &[Bound { events: 2, faults: 1 }];
/// Where that would take too long: any two events, and any one with a fault.
const LARGE: &[Bound] = &[Bound { events: 2, faults: 0 }, Bound { events: 1, faults: 1 }];
/// For a case whose goal takes three events.
const LONG: &[Bound] = &[Bound { events: 3, faults: 0 }, Bound { events: 1, faults: 1 }];

/// A lack of proof only makes every request wait, so few cases spend states on it.
const USUAL_FAULTS: &[Fault] =
    &[Fault::FailedReads, Fault::RefusedWrites, Fault::LateWrite, Fault::NoLeader, Fault::Outage];

const NO_GATE: Hook = Hook { mark_pod_not_ready: false, ..Hook::USUAL };
const NO_CANCEL: Hook = Hook { has_cancel: false, ..Hook::USUAL };
const FOR_SCALE_DOWNS: Hook = Hook { reasons: Some(&[Reason::ScaleDown]), ..Hook::USUAL };

const RESUMES: Sign = Sign::Pod(PodEvent::Resumes);
const CONTROLLER_DELETES: Sign = Sign::Pod(PodEvent::Removed(Remover::Controller));
const HOLDFAST_DELETES: Sign = Sign::Pod(PodEvent::Removed(Remover::Holdfast(Verb::Delete)));
const HOLDFAST_EVICTS: Sign = Sign::Pod(PodEvent::Removed(Remover::Holdfast(Verb::Evict)));
const CALLER_DELETES: Sign = Sign::Pod(PodEvent::Removed(Remover::Caller(Verb::Delete)));

const fn called_for(reason: Reason) -> Sign {
    Sign::Pod(PodEvent::Called(Some(reason)))
}

const fn reported(code: Code) -> Sign {
    Sign::Pod(PodEvent::Reported(code))
}

/// Three sound pods with the usual hook.
fn case(name: &'static str, kind: Kind, events: &'static [Event], goal: Goal) -> Case {
    Case {
        name,
        kind,
        pods: 3,
        hook: Hook::USUAL,
        program: Program::Sound,
        network: Network::Open,
        is_halted: false,
        min_ready: 0,
        max_unavailable: 1,
        is_protected: false,
        replica_set_takes_first: false,
        has_budget: false,
        has_peer: false,
        policy_refuses_holdfast: false,
        neighbour: None,
        events,
        faults: USUAL_FAULTS,
        // Past each of a hook's deadlines.
        longest_fault: 130,
        bounds: LARGE,
        goal,
    }
}

pub fn cases() -> Vec<Case> {
    [daemon_sets::cases(), stateful_sets::cases(), deployments::cases(), pods::cases()].concat()
}
