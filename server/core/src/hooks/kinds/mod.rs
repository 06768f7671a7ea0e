//! All that differs between the kinds whose pods can have hooks.
//!
//! `seam` has the questions. Each kind answers them in a file of its own, and `registry` lists the kinds.

mod daemon_set;
mod deployment;
mod effective;
#[cfg(test)]
mod fixtures;
mod generated_names;
mod kruise;
mod pod;
mod registry;
mod seam;
mod stateful_set;
mod workload;

pub(crate) use self::effective::last_effective;
pub(crate) use self::registry::{
    carries_its_hook, has_unknown_controller, is_marked_by_controller, kind_of, traits_of,
};
pub(crate) use self::seam::{
    Assessment, Choice, Deleter, Preference, Sender, Template, WantsNothing, Workload,
};
