//! Jobs aimed at nodes. KubeEdge and Kruise accept a mistyped name, and then hang or skip it in silence.

mod image;
mod named;
mod near;
mod selected;
mod shape;

use crate::engine::{Context, Decision, Rule, Subject};
use crate::k8s::object::{NodeJob, Object, Resource};

pub const RULE: Rule =
    Rule { name: "prepull", action: "CheckNodes", mode: |config| config.prepull.mode, judge };

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    match subject {
        // Each check is given the old job, and passes over what the update leaves as it was.
        Subject::Job { new, old } if is_judged(new) => {
            let old = old.filter(|old| !old.makes_other_jobs);
            shape::check(new, old, out);
            named::check(new, old, cx, out);
            selected::check(new, old, cx, out);
        }
        Subject::Existing(Object::Job(job)) if is_judged(job) && !job.is_finished => {
            named::audit(job, cx, out)
        }
        _ => {}
    }
}

/// A list job's children copy its targets, which were judged when it was made.
fn is_judged(job: &NodeJob) -> bool {
    let owner = job.meta.controller_key().map(|owner| owner.resource);
    let is_child = job.resource == Resource::ImagePullJob && owner == Some(Resource::ImageListPullJob);
    !is_child && !job.makes_other_jobs && !job.meta.is_terminating()
}
