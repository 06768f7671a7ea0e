//! The result of working out which hook a workload has.

use crate::config::Hook;
use crate::engine::Finding;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct HookResolution {
    pub(crate) hook: Option<Hook>,
    /// What is wrong with its profile or overrides. Unless it is only a field that does not fit the kind or a limit,
    /// `hook` is then the last one that was right.
    pub(crate) fault: Option<Finding>,
    /// The fault is a deadline that was too long, and `hook` has it cut.
    pub(crate) is_cut: bool,
}

impl HookResolution {
    pub(super) fn new(hook: Option<Hook>, fault: Option<Finding>) -> Self {
        Self { hook, fault, is_cut: false }
    }
}
