//! Kubernetes, as far as a hold meets it. Nothing here knows of hooks.

pub(crate) mod controllers;
pub(crate) mod manifests;
pub(crate) mod store;
