//! Pods that are permanently stuck. A pod is deleted only if that fixes it.

use super::{protect, workflows};
use crate::config::Mode;
use crate::engine::{Code, Context, Decision, Effect, Finding, Rule, Subject, Write, label_command};
use crate::facts::{Query, Unknown};
use crate::k8s::names::{PROTECT, argo};
use crate::k8s::object::{Claim, ClaimVolume, Key, Name, Object, Pod, PodPhase, Resource, StatefulSet};
use crate::k8s::selector::Selector;

pub const RULE: Rule =
    Rule { name: "orphans", action: "MendOrphan", mode: |config| config.orphans.mode, judge };

/// The lists that hold every pod that could be an orphan.
pub fn suspects() -> [Query; 2] {
    let agents = Selector::new([(argo::COMPONENT, "agent")].into_iter().collect(), Vec::new());
    [Query::all(Resource::Pod).pending(), Query::all(Resource::Pod).matching(&agents)]
}

struct Stuck {
    why: String,
    /// Why deleting the pod would not help, if it would not.
    why_deleting_fails: Option<&'static str>,
}

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    let Subject::Existing(Object::Pod(listed)) = subject else {
        return;
    };
    if let Err(unknown) = examine(listed, cx, out) {
        out.report(Finding::could_not_check(format_args!("whether pod {} is stuck", listed.key()), &unknown));
    }
}

fn examine(listed: &Pod, cx: Context<'_>, out: &mut Decision) -> Result<(), Unknown> {
    let key = listed.key();
    let Some(Stuck { why, why_deleting_fails }) = diagnose(listed, cx)? else {
        return Ok(());
    };
    if let Some(reason) = why_deleting_fails {
        let message = format!("pod {key} is stuck: {why}. Deleting the pod would not fix that, as {reason}");
        out.report(Finding::warning(Code::PodStuck, message).remedy("Create or replace the claim"));
        return Ok(());
    }
    // The list may be old by now. The deletion is conditional on the version that is read here.
    let Some(pod) = cx.facts.live().get::<Pod>(&key)?.filter(|pod| pod.meta.uid == listed.meta.uid) else {
        return Ok(());
    };
    if diagnose(pod, cx)?.is_none_or(|stuck| stuck.why_deleting_fails.is_some()) {
        return Ok(());
    }
    let finding = Finding::warning(Code::OrphanedPod, format!("pod {key} is permanently stuck: {why}"));
    if protect::is_protected(pod, cx)? {
        out.report(
            finding.remedy(format!(
                "It is protected; first: {}",
                label_command(pod, format_args!("{PROTECT}-"))
            )),
        );
    } else {
        let command = format!("kubectl delete pod {} -n {}", Name(&key.name), Name(&key.namespace));
        let preview = match cx.config.orphans.mode {
            Mode::Enforce => "",
            _ => ". In mode enforce it would be deleted",
        };
        let finding = Finding { message: finding.message + preview, ..finding };
        out.report(finding.remedy(format!("Deleting it fixes that: {command}")));
        let event = Finding::progress(Code::OrphanDeleted, format!("deleted pod {key}: {why}"));
        out.effects.push(Effect::new(pod.target(), Write::Delete).with_event(event));
    }
    Ok(())
}

fn diagnose(pod: &Pod, cx: Context<'_>) -> Result<Option<Stuck>, Unknown> {
    let is_old =
        pod.meta.creation_timestamp.is_some_and(|created| created + cx.config.orphans.min_age <= cx.now);
    if !is_old || !pod.is_active() || pod.is_mirror() {
        Ok(None)
    } else if workflows::is_agent(pod) {
        // Labels are enough to hold a pod, but not to delete one: anything may carry a copy of them.
        let own =
            workflows::workflow_of(pod, cx)?.filter(|workflow| pod.meta.is_controlled_by(&workflow.meta));
        let finished = own.filter(|workflow| workflow.is_finished());
        Ok(finished.map(|workflow| Stuck {
            why: format!("it is the agent of workflow {}, which has finished", Name(&workflow.meta.name)),
            why_deleting_fails: None,
        }))
    } else if pod.phase == PodPhase::Pending && !pod.has_run {
        stuck_on_claims(pod, cx)
    } else {
        Ok(None)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Gone,
    /// A scheduled pod keeps its claim from going, and the kubelet will not start it with a claim that is.
    Terminating,
    Lost,
}

fn stuck_on_claims(pod: &Pod, cx: Context<'_>) -> Result<Option<Stuck>, Unknown> {
    let key =
        |volume: &ClaimVolume| Key::new(Resource::PersistentVolumeClaim, &pod.meta.namespace, &volume.claim);
    // Collected first, so that all the claims are asked for at once.
    let claims: Vec<_> =
        pod.claims.iter().map(|volume| (volume, cx.facts.get::<Claim>(&key(volume)))).collect();
    let mut faults = Vec::new();
    for (volume, claim) in claims {
        match claim? {
            None => faults.push((volume, Fault::Gone)),
            Some(claim) if claim.meta.is_terminating() && pod.node.is_some() => {
                faults.push((volume, Fault::Terminating))
            }
            Some(claim) if claim.has_lost_its_volume() => faults.push((volume, Fault::Lost)),
            Some(_) => {}
        }
    }
    if faults.is_empty() {
        return Ok(None);
    }
    let describe = |(volume, fault): &(&ClaimVolume, Fault)| {
        let state = match fault {
            Fault::Gone => "is gone",
            Fault::Terminating => "is terminating",
            Fault::Lost => "has lost its volume",
        };
        format!("its claim {} {state}", Name(&volume.claim))
    };
    let why = faults.iter().map(describe).collect::<Vec<_>>().join(", and ");
    Ok(Some(Stuck { why, why_deleting_fails: why_not_recreated(pod, &faults, cx)? }))
}

/// Why the StatefulSet controller would not recreate the pod and its claims.
fn why_not_recreated(
    pod: &Pod,
    faults: &[(&ClaimVolume, Fault)],
    cx: Context<'_>,
) -> Result<Option<&'static str>, Unknown> {
    let owner = pod.meta.controller_key().filter(|owner| owner.resource == Resource::StatefulSet);
    let set = owner.map_or(Ok(None), |owner| cx.facts.get::<StatefulSet>(&owner))?;
    let Some(set) = set.filter(|set| pod.meta.is_controlled_by(&set.meta) && !set.meta.is_terminating())
    else {
        return Ok(Some("no StatefulSet would make the claim anew"));
    };
    let has = |wanted| faults.iter().any(|(_, fault)| *fault == wanted);
    Ok(match set.position(pod) {
        _ if has(Fault::Lost) => Some("the claim would stay"),
        _ if !faults.iter().all(|(volume, _)| set.makes_claim(pod, volume)) => {
            Some("the claim is not from the StatefulSet's templates")
        }
        _ if has(Fault::Gone) && pod.node.is_some() => Some("its volume may still be in use on the node"),
        None => Some("the StatefulSet has no place for it"),
        Some(position) if set.is_ordered() && ready_before(set, position, cx)? < position => {
            Some("the StatefulSet waits for an earlier pod")
        }
        Some(_) => None,
    })
}

fn ready_before(set: &StatefulSet, position: u64, cx: Context<'_>) -> Result<u64, Unknown> {
    let query = Query::all(Resource::Pod).in_namespace(&set.meta.namespace).matching(set.selector());
    let is_earlier = |pod: &Pod| {
        pod.meta.is_controlled_by(&set.meta) && set.position(pod).is_some_and(|own| own < position)
    };
    let pods = cx.facts.list::<Pod>(query)?;
    Ok(pods.into_iter().filter(|pod| is_earlier(pod) && pod.is_active() && pod.is_ready).count() as u64)
}
