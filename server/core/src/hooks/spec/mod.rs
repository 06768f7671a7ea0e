//! Which hook a workload has, and what is wrong with it.

mod limits;
mod profile;
mod resolution;
pub(super) mod validation;

pub(crate) use self::profile::is_replaced_first;
pub(super) use self::profile::{LABEL_FIELD, OVERRIDES_FIELD, overridden, would_be_held};
pub(super) use self::resolution::HookResolution;
