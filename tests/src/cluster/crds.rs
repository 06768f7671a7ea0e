//! The custom resources that Holdfast knows: small stand-ins, or the upstream definitions.

use std::{env, fs};

use serde_json::{Value, json};

use crate::kind::{
    ADVANCED_CRON_JOB, CRD, KRUISE_DAEMON_SETS, KRUISE_JOBS, KUBEEDGE_JOBS, WORKFLOW, WORKFLOW_TASK_SET,
};
use crate::{Kind, Object};

pub(super) fn definitions() -> Vec<Object> {
    let mut all = match env::var("HOLDFAST_TEST_CRDS") {
        Ok(folder) if !folder.is_empty() => upstream(&folder),
        _ => stand_ins(),
    };
    // The one kind that a folder may leave out.
    let cron = stand_in(&[ADVANCED_CRON_JOB]);
    if all.iter().all(|crd| crd.name() != cron.name()) {
        all.push(cron);
    }
    all
}

/// A relative folder starts at the checkout's root.
fn upstream(folder: &str) -> Vec<Object> {
    let entries = fs::read_dir(crate::tools::project().join(folder))
        .unwrap_or_else(|error| panic!("HOLDFAST_TEST_CRDS is {folder:?}: {error}"));
    let files = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|end| end == "yaml"));
    let found: Vec<_> = files
        .flat_map(|path| {
            let text = fs::read_to_string(&path).expect("a readable CRD");
            serde_saphyr::from_multiple(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
        })
        .map(Object)
        .collect();
    for wanted in stand_ins() {
        assert!(found.iter().any(|crd| crd.name() == wanted.name()), "{folder} lacks {wanted}");
    }
    found
}

fn stand_ins() -> Vec<Object> {
    let mut served =
        [&KUBEEDGE_JOBS[..], &KRUISE_JOBS, &KRUISE_DAEMON_SETS, &[WORKFLOW, WORKFLOW_TASK_SET]].concat();
    served.sort_by_key(|kind| (kind.name, kind.api_version));
    served.chunk_by(|one, other| one.name == other.name).map(stand_in).collect()
}

/// Accepts any fields. As upstream, the newest version is stored.
fn stand_in(versions: &[Kind]) -> Object {
    let newest = versions[versions.len() - 1];
    let version = |kind: &Kind| {
        json!({
            "name": kind.group_and_version().1, "served": true, "storage": *kind == newest,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            // Argo writes a Workflow's status with the rest of it.
            "subresources": if *kind == WORKFLOW { json!({}) } else { json!({"status": {}}) },
        })
    };
    let (group, _) = newest.group_and_version();
    Object::new(CRD, &format!("{}.{group}", newest.plural())).with(json!({"spec": {
        "group": group,
        "names": {"kind": newest.name, "plural": newest.plural()},
        "scope": if newest.is_namespaced() { "Namespaced" } else { "Cluster" },
        "versions": versions.iter().map(version).collect::<Value>(),
    }}))
}
