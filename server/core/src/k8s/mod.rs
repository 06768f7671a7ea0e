//! Narrow views of Kubernetes' objects, and Kubernetes' own semantics. Nothing here knows Holdfast's rules.

pub mod affinity;
pub mod caller;
pub mod delete_options;
pub mod labels;
pub mod names;
pub mod object;
pub mod patch;
pub mod selector;
pub mod taint;
