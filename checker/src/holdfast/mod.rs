//! The real core, called as the webhook and the leader call it.

mod calls;
mod config;
mod objects;
mod replica;
mod watches;

pub(crate) use self::calls::{PodCall, Purpose};
pub(crate) use self::objects::with_view;
pub(crate) use self::replica::{FailedWrite, FailedWrites, Kept, Planned, Proof, Replica};
pub(crate) use self::watches::{Changes, all_units};
