//! What every replica keeps in memory: the nodes and the guarded objects, never all pods.

use std::collections::BTreeMap;
use std::ops;
use std::sync::Arc;

use strum::{EnumCount, EnumIter, IntoEnumIterator, IntoStaticStr};

use super::failed_writes::FailedWrites;
use super::index::Index;
use super::need::Query;
use crate::k8s::names;
use crate::k8s::object::{Key, Object, Resource};
use crate::k8s::selector::Selector;

/// One watch, and the index that it fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum WatchKind {
    Nodes,
    Namespaces,
    DaemonSets,
    KruiseDaemonSets,
    HookedPods,
    ProtectedPods,
    Markers,
    /// Of this kind and the next two, only those that have opted in, and only while `preDelete.kinds` has the kind.
    Deployments,
    StatefulSets,
    /// Those that have yet to be labelled as hooked.
    UnmarkedPods,
}

impl WatchKind {
    /// The watches that run only if `preDelete.kinds` has their kind. The chart may grant no right to them otherwise.
    pub const BY_CONFIG: [Self; 3] = [Self::Deployments, Self::StatefulSets, Self::UnmarkedPods];

    pub const WORKLOADS: [Self; 4] =
        [Self::DaemonSets, Self::KruiseDaemonSets, Self::Deployments, Self::StatefulSets];

    pub fn resource(self) -> Resource {
        match self {
            Self::Nodes => Resource::Node,
            Self::Namespaces => Resource::Namespace,
            Self::DaemonSets => Resource::DaemonSet,
            Self::KruiseDaemonSets => Resource::KruiseDaemonSet,
            Self::HookedPods | Self::ProtectedPods | Self::Markers | Self::UnmarkedPods => Resource::Pod,
            Self::Deployments => Resource::Deployment,
            Self::StatefulSets => Resource::StatefulSet,
        }
    }

    pub fn query(self) -> Query {
        let all = Query::all(self.resource());
        match self {
            Self::HookedPods => all.matching(&Selector::has(names::HOOKED)),
            Self::ProtectedPods => all.matching(&Selector::has(names::PROTECT)),
            Self::Markers => all.matching(&Selector::has(names::MARKER)),
            Self::Deployments | Self::StatefulSets => all.matching(&Selector::has(names::PRE_DELETE)),
            Self::UnmarkedPods => all.matching(&Selector::has(names::PRE_DELETE).without(names::HOOKED)),
            _ => all,
        }
    }

    /// The watches that can hold objects of this kind.
    pub fn of(resource: Resource) -> impl Iterator<Item = Self> {
        Self::iter().filter(move |watch| watch.resource() == resource)
    }
}

/// Names one index of the cache.
#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    Kind(WatchKind),
    /// A list that the leader watches while a hold waits on it.
    List(Arc<Query>),
}

impl Feed {
    pub fn resource(&self) -> Resource {
        match self {
            Self::Kind(kind) => kind.resource(),
            Self::List(query) => query.resource,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct WatchedList {
    pub index: Index,
    /// Its watch has listed it, and has not failed since. Until then no rule sees it.
    pub is_current: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Cache {
    watches: [Index; WatchKind::COUNT],
    lists: BTreeMap<Arc<Query>, WatchedList>,
    pub failed_writes: FailedWrites,
    /// The same for the dry runs of reviews with no proof. Only such reviews go by them, so that a stranger has no
    /// say in a verdict that counts.
    pub failed_trials: FailedWrites,
    /// The same for the reads that a verdict lacked, by the pod's namespace and name.
    pub failed_reads: FailedWrites,
}

impl Cache {
    pub fn get(&self, key: &Key) -> Option<&Object> {
        WatchKind::of(key.resource).find_map(|watch| self[watch].get(key)).map(AsRef::as_ref)
    }

    /// `None` for a list that is no longer watched.
    pub fn index_mut(&mut self, feed: &Feed) -> Option<&mut Index> {
        match feed {
            Feed::Kind(kind) => Some(&mut self[*kind]),
            Feed::List(query) => Some(&mut self.list_mut(query)?.index),
        }
    }

    /// Adds an empty list for a new watch, in place of any earlier one.
    pub fn add_list(&mut self, query: Arc<Query>) {
        self.lists.remove(&query);
        self.lists.insert(query, WatchedList::default());
    }

    /// The list that was added with this very `Arc`. So a watch that is being stopped cannot touch its successor's.
    pub fn list_mut(&mut self, query: &Arc<Query>) -> Option<&mut WatchedList> {
        let (added, list) = self.lists.range_mut::<Arc<Query>, _>(query..).next()?;
        Arc::ptr_eq(added, query).then_some(list)
    }

    pub fn remove_list(&mut self, query: &Arc<Query>) {
        if self.list_mut(query).is_some() {
            self.lists.remove(query);
        }
    }

    /// The index that has all that `query` lists, if a watch keeps one up to date.
    pub(super) fn list_for(&self, query: &Query) -> Option<&Index> {
        self.lists.get(&query.widened()).filter(|list| list.is_current).map(|list| &list.index)
    }
}

impl ops::Index<WatchKind> for Cache {
    type Output = Index;

    fn index(&self, watch: WatchKind) -> &Index {
        &self.watches[watch as usize]
    }
}

impl ops::IndexMut<WatchKind> for Cache {
    fn index_mut(&mut self, watch: WatchKind) -> &mut Index {
        &mut self.watches[watch as usize]
    }
}
