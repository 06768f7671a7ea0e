//! The core through its public interface: tables of cases, and seeded property tests.

mod dumps;
mod guards;
mod index;
mod injection;
mod keys;
mod never_panics;
mod outages;
mod plans;
mod prepull;
mod protocol;
mod world;
