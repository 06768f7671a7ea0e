//! The one place where a plan reads about a pod. It turns facts into the plain data that the decisions take.
//!
//! A read that fails is noted in the plan, and becomes a value that says "unknown".

mod budget;
mod cancel;
mod currency;
mod demand;
mod observation;
mod other_pods;
mod removal;
mod replacement;
mod start;

pub(super) use self::currency::is_cache_current;
pub(super) use self::demand::demand;
pub(super) use self::observation::{home, observation};
pub(super) use self::removal::{Removal, removal, removal_of_finished_pod};
pub(super) use self::start::{Ahead, Place, has_room, start};
