//! Workloads, pods and markers as earlier releases left them. The values are literal: do not update them.

use holdfast_tests::kind::POD;
use holdfast_tests::{Kind, Object, Scenario, Value, eventually, in_seconds, json, require};

use super::{EFFECTIVE, HOLD, STATE};

pub(super) const HOOKED: &str = "holdfast.dev/hooked";
pub(super) const CANCEL: &str = "holdfast.dev/cancel";
const GATE: &str = "holdfast.dev/in-service";

/// Which release stored it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Release {
    /// Commit 5725a14. Its holds have no `reason`, and its hooks no `http.cancel`.
    First,
    /// Commit 8e336ad. It gives a Deployment's held pod the lowest deletion cost.
    Second,
    /// Commit 0c11431, which is 0.1.0. Its holds have `onTimeout`, and a Deployment's pod leaves its ReplicaSet.
    Third,
    /// 0.2.0. A finished hold has `wasCalled`.
    Fourth,
}

/// A workload whose hook is `GET /flush`, taken back by `GET /resume`. `more` is `,"field":value` or empty.
pub(super) fn workload(s: &Scenario, release: Release, kind: Kind, more: &str) -> Object {
    let cancel = match release {
        Release::First => "",
        Release::Second | Release::Third | Release::Fourth => {
            r#","cancel":{"path":"/resume","method":"GET"}"#
        }
    };
    let http = format!(r#"{{"port":"http","path":"/flush","method":"GET","scheme":"HTTP"{cancel}}}"#);
    let effective = format!(
        r#"{{"markPodNotReady":true,"delay":"0s","http":{http},"timeout":"5m","onTimeout":"proceed","abandonAfter":"5m"{more}}}"#
    );
    let mut workload = s
        .workload(kind, "app")
        .labelled("holdfast.dev/pre-delete", "default")
        .annotated("holdfast.dev/pre-delete-overrides", &format!(r#"{{"delay":"0s","http":{http}{more}}}"#))
        .annotated(EFFECTIVE, &effective);
    let spec = &mut workload.0["spec"]["template"]["spec"];
    spec["containers"][0]["ports"][0]["containerPort"] = s.cluster().sandbox().reserve_port().port().into();
    // No webhook is there to add it to each pod.
    spec["readinessGates"] = json!([{"conditionType": GATE}]);
    workload
}

/// Hooks each of a workload's pods and opens its gate, until `count` are Ready. Returns them by name.
#[track_caller]
pub(super) fn hooked_pods(s: &Scenario, workload: &Object, count: usize) -> Vec<Object> {
    eventually(&format!("{workload} has {count} Ready pods"), || {
        let pods = s.pods_of(workload);
        for pod in pods.iter().filter(|pod| pod.label(HOOKED).is_none() && pod["status"]["podIP"].is_string())
        {
            s.label(pod, HOOKED, "true");
            set_gate(s, pod, true);
        }
        require(pods.len() == count && pods.iter().all(Object::is_ready), format_args!("{pods:#?}"))
            .map(|()| pods)
    })
}

fn set_gate(s: &Scenario, pod: &Object, is_open: bool) {
    let mut conditions = s.get(pod).items("/status/conditions").to_vec();
    conditions.retain(|condition| condition["type"] != GATE);
    let status = if is_open { "True" } else { "False" };
    conditions.push(json!({"type": GATE, "status": status, "lastTransitionTime": in_seconds(0)}));
    s.patch_status(pod, json!({"conditions": conditions}));
    s.wait_until(pod, "follows its gate", |pod| pod.is_ready() == is_open);
}

/// Who asked for a removal.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) release: Release,
    pub(super) by: &'static str,
    pub(super) via: &'static str,
    pub(super) reason: &'static str,
}

impl Request {
    pub(super) fn by_admin(release: Release, via: &'static str) -> Self {
        Self { release, by: "admin", via, reason: via }
    }

    /// Stores a hold that entered its state a moment ago.
    pub(super) fn store(self, s: &Scenario, pod: &Object, step: &str) {
        let is_endless = matches!((self.via, step), ("controller" | "kruise", "turn") | ("kruise", "caller"));
        self.store_with(s, pod, step, (!is_endless).then_some(295), "");
    }

    /// `left` is the seconds to its deadline, and `more` is `,"field":value` or empty.
    pub(super) fn store_with(self, s: &Scenario, pod: &Object, step: &str, left: Option<i64>, more: &str) {
        let Self { release, by, via, reason } = self;
        let (state, has_begun) = match step {
            "turn" | "otherPods" | "replacement" => ("DeleteRequested", false),
            "caller" => ("ReadyToDelete", true),
            _ => ("PreparingDelete", true),
        };
        let time = |seconds| Value::from(in_seconds(seconds).replace('Z', ".295Z"));
        let (since, deadline) = (time(left.unwrap_or(295) - 300), left.map_or(Value::Null, time));
        let has_reason = release != Release::First && (has_begun || via != "controller");
        let field = if has_reason { format!(r#","reason":"{reason}""#) } else { String::new() };
        let later_fields = match (release, step) {
            (Release::First | Release::Second, _) => "",
            (Release::Fourth, "caller") => r#","onTimeout":"proceed","wasCalled":true"#,
            (Release::Third | Release::Fourth, _) => r#","onTimeout":"proceed""#,
        };
        let hold = format!(
            r#"{{"version":1,"requestedBy":"{by}","via":"{via}","since":{since},"deadline":{deadline},"waitingFor":"{step}"{field}{later_fields}{more}}}"#
        );
        let cancel = (has_begun && release != Release::First).then(|| cancel(reason));
        let hooked = if (via, step) == ("kruise", "caller") { "false" } else { "true" };
        let (labels, annotations) =
            (json!({HOOKED: hooked, STATE: state}), json!({HOLD: hold, CANCEL: cancel}));
        s.patch(pod, json!({"metadata": {"labels": labels, "annotations": annotations}}));
        if has_begun {
            set_gate(s, pod, false);
        }
    }
}

/// Makes the Deployment the controller of one of its pods.
pub(super) fn leave_replica_set(s: &Scenario, web: &Object, pod: &Object) {
    let set = Object(pod["metadata"]["ownerReferences"][0].clone()).with(json!({"controller": false}));
    let deployment = json!({
        "apiVersion": "apps/v1", "controller": true, "kind": "Deployment", "name": web.name(),
        "uid": s.get(web).uid(),
    });
    let annotations = json!({"holdfast.dev/replica-set": set["uid"]});
    s.patch(pod, json!({"metadata": {"annotations": annotations, "ownerReferences": [set.0, deployment]}}));
}

pub(super) fn cancel(reason: &str) -> String {
    format!(
        r#"{{"reason":"{reason}","http":{{"port":"http","path":"/resume","method":"GET","scheme":"HTTP"}}}}"#
    )
}

pub(super) fn marker(s: &Scenario, node: &str) -> Object {
    let template = s.get(&s.holdfast().rendered(Kind::new("v1", "PodTemplate"))[0]);
    let marker = Object::new(POD, "").in_namespace(s.holdfast().namespace()).with(json!({
        "metadata": {
            "generateName": "holdfast-drain-",
            "labels": {
                "app.kubernetes.io/component": "marker", "app.kubernetes.io/instance": "holdfast",
                "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/name": "holdfast",
                "app.kubernetes.io/version": "0.1.0", "helm.sh/chart": "holdfast-0.1.0",
                "holdfast.dev/marker": "true",
            },
            "annotations": {
                "cluster-autoscaler.kubernetes.io/daemonset-pod": "true",
                "cluster-autoscaler.kubernetes.io/enable-ds-eviction": "true",
            },
        },
        "spec": {
            "nodeName": node, "automountServiceAccountToken": false, "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 0, "tolerations": [{"effect": "NoExecute", "operator": "Exists"}],
            "securityContext": {
                "runAsGroup": 65532, "runAsNonRoot": true, "runAsUser": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": "marker", "image": "holdfast:0.1.0", "args": ["marker"],
                "securityContext": {
                    "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
                    "readOnlyRootFilesystem": true,
                },
            }],
        },
    }));
    s.create(&marker.owned_by(&template))
}
