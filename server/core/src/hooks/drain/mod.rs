//! Making a node's drain wait for the hooks of the pods that drainers skip.

pub(crate) mod drainers;
mod marker;

pub(crate) use self::marker::drain_hook;
pub use self::marker::{DrainHook, Stage};
pub(super) use self::marker::{
    create_marker, is_in_place, last_activity, marker_eviction, markers, needs_marker, node_update,
};
