//! The hooked pods that went while Holdfast was down, as far as Kubernetes' own Events still show them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;

use crate::engine::{Code, Context, Finding};
use crate::hooks::findings::RULE_NAME;
use crate::hooks::kinds::Workload;
use crate::hooks::pre_stop::has_call_for_kubelet;
use crate::k8s::object::{Name, Object, Target};

/// What one Event says of a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trace {
    time: Timestamp,
    sign: Sign,
    pod: String,
}

/// In the order that they take within one second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    HookEnded,
    Removed,
    /// A pod of this name is new, or back in service.
    NeedsHook,
}

impl Trace {
    /// `None` for an Event that says nothing of use. `about` is the name of its object.
    pub fn of_event(reason: &str, about: &str, note: &str, time: Timestamp) -> Option<Self> {
        // "Deleted pod: web-1", or "delete Pod web-1 in StatefulSet web successful".
        let mut words = note.split(' ').skip(1);
        let named = words.next().filter(|kind| ["pod:", "Pod"].contains(kind)).and(words.next());
        let (sign, pod) = match reason {
            "HookFinished" | "HookTimedOut" | "HookCutShort" | "HookFailed" | "HookLeftToKubelet"
            | "PodDeleted" => (Sign::HookEnded, about),
            "SuccessfulDelete" => (Sign::Removed, named?),
            "Killing" if note.starts_with("Stopping container") => (Sign::Removed, about),
            "SuccessfulCreate" => (Sign::NeedsHook, named?),
            "HoldCancelled" | "HoldAbandoned" => (Sign::NeedsHook, about),
            _ => return None,
        };
        // Kubernetes' own Events have whole seconds.
        Some(Self { time: Timestamp::from_second(time.as_second()).ok()?, sign, pod: pod.into() })
    }
}

/// Whether the workload has a hook, so that the Events of its namespace are worth reading.
pub fn is_hooked(object: &Object, cx: Context<'_>) -> bool {
    Workload::of_object(object).is_some_and(|it| it.hook(cx).is_ok_and(|found| found.hook.is_some()))
}

/// The names of the pods that were removed during `outage` with no hook ended.
pub fn removed_pods(mut traces: Vec<Trace>, outage: &Range<Timestamp>) -> BTreeSet<String> {
    traces.sort();
    let (mut has_run_hook, mut removed) = (BTreeMap::new(), BTreeSet::new());
    for Trace { time, sign, pod } in traces {
        let is_in_outage = outage.start.as_second() <= time.as_second() && time < outage.end;
        match sign {
            Sign::Removed if is_in_outage && has_run_hook.get(&pod) != Some(&true) => _ = removed.insert(pod),
            Sign::Removed => {}
            _ => _ = has_run_hook.insert(pod, sign == Sign::HookEnded),
        }
    }
    removed
}

/// What to record on a workload, if any of the `removed` pods of its namespace were its own.
pub fn skipped(
    object: &Object,
    removed: &BTreeSet<String>,
    outage: &Range<Timestamp>,
    cx: Context<'_>,
) -> Option<(Target, Finding)> {
    let workload = Workload::of_object(object)?;
    let hook = workload.hook(cx).ok()?.hook?;
    let reasons_of =
        |pod: &str| workload.controller.reasons_by_name(pod).iter().map(|reason| hook.runs_for(*reason));
    let lost = Vec::from_iter(removed.iter().filter(|pod| reasons_of(pod).any(|has_hook| has_hook)));
    let is_unsure = lost.iter().any(|pod| reasons_of(pod).any(|has_hook| !has_hook));
    let lost = Vec::from_iter(lost.into_iter().map(|pod| Name(pod).to_string()));
    let (count, names, Range { start, end }) = (lost.len(), lost[..lost.len().min(5)].join(", "), outage);
    let unless = if is_unsure { ", if their reason called for one" } else { "" };
    // Only `HookFinished` shows that a hook had ended before the outage.
    let or_done = if cx.config.pre_delete.step_events { "" } else { ", unless it had ended earlier" };
    // The pods are gone, and with them the record of whether they had it.
    let kubelet = if has_call_for_kubelet(&hook) {
        "; the kubelet had the hook's call in each that was made with it as its preStop"
    } else {
        ""
    };
    let message = format!(
        "{count} pod(s) went with no preDelete hook seen through{unless}{or_done}, as Holdfast was down from {start:.0} to {end:.0}: {names}{kubelet}"
    );
    (count > 0).then(|| {
        (workload.target(), Finding { rule: RULE_NAME, ..Finding::warning(Code::HookSkipped, message) })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Config;
    use crate::engine::Identity;
    use crate::facts::Snapshot;
    use crate::k8s::object::Resource;

    #[test]
    fn without_step_events_the_report_says_that_it_cannot_tell_whether_a_hook_had_ended() {
        let metadata =
            json!({"name": "a", "namespace": "b", "labels": {"holdfast.dev/pre-delete": "default"}});
        let set = Object::from_json(Resource::DaemonSet, &json!({"metadata": metadata}).to_string());
        let (now, removed) = (Timestamp::UNIX_EPOCH, ["a-x7k2p".into()].into());
        for (step_events, words) in
            [(true, "seen through, as"), (false, "through, unless it had ended earlier, as")]
        {
            let (mut config, identity) = (Config::default(), &Identity::default());
            config.pre_delete.step_events = step_events;
            let report = Snapshot::default().settle(|facts| {
                skipped(&set, &removed, &(now..now), Context { config: &config, identity, facts, now })
            });
            assert!(report.unwrap().1.message.contains(words), "{words}");
        }
    }

    #[test]
    fn only_a_removal_in_the_outage_of_a_pod_whose_hook_had_not_ended_counts() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let deleted = |second| ("SuccessfulDelete", "delete Pod a-0 in StatefulSet a successful", second);
        let made = |second| ("SuccessfulCreate", "create Pod a-0 in StatefulSet a successful", second);
        let claim = ("SuccessfulCreate", "create Claim a-0 Pod a-1 in StatefulSet a success", 6);
        for (events, is_lost) in [
            (vec![deleted(15)], true),
            (vec![("SuccessfulDelete", "Deleted pod: a-0", 15)], true),
            (vec![("Killing", "Stopping container app", 15)], true),
            (vec![("Killing", "Container app failed liveness probe, will be restarted", 15)], false),
            (vec![deleted(9)], false),
            (vec![deleted(20)], false),
            (vec![("HookFinished", "", 9), deleted(15)], false),
            (vec![("HookFinished", "", 5), claim, deleted(15)], false),
            (vec![("HookFinished", "", 5), deleted(5), made(5), deleted(15)], true),
            (vec![("HookFinished", "", 5), ("HoldAbandoned", "", 8), deleted(15)], true),
        ] {
            let traces = events
                .iter()
                .filter_map(|(reason, note, time)| Trace::of_event(reason, "a-0", note, at(*time)));
            assert_eq!(
                removed_pods(traces.collect(), &(at(10)..at(20))).contains("a-0"),
                is_lost,
                "{events:?}"
            );
        }
    }
}
