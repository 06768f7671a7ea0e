use super::*;
use crate::hold::Unready;
use crate::hooks::call::CallOutcome;
use crate::hooks::container::Absence;

fn delete() -> Request {
    called(Via::Delete)
}

fn strict() -> Request {
    Request { on_timeout: Some(OnTimeout::Hold), ..delete() }
}

fn showing(request: Request, waiting_for: WaitingFor, progress: Progress) -> Phase {
    Phase::Preparing { request, waiting_for, progress }
}

fn failing(unready: Option<Unready>) -> Progress {
    Progress { last_error: Some("oops".into()), unready, ..Progress::default() }
}

fn ended(cut_short: bool, was_called: bool) -> Phase {
    Phase::Finished {
        request: over_from_now(delete()),
        finish: Finish { cut_short, was_called, controller_may_take: false },
    }
}

impl Given {
    fn steps(&self, steps: Steps) -> Self {
        self.seeing(move |seen| seen.steps = steps.clone())
    }

    fn call(&self, outcome: CallOutcome) -> Self {
        self.seeing(move |seen| seen.call = Some(outcome.clone()))
    }

    fn container(&self, container: HookContainer) -> Self {
        self.seeing(move |seen| seen.container = container)
    }
}

#[test]
fn a_hook_ends_when_its_steps_are_done() {
    let calling = given(preparing(delete()));
    calling.stays();
    calling.call(CallOutcome::Waiting).steps(Steps::WaitFor(WaitingFor::Http)).stays();
    calling.call(CallOutcome::Succeeded).steps(Steps::Done).becomes(ended(false, true), Code::HookFinished);
    calling
        .steps(Steps::DoneWithoutCall("it has no port".into()))
        .becomes(ended(true, false), Code::HookFailed);
    calling.steps(Steps::Lost).becomes(ended(true, false), Code::HookCutShort);

    // A new leader has made no call, and knows from the hold that an earlier one has.
    let past_call =
        |request| given(showing(request, WaitingFor::Handlers, Progress::default())).steps(Steps::Done);
    past_call(delete()).becomes(ended(false, true), Code::HookFinished);
    let never_called =
        Phase::Finished { request: over_from_now(started(Via::Delete)), finish: Finish::default() };
    past_call(started(Via::Delete))
        .with_hook(json!({"http": null}))
        .becomes(never_called, Code::HookFinished);
}

#[test]
fn a_finished_hook_waits_for_its_caller_only_where_it_can_be_abandoned() {
    let deadline = |request, hook| {
        let next = given(preparing(request)).with_hook(hook).steps(Steps::Done).next();
        next.phase.request().expect("a request").deadline
    };
    let impatient = |remove_after_hook| json!({"abandonAfter": "1s", "removeAfterHook": remove_after_hook});
    let left = Request { membership: Membership::Replaced, ..delete() };
    assert_eq!(deadline(called(Via::Mark), json!({})), None);
    assert_eq!(deadline(must_go(delete()), json!({})), None);
    assert_eq!(deadline(called(Via::Controller), impatient(true)), Some(at(NOW + 1)));
    assert_eq!(deadline(delete(), impatient(false)), Some(at(NOW + 1)));
    assert_eq!(deadline(Request { is_left_to_caller: true, ..delete() }, impatient(true)), Some(at(NOW + 1)));
    // Holdfast needs time to carry these out.
    assert_eq!(deadline(delete(), impatient(true)), Some(at(NOW + 20)));
    assert_eq!(deadline(left, impatient(false)), Some(at(NOW + 20)));
}

#[test]
fn the_deadline_ends_a_hook_unless_it_is_to_hold() {
    let timed_out = |was_called, awaited: &str| Phase::Finished {
        request: from(
            TIMEOUT,
            TIMEOUT + ABANDON_AFTER,
            Request { timed_out: Some(awaited.into()), ..delete() },
        ),
        finish: Finish { was_called, ..Finish::default() },
    };
    let calling = given(preparing(delete()));
    calling.at(TIMEOUT - 1).stays();
    calling
        .at(TIMEOUT)
        .call(CallOutcome::Waiting)
        .becomes(timed_out(true, "the pod to answer the HTTP hook"), Code::HookTimedOut);
    calling
        .at(TIMEOUT)
        .call(CallOutcome::NotDelivered("oops".into()))
        .becomes(timed_out(false, "the pod to answer the HTTP hook (last error: oops)"), Code::HookTimedOut);
    given(preparing(strict())).with_hook(hold_on_timeout()).at(100_000).stays();
}

#[test]
fn a_hook_ends_with_its_container_unless_it_is_to_hold() {
    const EXITED: HookContainer = HookContainer::Absent(Absence::NotRunning);
    const RESTARTED: HookContainer = HookContainer::Running { restarts: 1, unready: None };
    const NODE_IS_DOWN: HookContainer = HookContainer::Absent(Absence::NodeIsDown);
    let calling = given(preparing(delete()));
    calling.container(EXITED).becomes(ended(true, false), Code::HookCutShort);
    calling.container(RESTARTED).becomes(ended(true, false), Code::HookCutShort);
    calling.container(NODE_IS_DOWN).says("its node is down");
    calling.container(HookContainer::BeingCreated).stays();
    calling.container(RESTARTED).with_hook(json!({"http": null})).stays();
    // The kubelet's call then needs its time.
    calling
        .container(RESTARTED)
        .call(CallOutcome::Succeeded)
        .steps(Steps::Done)
        .becomes(ended(false, false), Code::HookFinished);

    let holding = given(showing(strict(), WaitingFor::Handlers, failing(None))).with_hook(hold_on_timeout());
    holding.container(EXITED).stays();
    holding
        .container(RESTARTED)
        .becomes(preparing(Request { restarts_at_call: Some(1), ..strict() }), Code::HookWaiting);
    holding.container(NODE_IS_DOWN).says("its node is down");
}

#[test]
fn an_unready_container_keeps_its_hook_only_by_answering() {
    use CallOutcome::{Failed, NotDelivered, NotYet, Unanswered};
    let unready = |unready, outcome: fn(String) -> CallOutcome| {
        let progress = Progress { unready: Some(unready), ..Progress::default() };
        given(showing(delete(), WaitingFor::Http, progress)).call(outcome("oops".into()))
    };
    let goes_on = || showing(delete(), WaitingFor::Http, Progress { was_reached: true, ..failing(None) });
    unready(Unready::SinceItsStart, |_| CallOutcome::Waiting).stays();
    unready(Unready::SinceItsStart, NotYet).becomes(goes_on(), Code::HookWaiting);
    unready(Unready::SinceItsStart, Failed).becomes(ended(true, true), Code::HookFailed);
    unready(Unready::Lately, Failed).becomes(goes_on(), Code::HookWaiting);
    unready(Unready::Lately, Unanswered).becomes(ended(true, true), Code::HookFailed);
    unready(Unready::Lately, NotDelivered).becomes(ended(true, false), Code::HookFailed);

    let holding = showing(strict(), WaitingFor::Http, failing(Some(Unready::SinceItsStart)));
    given(holding).with_hook(hold_on_timeout()).call(NotDelivered("oops".into())).stays();
}

#[test]
fn only_a_first_error_and_a_wait_for_others_are_events() {
    let plain = |waiting_for| showing(delete(), waiting_for, Progress::default());
    let oops = || CallOutcome::Failed("oops".into());
    let has_failed = || showing(delete(), WaitingFor::Http, Progress { was_reached: true, ..failing(None) });
    given(plain(WaitingFor::Http)).call(oops()).becomes(has_failed(), Code::HookWaiting);
    given(has_failed()).call(oops()).stays();
    given(has_failed()).stays();
    given(has_failed())
        .call(oops())
        .steps(Steps::WaitFor(WaitingFor::Dependents))
        .becomes(plain(WaitingFor::Dependents), Code::HookWaiting);
    given(plain(WaitingFor::Dependents)).steps(Steps::WaitFor(WaitingFor::Dependents)).stays();
}

#[test]
fn a_step_records_its_start() {
    let in_delay = given(showing(started(Via::Delete), WaitingFor::Delay, Progress::default()));
    in_delay.steps(Steps::WaitFor(WaitingFor::Delay)).stays();
    in_delay.steps(Steps::WaitFor(WaitingFor::Http)).becomes(preparing(delete()), None);

    let later_delay =
        showing(delete(), WaitingFor::Delay, Progress { delay_since: Some(at(NOW)), ..Progress::default() });
    given(preparing(delete())).steps(Steps::WaitFor(WaitingFor::Delay)).becomes(later_delay.clone(), None);
    given(later_delay).at(NOW + 1).stays();
}
