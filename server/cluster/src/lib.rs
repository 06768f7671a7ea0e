//! Holdfast's Kubernetes I/O. It fetches what the core asks for and writes what the core decides.
//!
//! ```text
//!            ┌─ watch ──▶ cache ─┐                ┌─▶ write ──▶ conditional patches and deletions
//! API server ┤                   ├─▶ Cluster::settle
//!            └─ live reads ──────┘   (runs a rule)└─▶ events
//! ```
//!
//! Every replica watches and answers reviews. Only the holder of the [`lease`] runs [`reconcile`].

pub mod api;
pub mod cleanup;
mod cluster;
pub mod connect;
pub mod events;
mod hook_client;
pub mod lease;
pub mod metrics;
pub mod reconcile;
pub mod retry;
pub mod watch;
mod write;

pub use self::cluster::Cluster;
pub use self::write::Outcome;
