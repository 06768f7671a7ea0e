//! The calls that the webhook and the leader make to the core, with the facts that it asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use holdfast_core::admission::{Review, Route};
use holdfast_core::config::Config;
use holdfast_core::engine::{Context, Decision, Identity};
use holdfast_core::facts::{Answer, Answers, Cache, Need, Query, Unknown, WatchKind, consult};
use holdfast_core::hooks::{self, Call, Memory, Plan};
use holdfast_core::k8s::object::{self, Key, Object, Resource};
use holdfast_core::wake;
use serde_json::Value;

use crate::case::{Case, Time, Verb};
use crate::manifests::{self, timestamp};
use crate::memo::{Shared, memo};
use crate::store::{Owner, Pod, Store};

static IDENTITY: LazyLock<Identity> =
    LazyLock::new(|| Identity { namespace: Some("holdfast".into()), username: None });

/// One object, and the watch that has it.
#[derive(Clone)]
struct Entry {
    key: Key,
    feed: Option<WatchKind>,
    object: Arc<Object>,
}

impl Entry {
    fn of(manifest: &Value) -> Self {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| manifest[field].as_str().unwrap_or_default());
        let resource = Resource::of_api_version(api_version, kind).expect("a known kind");
        let object = Object::from_json(resource, &manifest.to_string());
        let feed = WatchKind::of(resource).find(|feed| feed.query().matches(&object));
        Self { key: object.meta().key(resource), feed, object: Arc::new(object) }
    }
}

/// A store as the core sees it.
struct Objects(Vec<Arc<Entry>>);

impl Objects {
    fn of(case: &Case, store: &Shared<Store>) -> Arc<Self> {
        memo(store, || {
            let Store { workload, replica_sets, nodes, pods } = &**store;
            let mut all = vec![memo("namespace", || Entry::of(&manifests::namespace()))];
            all.extend(pods.iter().map(|pod| entry(case, pod)));
            for (place, node) in (0..).zip(nodes) {
                all.push(memo(("node", place, node), || Entry::of(&manifests::node(place, *node))));
                let marker =
                    |made| memo(("marker", place, made), || Entry::of(&manifests::marker(place, made)));
                all.extend(node.marker.map(marker));
                all.extend(node.neighbour.map(|it| memo(it, || Entry::of(&manifests::neighbour(it)))));
            }
            for (version, set) in
                (0..).zip(replica_sets).filter_map(|(version, set)| Some((version, (*set)?)))
            {
                let count = store.in_replica_set(version).count();
                all.push(memo(("set", version, set, count), || {
                    Entry::of(&manifests::replica_set(case, version, set, count))
                }));
            }
            if let Some(uid) = workload.uid {
                let (template, matching) =
                    (workload.observed.1, nodes.iter().filter(|node| node.matches).count());
                let is_counted = |pod: &&Pod| pod.owner == Owner::ReplicaSet || !case.kind.is_deployment();
                let counted = pods.iter().filter(is_counted).map(|pod| match case.kind.is_daemon_set() {
                    true => (pod.id.place, 0),
                    false => (pod.id.place, pod.id.serial),
                });
                let counted = counted.collect::<BTreeSet<_>>().len();
                all.push(memo(("revision", uid, template), || {
                    Entry::of(&manifests::revision(case, uid, template))
                }));
                all.push(memo(("workload", workload, counted, matching), || {
                    let manifest = manifests::workload(case, workload, counted, matching);
                    Entry::of(&if workload.is_injected { injected(case, manifest) } else { manifest })
                }));
            }
            let room = store.budget(case);
            all.extend(
                case.has_budget.then(|| memo(("budget", room), || Entry::of(&manifests::budget(room)))),
            );
            Self(all)
        })
    }

    fn get(&self, key: &Key) -> Option<&Arc<Entry>> {
        self.0.iter().find(|entry| entry.key == *key)
    }

    fn list(&self, query: &Query) -> Answer {
        let listed =
            self.0.iter().filter(|it| it.key.resource == query.resource && query.matches(&it.object));
        Answer::Objects(listed.map(|entry| Arc::clone(&entry.object)).collect())
    }

    fn cache(&self) -> Cache {
        let mut cache = Cache::default();
        for (entry, feed) in self.0.iter().filter_map(|entry| Some((entry, entry.feed?))) {
            cache[feed].apply(entry.key.clone(), Arc::clone(&entry.object));
        }
        cache
    }
}

fn entry(case: &Case, pod: &Pod) -> Arc<Entry> {
    memo(("pod", pod), || Entry::of(&manifests::pod(case, pod)))
}

/// What the core makes of `pod`.
pub(crate) fn view(case: &Case, pod: &Pod) -> object::Pod {
    entry(case, pod).object.view::<object::Pod>().expect("a pod").clone()
}

fn config(case: &Case) -> Arc<Config> {
    memo("config", || Config::parse(manifests::config(case).as_bytes()).expect("a good config"))
}

fn parse(review: &Value) -> Review {
    Review::parse(review.to_string().as_bytes()).expect("a review")
}

/// A workload with what the webhook added to it when it had opted in.
fn injected(case: &Case, mut workload: Value) -> Value {
    let mut opted_in = workload.clone();
    opted_in["metadata"]["labels"][holdfast_core::k8s::names::PRE_DELETE] = "default".into();
    let review = parse(&manifests::review("operator", &opted_in, &Value::Null));
    let (decision, _) = consult(&Cache::default(), &Answers::new(), |facts| {
        review.decide(
            Route::Mutate,
            Context { config: &config(case), identity: &IDENTITY, facts, now: timestamp(0) },
        )
    });
    assert!(!decision.edits.is_empty(), "the case's hook is not accepted: {:?}", decision.findings);
    json_patch::patch(&mut workload, &decision.edits).expect("a patch that applies");
    workload
}

/// What the leader keeps from its last plan of one unit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kept {
    pub(crate) memory: Memory,
    /// A change in one of these lists wakes it.
    pub(crate) watched: Vec<Query>,
}

pub(crate) struct Planned {
    pub(crate) plan: Plan,
    pub(crate) calls: Vec<Shared<Call>>,
    pub(crate) kept: Shared<Kept>,
}

/// The UIDs of the pods to which a replica's last write failed, and whether that was a refusal.
pub(crate) type FailedWrites = BTreeMap<String, bool>;

/// One replica, at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Replica<'a> {
    pub(crate) case: &'a Case,
    pub(crate) live: &'a Shared<Store>,
    /// A pod that only this has is still terminating.
    pub(crate) before: &'a Shared<Store>,
    pub(crate) cached: &'a Shared<Store>,
    pub(crate) now: Time,
    pub(crate) reads_fail: bool,
    pub(crate) failed: &'a FailedWrites,
}

impl Replica<'_> {
    fn key(&self) -> impl std::hash::Hash {
        (
            self.live,
            self.terminating().map(|pod| pod.id).collect::<Vec<_>>(),
            self.cached,
            self.now,
            self.reads_fail,
            self.failed,
        )
    }

    fn terminating(&self) -> impl Iterator<Item = &Pod> {
        self.before.pods.iter().filter(|pod| self.live.pod(pod.id).is_none())
    }

    /// Runs `rule` until it has every fact that it asks for, and returns those too.
    fn settle<T>(&self, rule: impl Fn(Context<'_>) -> T) -> (T, Answers) {
        let [live, cached] = [self.live, self.cached].map(|store| Objects::of(self.case, store));
        let (mut cache, mut answers, now) = (cached.cache(), Answers::new(), timestamp(self.now));
        for (uid, is_refusal) in self.failed {
            cache.failed_writes.note_failure(uid, "failed", *is_refusal, now);
        }
        loop {
            let (result, needs) = consult(&cache, &answers, |facts| {
                rule(Context { config: &config(self.case), identity: &IDENTITY, facts, now })
            });
            if needs.is_empty() {
                return (result, answers);
            }
            answers.extend(needs.into_iter().map(|need| (need.clone(), self.answer(&need, &live, &cached))));
        }
    }

    fn answer(&self, need: &Need, live: &Objects, cached: &Objects) -> Answer {
        match need {
            _ if self.reads_fail => Answer::Unknown(Unknown::failed("500")),
            Need::IfQuick(need) => self.answer(need, live, cached),
            Need::Get(key) => Answer::Objects(Vec::from_iter(live.get(key).map(|it| Arc::clone(&it.object)))),
            Need::List(query) => {
                let going = self
                    .terminating()
                    .map(|pod| Arc::new(Entry::of(&manifests::terminating(self.case, pod, self.now))));
                Objects(live.0.iter().cloned().chain(going).collect()).list(query)
            }
            Need::NodePromise(_) => Answer::IsNodePromised(false),
            Need::Watched(query) => cached.list(query),
            Need::DryRun { is_eviction: false, .. } if self.case.only_controllers_delete => {
                Answer::Refused("ValidatingAdmissionPolicy 'only-controllers' denied request".into())
            }
            Need::DryRun { pod, is_eviction } => {
                let pod = self.live.pods.iter().find(|it| manifests::uid(it) == pod.uid);
                match pod.filter(|pod| *is_eviction && !self.live.budget_admits(self.case, pod)) {
                    Some(_) => Answer::Refused("it would violate the pod's disruption budget".into()),
                    None => Answer::Objects(Vec::new()),
                }
            }
        }
    }

    fn review(
        &self,
        route: Route,
        about: impl std::hash::Hash,
        review: impl FnOnce() -> Value,
    ) -> Arc<Decision> {
        memo((self.key(), &about), || {
            let review = memo(&about, || parse(&review()));
            self.settle(|cx| review.decide(route, cx)).0
        })
    }

    pub(crate) fn review_removal(&self, pod: &Pod, verb: Verb, user: &str) -> Arc<Decision> {
        self.review(Route::Validate, ("removal", pod, verb, user), || {
            let pod = manifests::pod(self.case, pod);
            match verb {
                Verb::Delete => manifests::review(user, &Value::Null, &pod),
                Verb::Evict => manifests::review(user, &manifests::eviction(&pod), &Value::Null),
            }
        })
    }

    pub(crate) fn review_marker_eviction(&self, place: u8) -> Arc<Decision> {
        self.review(Route::Validate, ("marker", place), || {
            manifests::review("drainer", &manifests::eviction(&manifests::marker(place, 0)), &Value::Null)
        })
    }

    pub(crate) fn review_cordon(&self, place: u8) -> Arc<Decision> {
        let old = self.live.nodes[usize::from(place)];
        self.review(Route::Mutate, ("cordon", place, old), || {
            let new = manifests::node(place, crate::store::Node { is_cordoned: true, ..old });
            manifests::review("drainer", &new, &manifests::node(place, old))
        })
    }

    /// A new pod, as the mutating webhook leaves it.
    pub(crate) fn admit(&self, pod: &Pod) -> Pod {
        let admitted = memo(("new", self.key(), pod), || {
            let mut manifest = manifests::pod(self.case, pod);
            let review = parse(&manifests::review("controller", &manifest, &Value::Null));
            let decision = self.settle(|cx| review.decide(Route::Mutate, cx)).0;
            json_patch::patch(&mut manifest, &decision.edits).expect("a patch that applies");
            let [labels, annotations] = ["labels", "annotations"].map(|map| {
                let own = manifest["metadata"][map].as_object().into_iter().flatten();
                let own = own.filter(|(key, _)| key.starts_with(holdfast_core::k8s::names::PREFIX));
                Shared::new(
                    own.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into()))).collect(),
                )
            });
            Pod {
                labels,
                annotations,
                has_gate: manifest["spec"]["readinessGates"].is_array(),
                ..pod.clone()
            }
        });
        Pod::clone(&admitted)
    }

    /// `answered` are the calls that have had their answer.
    pub(crate) fn plan(
        &self,
        unit: &Key,
        kept: Option<&Shared<Kept>>,
        answered: &[&Shared<Call>],
    ) -> Arc<Planned> {
        memo((self.key(), unit, kept, answered), || {
            let mut memory = kept.map(|kept| kept.memory.clone()).unwrap_or_default();
            memory.calls = answered.iter().map(|call| (call.id.clone(), Ok(()))).collect();
            let (plan, answers) = self.settle(|cx| hooks::plan(unit, &memory, cx));
            let watched = answers
                .into_keys()
                .filter_map(|need| if let Need::Watched(query) = need { Some(query) } else { None });
            let mut kept = Kept { memory: plan.memory.clone(), watched: watched.collect() };
            kept.memory.calls.clear();
            Planned {
                calls: plan.calls.iter().cloned().map(Shared::by_debug).collect(),
                kept: Shared::by_debug(kept),
                plan,
            }
        })
    }

    /// Whether the removal of `pod` gets the Event `HookSkipped`.
    pub(crate) fn reports_skipped(&self, pod: &Pod, verb: Verb) -> bool {
        *memo(("skipped", self.key(), pod, verb), || {
            let mut manifest = manifests::terminating(self.case, pod, self.now);
            if let (Verb::Evict, Some(conditions)) = (verb, manifest["status"]["conditions"].as_array_mut()) {
                conditions.push(serde_json::json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}));
            }
            let going = Entry::of(&manifest).object;
            self.settle(|cx| hooks::skipped(going.view()?, cx)).0.is_some()
        })
    }
}

/// What it takes to wake a leader whose watches bring it from one store to the next.
pub(crate) struct Changes {
    units: BTreeSet<Key>,
    versions: Vec<Arc<Entry>>,
}

impl Changes {
    pub(crate) fn between(case: &Case, old: &Shared<Store>, new: &Shared<Store>) -> Arc<Self> {
        memo((old, new), || {
            let [old, new] = [old, new].map(|store| Objects::of(case, store));
            let (cache, mut changes) = (new.cache(), Self { units: BTreeSet::new(), versions: Vec::new() });
            for key in old.0.iter().chain(&new.0).map(|entry| &entry.key).collect::<BTreeSet<_>>() {
                let versions = [old.get(key), new.get(key)];
                if versions[0].map(|it| &it.object) != versions[1].map(|it| &it.object) {
                    changes.versions.extend(versions.into_iter().flatten().cloned());
                    let feed = versions.into_iter().find_map(|it| it?.feed);
                    let [old, new] =
                        versions.map(|it| it.filter(|it| it.feed.is_some()).map(|it| &*it.object));
                    changes
                        .units
                        .extend(feed.into_iter().flat_map(|feed| wake::concerned(feed, old, new, &cache)));
                }
            }
            changes
        })
    }

    pub(crate) fn woken<'a>(
        &'a self,
        kept: impl Iterator<Item = (&'a Key, &'a Shared<Kept>)>,
    ) -> impl Iterator<Item = &'a Key> {
        let has_changed = |query: &Query| {
            self.versions.iter().any(|it| it.key.resource == query.resource && query.matches(&it.object))
        };
        kept.filter(move |(_, kept)| kept.watched.iter().any(has_changed))
            .map(|(unit, _)| unit)
            .chain(&self.units)
    }
}

/// What a new leader plans first.
pub(crate) fn all_units(case: &Case, store: &Shared<Store>) -> BTreeSet<Key> {
    wake::all(&Objects::of(case, store).cache(), None)
}
