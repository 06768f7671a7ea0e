//! The leader fails while a hold is parked at each of its steps.

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_tests::kind::{DAEMON_SET, DISRUPTION_BUDGET, POD};
use holdfast_tests::{
    Calls, Endpoint, Fault, Injected, Kind, Moment, Object, Replica, Scenario, Value, eventually, holds_for,
    json, require,
};
use jiff::{SignedDuration, Timestamp};

const STATE: &str = "holdfast.dev/state";
/// Both outlast the Lease, so they begin under one leader and end under the next.
const DELAY: SignedDuration = SignedDuration::from_secs(18);
const TIMEOUT: SignedDuration = SignedDuration::from_secs(18);

#[test]
fn holds_carry_on_from_every_step_when_the_leader_is_killed_paused_or_cut_off() {
    // Failing open, a review that a failing replica leaves unanswered would let its pod go.
    let closed = json!({"failurePolicy": "Fail"});
    let s = Scenario::private()
        .fault_proxies()
        .values(json!({"webhook": {"hookedPods": closed, "evictions": closed}}))
        .start();
    leave_the_last_step_to_holdfast(&s);

    survives(&s.sibling(), |leader, meanwhile| {
        leader.kill();
        meanwhile();
        leader.start();
    });
    survives(&s.sibling(), |leader, meanwhile| {
        leader.pause();
        meanwhile();
        leader.resume();
    });
    survives(&s.sibling(), |leader, meanwhile| {
        let _cut = [Fault::Hold, Fault::Stall].map(|fault| leader.proxy().inject(Calls::all(), fault));
        meanwhile();
        assert_eq!(leader.metric("holdfast_leader", &[]), Some(0.0), "two replicas lead");
    });
}

/// Once a hook is done, the controller races Holdfast to delete the pod. For one DaemonSet it may not.
fn leave_the_last_step_to_holdfast(s: &Scenario) {
    let named = |kind| Object::new(Kind::new("admissionregistration.k8s.io/v1", kind), "last-step");
    s.create(&named("ValidatingAdmissionPolicy").with(json!({"spec": {
        "matchConstraints": {
            "objectSelector": {"matchLabels": {"app": "deletion", STATE: "ReadyToDelete"}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["DELETE"]}],
        },
        "validations": [{"expression": "!request.userInfo.username.endsWith(':daemon-set-controller')"}],
    }})));
    let binding = json!({"spec": {"policyName": "last-step", "validationActions": ["Deny"]}});
    s.create(&named("ValidatingAdmissionPolicyBinding").with(binding));
}

fn survives(s: &Scenario, disrupt: impl FnOnce(&Replica, &dyn Fn())) {
    let sets = Sets::create(s);
    let recorder = s.record_pods();
    let old = s.holdfast().leader();
    let new = s.holdfast().replicas().iter().find(|replica| replica.name() != old.name()).unwrap();
    let (deleting, stuck_delete) = sets.park(old);
    let parked = sets.parked_holds();

    disrupt(old, &|| {
        // As a Service would, once the replica fails its probe.
        s.holdfast().set_silent(false);
        eventually("the other replica leads", || {
            require(new.metric("holdfast_leader", &[]) == Some(1.0), "not yet")
        });
        s.wait_until_gone(&deleting);
    });
    // What the old leader had sent before it failed arrives only now.
    stuck_delete.lift();

    assert_eq!(s.holdfast().leader().name(), new.name());
    holds_for(Duration::from_secs(1), "no parked hold moves", || {
        let holds = sets.parked_holds();
        require(holds == parked, format_args!("{parked:#?} became {holds:#?}"))
    });
    sets.finish();

    let moments = recorder.moments();
    assert_each_hold_ran_once_in_order_and_in_its_turn(&moments);
    let took = |set| {
        time_entered(&moments, set, "ReadyToDelete").duration_since(time_entered(
            &moments,
            set,
            "PreparingDelete",
        ))
    };
    assert!(took("delay") >= DELAY && took("timeout") >= TIMEOUT, "a hook was cut short");

    let deletions =
        s.writes_by_holdfast().into_iter().filter(|write| write.verb == "delete" && write.code == 200);
    let deleted: Vec<_> = deletions.map(|write| write.name).collect();
    let times = |pod: &Object| deleted.iter().filter(|name| *name == pod.name()).count();
    let [alone, raced] =
        ["deletion", "rollout"].map(|set| sets.pods[set].iter().map(times).collect::<Vec<_>>());
    assert!(alone == [1, 1] && raced.iter().all(|times| *times <= 1), "{deleted:?}");
    assert_eq!(deleted.len(), 2 + raced.iter().sum::<usize>(), "only outdated pods may be in {deleted:?}");
}

/// DaemonSets of two pods, each named for the step at which its hold will be parked.
struct Sets<'a> {
    s: &'a Scenario,
    port: u16,
    pods: BTreeMap<&'static str, Vec<Object>>,
}

impl<'a> Sets<'a> {
    fn create(s: &'a Scenario) -> Self {
        let nodes = s.add_nodes(2);
        let port = s.cluster().sandbox().reserve_port().port();
        let busy = json!({"labelsHandler": {"busy": "true"}});
        let hooks = [
            ("budget", json!({})),
            ("delay", json!({"delay": format!("{}s", DELAY.as_secs())})),
            // With a `preStop`, Holdfast would delete this pod too, in its caller's place.
            ("http", json!({"http": {"port": port}, "preStop": false})),
            ("dependents", json!({"dependents": {"matchLabels": {"client-of": s.namespace()}}})),
            ("handlers", busy.clone()),
            ("timeout", Object(busy.clone()).with(json!({"timeout": format!("{}s", TIMEOUT.as_secs())})).0),
            ("caller", json!({})),
            ("rollout", busy.clone()),
            ("deletion", busy),
        ];
        let created = hooks.map(|(name, hook)| {
            let hook = Object(json!({"delay": "0s", "removeAfterHook": false})).with(hook);
            let mut set = s
                .workload(DAEMON_SET, name)
                .labelled("holdfast.dev/pre-delete", "default")
                .annotated("holdfast.dev/pre-delete-overrides", &hook.0.to_string())
                .with(json!({"spec": {"template": {"metadata": {"labels": {"busy": "true"}}}}}));
            set.0["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": port}]);
            (name, s.create(&set))
        });
        s.create(&budget());
        for node in &nodes {
            s.run(&s.pod(node.name(), node).labelled("client-of", s.namespace()));
        }
        let pods = created.map(|(name, set)| (name, s.wait_for_pods(&set, 2))).into();
        Self { s, port, pods }
    }

    /// Returns the pod that the leader is in the act of deleting, and the fault that keeps that call back.
    fn park(&self, leader: &Replica) -> (Object, Injected) {
        let s = self.s;
        s.try_evict(&self.pods["budget"][0]).refused(429).saying("[PodHeld]");
        self.wait_for("budget", "disruptionBudget");
        for set in ["rollout", "deletion"] {
            s.kubectl(&format!("set image daemonset/{set} app=example.test/app:2")).succeeds();
        }
        for step in ["http", "dependents", "handlers", "caller"] {
            s.try_delete(&self.pods[step][0]).refused(429);
            self.wait_for(step, step);
        }
        s.try_delete(&self.pods["handlers"][1]).refused(429);
        self.wait_for("handlers", "turn");
        self.wait_for("rollout", "handlers");
        let deleting = self.wait_for("deletion", "handlers");
        for (set, step) in [("delay", "delay"), ("timeout", "handlers")] {
            s.try_delete(&self.pods[set][0]).refused(429);
            self.wait_for(set, step);
        }

        let stuck = leader.proxy().inject(Calls::to(deleting.name()).method("DELETE"), Fault::Hold);
        s.label(&deleting, "busy", None);
        stuck.wait_for_hits(1);
        (deleting, stuck)
    }

    fn wait_for(&self, set: &str, step: &str) -> Object {
        eventually(&format!("a pod of {set} waits for {step}"), || {
            let pods = self.s.list(POD, &format!("app={set}"));
            pods.iter()
                .find(|pod| hold(pod)["waitingFor"] == step)
                .cloned()
                .ok_or_else(|| format!("{pods:#?}"))
        })
    }

    /// The holds that only the test can end.
    fn parked_holds(&self) -> Vec<Value> {
        let by_callers = self.s.list(POD, "app in (budget,http,dependents,handlers,caller)");
        let by_controller = self.s.list(POD, &format!("app=rollout,{STATE}=PreparingDelete"));
        by_callers.iter().chain(&by_controller).map(hold).collect()
    }

    /// Lets every hook end, and removes the pods as their callers would.
    fn finish(&self) {
        let s = self.s;
        let _hook =
            Endpoint::at((self.pods["http"][0].text("/status/podIP"), self.port), vec![Endpoint::reply(200)]);
        s.delete(&budget());
        s.try_delete_pods("client-of").admitted();
        for pod in ["handlers", "rollout", "deletion"].iter().flat_map(|set| &self.pods[set]) {
            let reply = s.try_patch(pod, json!({"metadata": {"labels": {"busy": null}}}));
            assert!(matches!(reply.code, 200 | 404), "{reply}");
        }

        eventually("the eviction is admitted", || s.try_evict(&self.pods["budget"][0]).having(201))
            .admitted();
        let asked = ["delay", "http", "dependents", "timeout", "caller"].map(|set| &self.pods[set][0]);
        for pod in asked.into_iter().chain(&self.pods["handlers"]) {
            eventually(&format!("{pod} can be deleted"), || s.try_delete(pod).having(200)).admitted();
        }
        for set in self.pods.keys() {
            s.wait_for_pods(&Object::new(DAEMON_SET, set), 2);
        }
        for set in ["budget", "delay", "http", "dependents", "timeout", "caller"] {
            s.assert_alive(&self.pods[set][1]);
        }
        assert_eq!(s.list(POD, STATE), []);
    }
}

fn budget() -> Object {
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "budget"}}});
    Object::new(DISRUPTION_BUDGET, "budget").with(json!({"spec": spec}))
}

fn hold(pod: &Object) -> Value {
    pod.annotation("holdfast.dev/hold").map_or(Value::Null, |json| serde_json::from_str(json).unwrap())
}

fn assert_each_hold_ran_once_in_order_and_in_its_turn(moments: &[Moment]) {
    let mut histories = BTreeMap::<_, Vec<_>>::new();
    for Moment { pod, pods, .. } in moments {
        let begun = pods.iter().filter(|other| {
            other.label("app") == pod.label("app")
                && !other.is_terminating()
                && matches!(other.label(STATE), Some("PreparingDelete" | "ReadyToDelete"))
        });
        assert!(begun.count() <= 1, "two hooks of one DaemonSet ran at once, one of them {pod}'s");
        if pod.is_terminating() && pod.label("app").is_some() {
            assert_eq!(pod.label(STATE), Some("ReadyToDelete"), "{pod} went before its hook had ended");
        }
        if let Some(state) = pod.label(STATE) {
            let hold = hold(pod);
            histories.entry(pod.name()).or_default().push((
                state,
                hold["since"].clone(),
                hold["deadline"].clone(),
            ));
        }
    }
    assert_eq!(histories.len(), 12, "{:?}", histories.keys());
    for (pod, mut history) in histories {
        // A time that moved would show its state twice.
        history.dedup();
        let states: Vec<_> = history.iter().map(|(state, ..)| *state).collect();
        assert_eq!(states, ["DeleteRequested", "PreparingDelete", "ReadyToDelete"], "{pod}: {history:#?}");
    }
}

fn time_entered(moments: &[Moment], set: &str, state: &str) -> Timestamp {
    let mut pods = moments.iter().map(|moment| &moment.pod);
    let pod = pods.find(|pod| pod.label("app") == Some(set) && pod.label(STATE) == Some(state)).unwrap();
    hold(pod)["since"].as_str().unwrap().parse().unwrap()
}
