//! What is wrong with a job whatever the cluster holds.

use std::collections::{HashMap, HashSet};

use super::image;
use crate::engine::{Code, Decision, Finding, Refusal};
use crate::k8s::object::{NodeJob, Resource, is_name, size};
use crate::k8s::selector::Selector;
use crate::text::Quoted;

pub(super) fn check(job: &NodeJob, old: Option<&NodeJob>, out: &mut Decision) {
    let checks: [fn(&NodeJob) -> Option<Finding>; 8] =
        [too_large, targets, selector, pod_selector, tolerance, some_image, upgrade_image, image_secret];
    for check in checks {
        out.findings.extend(check(job).filter(|found| old.and_then(check).as_ref() != Some(found)));
    }

    let repeated_before: HashMap<_, _> =
        old.into_iter().flat_map(repeats).map(|(_, name, nth)| (name, nth)).collect();
    let repeated =
        repeats(job).filter(|(_, name, nth)| repeated_before.get(name).is_none_or(|before| nth > before));
    out.report_each(repeated, |(index, name, _)| {
        let message = format!("node {} is named more than once", Quoted(name));
        invalid(Code::DuplicateNode, message).at(job.name_path(index)).remedy("Name each node once")
    });

    let known: HashSet<_> = old.iter().flat_map(|old| &old.images).collect();
    let added = job.images.iter().enumerate().filter(|(_, image)| !known.contains(image));
    let faulty = added.filter_map(|(index, text)| Some((index, text, image::check(text).err()?)));
    out.report_each(faulty, |(index, text, fault)| {
        let message = format!("{} is not an image reference: {fault}", image::Redacted(text));
        invalid(Code::InvalidImage, message).at(job.image_path(Some(index))).remedy(if job.appends_tag {
            "Write it as registry/name"
        } else {
            "Write it as registry/name:tag"
        })
    });

    let known: HashSet<_> = old.iter().flat_map(|old| &old.check_items).collect();
    let added = job.check_items.iter().enumerate().filter(|(_, item)| !known.contains(item));
    out.report_each(
        added.filter(|(_, item)| !matches!(item.as_str(), "cpu" | "mem" | "disk")),
        |(index, item)| {
            invalid(Code::UnknownCheckItem, format!("KubeEdge has no check {}", Quoted(item)))
                .at(job.path(&format!("checkItems[{index}]")))
                .remedy("Write cpu, mem or disk")
        },
    );
}

/// The share of nodes that may fail: `None` if it is malformed, and 0 if it is unset, as in KubeEdge.
pub(super) fn tolerated(job: &NodeJob) -> Option<f64> {
    let share = job.failure_tolerate.as_ref().map_or(Ok(0.0), |text| text.parse());
    share.ok().filter(|share| (0.0..=1.0).contains(share))
}

fn invalid(code: Code, message: impl Into<String>) -> Finding {
    Finding::refusal(code, Refusal::Invalid, message)
}

/// Each mention of a name after its first: the index, the name, and which mention it is.
fn repeats(job: &NodeJob) -> impl Iterator<Item = (usize, &str, usize)> {
    let mut sorted: Vec<_> = job.names().iter().map(AsRef::as_ref).zip(0..).collect();
    sorted.sort_unstable();
    let runs = sorted.chunk_by(|(a, _), (b, _): &(&str, usize)| a == b);
    let mut later: Vec<_> = runs
        .flat_map(|run| run.iter().zip(1..).skip(1))
        .map(|(&(name, index), nth)| (index, name, nth))
        .collect();
    later.sort_unstable();
    later.into_iter()
}

/// The webhook does not read such a job at all. This gives `check` the same verdict.
fn too_large(job: &NodeJob) -> Option<Finding> {
    (job.names().len() + job.images.len() > size::MOST_VALUES_IN_A_JOB_SPEC)
        .then(|| invalid(Code::MalformedObject, size::job_too_large()).at("spec"))
}

fn targets(job: &NodeJob) -> Option<Finding> {
    let ways = [!job.names().is_empty(), job.selector.is_some(), job.pod_selector.is_some()];
    let finding = match ways.into_iter().filter(|is_used| *is_used).count() {
        0 if job.resource.is_kubeedge() => {
            invalid(Code::NoTargets, "the job has neither node names nor a selector")
                .remedy("Set nodeNames or labelSelector")
        }
        0 if job.names.is_some() => {
            Finding::warning(Code::EmptyNodeNames, "Kruise drops an empty list, and then pulls on every node")
                .remedy("Name the nodes, or leave out the selector if you mean all of them")
        }
        0 | 1 => return None,
        _ => invalid(Code::ConflictingTargets, "the job picks its nodes in more than one way")
            .remedy("Keep either the names or one selector"),
    };
    Some(finding.at(if job.names.is_none() && job.selector.is_some() {
        job.selector_path()
    } else {
        job.names_path()
    }))
}

fn selector(job: &NodeJob) -> Option<Finding> {
    malformed(job.selector.as_ref()?, &job.selector_path())
}

fn pod_selector(job: &NodeJob) -> Option<Finding> {
    malformed(job.pod_selector.as_ref()?, &job.path("podSelector"))
}

fn malformed(selector: &Selector, path: &str) -> Option<Finding> {
    let error = selector.check().err()?;
    Some(invalid(Code::InvalidSelector, error.to_string()).at(format!("{path}.{}", error.path)))
}

fn tolerance(job: &NodeJob) -> Option<Finding> {
    let text = job.failure_tolerate.as_ref().filter(|_| tolerated(job).is_none())?;
    let finding =
        invalid(Code::InvalidFailureTolerate, format!("{} is not a number from 0 to 1", Quoted(text)));
    Some(finding.at(job.path("failureTolerate")).remedy("Write a share, such as \"0.1\""))
}

fn some_image(job: &NodeJob) -> Option<Finding> {
    let pulls = !matches!(job.resource, Resource::NodeUpgradeJob | Resource::ConfigUpdateJob);
    (pulls && job.images.is_empty()).then(|| {
        invalid(Code::NoImages, "the job has no image to pull").at(job.image_path(None)).remedy("Add one")
    })
}

fn upgrade_image(job: &NodeJob) -> Option<Finding> {
    let text = job.images.first().filter(|text| job.appends_tag && image::check(text).is_ok())?;
    let (name, ..) = image::split(text);
    (name != text).then(|| {
        let message =
            format!("{} has a tag or digest, and KubeEdge adds the version as its tag", Quoted(text));
        invalid(Code::InvalidImage, message)
            .at(job.image_path(None))
            .remedy(format!("Write {}", Quoted(name)))
    })
}

/// The text is not repeated, since people put the credentials themselves here.
fn image_secret(job: &NodeJob) -> Option<Finding> {
    let parts = job.image_secret.as_ref()?.split_once('/');
    (!parts.is_some_and(|(namespace, name)| is_name(namespace) && is_name(name))).then(|| {
        invalid(Code::InvalidImageSecret, "it is not the namespace and name of one Secret")
            .at(job.path("imageSecrets"))
            .remedy("Write it as namespace/name")
    })
}
