//! Holdfast behind a real API server, beside a twin cluster that does not have it.

mod bursts;
mod latency;
mod rollout;
mod scale_down;
mod start_up;
mod waiting;

use std::time::Instant;

use holdfast_tests::Scenario;

use crate::process::Process;
use crate::report::Targets;

pub(crate) fn run() -> anyhow::Result<()> {
    let bare = Scenario::private().without_holdfast().start();
    let guarded = Scenario::private().start();
    guarded.holdfast().leader();

    let mut targets = Targets::default();
    println!("## Behind a real API server\n\n{}", latency::measure(&bare, &guarded, &mut targets)?);
    println!("{}", scale_down::measure(&bare, &mut targets));
    println!("{}", rollout::measure(&bare, &guarded, &mut targets));
    drop((bare, guarded));
    println!("{}\n{targets}", start_up::measure(&mut targets));
    Ok(())
}

pub(crate) fn run_leader() {
    let mut targets = Targets::default();
    rollout::measure_leader(&Scenario::private().start(), &mut targets);
    println!("## The leader\n\n{targets}");
}

pub(crate) fn run_load() {
    let mut targets = Targets::default();
    println!("## Under load\n\n{}", bursts::measure(&mut targets));
    println!("{}\n{targets}", waiting::measure(&mut targets));
}

/// The seconds of CPU that the API server uses during `work`.
fn api_server_cpu(s: &Scenario, work: impl FnOnce()) -> f64 {
    let used = || Process(s.cluster().api_server_pid()).cpu_seconds().expect("a running API server");
    let before = used();
    work();
    used() - before
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}
