//! The gauges that are counted from the cache.

use std::fmt;
use std::sync::Arc;

use holdfast_core::facts::{Cache, WatchKind};
use holdfast_core::hold::{Phase, State};
use holdfast_core::k8s::object::{Pod, Resource};
use jiff::Timestamp;
use parking_lot::RwLock;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use crate::Cluster;

impl Cluster {
    /// Adds the gauges that are counted from the cache at each scrape, and so cannot drift from it.
    pub fn register_gauges(&self, registry: &mut Registry) {
        registry.register_collector(Box::new(CacheGauges(Arc::clone(&self.cache))));
    }
}

#[derive(Debug)]
struct CacheGauges(Arc<RwLock<Cache>>);

impl Collector for CacheGauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (cache, now) = (self.0.read(), Timestamp::now());
        let pods =
            cache[WatchKind::HookedPods].range(Resource::Pod, None).filter_map(|object| object.view::<Pod>());
        let phases: Vec<_> = pods.filter(|pod| pod.is_active()).map(|pod| pod.hold()).collect();
        let count = |is_counted: &dyn Fn(&Phase) -> bool| {
            phases.iter().filter(|phase| is_counted(phase)).count() as i64
        };

        let mut objects =
            encoder.encode_descriptor("cache_objects", "Objects in the cache.", None, MetricType::Gauge)?;
        for kind in WatchKind::iter() {
            objects
                .encode_family(&[("feed", <&str>::from(kind))])?
                .encode_gauge(&(cache[kind].len() as i64))?;
        }
        let mut by_state =
            encoder.encode_descriptor("holds", "Pods that are held.", None, MetricType::Gauge)?;
        for state in State::iter() {
            by_state
                .encode_family(&[("state", <&str>::from(state))])?
                .encode_gauge(&count(&|phase| phase.state() == Some(state)))?;
        }
        let help = "Hooks that are past their deadline and still hold their pod.";
        encoder
            .encode_descriptor("holds_overdue", help, None, MetricType::Gauge)?
            .encode_gauge(&count(&|phase| phase.is_overdue(now)))
    }
}
