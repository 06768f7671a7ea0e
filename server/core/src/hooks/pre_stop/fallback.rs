//! When a call that Holdfast cannot make is left to the kubelet.

use super::findings::has_call_for_kubelet;
use super::record::{ActionKind, Record};
use crate::config::{Hook, OnTimeout};
use crate::k8s::object::{Node, Pod};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LeaveToKubelet {
    Never,
    IfUnreachable,
    /// The address of a pod at the edge may belong to another machine in the cloud's network.
    AtOnce,
}

impl LeaveToKubelet {
    pub(crate) fn of(pod: &Pod, hook: &Hook, node: Option<&Node>) -> Self {
        // The kubelet ignores the answer, which is not what `onTimeout: hold` asks for.
        if hook.on_timeout == OnTimeout::Hold || !has_call_for_kubelet(hook) || !has_call_as_pre_stop(pod) {
            Self::Never
        } else if hook.http.is_some() && node.is_some_and(Node::is_at_the_edge) {
            Self::AtOnce
        } else {
            Self::IfUnreachable
        }
    }
}

/// It may be the call of an earlier hook, which is the one that this pod's version was written for.
pub(crate) fn has_call_as_pre_stop(pod: &Pod) -> bool {
    Record::of(pod).is_some_and(|record| record.action == ActionKind::Call)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::{created_under, hook, manifest, read};
    use super::LeaveToKubelet::{AtOnce, IfUnreachable, Never};
    use super::*;

    const GET: &str = "http: {port: admin}";
    const COMMAND: &str = "exec: {command: [drain]}";
    const KUBEEDGE: (&str, &str) = ("node-role.kubernetes.io/edge", "");
    const CLOUD: (&str, &str) = ("openyurt.io/is-edge-worker", "false");

    #[test]
    fn only_a_call_that_the_kubelet_has_and_may_lose_is_left_to_it() {
        for (made_under, fields, (key, value), expected) in [
            (GET, GET, KUBEEDGE, AtOnce),
            (GET, GET, ("openyurt.io/is-edge-worker", "true"), AtOnce),
            (GET, GET, ("node-role.kubernetes.io/edge", "true"), IfUnreachable),
            (GET, GET, CLOUD, IfUnreachable),
            (COMMAND, COMMAND, KUBEEDGE, IfUnreachable),
            (GET, "http: {port: admin, path: /new}", KUBEEDGE, AtOnce),
            ("{}", GET, KUBEEDGE, Never),
            (GET, "{http: {port: admin}, onTimeout: hold}", KUBEEDGE, Never),
            (GET, "{http: {port: admin}, reasons: [delete]}", CLOUD, Never),
            (GET, "{http: {port: admin}, preStop: false}", KUBEEDGE, Never),
            (GET, "http: {port: admin, method: POST}", CLOUD, Never),
        ] {
            let pod = read(&created_under(&hook(made_under), &manifest(json!({}))));
            let node = serde_json::from_value(json!({"metadata": {"labels": {key: value}}})).unwrap();
            let found = LeaveToKubelet::of(&pod, &hook(fields), Some(&node));
            assert_eq!(found, expected, "{made_under}, and then {fields}, on {key}={value}");
        }
    }
}
