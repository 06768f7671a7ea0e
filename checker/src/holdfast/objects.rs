//! A store as the core sees it: parsed from JSON, and sorted into its watches.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdfast_core::admission::{Review, Route};
use holdfast_core::facts::{Answer, Answers, Cache, Query, WatchKind, consult};
use holdfast_core::k8s::names::PRE_DELETE;
use holdfast_core::k8s::object::{self, Key, Object, Resource};
use serde_json::Value;

use super::config::in_context;
use crate::case::{Case, PEER};
use crate::kubernetes::manifests;
use crate::kubernetes::store::{Owner, Pod, Store};
use crate::memo::{Shared, memo};

/// One object, and the watches that have it.
pub(super) struct Entry {
    pub(super) key: Key,
    pub(super) watches: Vec<WatchKind>,
    pub(super) object: Arc<Object>,
}

impl Entry {
    pub(super) fn of(manifest: &Value) -> Self {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| manifest[field].as_str().unwrap_or_default());
        let resource = Resource::of_api_version(api_version, kind).expect("a known kind");
        let object = Object::from_json(resource, &manifest.to_string());
        let watches = WatchKind::of(resource).filter(|watch| watch.query().matches(&object)).collect();
        Self { key: object.meta().key(resource), watches, object: Arc::new(object) }
    }

    fn of_pod(case: &Case, pod: &Pod) -> Arc<Self> {
        memo(("pod", pod), || Self::of(&manifests::pod(case, pod)))
    }

    pub(super) fn matches(&self, query: &Query) -> bool {
        self.key.resource == query.resource && query.matches(&self.object)
    }
}

/// Runs `read` on what the core makes of `pod`.
pub(crate) fn with_view<T>(case: &Case, pod: &Pod, read: impl FnOnce(&object::Pod) -> T) -> T {
    read(Entry::of_pod(case, pod).object.view().expect("a pod"))
}

pub(super) struct Objects {
    pub(super) entries: Vec<Arc<Entry>>,
}

impl Objects {
    pub(super) fn of(case: &Case, store: &Shared<Store>) -> Arc<Self> {
        memo(store, || {
            let mut entries = vec![memo("namespace", || Entry::of(&manifests::namespace()))];
            entries.extend(store.pods.iter().map(|pod| Entry::of_pod(case, pod)));
            entries.extend(nodes(store));
            entries.extend(replica_sets(case, store));
            entries.extend(workload(case, store));
            if case.has_peer {
                let count = store.at(PEER).count();
                entries.push(memo(("peer", count), || Entry::of(&injected(case, manifests::peer(count)))));
            }
            if case.has_budget {
                let budget = store.budget(case);
                entries.push(memo(("budget", budget), || Entry::of(&manifests::budget(budget))));
            }
            Self { entries }
        })
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Arc<Entry>> {
        self.entries.iter().find(|entry| entry.key == *key)
    }

    pub(super) fn cache(&self) -> Cache {
        let mut cache = Cache::default();
        for entry in &self.entries {
            for watch in &entry.watches {
                cache[*watch].apply(entry.key.clone(), Arc::clone(&entry.object));
            }
        }
        cache
    }
}

pub(super) fn list<'a>(entries: impl IntoIterator<Item = &'a Arc<Entry>>, query: &Query) -> Answer {
    let listed = entries.into_iter().filter(|entry| entry.matches(query));
    Answer::Objects(listed.map(|entry| Arc::clone(&entry.object)).collect())
}

/// With the pods on them that have no hook.
fn nodes(store: &Store) -> Vec<Arc<Entry>> {
    let mut entries = Vec::new();
    for (number, node) in (0..).zip(&store.nodes) {
        entries.push(memo(("node", number, node), || Entry::of(&manifests::node(number, *node))));
        if let Some(created) = node.marker {
            entries
                .push(memo(("marker", number, created), || Entry::of(&manifests::marker(number, created))));
        }
        if let Some(neighbour) = node.neighbour {
            entries.push(memo(("neighbour", neighbour), || Entry::of(&manifests::neighbour(neighbour))));
        }
    }
    entries
}

fn replica_sets(case: &Case, store: &Store) -> Vec<Arc<Entry>> {
    let owner = store.workload.uid.map_or(Owner::Nobody, Owner::Workload);
    let entry = |(version, set): (u8, Option<_>)| {
        let (set, count) = (set?, store.in_replica_set(version).count());
        let manifest = || manifests::replica_set(case, version, set, owner, count);
        Some(memo(("replica set", version, set, owner, count), || Entry::of(&manifest())))
    };
    (0..).zip(store.replica_sets).filter_map(entry).collect()
}

/// With its ControllerRevision.
fn workload(case: &Case, store: &Store) -> Vec<Arc<Entry>> {
    let workload = &store.workload;
    let Some(uid) = workload.uid.filter(|_| !case.kind.is_pods()) else { return Vec::new() };
    let counted = if case.kind.is_daemon_set() {
        store.own_pods().map(|pod| pod.id.place).collect::<BTreeSet<_>>().len()
    } else {
        store.own_pods().filter(|pod| !pod.has_left_replica_set(case)).count()
    };
    let (template, nodes) =
        (workload.observed_template, store.nodes.iter().filter(|node| node.matches).count());
    vec![
        memo(("revision", uid, template), || Entry::of(&manifests::revision(case, uid, template))),
        memo(("workload", workload, counted, nodes), || {
            let manifest = manifests::workload(case, workload, counted, nodes);
            Entry::of(&if workload.is_injected { injected(case, manifest) } else { manifest })
        }),
    ]
}

pub(super) fn parse_review(review: &Value) -> Review {
    Review::parse(review.to_string().as_bytes()).expect("a review")
}

/// A workload with what the webhook added to it when it had opted in.
fn injected(case: &Case, mut workload: Value) -> Value {
    let mut opted_in = workload.clone();
    opted_in["metadata"]["labels"][PRE_DELETE] = "default".into();
    let review = parse_review(&manifests::review("operator", &opted_in, &Value::Null));
    let (decision, _) = consult(&Cache::default(), &Answers::new(), |facts| {
        in_context(case, facts, 0, |cx| review.decide(Route::Mutate, cx))
    });
    assert!(!decision.edits.is_empty(), "the case's hook is not accepted: {:?}", decision.findings);
    json_patch::patch(&mut workload, &decision.edits).expect("a patch that applies");
    workload
}
