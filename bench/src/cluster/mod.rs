//! Holdfast behind a real API server, beside a twin cluster that does not have it.

mod latency;
mod relabel;
mod rollout;
mod start_up;

use std::time::Instant;

use holdfast_tests::Scenario;

use crate::report::Targets;

pub(crate) fn run() {
    let bare = Scenario::private().without_holdfast().start();
    let guarded = Scenario::private().values(rollout::values()).start();
    guarded.holdfast().leader();

    let mut targets = Targets::default();
    println!("## Behind a real API server\n\n{}", latency::measure(&bare, &guarded));
    println!("{}", rollout::measure(&bare, &guarded, &mut targets));
    drop((bare, guarded));
    println!("{}", relabel::measure(&mut targets));
    println!("{}\n{targets}", start_up::measure(&mut targets));
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}
