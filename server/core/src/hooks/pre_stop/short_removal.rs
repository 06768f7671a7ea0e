//! When a pod goes with its author's grace period, and not with the longer one that it was given for its `preStop`.
//!
//! A hook that is over has had its `timeout`. With the longer grace period it would get that again, and so would a
//! program that ignores SIGTERM. The kubelet keeps to the first grace period that it sees, and no webhook can change a
//! delete's. So Holdfast makes the removal itself, just before it admits the caller's.

use jiff::Timestamp;

use super::record::{ActionKind, Record};
use crate::config::Mode;
use crate::engine::{Context, Effect, Removal, ShortRemoval, Write, always_passes};
use crate::hold::{Phase, Via};
use crate::k8s::delete_options::DeleteOptions;
use crate::k8s::names::HOOKED;
use crate::k8s::object::Pod;
use crate::text::Duration;

/// A grace period of zero would be a force delete, which frees the pod's name while its containers still run.
const SHORTEST_SECONDS: u32 = 1;
/// The node's clock may be behind the leader's, and the leader records the end of a hook a moment after it.
const CLOCK_MARGIN: Duration = Duration::from_secs(10);

/// Whether the pod's grace period has its hook's `timeout` in it.
pub(crate) fn is_lengthened(pod: &Pod) -> bool {
    own_grace_period(pod).is_some()
}

/// What Holdfast does before it admits `removal`, if anything.
pub(crate) fn before_callers_removal(
    removal: Removal<'_>,
    options: &DeleteOptions,
    cx: Context<'_>,
) -> Option<Effect> {
    let Removal { pod, caller, is_eviction } = removal;
    let is_guarded = cx.config.pre_delete.mode == Mode::Enforce
        && !cx.excludes(&pod.meta.namespace)
        && !always_passes(caller, cx);
    let names_a_grace_period =
        options.grace_period_seconds.is_some_and(|seconds| seconds != i64::from(pod.grace_period_seconds));
    // Holdfast's removal would change the pod's version, and so make such a caller's own request fail.
    let could_fail = options.names_a_version() || options.uid().is_some_and(|uid| uid != pod.meta.uid);
    if !is_guarded || names_a_grace_period || could_fail {
        return None;
    }
    // The garbage collector heeds only the policy of the first removal.
    let propagation = options.propagation().ok()?;
    let removal =
        ShortRemoval { is_eviction, grace_period_seconds: short_grace_period(pod, cx)?, propagation };
    Some(Effect::new(pod.target(), Write::ShortRemoval(removal)))
}

/// The write by which the leader removes a held pod.
pub(crate) fn own_removal(pod: &Pod, is_eviction: bool, cx: Context<'_>) -> Write {
    let plain = if is_eviction { Write::Evict } else { Write::Delete };
    short_grace_period(pod, cx).map_or(plain, |grace_period_seconds| {
        Write::ShortRemoval(ShortRemoval { is_eviction, grace_period_seconds, propagation: None })
    })
}

/// How the command line deletes a pod whose hook is over or skipped. `None` if a plain delete does the same.
pub fn short_deletion(pod: &Pod) -> Option<ShortRemoval> {
    let grace_period_seconds = own_grace_period(pod).filter(|_| is_over_or_skipped(pod))?;
    Some(ShortRemoval { is_eviction: false, grace_period_seconds, propagation: None })
}

fn short_grace_period(pod: &Pod, cx: Context<'_>) -> Option<u32> {
    let is_released = || cx.node_of(pod).is_ok_and(|node| node.is_some_and(|node| cx.has_released(node)));
    own_grace_period(pod).filter(|_| is_over_or_skipped(pod) || is_released())
}

/// A sleep keeps its time: the load balancer starts to move away only once the pod is terminating.
fn own_grace_period(pod: &Pod) -> Option<u32> {
    let record = Record::of(pod).filter(|record| record.action == ActionKind::Call && pod.is_active())?;
    let seconds = record.own_grace_period(pod)?.max(SHORTEST_SECONDS);
    (seconds < pod.grace_period_seconds).then_some(seconds)
}

/// A container that has restarted since its hook may have taken new work, and the kubelet's call needs the time for that.
fn is_over_or_skipped(pod: &Pod) -> bool {
    let phase = pod.hold();
    // The label with which a user skips a hook is also how Holdfast hands a pod back to Kruise.
    let is_handed_back =
        phase.finish().is_some() && phase.request().is_some_and(|request| request.via == Via::Mark);
    let is_skipped = pod.meta.label(HOOKED) == Some("false") && !is_handed_back;
    let has_restarted_since = |end| pod.restarted_at.is_some_and(|restart| end <= restart + CLOCK_MARGIN);
    is_skipped || end_of_hook(phase).is_some_and(|end| !has_restarted_since(end))
}

/// `None` too if the hook was cut short or its call is not known to have arrived: the kubelet's call takes its place.
fn end_of_hook(phase: &Phase) -> Option<Timestamp> {
    let (request, finish) = phase.request().zip(phase.finish())?;
    (finish.was_called && !finish.cut_short).then_some(request.since)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::fixtures::{created_under, hook, load_balanced, manifest, read};
    use super::*;
    use crate::config::Config;
    use crate::engine::Identity;
    use crate::facts::Snapshot;
    use crate::k8s::caller::Caller;
    use crate::k8s::delete_options::Propagation;
    use crate::k8s::names::{HOLD, PRE_STOP, STATE};

    const NOW: &str = "2030-01-01T12:00:00Z";
    const LATER: &str = "2030-01-01T12:00:01Z";
    const COMMAND: &str = "{exec: {command: [drain]}, timeout: 5m}";

    fn held(state: &str, deadline: &str, cut_short: bool) -> Value {
        let hold = json!({
            "version": 1, "requestedBy": "a", "via": "delete", "since": "2030-01-01T11:55:00Z",
            "deadline": deadline, "waitingFor": "", "cutShort": cut_short, "wasCalled": true,
        });
        json!({"metadata": {"labels": {STATE: state}, "annotations": {HOLD: hold.to_string()}}})
    }

    fn finished() -> Value {
        held("ReadyToDelete", LATER, false)
    }

    fn never_called() -> Value {
        let mut marks = finished();
        let hold = &mut marks["metadata"]["annotations"][HOLD];
        *hold = hold.as_str().unwrap().replace(r#""wasCalled":true"#, r#""wasCalled":false"#).into();
        marks
    }

    fn pod(fields: &str, at_creation: Value, later: Value) -> Pod {
        let mut stored = created_under(&hook(fields), &manifest(at_creation));
        json_patch::merge(&mut stored, &later);
        read(&stored)
    }

    fn seconds(pod: &Pod) -> Option<u32> {
        short_deletion(pod).map(|removal| removal.grace_period_seconds)
    }

    #[test]
    fn only_a_hook_that_has_had_its_time_or_is_skipped_loses_the_longer_grace_period() {
        for (marks, expected) in [
            (json!({}), None),
            (held("DeleteRequested", NOW, false), None),
            (held("PreparingDelete", LATER, false), None),
            (held("ReadyToDelete", LATER, true), None),
            (held("PreparingDelete", NOW, false), None),
            (never_called(), None),
            (finished(), Some(30)),
            (json!({"metadata": {"labels": {HOOKED: "false"}}}), Some(30)),
            (json!({"metadata": {"labels": {HOOKED: "false"}, "deletionTimestamp": NOW}}), None),
        ] {
            assert_eq!(seconds(&pod(COMMAND, json!({}), marks.clone())), expected, "{marks}");
        }
    }

    #[test]
    fn a_pod_that_is_handed_back_to_kruise_does_not_count_as_skipped() {
        for (cut_short, expected) in [(false, Some(30)), (true, None)] {
            let mut marks = held("ReadyToDelete", LATER, cut_short);
            let hold = &mut marks["metadata"]["annotations"][HOLD];
            *hold = hold.as_str().unwrap().replace("delete", "kruise").into();
            marks["metadata"]["labels"][HOOKED] = "false".into();
            assert_eq!(seconds(&pod(COMMAND, json!({}), marks)), expected);
        }
    }

    #[test]
    fn a_container_that_has_restarted_since_its_hook_has_the_longer_grace_period_again() {
        for (restart_count, started_at, expected) in [
            (1, "2030-01-01T11:55:05Z", None),
            (1, "2030-01-01T11:54:55Z", None),
            (1, "2030-01-01T11:54:00Z", Some(30)),
            (0, "2030-01-01T11:54:55Z", Some(30)),
        ] {
            let container =
                json!({"restartCount": restart_count, "state": {"running": {"startedAt": started_at}}});
            let mut marks = finished();
            marks["status"] = json!({"containerStatuses": [container]});
            assert_eq!(seconds(&pod(COMMAND, json!({}), marks)), expected, "{container}");
        }
    }

    #[test]
    fn a_short_removal_is_never_a_force_delete_and_never_cuts_a_sleep() {
        let none = json!({"spec": {"terminationGracePeriodSeconds": 0}});
        assert_eq!(seconds(&pod(COMMAND, none, finished())), Some(1));
        assert_eq!(seconds(&pod("delay: 10s", load_balanced(), finished())), None);
    }

    #[test]
    fn a_record_that_does_not_fit_the_pods_spec_counts_for_nothing() {
        for record in [r#"{"action":"call","digest":"","ownSeconds":1,"addedSeconds":300}"#, "{"] {
            let mut marks = finished();
            marks["metadata"]["annotations"][PRE_STOP] = record.into();
            assert_eq!(seconds(&pod(COMMAND, json!({}), marks)), None, "{record}");
        }
    }

    #[test]
    fn the_callers_verb_and_options_are_kept() {
        let pod = pod(COMMAND, json!({"metadata": {"uid": "one"}}), finished());
        let short = |is_eviction, propagation| {
            Some(Write::ShortRemoval(ShortRemoval { is_eviction, grace_period_seconds: 30, propagation }))
        };
        for (user, is_eviction, options, expected) in [
            ("ada", false, json!({"gracePeriodSeconds": 330}), short(false, None)),
            ("ada", true, json!({"preconditions": {"uid": "one"}}), short(true, None)),
            (
                "ada",
                false,
                json!({"propagationPolicy": "Foreground"}),
                short(false, Some(Propagation::Foreground)),
            ),
            ("ada", false, json!({"orphanDependents": true}), short(false, Some(Propagation::Orphan))),
            ("ada", true, json!({"propagationPolicy": "Sideways"}), None),
            ("ada", false, json!({"gracePeriodSeconds": 0}), None),
            ("ada", true, json!({"gracePeriodSeconds": 120}), None),
            ("ada", true, json!({"preconditions": {"uid": "another"}}), None),
            ("ada", false, json!({"preconditions": {"resourceVersion": "7"}}), None),
            ("system:kube-scheduler", false, json!({}), None),
        ] {
            let (config, identity, now) = (&Config::default(), &Identity::default(), NOW.parse().unwrap());
            let removal = Removal { pod: &pod, caller: &Caller::named(user), is_eviction };
            let parsed = serde_json::from_value(options.clone()).unwrap();
            let effect = Snapshot::default().settle(|facts| {
                before_callers_removal(removal, &parsed, Context { config, identity, facts, now })
            });
            assert_eq!(effect.map(|effect| effect.write), expected, "{user} {options}");
        }
    }
}
