//! The one function that changes a phase.

use jiff::Timestamp;

use super::next::Next;
use super::observation::{Demand, Observation};
use super::{asking, finished, preparing, requested, restoring, upkeep, way_back};
use crate::engine::Finding;
use crate::hold::{Phase, Request, WaitingFor};

pub(crate) enum Input<'a> {
    /// A removal was asked for. It first waits for this.
    Asked(Request, WaitingFor),
    /// Someone keeps the pod with `holdfast cancel`, or its hold cannot be read.
    Dropped(Finding),
    Observed(&'a Observation<'a>),
}

pub(crate) fn next(phase: &Phase, input: Input<'_>, now: Timestamp) -> Next {
    match input {
        Input::Asked(request, waiting_for) => asking::ask(phase, request, waiting_for),
        Input::Dropped(event) => Next::to(way_back::keep_as_it_is(phase, now)).with(event),
        Input::Observed(seen) => observe(phase, seen, now),
    }
}

fn observe(phase: &Phase, seen: &Observation<'_>, now: Timestamp) -> Next {
    let phase = upkeep::follow_cluster(phase, seen, now);
    if let Some(next) = restoring::follow(&phase, seen, now) {
        return next;
    }
    if let Demand::Withdrawn(why) = &seen.demand
        && let Some(next) = way_back::withdraw(&phase, why, seen, now)
    {
        return next;
    }
    match phase {
        Phase::InService | Phase::Restoring(_) => Next::to(phase),
        Phase::Requested { request, waiting_for, restoring } => {
            requested::next(request, waiting_for, restoring, seen, now)
        }
        Phase::Preparing { request, waiting_for, progress } => {
            preparing::next(request, waiting_for, progress, seen, now)
        }
        Phase::Finished { request, finish } => finished::next(request, finish, seen, now),
        Phase::Drained { .. } => finished::next_if_drained(phase, seen, now),
    }
}

/// The times at which `phase` may change with nothing else changing.
pub(crate) fn next_look(phase: &Phase, seen: &Observation<'_>) -> impl Iterator<Item = Timestamp> {
    let deadline = phase.request().and_then(|request| request.deadline);
    let available_again = phase.restoring().map(|restoring| restoring::end(restoring, seen));
    deadline.into_iter().chain(available_again)
}
