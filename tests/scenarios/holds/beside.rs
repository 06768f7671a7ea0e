//! One story, told of a Deployment whose pods linger in Terminating and then of one with a hook.

use super::*;

const FINALIZER: &str = "example.test/lingering";

/// How a Deployment's pods take their time to leave. Either way they take until [`Way::finish`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    /// With no hook, as under a long `preStop`.
    Terminating,
    Hook,
}

/// Tells the story both ways, each in a namespace of its own on the cluster of `s`.
pub(super) fn both_ways(s: &Scenario, story: impl Fn(&Scenario, Way)) {
    for way in [Way::Terminating, Way::Hook] {
        println!("with pods that leave by way of {way:?}");
        story(&s.sibling(), way);
    }
}

impl Way {
    /// `fields` are those of the hook, if there is one.
    pub(super) fn deployment(self, s: &Scenario, fields: Value) -> Object {
        match self {
            Self::Terminating => s
                .workload(DEPLOYMENT, "web")
                .with(json!({"spec": {"template": {"metadata": {"finalizers": [FINALIZER]}}}})),
            Self::Hook => manual(s, DEPLOYMENT, fields),
        }
    }

    /// Asks once, and does not come back.
    #[track_caller]
    pub(super) fn evict(self, s: &Scenario, pod: &Object) {
        match self {
            Self::Terminating => _ = s.try_evict(pod).admitted(),
            Self::Hook => _ = s.try_evict(pod).refused(429).saying("[PodHeld]"),
        }
    }

    /// Ends the pod's work, whether or not it has begun to leave, unless it is gone.
    #[track_caller]
    pub(super) fn finish(self, s: &Scenario, pod: &Object) {
        let metadata = match self {
            Self::Terminating => json!({"finalizers": null}),
            Self::Hook => json!({"labels": {BUSY: null}}),
        };
        let reply = s.try_patch(pod, json!({"metadata": metadata}));
        assert!(reply.is_success() || reply.code == 404, "{reply}");
    }

    pub(super) fn is_leaving(self, pod: &Object) -> bool {
        match self {
            Self::Terminating => pod.is_terminating(),
            Self::Hook => pod.label(STATE) == Some(PREPARING) && !pod.is_terminating(),
        }
    }

    /// Waits until at least `count` of `pods` are leaving, and returns those that are.
    #[track_caller]
    pub(super) fn wait_for_leaving(self, s: &Scenario, pods: &[Object], count: usize) -> Vec<Object> {
        eventually(&format!("{count} pod(s) are leaving by way of {self:?}"), || {
            let mut stored = s.list(POD, "");
            let seen = summary(&stored);
            stored.retain(|pod| is_among(pod, pods) && self.is_leaving(pod));
            require(stored.len() >= count, seen).map(|()| stored)
        })
    }

    #[track_caller]
    pub(super) fn assert_still_leaving(self, s: &Scenario, pods: &[Object]) {
        holds_for(A_WHILE, &format!("the busy pods are still leaving by way of {self:?}"), || {
            let stored = s.list(POD, "");
            let leaving = stored.iter().filter(|pod| is_among(pod, pods) && self.is_leaving(pod));
            require(leaving.count() == pods.len(), summary(&stored))
        });
    }

    /// Finishes the pods, and waits until they are gone with nobody asking for them again.
    #[track_caller]
    pub(super) fn see_off(self, s: &Scenario, pods: &[Object]) {
        pods.iter().for_each(|pod| self.finish(s, pod));
        pods.iter().for_each(|pod| s.wait_until_gone(pod));
    }

    #[track_caller]
    pub(super) fn assert_left_in_order(self, moments: &[Moment], pods: &[Object]) {
        if self == Self::Hook {
            history::assert_removed_after_hooks(moments, pods);
        }
    }
}

/// Waits until exactly `count` pods are Ready and not leaving, and returns them.
#[track_caller]
pub(super) fn wait_for_serving(s: &Scenario, web: &Object, count: usize) -> Vec<Object> {
    eventually(&format!("{count} pod(s) of {web} serve"), || {
        let mut pods = s.pods_of(web);
        let seen = summary(&pods);
        pods.retain(|pod| pod.is_ready() && !pod.is_terminating() && !has_begun(pod));
        require(pods.len() == count, seen).map(|()| pods)
    })
}

/// Waits until the controllers have acted on the Deployment's spec, and its status has these counts.
#[track_caller]
pub(super) fn wait_for_counts(s: &Scenario, web: &Object, counts: &[(&str, usize)]) {
    eventually(&format!("{web} has {counts:?}"), || {
        let stored = s.get(web);
        let status = &stored["status"];
        let has = |(field, count): &(&str, usize)| status[field].as_u64().unwrap_or(0) == *count as u64;
        require(
            status["observedGeneration"] == stored["metadata"]["generation"] && counts.iter().all(has),
            status,
        )
    });
}

/// Waits until the rollout is over for `kubectl rollout status`, and for `progressDeadlineSeconds`.
#[track_caller]
pub(super) fn wait_for_rollout(s: &Scenario, web: &Object, count: usize) {
    wait_for_counts(
        s,
        web,
        &["replicas", "updatedReplicas", "availableReplicas"].map(|field| (field, count)),
    );
    s.kubectl(&format!("rollout status {web}")).succeeds();
    s.wait_until(web, "is complete, with no failure", |web| {
        let mut conditions = web.items("/status/conditions").iter();
        conditions.any(|condition| condition["reason"] == "NewReplicaSetAvailable")
            && web.condition("ReplicaFailure").is_none()
    });
}

/// Rolls out a version that never gets ready, and waits until the rollout has halted with these many pods of
/// each version. Returns the old pods that serve on.
#[track_caller]
pub(super) fn halt_rollout(s: &Scenario, way: Way, web: &Object, (old, new): (usize, usize)) -> Vec<Object> {
    let pods = s.pods_of(web);
    set_image(s, web, "broken");
    eventually("the rollout has taken its pods", || {
        let mut left = s.pods_of(web);
        left.retain(|pod| is_among(pod, &pods));
        left.iter().filter(|pod| way.is_leaving(pod)).for_each(|pod| way.finish(s, pod));
        require(left.len() == old, summary(&left))
    });
    wait_for_counts(s, web, &[("replicas", old + new), ("updatedReplicas", new), ("availableReplicas", old)]);
    let serving = wait_for_serving(s, web, old);
    serving.iter().for_each(|pod| _ = wait_until_in_service(s, pod));
    serving
}
