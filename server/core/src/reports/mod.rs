//! What the command line shows, worked out by the same rules that answer reviews.

pub mod availability;
mod awaited;
pub mod manifest;
pub mod outage;
pub mod preview;
pub mod status;
pub mod uninstall;
pub mod workload;
