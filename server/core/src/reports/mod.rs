//! What the command line shows, worked out by the same rules that answer reviews.

pub mod availability;
mod awaited;
mod budget_index;
mod latest_end;
pub mod manifest;
mod no_hook;
pub mod outage;
pub mod preview;
pub mod status;
pub mod uninstall;
pub mod workload;
