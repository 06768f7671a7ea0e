//! The way of a removal through the API server: the chart's webhook entries, the webhook, and the budget.

use std::sync::Arc;

use holdfast_core::engine::{Decision, Effect, Write};
use holdfast_core::k8s::names::HOOKED;

use super::writes::Outcome;
use super::{Caller, Lag, World};
use crate::case::{Case, Fault, Verb};
use crate::holdfast::{FailedWrite, FailedWrites, Proof, Replica};
use crate::kubernetes::store::{FAILURE_POLICY, Pod, PodId};
use crate::kubernetes::{controllers, manifests};
use crate::promises::{Happening, PodEvent, Remover};

/// The user of every caller but the controllers.
pub(super) const OPERATOR: &str = "operator";

/// The webhook's answer to one review.
pub(super) struct Answer {
    pub(super) is_admitted: bool,
    /// The removal that Holdfast makes just before it answers, so that the pod has its author's grace period.
    short_removal: Option<Effect>,
}

impl Answer {
    const fn plain(is_admitted: bool) -> Self {
        Self { is_admitted, short_removal: None }
    }
}

impl World {
    /// One try by `caller`. `None` if its pod is gone.
    pub(super) fn ask(&mut self, case: &Case, caller: Caller, lag: Lag) -> Option<()> {
        match caller {
            Caller::OfPod(id, verb) => {
                self.store.pod(id)?;
                self.observe(case, Happening::To(id, PodEvent::CallerAsks(verb)));
                self.try_removal(case, id, Remover::Caller(verb), lag)?;
            }
            Caller::Drainer(node) => {
                let review = |replica: Replica<'_>, proof| replica.review_marker_eviction(node, proof);
                let is_admitted = self.store.node(node).marker.is_none()
                    || self.has(Fault::Outage)
                    || self.review(case, lag, self.proof(), review).is_admitted;
                if is_admitted {
                    self.end_drain(case, node);
                    self.change(|store| store.node_mut(node).marker = None);
                    self.callers.retain(|(other, _)| *other != caller);
                }
            }
        }
        Some(())
    }

    /// One request by a caller or a controller, and whether it removes the pod. `None` if that is gone already.
    pub(super) fn try_removal(&mut self, case: &Case, id: PodId, remover: Remover, lag: Lag) -> Option<bool> {
        let pod = self.store.pod(id)?.clone();
        let (verb, user) = match remover {
            Remover::Caller(verb) => (verb, OPERATOR),
            _ => (Verb::Delete, controllers::user(case.kind)),
        };
        let Answer { is_admitted, short_removal } = self.call_webhooks(case, &pod, verb, user, lag);
        let goes = is_admitted && (verb == Verb::Delete || self.store.budget_admits(case, &pod));
        let mut grace_period = pod.grace_period;
        if let Some(effect @ Effect { write: Write::ShortRemoval(removal), .. }) = &short_removal {
            if !is_admitted || removal.is_eviction != (verb == Verb::Evict) {
                // It is not the caller's removal, so Holdfast has to justify it.
                self.apply(case, effect, None);
            } else if !case.policy_refuses_holdfast
                && effect.target.resource_version == manifests::resource_version(&pod)
            {
                grace_period = removal.grace_period_seconds;
            }
        }
        if goes && self.store.pod(id).is_some() {
            self.remove(case, id, remover, grace_period);
        }
        Some(self.store.pod(id).is_none())
    }

    fn call_webhooks(&mut self, case: &Case, pod: &Pod, verb: Verb, user: &str, lag: Lag) -> Answer {
        let is_overridden_with_pre_stop = pod.labels.contains_key(HOOKED) && pod.has_pre_stop();
        if verb == Verb::Delete && !pod.is_hooked() && !pod.is_protected() && !is_overridden_with_pre_stop {
            return Answer::plain(true);
        }
        let fails_closed = self.fails_closed(case, pod, verb, user);
        if self.has(Fault::Outage) {
            if fails_closed {
                self.observe(case, Happening::To(pod.id, PodEvent::FailsClosed(verb)));
            }
            return Answer::plain(!fails_closed);
        }
        // An entry that fails closed cannot keep the secret. So it gives only a verdict, and its twin has the effects.
        let review = |replica: Replica<'_>, proof| replica.review_removal(pod, verb, user, proof);
        let is_admitted_unproven = !fails_closed || self.review(case, lag, Proof::Absent, review).is_admitted;
        let answer = self.review(case, lag, self.proof(), review);
        Answer { is_admitted: answer.is_admitted && is_admitted_unproven, ..answer }
    }

    /// Whether the chart's default entries make the request fail while no replica answers.
    fn fails_closed(&self, case: &Case, pod: &Pod, verb: Verb, user: &str) -> bool {
        match verb {
            Verb::Delete => {
                let fails_open = pod.labels.get(FAILURE_POLICY).is_some_and(|policy| policy == "Ignore");
                (pod.is_hooked() && !fails_open && (user == OPERATOR || !case.kind.is_pods()))
                    || (pod.is_protected() && user == OPERATOR)
            }
            Verb::Evict if self.has(Fault::Outage) => self.is_namespace_guarded,
            Verb::Evict => self.replica(case, Lag::Current).guards_namespace(),
        }
    }

    /// Of the API server's own reviews.
    pub(super) fn proof(&self) -> Proof {
        if self.has(Fault::NoProof) { Proof::Absent } else { Proof::Present }
    }

    /// Sends one review. The webhook answers once it has made or tried the writes that it decided on.
    pub(super) fn review(
        &mut self,
        case: &Case,
        lag: Lag,
        proof: Proof,
        review: impl Fn(Replica<'_>, Proof) -> Arc<Decision>,
    ) -> Answer {
        let mut decision = review(self.replica(case, lag), proof);
        if proof == Proof::Absent && !(decision.effects.is_empty() && decision.notices.is_empty()) {
            self.observe(case, Happening::UnprovenReviewActs);
        }
        let is_short_removal = |effect: &&Effect| matches!(effect.write, Write::ShortRemoval(_));
        let writes = decision.effects.iter().filter(|effect| !is_short_removal(effect));
        let mut refused = Vec::from_iter(decision.trials.iter().filter(|_| self.has(Fault::RefusedWrites)));
        refused.extend(writes.filter(|effect| self.apply(case, effect, None) == Outcome::Refused));
        let refused = refused.into_iter().filter_map(|effect| PodId::of_uid(&effect.target.uid));
        let failed_writes: FailedWrites = refused.map(|pod| (pod, FailedWrite::Refused)).collect();
        if !failed_writes.is_empty() {
            decision = review(Replica { failed_writes: &failed_writes, ..self.replica(case, lag) }, proof);
        }
        self.record_notices(case, &decision.notices);
        Answer {
            is_admitted: decision.refusal().is_none(),
            short_removal: decision.effects.iter().find(is_short_removal).cloned(),
        }
    }
}
