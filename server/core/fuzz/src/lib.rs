//! What the fuzz targets share.

use std::sync::LazyLock;

use holdfast_core::config::Config;
use holdfast_core::engine::{Context, Identity};
use holdfast_core::facts::Snapshot;
use jiff::Timestamp;

static SNAPSHOT: LazyLock<Snapshot> = LazyLock::new(|| {
    let mut snapshot = Snapshot::default();
    snapshot.add_file(include_bytes!("../../../../examples/snapshot/cluster.yaml")).expect("the example");
    snapshot
});

/// Runs `rule` against the example cluster.
pub fn settle<T>(rule: impl Fn(Context<'_>) -> T) -> T {
    let (config, identity) = (Config::default(), Identity::default());
    let now = Timestamp::constant(1_893_499_200, 0);
    SNAPSHOT.settle(|facts| rule(Context { config: &config, identity: &identity, facts, now }))
}

pub fn assert_one_line(text: &dyn std::fmt::Display) {
    assert!(!text.to_string().contains(char::is_control), "{:?}", text.to_string());
}
