//! The admission/v1 protocol: a request's bytes in, an answer's bytes out.
//!
//! kube's own types lose the uid on a parse error, set no status code and encode a patch wrongly.

mod request;
mod response;
mod short_removal;

pub use self::request::{NotAReview, Operation, Review};
pub use self::response::Verdict;
use crate::config::Mode;
use crate::decide::{ALL, check_keys};
use crate::engine::{Code, Context, Decision, Finding, Refusal, Removal, Subject, Write, decide_by};
use crate::hooks;
use crate::k8s::object::{Object, Resource};
use crate::rules::{RULES, node_release};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Route {
    Validate,
    Mutate,
    /// Only the rule `keys`. A request can match its entry and another, and no rule should judge it twice.
    Keys,
    /// The dry run of `helm test`. It is always refused, which shows that the API server has reached Holdfast.
    Test,
}

impl Review {
    /// For a review that anyone may have sent: the verdict, with no write and no Event.
    pub fn decide_unproven(&self, route: Route, cx: Context<'_>) -> Decision {
        let mut decision = self.decide(route, Context { facts: cx.facts.with_failed_trials(), ..cx });
        let effects = std::mem::take(&mut decision.effects).into_iter();
        decision.trials = effects.filter(|effect| matches!(effect.write, Write::EditPod(_))).collect();
        decision.notices.clear();
        decision
    }

    /// Whether the chart sends such a request on the secret path. No other review has effects.
    pub fn needs_proof(&self, route: Route) -> bool {
        let can_have_effects = |subject| {
            matches!(subject, Subject::Removal(_) | Subject::Eviction { .. } | Subject::NodeUpdate { .. })
        };
        matches!(route, Route::Validate | Route::Mutate) && self.subject().is_some_and(can_have_effects)
    }

    /// For a review that the API server has sent: the verdict, with the edits and effects that it may have.
    pub fn decide(&self, route: Route, cx: Context<'_>) -> Decision {
        let is_mutable =
            |subject: &Subject<'_>| matches!(subject, Subject::NewPod(_) | Subject::Write { .. });
        let mut decision = match self.subject() {
            _ if route == Route::Test => return reached(),
            Some(subject) if route == Route::Keys => check_keys(subject, cx),
            // One update can reach both routes, and no rule should judge it twice.
            Some(subject @ Subject::NodeUpdate { .. }) => match route {
                Route::Mutate => decide_by(&[node_release::RULE, hooks::RULE], subject, cx),
                _ => decide_by(
                    &Vec::from_iter(RULES.iter().copied().filter(|it| it.name != node_release::RULE.name)),
                    subject,
                    cx,
                ),
            },
            Some(subject) if route == Route::Validate || is_mutable(&subject) => decide_by(ALL, subject, cx),
            Some(_) => Decision::default(),
            None => self.malformed(route, cx),
        };
        if route == Route::Mutate && !cx.excludes(&self.namespace) {
            decision.findings.extend(self.size_warning());
        }
        decision.is_for_controller = decision.refusal().is_some()
            && (self.caller.is_kubernetes_controller()
                || self.caller.is_any_of(&cx.config.protect.controllers));
        if route == Route::Validate {
            decision.edits.clear();
        }
        if route == Route::Validate && decision.refusal().is_none() && !self.is_dry_run {
            decision.effects.extend(self.short_removal(cx));
        }
        if self.is_dry_run {
            decision.effects.clear();
            decision.notices.clear();
        }
        decision
    }

    /// `None` for whatever no rule is about.
    pub fn subject(&self) -> Option<Subject<'_>> {
        let caller = &self.caller;
        match (self.operation, &self.eviction) {
            (Operation::Create, Some((pod, uid))) => {
                Some(Subject::Eviction { pod, uid: uid.as_deref(), caller })
            }
            (Operation::Delete, _) => Some(Subject::Removal(Removal {
                pod: self.old.as_ref()?.view()?,
                caller,
                is_eviction: false,
            })),
            (Operation::Create, _) => Subject::of_write(self.new.as_ref()?, None, caller),
            (Operation::Update, _) => Subject::of_write(self.new.as_ref()?, Some(self.old.as_ref()?), caller),
            (Operation::Other, _) => None,
        }
    }

    fn size_warning(&self) -> Option<Finding> {
        let cause = self.too_large.as_ref()?;
        let message = format!("Holdfast runs no hook for this {}: {cause}", self.resource?.endpoint().kind);
        Some(Finding { rule: "review", ..Finding::warning(Code::MalformedObject, message) })
    }

    /// A job that cannot be read is refused. Anything else is let through, so that it can be mended or removed.
    fn malformed(&self, route: Route, cx: Context<'_>) -> Decision {
        let mut decision = Decision::default();
        let judged = if self.operation == Operation::Delete { &self.old } else { &self.new };
        let Some((resource, Object::Malformed(object))) = self.resource.zip(judged.as_ref()) else {
            return decision;
        };
        let is_new_job = Resource::JOBS.contains(&resource)
            && route == Route::Validate
            && !matches!(self.old, Some(Object::Malformed(_)));
        let message = format!("Holdfast cannot read this {}: {}", resource.endpoint().kind, object.cause);
        let (finding, rule, mode) = match is_new_job {
            true => (
                Finding::refusal(Code::MalformedObject, Refusal::Invalid, message),
                "prepull",
                cx.config.prepull.mode,
            ),
            false => (Finding::warning(Code::MalformedObject, message), "review", Mode::Warn),
        };
        if mode != Mode::Disabled && !cx.excludes(&self.namespace) {
            decision.report(finding);
            decision.attribute(rule, mode);
        }
        decision
    }
}

fn reached() -> Decision {
    let mut decision = Decision::default();
    decision.report(Finding::refusal(
        Code::HoldfastReached,
        Refusal::Forbidden,
        "the API server reaches Holdfast",
    ));
    decision.attribute("review", Mode::Enforce);
    decision
}
