//! What Holdfast leaves on objects, to the byte. A later version has to read all of it.

use holdfast_core::names::{EFFECTIVE, HOLD, PRE_DELETE, STATE};
use holdfast_core::object::Pod;
use holdfast_core::rules::pre_delete::hold::{Hold, State, Unreadable, Via, WaitingFor};
use holdfast_core::rules::pre_delete::standing;
use serde_json::json;

use crate::world::{World, object, pod, read};

const HOLD_V1: &str = r#"{"version":1,"requestedBy":"operator","via":"delete","since":"2030-01-01T11:59:00.25Z","deadline":"2030-01-01T12:04:00.25Z","waitingFor":"http"}"#;
const EFFECTIVE_V1: &str = r#"{"markPodNotReady":true,"delay":"10s","http":{"port":"admin","path":"/flush","method":"POST","scheme":"HTTP"},"dependents":{"matchLabels":{"a":"b"}},"labelsHandler":{"c":"d"},"finalizersHandler":["example.com/e"],"timeout":"5m","onTimeout":"hold","maxConcurrent":2,"abandonAfter":"1m"}"#;

fn hold(state: Option<&str>, json: Option<&str>) -> Result<Option<Hold>, Unreadable> {
    let (_, pod) =
        read(&pod("p", json!({"metadata": {"labels": {STATE: state}, "annotations": {HOLD: json}}})));
    Hold::read(pod.view::<Pod>().expect("a pod"), World::new("", &[]).now)
}

#[test]
fn a_hold_of_version_one_is_read_whole() {
    let expected = Hold {
        state: State::PreparingDelete,
        requested_by: "operator".into(),
        via: Via::Delete,
        since: "2030-01-01T11:59:00.25Z".parse().unwrap(),
        deadline: Some("2030-01-01T12:04:00.25Z".parse().unwrap()),
        waiting_for: WaitingFor::Http,
    };
    assert_eq!(hold(Some("PreparingDelete"), Some(HOLD_V1)), Ok(Some(expected)));
}

#[test]
fn a_hold_that_is_newer_or_could_last_for_ever_is_unreadable() {
    assert_eq!(hold(Some("PreparingDelete"), Some(r#"{"version":2}"#)), Err(Unreadable::Version(2)));
    for (state, json) in [
        (Some("ReadyToDelete"), None),
        (None, Some(HOLD_V1)),
        (Some("Deleted"), Some(HOLD_V1)),
        (Some("ReadyToDelete"), Some(HOLD_V1)),
        (Some("PreparingDelete"), Some("{")),
        (Some("PreparingDelete"), Some(&HOLD_V1.replace("deadline", "other"))),
        (Some("PreparingDelete"), Some(&HOLD_V1.replace("2030", "2031"))),
    ] {
        assert!(matches!(hold(state, json), Err(Unreadable::Damaged(_))), "{state:?} {json:?}");
    }
}

#[test]
fn an_effective_hook_is_read_whole() {
    let metadata = json!({"labels": {PRE_DELETE: "gone"}, "annotations": {EFFECTIVE: EFFECTIVE_V1}});
    let ((_, set), world) =
        (read(&object("apps/v1", "DaemonSet", "agent", json!({"metadata": metadata}))), World::new("", &[]));
    let hook =
        world.snapshot.settle(|facts| standing(set.view().unwrap(), world.context(facts))).unwrap().hook;
    assert_eq!(serde_json::to_string(&hook).unwrap(), EFFECTIVE_V1);
}

#[test]
fn a_way_or_a_step_that_a_later_version_knows_is_not_damage() {
    let later = HOLD_V1.replace("delete", "migration").replace("http", "checkpoint");
    for (state, json, step) in [
        ("PreparingDelete", later.clone(), WaitingFor::Delay),
        ("DeleteRequested", later.replace("deadline", "other"), WaitingFor::Turn),
    ] {
        let read = hold(Some(state), Some(&json)).unwrap().unwrap();
        assert_eq!((read.via, read.waiting_for), (Via::Other, step));
        assert_eq!(read.deadline, Some("2030-01-01T12:04:00.25Z".parse().unwrap()));
    }
}
