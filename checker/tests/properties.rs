//! Each case within its own bounds, and seeded walks. `docs/testing.md` has the commands for larger bounds.

use std::num::NonZero;
use std::sync::Mutex;
use std::thread;

use holdfast_checker::{Bound, Case, Exception, cases, check, property_names, walk};
use strum::IntoEnumIterator;

const FAULTS_PAGE: &str = include_str!("../../docs/faults.md");
const TESTING_PAGE: &str = include_str!("../../docs/testing.md");

/// Runs `test` on every case, on all cores, and fails with all that they find.
fn for_each_case<E: ToString>(test: impl Fn(&Case) -> Result<(), E> + Sync) {
    let (queue, failures) = (Mutex::new(cases()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("no panic").pop();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                for failure in std::iter::from_fn(next).filter_map(|case| test(&case).err()) {
                    failures.lock().expect("no panic").push(failure.to_string());
                }
            });
        }
    });
    let failures = failures.into_inner().expect("no panic");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn in_every_order_of_steps_the_properties_hold_and_each_case_reaches_its_goal() {
    for_each_case(|case| check(case).map(drop));
}

#[test]
fn the_properties_hold_on_walks_through_larger_clusters() {
    for_each_case(|case| walk(case, Bound { events: 4, faults: 3 }, 0..20).map(drop));
}

#[test]
fn every_case_is_explored_with_a_fault() {
    for case in cases() {
        assert!(case.bounds.iter().any(|bound| bound.faults > 0), "{}", case.name);
    }
}

#[test]
fn each_exception_has_a_case_that_needs_it_and_a_row_in_the_docs() {
    for exception in Exception::iter() {
        assert!(cases().iter().any(|case| case.needed_exception() == Some(exception)), "{exception}");
        assert!(FAULTS_PAGE.contains(&format!("\n| {exception} |")), "{exception}");
    }
}

#[test]
fn each_property_has_a_row_in_the_docs() {
    for property in property_names() {
        assert!(TESTING_PAGE.contains(&format!("\n| `{property}` |")), "{property}");
    }
}
