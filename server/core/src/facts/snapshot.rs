//! A cluster that is only a set of manifests.

use std::sync::{Arc, OnceLock};

use super::pod_labels::PodLabels;
use super::{Answer, Answers, Cache, Facts, Index, Need, Query, WatchKind, consult, read_manifest};
use crate::input;
use crate::k8s::names::kubernetes;
use crate::k8s::object::{Key, Meta, Namespace, Object, Resource};

/// Fills the same cache as the watches do, and stands in for the API server behind it.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    cache: Cache,
    objects: Index,
    /// Made when it is first needed.
    pod_labels: OnceLock<PodLabels>,
}

/// Up to this many objects, going through them is quicker than making an index.
const MOST_SCANNED: usize = 100;

struct Dumped(Option<(Resource, Object)>);

impl TryFrom<input::Document> for Dumped {
    type Error = input::Error;

    fn try_from(document: input::Document) -> Result<Self, input::Error> {
        read_manifest(&document, "default").map(Self)
    }
}

impl Snapshot {
    /// Adds the objects of one file. Kinds that no rule reads are passed over.
    pub fn add_file(&mut self, file: &[u8]) -> Result<(), input::Error> {
        for document in input::documents(file)? {
            if let Some((resource, object)) = read_manifest(&document, "default")? {
                self.insert(resource, object);
            }
        }
        Ok(())
    }

    /// Adds the objects of a file that kubectl has dumped, in little more memory than their views take. For any
    /// other file it adds nothing and returns false.
    pub fn add_dump(&mut self, file: &[u8]) -> bool {
        let Some(objects) = input::dump::read::<Dumped>(file) else {
            return false;
        };
        objects
            .into_iter()
            .filter_map(|Dumped(object)| object)
            .for_each(|(resource, object)| self.insert(resource, object));
        true
    }

    /// Adds an object, or replaces the one of its name.
    pub fn insert(&mut self, resource: Resource, mut object: Object) {
        if resource == Resource::Namespace {
            let meta = object.meta_mut();
            meta.labels = meta.labels.with(kubernetes::NAMESPACE_NAME, Some(&meta.name));
        }
        let (key, object) = (object.meta().key(resource), Arc::new(object));
        for watch in WatchKind::of(resource) {
            if watch.query().matches(&object) {
                self.cache[watch].apply(key.clone(), Arc::clone(&object));
            } else {
                self.cache[watch].delete(&key);
            }
        }
        self.objects.apply(key, object);
        self.pod_labels.take();
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn objects(&self) -> &Index {
        &self.objects
    }

    pub fn answer(&self, need: &Need) -> Answer {
        Answer::Objects(match need {
            Need::Get(key) => {
                self.objects.get(key).cloned().or_else(|| ordinary_namespace(key)).into_iter().collect()
            }
            Need::IfQuick(need) => return self.answer(need),
            Need::List(query) | Need::Watched(query) => self.list(query).cloned().collect(),
            Need::DryRun { .. } => Vec::new(),
            Need::NodePromise(_) => return Answer::IsNodePromised(false),
        })
    }

    /// The answer of a cluster that said `below`, once these objects are applied to it.
    pub fn answer_over(&self, need: &Need, below: Answer) -> Answer {
        match (need, below) {
            (Need::Get(key), _) if self.objects.get(key).is_some() => self.answer(need),
            (Need::IfQuick(need), below) => self.answer_over(need, below),
            (Need::List(query) | Need::Watched(query), Answer::Objects(mut objects)) => {
                objects.retain(|object| self.objects.get(&object.meta().key(query.resource)).is_none());
                objects.extend(self.list(query).cloned());
                Answer::Objects(objects)
            }
            (_, below) => below,
        }
    }

    pub fn list<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = &'a Arc<Object>> {
        let namespace = query.namespace.as_deref();
        let candidates: Box<dyn Iterator<Item = _> + Send> = match self.labelled_pods(query) {
            Some(pods) => Box::new(pods.iter()),
            None => Box::new(self.objects.range(query.resource, namespace)),
        };
        candidates.filter(|object| query.matches(object))
    }

    /// Some pods, among which are all that `query` selects. `None` where the index is of no use.
    fn labelled_pods(&self, query: &Query) -> Option<&[Arc<Object>]> {
        let namespace = query.namespace.as_deref()?;
        if query.resource != Resource::Pod
            || query.selector.match_labels.is_empty()
            || self.objects.len() <= MOST_SCANNED
        {
            return None;
        }
        self.pod_labels.get_or_init(|| PodLabels::of(&self.objects)).candidates(namespace, &query.selector)
    }

    /// Runs `rule` until it has every fact that it asks for.
    pub fn settle<T>(&self, rule: impl Fn(Facts<'_>) -> T) -> T {
        self.settle_behind(&self.cache, rule)
    }

    /// The same, with a cache that may lag behind this snapshot.
    pub fn settle_behind<T>(&self, cache: &Cache, rule: impl Fn(Facts<'_>) -> T) -> T {
        let mut answers = Answers::new();
        loop {
            let (result, needs) = consult(cache, &answers, |facts| rule(facts.fetching_needs()));
            if needs.is_empty() {
                return result;
            }
            answers.extend(needs.into_iter().map(|need| (need.clone(), self.answer(&need))));
        }
    }
}

/// People leave namespaces out of their manifests, so one that is left out is taken to exist.
fn ordinary_namespace(key: &Key) -> Option<Arc<Object>> {
    (key.resource == Resource::Namespace).then(|| {
        let labels = [(kubernetes::NAMESPACE_NAME, &*key.name)].into_iter().collect();
        let meta = Meta { name: key.name.clone(), labels, ..Meta::default() };
        Arc::new(Object::Namespace(Box::new(Namespace { meta })))
    })
}
