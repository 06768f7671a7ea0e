//! The stand-in's objects, with selectors and paging. An object's JSON is made only when it is sent.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{bail, ensure};
use holdfast_bench::objects::{self, NAMESPACE};
use serde_json::{Value, json};

use super::VERSION;

#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub(crate) nodes: usize,
    pub(crate) pods: usize,
    /// How many of the pods are hooked.
    pub(crate) hooked: usize,
}

impl Size {
    pub(crate) fn of_nodes(nodes: usize) -> Self {
        Self { nodes, pods: 0, hooked: 0 }
    }
}

/// Each kind is in order of name.
pub(super) struct Store(HashMap<&'static str, Vec<Entry>>);

struct Entry {
    name: String,
    node: String,
    labels: Arc<Value>,
    make: Box<dyn Fn() -> Value + Send + Sync>,
}

impl Entry {
    fn of(make: impl Fn() -> Value + Send + Sync + 'static) -> Self {
        let metadata = make()["metadata"].take();
        let name = metadata["name"].as_str().unwrap_or_default().into();
        Self { name, node: String::new(), labels: Arc::new(metadata["labels"].clone()), make: Box::new(make) }
    }

    fn object(&self) -> Value {
        let mut object = (self.make)();
        object["metadata"]["resourceVersion"] = VERSION.into();
        object
    }
}

impl Store {
    pub(super) fn new(size: Size) -> Self {
        let hooked_labels = Entry::of(|| objects::hooked_pod(0, 0)).labels;
        let plain_labels = Entry::of(|| plain_pod(0, 0)).labels;
        let pod = |number: usize| {
            let (node, is_hooked) = (number % size.nodes, number < size.hooked);
            let make = if is_hooked { objects::hooked_pod } else { plain_pod };
            Entry {
                name: objects::pod_name(number),
                node: objects::node_name(node),
                labels: Arc::clone(if is_hooked { &hooked_labels } else { &plain_labels }),
                make: Box::new(move || make(number, node)),
            }
        };
        Self(HashMap::from([
            ("nodes", (0..size.nodes).map(|number| Entry::of(move || objects::node(number))).collect()),
            ("namespaces", vec![Entry::of(objects::namespace)]),
            ("daemonsets", vec![Entry::of(objects::daemon_set)]),
            ("pods", (0..size.pods).map(pod).collect()),
        ]))
    }

    pub(super) fn get(&self, plural: &str, name: &str) -> Option<Value> {
        let entries = self.0.get(plural)?;
        Some(entries[entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok()?].object())
    }

    pub(super) fn select<'a>(
        &'a self,
        plural: &str,
        namespace: Option<&str>,
        labels: &'a str,
        fields: &'a str,
    ) -> anyhow::Result<Selection<'a>> {
        let entries = self.0.get(plural).filter(|_| namespace.is_none_or(|namespace| namespace == NAMESPACE));
        let (labels, fields) = (Term::all_in(labels)?, Term::all_in(fields)?);
        if let Some(term) = fields.iter().find(|term| !FIELDS.contains(&term.key)) {
            bail!("the field {} is not supported", term.key);
        }
        Ok(Selection { entries: entries.map_or(&[], Vec::as_slice), labels, fields })
    }
}

/// A pod of some other workload.
fn plain_pod(number: usize, node: usize) -> Value {
    let mut pod = objects::pod(number, node);
    pod["metadata"]["labels"] = json!({"app": "shop"});
    pod["metadata"]["ownerReferences"][0]["kind"] = "ReplicaSet".into();
    pod
}

const FIELDS: [&str; 3] = ["metadata.name", "spec.nodeName", "status.phase"];

pub(super) struct Selection<'a> {
    entries: &'a [Entry],
    labels: Vec<Term<'a>>,
    fields: Vec<Term<'a>>,
}

impl Selection<'_> {
    pub(super) fn page(&self, from: usize, limit: usize) -> Value {
        let mut selected =
            self.entries.iter().enumerate().skip(from).filter(|(_, entry)| self.includes(entry));
        let items: Value = selected.by_ref().take(limit).map(|(_, entry)| entry.object()).collect();
        let token = selected.next().map(|(index, _)| index.to_string()).unwrap_or_default();
        let mut page = json!({"metadata": {"resourceVersion": VERSION, "continue": token}});
        page["items"] = items;
        page
    }

    fn includes(&self, entry: &Entry) -> bool {
        let values = [entry.name.as_str(), &entry.node, "Running"];
        let field = |key| FIELDS.iter().position(|name| *name == key).map(|index| values[index]);
        self.labels.iter().all(|term| term.holds(entry.labels[term.key].as_str()))
            && self.fields.iter().all(|term| term.holds(field(term.key)))
    }
}

/// `key`, `!key`, `key=value` or `key!=value`.
struct Term<'a> {
    key: &'a str,
    value: Option<&'a str>,
    is_negated: bool,
}

impl<'a> Term<'a> {
    fn all_in(selector: &'a str) -> anyhow::Result<Vec<Self>> {
        ensure!(!selector.contains(['(', '<', '>']), "sets and comparisons are not supported");
        let term = |text: &'a str| {
            let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value)));
            let value = value.map(|value| value.trim_start_matches('='));
            Self { key: key.trim_matches('!'), value, is_negated: key.contains('!') }
        };
        Ok(selector.split_terminator(',').map(term).collect())
    }

    fn holds(&self, found: Option<&str>) -> bool {
        self.is_negated != found.is_some_and(|found| self.value.is_none_or(|value| value == found))
    }
}
