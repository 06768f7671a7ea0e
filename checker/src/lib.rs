//! Explores every order of events around the hold, in a small cluster, with the real core deciding.
//!
//! | Module | Job |
//! |---|---|
//! | `case`, `cases` | A workload, its hook, and what people may do to it |
//! | `store`, `manifests` | What the API server has, and the same as JSON |
//! | `controllers` | Kubernetes' and Kruise's controllers, which know nothing of hooks |
//! | `holdfast` | The calls that the webhook and the leader make to the core |
//! | `properties` | What must hold, and the exceptions |
//! | `world`, `steps` | One state of all that, and the steps from it to the next |
//! | `explore` | The exhaustive search, and seeded walks |

mod case;
mod cases;
mod changes;
mod controllers;
mod explore;
mod holdfast;
mod manifests;
mod memo;
mod properties;
mod steps;
mod store;
mod world;

pub use self::case::{Bound, Case};
pub use self::cases::cases;
pub use self::explore::{Counterexample, explore, walk};
