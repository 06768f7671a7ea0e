//! What every replica keeps in memory: the nodes and the guarded objects, never all pods.

use std::ops;

use strum::{EnumCount, EnumIter, IntoEnumIterator, IntoStaticStr};

use super::{Index, Query};
use crate::names;
use crate::object::{Key, Object, Resource};
use crate::selector::Selector;

/// One watch, and the index that it fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum Feed {
    Nodes,
    Namespaces,
    DaemonSets,
    KruiseDaemonSets,
    HookedPods,
    ProtectedPods,
}

impl Feed {
    pub fn resource(self) -> Resource {
        match self {
            Self::Nodes => Resource::Node,
            Self::Namespaces => Resource::Namespace,
            Self::DaemonSets => Resource::DaemonSet,
            Self::KruiseDaemonSets => Resource::KruiseDaemonSet,
            Self::HookedPods | Self::ProtectedPods => Resource::Pod,
        }
    }

    pub fn query(self) -> Query {
        let all = Query::all(self.resource());
        match self {
            Self::HookedPods => all.matching(&Selector::has(names::HOOKED)),
            Self::ProtectedPods => all.matching(&Selector::has(names::PROTECT)),
            _ => all,
        }
    }

    /// The feeds that can hold objects of this kind.
    pub fn of(resource: Resource) -> impl Iterator<Item = Self> {
        Self::iter().filter(move |feed| feed.resource() == resource)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cache([Index; Feed::COUNT]);

impl Cache {
    pub fn get(&self, key: &Key) -> Option<&Object> {
        Feed::of(key.resource).find_map(|feed| self[feed].get(key)).map(AsRef::as_ref)
    }
}

impl ops::Index<Feed> for Cache {
    type Output = Index;

    fn index(&self, feed: Feed) -> &Index {
        &self.0[feed as usize]
    }
}

impl ops::IndexMut<Feed> for Cache {
    fn index_mut(&mut self, feed: Feed) -> &mut Index {
        &mut self.0[feed as usize]
    }
}
