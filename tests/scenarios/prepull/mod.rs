//! Prepull jobs of every kind and served version.

mod cron;
mod lookups;
mod names;
mod specs;
mod updates;

use holdfast_tests::Kind;
use holdfast_tests::kind::{KRUISE_JOBS, KUBEEDGE_JOBS};

fn every_job() -> impl Iterator<Item = Kind<'static>> {
    KUBEEDGE_JOBS.into_iter().chain(KRUISE_JOBS)
}

/// The field path of a job's node names.
fn names_path(kind: Kind) -> &'static str {
    match kind.name {
        "ImagePrePullJob" => "spec.imagePrePullTemplate.nodeNames",
        "NodeUpgradeJob" | "ConfigUpdateJob" => "spec.nodeNames",
        _ => "spec.selector.names",
    }
}

/// A job name of its own for each kind and version, since versions share their objects.
fn name_for(kind: Kind) -> String {
    format!("{}-{}", kind.plural(), kind.group_and_version().1)
}
