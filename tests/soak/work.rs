//! One round of work on hooked DaemonSets, and what has to be true of it.

use std::collections::BTreeSet;

use fastrand::Rng;
use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT, POD};
use holdfast_tests::{Moment, Object, Scenario, eventually, json, require};

const NODES: usize = 5;
const STATE: &str = "holdfast.dev/state";
/// Each DaemonSet's name, its `maxUnavailable` and whether its pods have the readiness gate.
const SETS: [(&str, usize, bool); 2] = [("agent", 1, true), ("logs", 2, false)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Chore {
    Rollout,
    Drain,
}

pub(crate) struct Workloads<'a> {
    s: &'a Scenario,
    nodes: Vec<Object>,
    sets: [Object; 2],
    web: Object,
}

impl<'a> Workloads<'a> {
    pub(crate) fn create(s: &'a Scenario) -> Self {
        let nodes = s.add_nodes(NODES);
        let sets = SETS.map(|(name, budget, has_gate)| {
            let hook = json!({"delay": "1s", "markPodNotReady": has_gate});
            let set = s
                .workload(DAEMON_SET, name)
                .labelled("holdfast.dev/pre-delete", "default")
                .annotated("holdfast.dev/pre-delete-overrides", &hook.to_string())
                .with(json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": budget}}}}));
            s.create(&set)
        });
        let web = s.create(&s.workload(DEPLOYMENT, "web").with(json!({"spec": {"replicas": NODES}})));
        let workloads = Self { s, nodes, sets, web };
        workloads.wait_until_at_rest();
        workloads
    }

    /// Calls `disrupt` once hooks are under way. Returns how many hooks ran.
    pub(crate) fn round(&self, chore: Chore, random: &mut Rng, disrupt: impl FnOnce()) -> usize {
        let s = self.s;
        let node = self.nodes[random.usize(..NODES)].name();
        let image = format!("example.test/app:{}", random.u32(2..));
        let mut doomed = s.list(POD, "holdfast.dev/hooked");
        let recorder = s.record_pods();
        match chore {
            Chore::Rollout => _ = s.kubectl(&format!("set image daemonsets --all app={image}")).succeeds(),
            Chore::Drain => {
                doomed.retain(|pod| pod.text("/spec/nodeName") == node);
                // As an autoscaler does. kubectl leaves DaemonSets' pods alone.
                doomed.iter().for_each(|pod| _ = s.try_evict(pod).refused(429).saying("[PodHeld]"));
            }
        }
        eventually("a hook has begun", || {
            require(recorder.moments().iter().any(|moment| has_begun(&moment.pod)), "none")
        });

        disrupt();

        if chore == Chore::Drain {
            s.kubectl(&format!("drain {node} --ignore-daemonsets")).succeeds();
            for pod in &doomed {
                // Holdfast may have repeated the eviction meanwhile.
                eventually(&format!("{pod} is evicted"), || {
                    let reply = s.try_evict(pod);
                    require(matches!(reply.code, 201 | 404), reply)
                });
            }
            s.kubectl(&format!("uncordon {node}")).succeeds();
        }
        doomed.iter().for_each(|pod| s.wait_until_gone(pod));
        self.wait_until_at_rest();
        check(&recorder.moments(), &doomed);
        doomed.len()
    }

    fn wait_until_at_rest(&self) {
        for workload in self.sets.iter().chain([&self.web]) {
            self.s.wait_for_pods(workload, NODES);
        }
        assert_eq!(self.s.list(POD, STATE), [], "holds are stuck");
    }
}

fn has_begun(pod: &Object) -> bool {
    matches!(pod.label(STATE), Some("PreparingDelete" | "ReadyToDelete"))
}

fn check(moments: &[Moment], doomed: &[Object]) {
    for Moment { pod, pods, deleted, .. } in moments {
        for (set, budget, _) in SETS {
            let own = pods.iter().filter(|pod| pod.label("app") == Some(set));
            let serving = own.filter(|pod| pod.is_ready() && !pod.is_terminating() && !has_begun(pod));
            let served: BTreeSet<_> = serving.map(|pod| pod.text("/spec/nodeName")).collect();
            assert!(NODES - served.len() <= budget, "{set} is over its budget: {pods:#?}");
        }
        if (*deleted || pod.is_terminating()) && doomed.iter().any(|doomed| doomed.uid() == pod.uid()) {
            assert_eq!(pod.label(STATE), Some("ReadyToDelete"), "{pod} went before its hook had ended");
        }
    }
}
