//! Holdfast's own labels and annotations: misspelt, misplaced, or with no effect. This rule only warns.

mod effect;
mod keyed;
mod known;

use self::keyed::{Keyed, Section};
use self::known::{KNOWN, Known, Map, Place};
use crate::engine::{Code, Context, Decision, Finding, Rule, Subject};
use crate::k8s::names::{self, PREFIX};
use crate::k8s::object::{Object, Pod};
use crate::text::{nearest, one_line};

pub(crate) const RULE: Rule =
    Rule { name: "keys", action: "CheckKeys", mode: |config| config.keys.mode, judge };

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    let Some(object) = Keyed::of(subject).filter(|object| is_judged(*object, cx)) else {
        return;
    };
    let mut findings = Vec::new();
    for section in object.sections() {
        for map in [Map::Labels, Map::Annotations] {
            for (key, value) in map.of(section.meta).filter(|(key, _)| names::looks_like_ours(key)) {
                let finding = match KNOWN.iter().find(|known| known.key == key) {
                    None => unknown(key, section.place),
                    Some(known) if known.map == map && known.places.contains(&section.place) => {
                        effect::check(known, value, section, object, cx)
                    }
                    Some(known) => misplaced(known, value, section, object),
                };
                let finding = finding.filter(|_| !is_inherited(subject, map, key, value, cx));
                findings.extend(
                    finding.map(|it| it.at(format!("{}.{map}[{}]", section.path, one_line(key, 320)))),
                );
            }
        }
    }
    out.report_each(findings, |finding| finding);
}

/// A Deployment's ReplicaSets and a CronJob's Jobs only repeat their owner, or what it once said.
fn is_judged(object: Keyed<'_>, cx: Context<'_>) -> bool {
    let is_copy = object.pod.is_none() && object.meta.controller_key().is_some();
    let has_finished =
        object.pod.is_some_and(Pod::is_finished) || object.job.is_some_and(|job| job.is_finished);
    let is_history = object.is_stored && (is_copy || has_finished);
    let is_holdfasts = cx.identity.namespace.as_deref() == Some(object.namespace());
    !is_history && !is_holdfasts && !object.meta.is_terminating()
}

/// Whether a pod has this key from its template, which is where it is reported.
fn is_inherited(subject: Subject<'_>, map: Map, key: &str, value: &str, cx: Context<'_>) -> bool {
    match subject {
        // The replicas may not read every kind of owner. What an update leaves as it was will do.
        Subject::Write { old: Some(Object::Pod(old)), .. } => {
            old.meta.controller.is_some() && map.has(&old.meta, key, value)
        }
        Subject::Existing(Object::Pod(pod)) => {
            let owner = pod.meta.controller_key().and_then(|owner| cx.facts.get::<Object>(&owner).ok()?);
            owner.and_then(Object::pod_template).is_some_and(|template| map.has(template, key, value))
        }
        _ => false,
    }
}

/// `None` for a key such as `holdfast.example.com/team`, which is someone else's.
fn unknown(key: &str, place: Place) -> Option<Finding> {
    let (prefix, name) = key.split_at(key.find('/')? + 1);
    let written_by_users = || KNOWN.iter().filter(|known| !known.is_output);
    let names = written_by_users().filter_map(|known| known.key.strip_prefix(PREFIX));
    let remedy = match nearest(name, names, (name.len() / 3).clamp(1, 3)) {
        Some(real) => format!("Did you mean {PREFIX}{real}?"),
        None => {
            nearest(prefix, [PREFIX], 4)?;
            let here = written_by_users().filter(|known| known.places.contains(&place));
            match here.map(|known| known.key).collect::<Vec<_>>().join(", ") {
                keys if keys.is_empty() => "It reads no key here".into(),
                keys => format!("The keys that it reads here: {keys}"),
            }
        }
    };
    Some(Finding::warning(Code::UnknownKey, "Holdfast has no such key").remedy(remedy))
}

/// `None` if the right place has it too: charts often give a workload and its template the same labels.
fn misplaced(known: &Known, value: &str, section: Section<'_>, object: Keyed<'_>) -> Option<Finding> {
    let Known { key, map, places, home, .. } = known;
    if object.sections().any(|other| places.contains(&other.place) && map.has(other.meta, key, value)) {
        return None;
    }
    let is_workload = object.place() == Place::Workload;
    let remedy = if places.contains(&section.place) {
        format!("Move it to {}.{map}", section.path)
    } else if is_workload && places.contains(&object.place_of_pods()) {
        format!("Move it to {}.{map}", object.pod_template_path())
    } else if is_workload && places.contains(&Place::Workload) && keyed::has_hooks(object.resource) {
        format!("Move it to the {}'s own metadata.{map}", object.kind())
    } else {
        format!("Put it in the {map} of {home}")
    };
    let message = format!("Holdfast reads this key only in the {map} of {home}");
    Some(Finding::warning(Code::MisplacedKey, message).remedy(remedy))
}
