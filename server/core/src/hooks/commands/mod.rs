//! The decisions behind the command line's `cancel`, `delete`, `try` and `cleanup`.

pub(super) mod cancel;
pub mod rehearsal;
pub(super) mod uninstall;
pub(super) mod waiter;
