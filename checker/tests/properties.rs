//! The small bound, and the seeded walks. `docs/testing.md` has the command for the larger bound.

use holdfast_checker::{Bound, cases, explore, walk};

#[test]
fn the_properties_hold_in_every_order_of_events() {
    for case in cases() {
        assert!(explore(&case, Bound { events: 2, faults: 0 }).unwrap() > 1, "{}", case.name);
    }
}

#[test]
fn the_properties_hold_on_walks_through_larger_clusters() {
    for case in cases() {
        assert!(walk(&case, Bound { events: 4, faults: 3 }, 0..10).unwrap() > 0);
    }
}
