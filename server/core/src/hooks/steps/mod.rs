//! The steps of a running hook, and which one it waits for.
//!
//! Each step is a file with a [`seam::HookStep`]. `order` walks through them.

mod call;
mod delay;
mod dependents;
mod handlers;
mod order;
mod seam;

pub(super) use self::call::missing_port;
pub(crate) use self::delay::step_end;
pub(crate) use self::dependents::dependents;
pub(crate) use self::handlers::handlers;
pub(super) use self::order::{call_step, first, has_reached_call, pending};
pub(super) use self::seam::Running;
