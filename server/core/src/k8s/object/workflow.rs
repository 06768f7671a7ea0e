//! Argo's Workflows and task sets. Their CRDs check nothing, so these may well be malformed.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Meta;
use crate::k8s::names::argo;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Workflow {
    #[serde(rename = "metadata")]
    pub(crate) meta: Meta,
    spec: WorkflowSpec,
    status: Progress,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct WorkflowSpec {
    shutdown: CompactString,
}

impl Workflow {
    pub(crate) fn is_finished(&self) -> bool {
        self.status.is_done() || is_labelled_completed(&self.meta)
    }

    /// `Stop` and the deadline still run exit handlers. Only `Terminate` gives up on them.
    pub(crate) fn is_terminated(&self) -> bool {
        self.spec.shutdown == "Terminate"
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "TaskSetWire")]
pub struct TaskSet {
    pub(crate) meta: Meta,
    unfinished_tasks: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TaskSetWire {
    metadata: Meta,
    spec: TaskSetSpec,
    status: TaskSetStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct TaskSetSpec {
    tasks: BTreeMap<String, IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct TaskSetStatus {
    nodes: BTreeMap<String, Progress>,
}

impl From<TaskSetWire> for TaskSet {
    fn from(TaskSetWire { metadata, spec, status }: TaskSetWire) -> Self {
        let is_done = |id: &String| status.nodes.get(id).is_some_and(Progress::is_done);
        Self { meta: metadata, unfinished_tasks: spec.tasks.keys().filter(|id| !is_done(id)).count() }
    }
}

impl TaskSet {
    pub(crate) fn unfinished_tasks(&self) -> usize {
        if is_labelled_completed(&self.meta) { 0 } else { self.unfinished_tasks }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Progress {
    phase: CompactString,
}

impl Progress {
    fn is_done(&self) -> bool {
        matches!(&*self.phase, "Succeeded" | "Failed" | "Error" | "Skipped" | "Omitted")
    }
}

fn is_labelled_completed(meta: &Meta) -> bool {
    meta.label(argo::COMPLETED) == Some("true")
}
