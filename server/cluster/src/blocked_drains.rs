//! How long protected pods have been blocking the drain of any one node.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdfast_core::k8s::object::Key;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

/// A drainer that has not asked again for so long has stopped.
const LONGEST_PAUSE: Duration = Duration::from_secs(2 * 60);

/// For each node, the first and the last refusal of its present block.
#[derive(Clone, Debug, Default)]
pub(crate) struct BlockedDrains(Arc<Mutex<BTreeMap<Key, Range<Instant>>>>);

impl BlockedDrains {
    pub(crate) fn note_refusal(&self, node: &Key, now: Instant) {
        let mut blocks = self.0.lock();
        blocks.retain(|_, block| now - block.end < LONGEST_PAUSE);
        blocks.entry(node.clone()).or_insert(now..now).end = now;
    }

    fn longest(&self, now: Instant) -> Duration {
        let blocks = self.0.lock();
        let present = blocks.values().filter(|block| now - block.end < LONGEST_PAUSE);
        present.map(|block| block.end - block.start).max().unwrap_or_default()
    }
}

impl Collector for BlockedDrains {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "How long protected pods have been refusing the drain of one node.";
        encoder
            .encode_descriptor("drain_blocked_seconds", help, None, MetricType::Gauge)?
            .encode_gauge(&self.longest(Instant::now()).as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_blocks_on_different_nodes_do_not_add_up_and_a_long_one_does() {
        let (blocks, minute, mut now) = (BlockedDrains::default(), Duration::from_secs(60), Instant::now());
        for (node, longest) in
            [("a", 0), ("a", 1), ("b", 1), ("b", 1), ("c", 1), ("c", 1), ("c", 2), ("a", 2)]
        {
            blocks.note_refusal(&Key::node(node), now);
            assert_eq!(blocks.longest(now), minute * longest, "{node}");
            now += minute;
        }
        assert_eq!(blocks.longest(now + minute), Duration::ZERO);
    }
}
