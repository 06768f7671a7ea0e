//! Explores every order of events around the hold, in a small cluster, with the real core deciding.
//!
//! | Module | Job |
//! |---|---|
//! | `promises` | What must hold, and the exceptions. Start here |
//! | `case`, `cases`, `goal` | A workload, its hook, what people may do to it, and what some run has to reach |
//! | `kubernetes` | What the API server has, and the controllers, which know nothing of hooks |
//! | `holdfast` | The calls that the webhook and the leader make to the core |
//! | `world` | One state of all that, and the steps from it to the next |
//! | `explore`, `check` | The exhaustive search, seeded walks, and what the tests ask of a case |

mod case;
mod cases;
mod check;
mod explore;
mod goal;
mod holdfast;
mod kubernetes;
mod memo;
mod promises;
mod world;

pub use self::case::{Bound, Case};
pub use self::cases::cases;
pub use self::check::{Failure, check};
pub use self::explore::{Counterexample, Explored, explore, walk};
pub use self::promises::{Exception, property_names};
