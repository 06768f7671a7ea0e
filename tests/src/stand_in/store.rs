//! The stand-in's objects, with selectors and paging. An object's JSON is made only when it is sent.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::VERSION;
use crate::Object;

/// One object: what it is selected by, and how to make the rest.
pub struct Entry {
    plural: String,
    namespace: String,
    name: String,
    node: String,
    labels: Arc<Value>,
    make: Box<dyn Fn() -> Value + Send + Sync>,
    sent: AtomicUsize,
}

impl Entry {
    pub fn new(plural: &str, make: impl Fn() -> Value + Send + Sync + 'static) -> Self {
        let object = make();
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        Self {
            plural: plural.into(),
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name"),
            node: text("/spec/nodeName"),
            labels: Arc::new(object["metadata"]["labels"].clone()),
            make: Box::new(make),
            sent: AtomicUsize::new(0),
        }
    }

    /// Another with this one's kind, namespace and labels, which need not be made to be selected.
    pub fn sibling(
        &self,
        name: String,
        node: String,
        make: impl Fn() -> Value + Send + Sync + 'static,
    ) -> Self {
        let (plural, namespace, labels) =
            (self.plural.clone(), self.namespace.clone(), Arc::clone(&self.labels));
        Self { plural, namespace, name, node, labels, make: Box::new(make), sent: AtomicUsize::new(0) }
    }

    /// So many of `object`, called `NAME-0` and so on.
    pub fn copies(object: &Object, count: usize) -> impl Iterator<Item = Self> + use<> {
        let (original, object) = (object.0.clone(), Arc::new(object.clone()));
        let first = Self::new(&object.kind().plural(), move || original.clone());
        (0..count).map(move |number| {
            let (name, object) = (format!("{}-{number}", first.name), Arc::clone(&object));
            let make = |name: String| {
                move || Object::clone(&object).with(json!({"metadata": {"name": name, "uid": name}})).0
            };
            first.sibling(name.clone(), first.node.clone(), make(name))
        })
    }

    fn object(&self) -> Value {
        self.sent.fetch_add(1, Ordering::Relaxed);
        let mut object = (self.make)();
        object["metadata"]["resourceVersion"] = VERSION.into();
        object
    }
}

/// Each kind is in order of name.
pub(super) struct Store(HashMap<String, Vec<Entry>>);

impl Store {
    pub(super) fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        let mut kinds = HashMap::<_, Vec<_>>::new();
        for entry in entries {
            kinds.entry(entry.plural.clone()).or_default().push(entry);
        }
        kinds.values_mut().for_each(|entries| entries.sort_by(|a, b| a.name.cmp(&b.name)));
        Self(kinds)
    }

    pub(super) fn has(&self, plural: &str) -> bool {
        self.0.contains_key(plural)
    }

    pub(super) fn sent(&self, prefix: &str) -> usize {
        let named = self.0.values().flatten().filter(|entry| entry.name.starts_with(prefix));
        named.map(|entry| entry.sent.load(Ordering::Relaxed)).sum()
    }

    pub(super) fn get(&self, plural: &str, name: &str) -> Option<Value> {
        let entries = self.0.get(plural)?;
        Some(entries[entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok()?].object())
    }

    pub(super) fn select<'a>(
        &'a self,
        plural: &str,
        namespace: Option<&'a str>,
        labels: &'a str,
        fields: &'a str,
    ) -> anyhow::Result<Selection<'a>> {
        let entries = self.0.get(plural);
        let (labels, fields) = (Term::all_in(labels)?, Term::all_in(fields)?);
        if let Some(term) = fields.iter().find(|term| !FIELDS.contains(&term.key)) {
            bail!("the field {} is not supported", term.key);
        }
        Ok(Selection { entries: entries.map_or(&[], Vec::as_slice), namespace, labels, fields })
    }
}

const FIELDS: [&str; 3] = ["metadata.name", "spec.nodeName", "status.phase"];

pub(super) struct Selection<'a> {
    entries: &'a [Entry],
    namespace: Option<&'a str>,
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
        self.namespace.is_none_or(|namespace| namespace == entry.namespace)
            && self.labels.iter().all(|term| term.holds(entry.labels[term.key].as_str()))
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
