//! The node annotation `holdfast.dev/release-at`: it has to be readable, and it lasts for one drain.
//!
//! What it does to a removal is the same for every guard, so that is in `engine::removal`.

use crate::engine::{Code, Context, Decision, Finding, Refusal, Rule, Severity, Subject};
use crate::k8s::names::RELEASE_AT;
use crate::k8s::object::{Name, Node, Object};
use crate::k8s::patch::remove;

pub(crate) const RULE: Rule =
    Rule { name: "nodeRelease", action: "ReleaseNode", mode: |config| config.node_release.mode, judge };

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    match subject {
        Subject::NodeUpdate { new, old, .. } if new.meta.annotation(RELEASE_AT).is_some() => {
            update(new, old, cx, out)
        }
        Subject::Existing(Object::Node(node)) => out.findings.extend(unreadable(node)),
        _ => {}
    }
}

fn update(new: &Node, old: &Node, cx: Context<'_>, out: &mut Decision) {
    if old.is_out_of_service() && !new.is_out_of_service() {
        out.edits.push(remove(["metadata", "annotations", RELEASE_AT]));
    } else if new.meta.annotation(RELEASE_AT) != old.meta.annotation(RELEASE_AT) {
        let severity = Severity::Refusal(Refusal::Invalid);
        out.findings.extend(unreadable(new).map(|finding| Finding { severity, ..finding }));
    } else if !old.is_out_of_service() && cx.has_released(new) {
        // An uncordon that Holdfast missed leaves it behind.
        let node = Name(&new.meta.name);
        let message = format!("node {node} has {RELEASE_AT}, so no pod on it is protected or held");
        let remedy = format!("If that is not meant: kubectl annotate node {node} {RELEASE_AT}-");
        out.report(Finding::warning(Code::NodeReleased, message).remedy(remedy));
    }
}

fn unreadable(node: &Node) -> Option<Finding> {
    let error = node.release_at()?.err()?;
    let finding = Finding::warning(Code::InvalidReleaseAt, format!("{error}, or write now"));
    Some(finding.at(format!("metadata.annotations[{RELEASE_AT}]")))
}
