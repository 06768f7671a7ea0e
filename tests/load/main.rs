//! Bursts and large fleets. These count verdicts and requests, and leave times to the benchmark. They are a
//! binary of their own and run one at a time, so that each has the machine to itself.

#![cfg(test)]

mod bursts;
mod drains;
mod idle;
mod requests;
mod rollouts;
mod scale_downs;
mod waiting;

use holdfast_tests::{Calls, Scenario, Setup};
use parking_lot::{Mutex, MutexGuard};

/// A cluster whose replicas' requests are counted.
fn start(setup: Setup) -> (MutexGuard<'static, ()>, Scenario) {
    static MACHINE: Mutex<()> = Mutex::new(());
    (MACHINE.lock(), setup.fault_proxies().start())
}

/// How many such calls all replicas have made so far.
fn count(s: &Scenario, calls: &Calls) -> usize {
    s.holdfast().replicas().iter().map(|replica| replica.proxy().count(calls)).sum()
}
