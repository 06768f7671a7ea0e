//! What a rule may know about the cluster.
//!
//! A rule never waits. It asks [`Facts`], which answers from the cache or from what has been fetched so
//! far. Anything else is [`Unknown`] for now and is noted as a [`Need`]; the caller fetches the needs and
//! runs the rule again. So a rule has one path for "not yet" and "could not", and a cache miss can never
//! read as "missing".

mod cache;
mod failed_writes;
mod index;
mod lists_read;
mod manifest;
mod need;
mod pod_groups;
mod pod_labels;
mod snapshot;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::cache::{Cache, Feed, WatchKind, WatchedList};
pub use self::failed_writes::FailedWrites;
pub(crate) use self::failed_writes::{FailedWrite, Precedence, TIME_TO_LAND};
pub use self::index::Index;
pub use self::lists_read::ListsRead;
pub use self::manifest::{complete_manifest, read_manifest};
pub use self::need::{Answer, Answers, Need, Objection, Objector, Query, Unknown};
pub use self::snapshot::Snapshot;
use crate::k8s::object::{Key, Malformed, Node, Object, Pod, View};
use crate::text::Duration;

/// Found (`Ok(Some)`), missing (`Ok(None)`) or unknown (`Err`).
pub(crate) type Lookup<'a, V> = Result<Option<&'a V>, Unknown>;

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    cache: &'a Cache,
    answers: &'a Answers,
    needs: &'a RefCell<BTreeSet<Need>>,
    lists_read: Option<&'a ListsRead>,
    source: Source,
    failed_trials: Option<&'a FailedWrites>,
    /// The caller runs the rule again if it notes a need.
    fetches_needs: bool,
}

/// Where `get` takes an object from that is in the cache.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Cache,
    LiveIfQuick,
    Live,
}

/// Runs `rule` once. Its result is final if it needs nothing more.
pub fn consult<T>(
    cache: &Cache,
    answers: &Answers,
    rule: impl FnOnce(Facts<'_>) -> T,
) -> (T, BTreeSet<Need>) {
    let needs = RefCell::default();
    let facts = Facts {
        cache,
        answers,
        needs: &needs,
        lists_read: None,
        source: Source::Cache,
        failed_trials: None,
        fetches_needs: false,
    };
    let result = rule(facts);
    (result, needs.into_inner())
}

impl<'a> Facts<'a> {
    /// The same facts, with the cache's watched lists. Each that a rule asks for is noted in `read`.
    pub fn with_watched_lists(self, read: &'a ListsRead) -> Self {
        Self { lists_read: Some(read), ..self }
    }

    /// The same facts, from a caller that will fetch what the rule needs and run it again.
    pub fn fetching_needs(self) -> Self {
        Self { fetches_needs: true, ..self }
    }

    /// Whether the result of this run will be dropped. A rule that has noted its needs can then save its findings.
    pub(crate) fn will_run_again(self) -> bool {
        self.fetches_needs && !self.needs.borrow().is_empty()
    }

    /// The same facts, in which a failed dry run counts as a failed write.
    pub(crate) fn with_failed_trials(self) -> Self {
        Self { failed_trials: Some(&self.cache.failed_trials), ..self }
    }

    /// The same facts, with every `get` read from the API server.
    pub(crate) fn live(self) -> Self {
        Self { source: Source::Live, ..self }
    }

    /// The same, but the cache stands in for an API server that is busy or fails.
    pub(crate) fn live_if_quick(self) -> Self {
        Self { source: Source::LiveIfQuick, ..self }
    }

    pub(crate) fn is_live(self) -> bool {
        self.source == Source::Live
    }

    /// One object: from the cache if it is there, and otherwise from the API server.
    pub fn get<V: View>(self, key: &Key) -> Lookup<'a, V> {
        let need = || Need::Get(key.clone());
        let found = match (self.cache.get(key).filter(|cached| cached.view::<V>().is_some()), self.source) {
            // What was read live for the same decision is newer.
            (Some(cached), Source::Cache) => match self.answers.get(&need()) {
                Some(Answer::Objects(found)) => found.first().map(Arc::as_ref),
                _ => Some(cached),
            },
            (Some(cached), Source::LiveIfQuick) => match self.objects(Need::IfQuick(Box::new(need()))) {
                Ok(found) => found.first().map(Arc::as_ref),
                Err(_) => Some(cached),
            },
            _ if !key.is_possible() => None,
            _ => self.objects(need())?.first().map(Arc::as_ref),
        };
        match found.and_then(Object::view::<Malformed>) {
            Some(malformed) if malformed.is_too_large => Err(Unknown::TooLarge(malformed.cause.clone())),
            Some(malformed) => Err(Unknown::Malformed(malformed.cause.clone())),
            None => Ok(found.and_then(Object::view)),
        }
    }

    /// One object by a live read, for a verdict that can do without it.
    pub(crate) fn get_if_quick<V: View>(self, key: &Key) -> Option<&'a V> {
        let need = key.is_possible().then(|| Need::IfQuick(Box::new(Need::Get(key.clone()))))?;
        self.objects(need).ok()?.first()?.view()
    }

    /// Objects as the API server lists them now, without any that are malformed.
    pub(crate) fn list<V: View>(self, query: Query) -> Result<Vec<&'a V>, Unknown> {
        self.views(query, Need::List)
    }

    /// The same, for a verdict that can do without it.
    pub(crate) fn list_if_quick<V: View>(self, query: Query) -> Option<Vec<&'a V>> {
        self.views(query, |query| Need::IfQuick(Box::new(Need::List(query)))).ok()
    }

    /// The same, for a hold that waits for the list to change. It may lag as a watch does.
    pub(crate) fn watched<V: View>(self, query: Query) -> Result<Vec<&'a V>, Unknown> {
        if let Some(read) = self.lists_read.filter(|_| query.is_possible()) {
            read.note_query(query.clone());
            // What was read live for the same decision stands, so that all of its runs see one list.
            let is_answered =
                !self.answers.is_empty() && self.answers.contains_key(&Need::Watched(query.clone()));
            match self.cache.list_for(&query).filter(|_| !is_answered) {
                Some(list) => {
                    return Ok(list
                        .matching(&query)
                        .into_iter()
                        .filter_map(|object| object.view())
                        .collect());
                }
                None => read.note_miss(),
            }
        }
        self.views(query, Need::Watched)
    }

    /// The same, for a rule that acts on an empty list: one that has only malformed objects is unknown.
    pub(crate) fn list_to_prove_none<V: View>(self, query: Query) -> Result<Vec<&'a V>, Unknown> {
        match (self.list(query.clone())?, self.list::<Malformed>(query)?.first()) {
            (read, Some(malformed)) if read.is_empty() => Err(Unknown::Malformed(malformed.cause.clone())),
            (read, _) => Ok(read),
        }
    }

    /// Why a dry run of removing `pod` is refused, if it is.
    pub(crate) fn objection(self, pod: &Pod, is_eviction: bool) -> Result<Option<&'a Objection>, Unknown> {
        match self.answer(Need::DryRun { pod: pod.target(), is_eviction })? {
            Answer::Refused(objection) => Ok(Some(objection)),
            _ => Ok(None),
        }
    }

    /// Whether an autoscaler has said that it adds a node for `pod`.
    pub(crate) fn is_node_promised(self, pod: &Pod) -> Result<bool, Unknown> {
        match self.answer(Need::NodePromise(pod.key()))? {
            Answer::IsNodePromised(is_promised) => Ok(*is_promised),
            _ => Err(Unknown::Unanswered),
        }
    }

    /// One object, if it is in the cache. `None` proves nothing.
    pub(crate) fn cached<V: View>(self, key: &Key) -> Option<&'a V> {
        self.cache.get(key)?.view()
    }

    /// What a watch holds, in order of name, in one namespace or in all.
    pub(crate) fn all_cached<V: View>(
        self,
        watch: WatchKind,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &'a V> + use<'a, V> {
        self.cache[watch].range(watch.resource(), namespace).filter_map(|object| object.view())
    }

    /// The hooked pods in the cache whose controller is called `name`, or `name-` and more. Some may be another
    /// workload's.
    pub fn hooked_pods_controlled_by(
        self,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.cache[WatchKind::HookedPods].controlled_by(namespace, name).filter_map(|object| object.view())
    }

    /// The hooked pods in the cache that are bound to `node`.
    pub fn hooked_pods_on(self, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.cached_pods_on(WatchKind::HookedPods, node)
    }

    /// The pods of a watch that are bound to `node`.
    pub(crate) fn cached_pods_on(
        self,
        watch: WatchKind,
        node: &str,
    ) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.cache[watch].on_node(node).filter_map(|object| object.view())
    }

    /// The names that follow `key` in a watch, in order.
    pub(crate) fn cached_names_after(
        self,
        watch: WatchKind,
        key: Key,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        self.cache[watch].keys_after(key).map(|key| key.name.as_str())
    }

    /// How this replica's writes to `pod` have been failing, if they have.
    pub(crate) fn failed_write(self, pod: &Pod, now: Timestamp) -> Option<&'a FailedWrite> {
        self.failures().find_map(|failures| failures.get(&pod.meta.uid, now))
    }

    pub(crate) fn failed_write_to_node(self, node: &Node, now: Timestamp) -> Option<&'a FailedWrite> {
        self.cache.failed_writes.get(&node.meta.uid, now)
    }

    /// Why this replica has just admitted the removal of `pod` unchecked, if it has.
    pub(crate) fn failed_read(self, pod: &Pod, now: Timestamp) -> Option<&'a str> {
        self.cache.failed_reads.get(&pod.key().to_string(), now).map(|failure| &*failure.cause)
    }

    /// [`Self::failed_write`], if they have been failing for at least `length`, though not just now.
    pub(crate) fn lasting_failed_write(
        self,
        pod: &Pod,
        length: Duration,
        now: Timestamp,
    ) -> Option<&'a FailedWrite> {
        self.failures().find_map(|failures| failures.lasting(&pod.meta.uid, length, now))
    }

    fn failures(self) -> impl Iterator<Item = &'a FailedWrites> {
        [&self.cache.failed_writes].into_iter().chain(self.failed_trials)
    }

    fn views<V: View>(self, query: Query, need: fn(Query) -> Need) -> Result<Vec<&'a V>, Unknown> {
        if !query.is_possible() {
            return Ok(Vec::new());
        }
        Ok(self.objects(need(query))?.iter().filter_map(|object| object.view()).collect())
    }

    fn objects(self, need: Need) -> Result<&'a [Arc<Object>], Unknown> {
        match self.answer(need)? {
            Answer::Objects(objects) => Ok(objects),
            _ => Err(Unknown::Unanswered),
        }
    }

    fn answer(self, need: Need) -> Result<&'a Answer, Unknown> {
        match self.answers.get(&need) {
            Some(Answer::Unknown(unknown)) => Err(unknown.clone()),
            Some(answer) => Ok(answer),
            None => {
                self.needs.borrow_mut().insert(need);
                Err(Unknown::Unanswered)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::object::Resource;
    use crate::k8s::selector::Selector;

    #[test]
    fn a_cache_miss_is_unknown_until_the_api_server_says_otherwise() {
        let (cache, key) = (Cache::default(), Key::node("a"));
        let ask = |answers: &Answers| {
            consult(&cache, answers, |facts| facts.get::<Node>(&key).map(|node| node.is_some()))
        };
        let answered = |answer| Answers::from([(Need::Get(key.clone()), answer)]);

        assert_eq!(ask(&Answers::new()), (Err(Unknown::Unanswered), [Need::Get(key.clone())].into()));
        assert_eq!(ask(&answered(Answer::Objects(vec![]))), (Ok(false), [].into()));
        let failure = Unknown::failed("500");
        assert_eq!(ask(&answered(Answer::Unknown(failure.clone()))), (Err(failure), [].into()));
    }

    #[test]
    fn a_list_is_not_asked_for_while_its_watch_is_up_to_date() {
        let selected = Query::all(Resource::Pod).matching(&Selector::has("app"));
        let (on_a, watched) = (selected.clone().on_node("a"), Arc::new(selected));
        let mut cache = Cache::default();
        cache.add_list(Arc::clone(&watched));
        for node in ["a", "b"] {
            let pod = serde_json::json!({"metadata": {"name": node, "labels": {"app": ""}}, "spec": {"nodeName": node}});
            let pod = Object::from_json(Resource::Pod, &pod.to_string());
            cache.list_mut(&watched).unwrap().index.apply(pod.meta().key(Resource::Pod), pod.into());
        }
        let ask = |cache: &Cache| {
            let read = ListsRead::default();
            let count = |facts: Facts<'_>| {
                facts.with_watched_lists(&read).watched::<Pod>(on_a.clone()).map(|pods| pods.len())
            };
            let (count, needs) = consult(cache, &Answers::new(), count);
            assert_eq!(read.has_missed_one(), !needs.is_empty());
            assert_eq!(read.into_queries(), [on_a.clone()].into());
            count.ok()
        };

        assert_eq!(ask(&cache), None);
        cache.list_mut(&watched).unwrap().is_current = true;
        assert_eq!(ask(&cache), Some(1));
        // An earlier watch of the same list is stopped late.
        cache.remove_list(&Arc::new(Query::clone(&watched)));
        assert_eq!(ask(&cache), Some(1));
        cache.remove_list(&watched);
        assert_eq!(ask(&cache), None);
    }

    #[test]
    fn an_impossible_name_is_missing_and_is_never_asked_for() {
        for name in ["", "..", "../secrets", "a/b", "a?watch=1", "a b", "a%2f", "Edge-1"] {
            let get = |facts: Facts<'_>| facts.get::<Node>(&Key::node(name)).map(|node| node.is_some());
            assert_eq!(consult(&Cache::default(), &Answers::new(), get), (Ok(false), [].into()), "{name}");
        }
    }
}
