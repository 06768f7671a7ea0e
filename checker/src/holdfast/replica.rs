//! The calls that one replica makes to the core, with the facts that the core asks for.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use holdfast_core::admission::Route;
use holdfast_core::engine::{Code, Context, Decision, Effect};
use holdfast_core::facts::{Answer, Answers, Need, Objection, Objector, Query, Unknown, consult};
use holdfast_core::hooks::outage::{self, Trace};
use holdfast_core::hooks::{self, CallOutcome, Changed, Inputs, Memory, Plan};
use holdfast_core::k8s::names::PREFIX;
use holdfast_core::k8s::object::Key;
use holdfast_core::rules::guarded_namespaces;
use serde_json::{Value, json};

use super::calls::PodCall;
use super::config::in_context;
use super::objects::{Entry, Objects, list, parse_review, with_view};
use crate::case::{BROKEN, Case, Network, Time, Verb};
use crate::kubernetes::manifests::{self, timestamp};
use crate::kubernetes::store::{Node, Pod, PodId, Store};
use crate::memo::{Shared, memo};

/// What the leader keeps from its last plan of one unit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kept {
    pub(crate) memory: Memory,
    /// A change in one of these lists wakes it.
    pub(crate) watched: Vec<Query>,
}

pub(crate) struct Planned {
    pub(crate) plan: Plan,
    pub(crate) calls: Vec<Shared<PodCall>>,
    pub(crate) kept: Shared<Kept>,
}

/// How a replica's last write to each pod failed, if it did.
pub(crate) type FailedWrites = BTreeMap<PodId, FailedWrite>;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum FailedWrite {
    Refused,
    Unanswered { at: Time },
    RefusedAfterUnanswered { at: Time },
}

/// One replica, at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Replica<'a> {
    pub(crate) case: &'a Case,
    pub(crate) live: &'a Shared<Store>,
    /// A pod that only this store has is still terminating.
    pub(crate) before: &'a Shared<Store>,
    pub(crate) cached: &'a Shared<Store>,
    pub(crate) now: Time,
    pub(crate) reads_fail: bool,
    pub(crate) failed_writes: &'a FailedWrites,
}

/// Whether a review came on the secret path, which only the API server knows.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Proof {
    Present,
    Absent,
}

impl Replica<'_> {
    /// All that the core's answers depend on.
    fn key(&self) -> impl Hash {
        let terminating = Vec::from_iter(self.terminating());
        (self.live, terminating, self.cached, self.now, self.reads_fail, self.failed_writes)
    }

    fn terminating(&self) -> impl Iterator<Item = &Pod> {
        self.before.pods.iter().filter(|pod| self.live.pod(pod.id).is_none())
    }

    /// Runs `rule` until it has every fact that it asks for, and returns those too.
    fn settle<T>(&self, rule: impl Fn(Context<'_>) -> T) -> (T, Answers) {
        let [live, cached] = [self.live, self.cached].map(|store| Objects::of(self.case, store));
        let (mut cache, mut answers) = (cached.cache(), Answers::new());
        for (pod, failure) in self.failed_writes {
            let mut note = |is_refusal, time| {
                cache.failed_writes.note_failure(&pod.uid(), "failed", is_refusal, timestamp(time))
            };
            if let FailedWrite::Unanswered { at } | FailedWrite::RefusedAfterUnanswered { at } = *failure {
                note(false, at);
            }
            if !matches!(failure, FailedWrite::Unanswered { .. }) {
                note(true, self.now);
            }
        }
        loop {
            let (result, needs) =
                consult(&cache, &answers, |facts| in_context(self.case, facts, self.now, &rule));
            if needs.is_empty() {
                return (result, answers);
            }
            for need in needs {
                let answer = self.answer(&need, &live, &cached);
                answers.insert(need, answer);
            }
        }
    }

    fn answer(&self, need: &Need, live: &Objects, cached: &Objects) -> Answer {
        match need {
            _ if self.reads_fail => Answer::Unknown(Unknown::failed("500")),
            Need::IfQuick(need) => self.answer(need, live, cached),
            Need::Get(key) => {
                Answer::Objects(Vec::from_iter(live.get(key).map(|entry| Arc::clone(&entry.object))))
            }
            Need::List(query) => {
                let entry = |pod| {
                    memo(("terminating", pod, self.now), || {
                        Entry::of(&manifests::terminating(self.case, pod, self.now))
                    })
                };
                list(live.entries.iter().chain(&Vec::from_iter(self.terminating().map(entry))), query)
            }
            Need::Watched(query) => list(&cached.entries, query),
            Need::NodePromise(_) => Answer::IsNodePromised(false),
            Need::DryRun { .. } if self.case.policy_refuses_holdfast => {
                let message = "ValidatingAdmissionPolicy 'not-holdfast' denied request".into();
                Answer::Refused(Objection { by: Objector::Policy, message })
            }
            Need::DryRun { pod, is_eviction } => {
                let pod = PodId::of_uid(&pod.uid).and_then(|id| self.live.pod(id));
                if *is_eviction && pod.is_some_and(|pod| !self.live.budget_admits(self.case, pod)) {
                    let message = "it would violate the pod's disruption budget".into();
                    Answer::Refused(Objection { by: Objector::Budget, message })
                } else {
                    Answer::Objects(Vec::new())
                }
            }
        }
    }

    /// `about` is all that `review` depends on.
    fn review(
        &self,
        route: Route,
        proof: Proof,
        about: impl Hash,
        review: impl FnOnce() -> Value,
    ) -> Arc<Decision> {
        memo((self.key(), proof, &about), || {
            let review = memo(&about, || parse_review(&review()));
            match proof {
                Proof::Present => self.settle(|cx| review.decide(route, cx)).0,
                Proof::Absent => self.settle(|cx| review.decide_unproven(route, cx)).0,
            }
        })
    }

    pub(crate) fn review_removal(&self, pod: &Pod, verb: Verb, user: &str, proof: Proof) -> Arc<Decision> {
        self.review(Route::Validate, proof, ("removal", pod, verb, user), || {
            let pod = manifests::pod(self.case, pod);
            match verb {
                Verb::Delete => manifests::review(user, &Value::Null, &pod),
                Verb::Evict => manifests::review(user, &manifests::eviction(&pod), &Value::Null),
            }
        })
    }

    pub(crate) fn review_marker_eviction(&self, node: u8, proof: Proof) -> Arc<Decision> {
        self.review(Route::Validate, proof, ("marker", node), || {
            manifests::review("drainer", &manifests::eviction(&manifests::marker(node, 0)), &Value::Null)
        })
    }

    pub(crate) fn review_cordon(&self, node: u8, proof: Proof) -> Arc<Decision> {
        let old = self.live.node(node);
        self.review(Route::Mutate, proof, ("cordon", node, old), || {
            let new = manifests::node(node, Node { is_cordoned: true, ..old });
            manifests::review("drainer", &new, &manifests::node(node, old))
        })
    }

    /// A new pod, as the mutating webhook leaves it.
    pub(crate) fn admit(&self, pod: &Pod) -> Pod {
        let admitted = memo(("new", self.key(), pod), || {
            let mut manifest = manifests::pod(self.case, pod);
            let review = parse_review(&manifests::review("controller", &manifest, &Value::Null));
            let decision = self.settle(|cx| review.decide(Route::Mutate, cx)).0;
            json_patch::patch(&mut manifest, &decision.edits).expect("a patch that applies");
            let [labels, annotations] = ["labels", "annotations"].map(|map| {
                let all = manifest["metadata"][map].as_object().into_iter().flatten();
                let own = all.filter(|(key, _)| key.starts_with(PREFIX));
                Shared::new(
                    own.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into()))).collect(),
                )
            });
            Pod {
                labels,
                annotations,
                has_gate: manifest["spec"]["readinessGates"].is_array(),
                grace_period: serde_json::from_value(
                    manifest["spec"]["terminationGracePeriodSeconds"].take(),
                )
                .expect("a number"),
                ..pod.clone()
            }
        });
        Pod::clone(&admitted)
    }

    /// `outcomes` has each call that is running, and whether its last answer was a success.
    pub(crate) fn plan(
        &self,
        unit: &Key,
        changed: &Changed,
        is_cache_current: bool,
        kept: Option<&Shared<Kept>>,
        outcomes: &[(&Shared<PodCall>, Option<bool>)],
    ) -> Arc<Planned> {
        memo((self.key(), unit, changed, is_cache_current, kept, outcomes), || {
            let memory = kept.map(|kept| kept.memory.clone()).unwrap_or_default();
            let mut inputs = Inputs { changed: changed.clone(), is_cache_current, ..Inputs::default() };
            for (call, is_success) in outcomes {
                let is_broken = self.live.pod(call.pod).is_some_and(|pod| pod.version() == BROKEN);
                let outcome = match is_success {
                    None => CallOutcome::Waiting,
                    Some(true) => CallOutcome::Succeeded,
                    Some(false) if self.case.network != Network::Open => {
                        CallOutcome::NoWay("timed out".into())
                    }
                    Some(false) if is_broken => CallOutcome::NotDelivered("connection refused".into()),
                    Some(false) => CallOutcome::NotYet("HTTP 503".into()),
                };
                inputs.calls.insert(call.id().clone(), outcome);
            }
            let (mut plan, answers) = self.settle(|cx| hooks::plan(unit, &inputs, &memory, cx));
            let watched = answers.into_keys().filter_map(|need| match need {
                Need::Watched(query) => Some(query),
                _ => None,
            });
            let kept = Kept { memory: std::mem::take(&mut plan.memory), watched: watched.collect() };
            let calls = plan.calls.drain(..).map(PodCall::new).collect();
            Planned { plan, calls, kept: Shared::by_debug(kept) }
        })
    }

    /// The write that `holdfast cancel` makes, if it makes one.
    pub(crate) fn cancel_by_hand(&self, pod: &Pod, user: &str) -> Option<Effect> {
        let cancelled = with_view(self.case, pod, |pod| self.settle(|cx| hooks::cancel(pod, user, cx)).0);
        Some(cancelled.ok().flatten()?.effect)
    }

    /// Whether the leader lists the pods' namespace among those whose evictions fail closed.
    pub(crate) fn guards_namespace(&self) -> bool {
        *memo(("guarded", self.key()), || self.settle(guarded_namespaces::all).0.contains("apps"))
    }

    /// Whether the removal of `pod` gets the Event `HookSkipped` from a replica that sees it.
    pub(crate) fn reports_skipped(&self, pod: &Pod, verb: Verb) -> bool {
        *memo(("skipped", self.key(), pod, verb), || {
            let mut manifest = manifests::terminating(self.case, pod, self.now);
            if let (Verb::Evict, Some(conditions)) = (verb, manifest["status"]["conditions"].as_array_mut()) {
                conditions.push(
                    json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}),
                );
            }
            let going = Entry::of(&manifest).object;
            self.settle(|cx| hooks::skipped(going.view()?, cx)).0.is_some()
        })
    }

    /// The same for a pod that goes with its node.
    pub(crate) fn reports_skipped_with_node(&self, pod: &Pod) -> bool {
        *memo(("skipped with node", self.key(), pod), || {
            let number = self.case.node_of(pod.id.place);
            let node = Entry::of(&manifests::node(number, self.live.node(number))).object;
            with_view(self.case, pod, |pod| {
                self.settle(|cx| hooks::skipped_with_node(pod, node.view()?, cx)).0.is_some()
            })
        })
    }

    /// The same for a pod that goes in an outage, from a leader that finds only Kubernetes' Events afterwards.
    /// `last_event` is the last that Holdfast recorded about the end of a hook or a hold of this pod.
    pub(crate) fn reports_skipped_after_outage(&self, pod: &Pod, last_event: Option<Code>) -> bool {
        let last_event = last_event.map(<&str>::from);
        *memo(("outage", self.key(), pod, last_event), || {
            let (name, outage) =
                (manifests::name(self.case, pod), timestamp(self.now)..timestamp(self.now + 1));
            let earlier =
                last_event.and_then(|reason| Trace::of_event(reason, &name, "", timestamp(self.now - 1)));
            let killing = Trace::of_event("Killing", &name, "Stopping container app", outage.start);
            let removed = outage::removed_pods(earlier.into_iter().chain(killing).collect(), &outage);
            let objects = Objects::of(self.case, self.live);
            objects.get(&with_view(self.case, pod, hooks::unit_of)).is_some_and(|workload| {
                self.settle(|cx| outage::skipped(&workload.object, &removed, &outage, cx)).0.is_some()
            })
        })
    }
}
