//! Holdfast's Kubernetes I/O.

pub mod hook_client;
pub mod lease;
