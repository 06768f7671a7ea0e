//! What Holdfast leaves on pods, to the byte. A later version has to read all of it.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::*;
use crate::k8s::names::{CANCEL, HOLD, REPLICA_SET, RESTORING, STATE};
use crate::k8s::object::{Object, Pod, Resource};

const NOW: &str = "2030-01-01T12:00:00Z";
const SINCE: &str = "2030-01-01T11:59:00.25Z";
const DEADLINE: &str = "2030-01-01T12:04:00.25Z";

const FIRST_RELEASE: &str = r#"{"version":1,"requestedBy":"operator","via":"delete","since":"2030-01-01T11:59:00.25Z","deadline":"2030-01-01T12:04:00.25Z","waitingFor":"http"}"#;
const RESTORING_JSON: &str = r#"{"since":"2030-01-01T11:59:00.25Z","deadline":"2030-01-01T12:04:00.25Z"}"#;
const RESTORING_VALUE: Restoring = Restoring {
    since: Timestamp::constant(1_893_499_140, 250_000_000),
    deadline: Timestamp::constant(1_893_499_440, 250_000_000),
    cancel: None,
    cancel_must_succeed: false,
};

fn time(text: &str) -> Timestamp {
    text.parse().expect("a time")
}

fn read_metadata(metadata: Value) -> Result<Phase, Unreadable> {
    let pod = Object::from_json(Resource::Pod, &json!({"metadata": metadata}).to_string());
    pod.view::<Pod>().expect("a pod").checked_hold(time(NOW)).cloned()
}

fn read(state: Option<&str>, hold: Option<&str>) -> Result<Phase, Unreadable> {
    read_metadata(json!({"labels": {STATE: state}, "annotations": {HOLD: hold}}))
}

/// The metadata of a pod that has left its ReplicaSet.
fn owned_by_deployment(state: &str, hold: &str) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1", "controller": true});
    json!({"labels": {STATE: state}, "annotations": {HOLD: hold, REPLICA_SET: "web-1"}, "ownerReferences": [owner]})
}

/// The pod's marks are read as `phase`, and `phase` is written as the same annotation.
#[track_caller]
fn assert_stored(metadata: Value, phase: &Phase) {
    assert_eq!(phase.hold_json().as_deref(), metadata["annotations"][HOLD].as_str());
    assert_eq!(phase.state().map(<&str>::from), metadata["labels"][STATE].as_str());
    assert_eq!(read_metadata(metadata).as_ref(), Ok(phase));
}

/// A request with only what the first release stored.
fn plain_request() -> Request {
    Request {
        requested_by: "operator".into(),
        via: Via::Delete,
        since: time(SINCE),
        deadline: Some(time(DEADLINE)),
        ..Request::default()
    }
}

#[test]
fn a_hold_of_the_first_release_is_read_whole() {
    let expected = Phase::Preparing {
        request: plain_request(),
        waiting_for: WaitingFor::Http,
        progress: Progress::default(),
    };
    assert_eq!(read(Some("PreparingDelete"), Some(FIRST_RELEASE)), Ok(expected));
}

/// It names every field, so a new field does not compile until it is here.
#[test]
fn a_running_hook_is_stored_with_every_field_of_its_request() {
    let hold = concat!(
        r#"{"controllerDeletes":true,"deadline":"2030-01-01T12:04:00.25Z","delaySince":"2030-01-01T12:00:00Z","#,
        r#""endsAtUncordon":true,"gateOpen":true,"lastError":"exit code 1","later":[1],"leftToKubelet":"no route","mustGo":true,"onTimeout":"hold","#,
        r#""orderLost":true,"place":3,"queued":true,"reason":"scaleDown","replacement":"givenUp","requestedBy":"operator","#,
        r#""restartsAtCall":0,"since":"2030-01-01T11:59:00.25Z","timedOut":"the delay","unready":"lately","version":1,"via":"controller","#,
        r#""waitingFor":"exec","wasReached":true}"#,
    );
    let request = Request {
        requested_by: "operator".into(),
        via: Via::Controller,
        reason: Some(Reason::ScaleDown),
        since: time(SINCE),
        deadline: Some(time(DEADLINE)),
        on_timeout: Some(OnTimeout::Hold),
        ends_at_uncordon: true,
        replacement: Some(Replacement::GivenUp),
        is_queued: true,
        gate_open: true,
        is_left_to_caller: true,
        restarts_at_call: Some(0),
        left_to_kubelet: Some("no route".into()),
        must_go: true,
        cancel: Some(Cancel { json: r#"{"exec":true}"#.into() }),
        order_lost: true,
        timed_out: Some("the delay".into()),
        membership: Membership::Surplus { place: 3 },
        unknown: Map::from_iter([("later".into(), json!([1]))]),
    };
    let progress = Progress {
        last_error: Some("exit code 1".into()),
        delay_since: Some(time(NOW)),
        unready: Some(Unready::Lately),
        was_reached: true,
    };
    let phase = Phase::Preparing { request, waiting_for: WaitingFor::Exec, progress };
    let mut metadata = owned_by_deployment("PreparingDelete", hold);
    metadata["annotations"][CANCEL] = r#"{"exec":true}"#.into();
    assert_stored(metadata, &phase);
}

#[test]
fn a_request_is_stored_with_what_is_left_of_the_hold_before() {
    let hold = concat!(
        r#"{"deadline":"2030-01-01T12:04:00.25Z","replacement":"requested","requestedBy":"operator","#,
        r#""since":"2030-01-01T11:59:00.25Z","version":1,"via":"delete","waitingFor":"replacement"}"#,
    );
    let mut metadata = owned_by_deployment("DeleteRequested", hold);
    metadata["annotations"][RESTORING] = RESTORING_JSON.into();
    let request = Request {
        replacement: Some(Replacement::Requested),
        membership: Membership::Replaced,
        ..plain_request()
    };
    assert_stored(
        metadata,
        &Phase::Requested { request, waiting_for: WaitingFor::Replacement, restoring: Some(RESTORING_VALUE) },
    );
}

#[test]
fn a_hook_that_is_over_is_stored_with_how_it_ended() {
    let hold = concat!(
        r#"{"controllerMayTake":true,"cutShort":true,"deadline":"2030-01-01T12:04:00.25Z","#,
        r#""requestedBy":"operator","since":"2030-01-01T11:59:00.25Z","version":1,"via":"delete","#,
        r#""waitingFor":"caller"}"#,
    );
    let phase = Phase::Finished {
        request: plain_request(),
        finish: Finish { cut_short: true, controller_may_take: true, ..Finish::default() },
    };
    assert_stored(json!({"labels": {STATE: "ReadyToDelete"}, "annotations": {HOLD: hold}}), &phase);
}

#[test]
fn a_drained_pod_is_stored_with_its_restarts_and_no_deadline() {
    let hold = concat!(
        r#"{"deadline":null,"requestedBy":"operator","restarts":0,"since":"2030-01-01T11:59:00.25Z","#,
        r#""version":1,"via":"drain","waitingFor":"caller"}"#,
    );
    let request = Request { via: Via::Drain, deadline: None, ..plain_request() };
    let phase = Phase::Drained { request, finish: Finish::default(), restarts: 0 };
    assert_stored(json!({"labels": {STATE: "ReadyToDelete"}, "annotations": {HOLD: hold}}), &phase);
}

#[test]
fn a_pod_that_is_not_held_has_no_hold() {
    assert_stored(json!({}), &Phase::InService);
    assert_stored(json!({"annotations": {RESTORING: RESTORING_JSON}}), &Phase::Restoring(RESTORING_VALUE));
    assert_eq!(serde_json::to_string(&RESTORING_VALUE).unwrap(), RESTORING_JSON);
}

#[test]
fn a_cancel_that_is_due_is_a_part_of_the_phase() {
    let cancel = Some(Cancel { json: "{}".into() });
    let must_succeed = RESTORING_JSON.replace('}', r#","cancelMustSucceed":true}"#);
    for (stored, expected) in [
        (None, Restoring::default()),
        (Some(RESTORING_JSON), RESTORING_VALUE),
        (Some(&must_succeed), Restoring { cancel_must_succeed: true, ..RESTORING_VALUE }),
    ] {
        let phase = Phase::Restoring(Restoring { cancel: cancel.clone(), ..expected });
        assert_stored(json!({"annotations": {CANCEL: "{}", RESTORING: stored}}), &phase);
        assert!(stored.is_none() || phase.restoring_json().as_deref() == stored);
    }
}

#[test]
fn all_that_a_hold_can_wait_for_keeps_its_name() {
    for (state, name, expected) in [
        ("DeleteRequested", "turn", WaitingFor::Turn),
        ("DeleteRequested", "container", WaitingFor::Container),
        ("DeleteRequested", "otherPods", WaitingFor::OtherPods),
        ("DeleteRequested", "replacement", WaitingFor::Replacement),
        ("DeleteRequested", "disruptionBudget", WaitingFor::DisruptionBudget),
        ("DeleteRequested", "dryRun", WaitingFor::DryRun),
        ("PreparingDelete", "delay", WaitingFor::Delay),
        ("PreparingDelete", "http", WaitingFor::Http),
        ("PreparingDelete", "exec", WaitingFor::Exec),
        ("PreparingDelete", "dependents", WaitingFor::Dependents),
        ("PreparingDelete", "handlers", WaitingFor::Handlers),
        ("ReadyToDelete", "caller", WaitingFor::Caller),
    ] {
        let phase = read(Some(state), Some(&FIRST_RELEASE.replace("http", name))).unwrap();
        assert_eq!(phase.held().unwrap().2, expected);
        assert!(phase.hold_json().unwrap().contains(&format!(r#""waitingFor":"{name}""#)), "{name}");
    }
}

#[test]
fn a_hold_that_is_newer_or_could_last_for_ever_is_unreadable() {
    assert_eq!(read(Some("PreparingDelete"), Some(r#"{"version":2}"#)), Err(Unreadable::Version(2)));
    for (state, hold) in [
        (Some("ReadyToDelete"), None),
        (None, Some(FIRST_RELEASE)),
        (Some("Deleted"), Some(FIRST_RELEASE)),
        (Some("ReadyToDelete"), Some(FIRST_RELEASE)),
        (Some("PreparingDelete"), Some("{")),
        (Some("PreparingDelete"), Some(&FIRST_RELEASE.replace("deadline", "other"))),
        (Some("PreparingDelete"), Some(&FIRST_RELEASE.replace("2030", "2031"))),
    ] {
        assert!(matches!(read(state, hold), Err(Unreadable::Damaged(_))), "{state:?} {hold:?}");
    }
}

#[test]
fn a_way_or_a_step_that_a_later_version_knows_is_not_damage() {
    let later = FIRST_RELEASE.replace("delete", "migration").replace("http", "checkpoint");
    for (state, hold, step) in [
        ("PreparingDelete", later.clone(), WaitingFor::Delay),
        ("DeleteRequested", later.replace("deadline", "other"), WaitingFor::Turn),
    ] {
        let phase = read(Some(state), Some(&hold)).unwrap();
        let (request, _, waiting_for) = phase.held().unwrap();
        assert_eq!((request.via, waiting_for), (Via::Other, step));
        assert_eq!(request.deadline, Some(time(DEADLINE)));
    }
}
