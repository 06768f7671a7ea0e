//! Holdfast's Kubernetes I/O. It fetches what the core asks for and writes what the core decides.
//!
//! ```text
//!            ┌─ watches ─▶ cache ─┐                ┌─▶ write ──▶ conditional patches and deletions
//! API server ┤                    ├─▶ Cluster::settle
//!            └─ live reads ───────┘   (runs a rule)└─▶ events
//! ```
//!
//! Every request goes through [`client`]. Every replica watches and answers reviews. Most [`controllers`]
//! run only on the [`leader`].

mod blocked_drains;
mod changes;
pub mod cleanup;
pub mod client;
mod cluster;
pub mod controllers;
pub mod events;
mod exec;
mod gauges;
mod hook_client;
pub mod leader;
mod marker_template;
mod markers;
pub mod metrics;
mod places;
mod rehearsal;
pub mod retry;
mod reviews;
mod settle;
mod watches;
pub mod wind_down;
mod write;

pub use self::cluster::Cluster;
pub use self::marker_template::MarkerTemplate;
pub use self::reviews::Reviews;
pub use self::settle::settle;
pub use self::write::Outcome;
