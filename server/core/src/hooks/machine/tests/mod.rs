//! Tables of cases for `next` and for the verdict. Each line is one case, and a failure names its line.

mod asking;
mod finished;
mod left_to_kubelet;
mod preparing;
mod requested;
mod restoring;
mod upkeep;
mod verdict;
mod way_back;

use std::rc::Rc;

use serde_json::{Value, json};

use super::*;
use crate::config::{OnTimeout, Reason};
use crate::engine::Code;
use crate::hold::{Finish, Membership, Phase, Progress, Request, Restoring, Via, WaitingFor};
use crate::hooks::container::HookContainer;
use crate::hooks::fixtures::*;

/// When a case is looked at, unless it says otherwise.
const NOW: i64 = 5;

type Change = Rc<dyn Fn(&mut Observation<'_>)>;

/// A pod in some phase. Its container runs, its removal is wanted, and nothing else is known.
#[derive(Clone)]
struct Given {
    phase: Phase,
    hook_changes: Value,
    now: i64,
    changes: Vec<Change>,
}

fn given(phase: Phase) -> Given {
    Given { phase, hook_changes: json!({}), now: NOW, changes: Vec::new() }
}

impl Given {
    fn with_hook(&self, hook_changes: Value) -> Self {
        Self { hook_changes, ..self.clone() }
    }

    fn at(&self, now: i64) -> Self {
        Self { now, ..self.clone() }
    }

    fn seeing(&self, change: impl Fn(&mut Observation<'_>) + 'static) -> Self {
        let mut given = self.clone();
        given.changes.push(Rc::new(change));
        given
    }

    fn observe<T>(&self, decide: impl Fn(&Observation<'_>) -> T) -> T {
        let hook = hook_with(self.hook_changes.clone());
        let mut seen = Observation {
            max_timeout: seconds(3600),
            demand: self.phase.request().and_then(Request::reason).map_or(Demand::Untold, Demand::Hook),
            container: HookContainer::Running { restarts: 0, unready: None },
            home: Home::There,
            ..Observation::unknown(&hook)
        };
        self.changes.iter().for_each(|change| change(&mut seen));
        decide(&seen)
    }

    fn next(&self) -> Next {
        self.observe(|seen| next(&self.phase, Input::Observed(seen), at(self.now)))
    }

    #[track_caller]
    fn becomes(&self, phase: Phase, event: impl Into<Option<Code>>) {
        let next = self.next();
        assert_eq!((next.phase, next.event.map(|event| event.code)), (phase, event.into()));
    }

    #[track_caller]
    fn stays(&self) {
        self.becomes(self.phase.clone(), None);
    }

    #[track_caller]
    fn says(&self, text: &str) {
        let message = self.next().event.expect("an Event").message;
        assert!(message.contains(text), "{message}");
    }

    #[track_caller]
    fn is_looked_at(&self, times: &[i64]) {
        let looks = self.observe(|seen| Vec::from_iter(next_look(&self.phase, seen)));
        assert_eq!(looks, Vec::from_iter(times.iter().copied().map(at)));
    }
}

/// The same request in a phase that lasts from `since` until `deadline`.
fn from(since: i64, deadline: impl Into<Option<i64>>, request: Request) -> Request {
    Request { since: at(since), deadline: deadline.into().map(at), ..request }
}

/// The same request, once a hook has started for it at [`NOW`].
fn running_from_now(request: Request) -> Request {
    from(NOW, NOW + TIMEOUT, request)
}

/// The same request, once its hook has ended at [`NOW`].
fn over_from_now(request: Request) -> Request {
    from(NOW, NOW + ABANDON_AFTER, request)
}

/// The hook's container has restarted.
fn restart(seen: &mut Observation<'_>) {
    seen.restarts = 1;
    seen.container = HookContainer::Running { restarts: 1, unready: None };
}

fn must_go(request: Request) -> Request {
    Request { must_go: true, ..request }
}

fn no_cancel() -> Value {
    json!({"http": {"cancel": null}})
}

fn hold_on_timeout() -> Value {
    json!({"onTimeout": "hold"})
}
