//! The hold's state machine under random interleavings of requests, restarts, stale caches, faults and rollouts.
//!
//! The model's API server checks each write as it lands, so a broken promise fails at the very step.

mod actors;
mod cluster;

use self::actors::Simulation;

#[test]
fn no_pod_goes_before_its_hook_no_budget_is_exceeded_and_every_hold_ends() {
    let (mut removed, mut timed_out, mut cancelled) = (0, 0, 0);
    for seed in (0..40).chain([73]) {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed, false);
        for _ in 0..150 {
            simulation.random_step();
        }
        simulation.calm_down();
        let tally = simulation.tally();
        (removed, timed_out, cancelled) =
            (removed + tally.removed, timed_out + tally.timed_out, cancelled + tally.cancelled);
    }
    assert!(removed > 60 && timed_out > 2 && cancelled > 2, "too tame: {removed} {timed_out} {cancelled}");
}

#[test]
fn with_refused_writes_and_failed_reads_no_pod_is_kept_or_left_out_of_service_past_its_deadline() {
    let mut not_recorded = 0;
    for seed in 0..30 {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed, true);
        for _ in 0..150 {
            simulation.random_step();
        }
        simulation.outlast_faults();
        simulation.calm_down();
        not_recorded += simulation.tally().not_recorded;
    }
    assert!(not_recorded > 20, "too tame: {not_recorded}");
}
