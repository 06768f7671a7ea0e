//! What users are told of hooks that are wrong, out of reach or missed.

pub(super) mod audit;
pub(super) mod missed_hook;
pub mod outage;
pub(super) mod pod_keys;
pub mod reach;
pub(super) mod skipped;
pub(super) mod turned_off;
