//! The webhook's half: what a hook adds to workloads and pods, and the answer to a removal.

pub(super) mod inject;
mod refusal;
pub(super) mod removal;
