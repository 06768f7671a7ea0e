//! The rules: a request or a stored object in, a decision out. Each is one module, named for what it guards.

pub(crate) mod keys;
pub mod node_labels;
pub(crate) mod node_release;
pub mod orphans;
pub mod prepull;
pub mod protect;
pub mod workflows;

#[doc(hidden)]
pub use crate::compat::in_rules::*;

/// Every rule but `keys`. Their order changes no verdict and no write: it is only the order of their findings.
pub(crate) const RULES: &[crate::engine::Rule] =
    &[prepull::RULE, protect::RULE, workflows::RULE, node_labels::RULE, node_release::RULE, orphans::RULE];
