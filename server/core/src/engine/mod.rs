//! What every rule is given and gives back, and running a list of them.
//!
//! A rule judges as if it were enforced. Its mode, the exclusions and all that always passes are applied
//! here, so no rule can get them wrong.

mod code;
mod context;
mod decision;
mod effect;
mod finding;
mod profiles;
mod removal;
mod rule;
mod subject;

pub use self::code::Code;
pub use self::context::{Context, Identity};
pub use self::decision::Decision;
pub use self::effect::{ControllerChange, Effect, PodEdit, ShortRemoval, Write};
pub use self::finding::{Finding, Refusal, Severity};
pub(crate) use self::removal::{always_passes, label_command};
pub(crate) use self::rule::decide_everywhere;
pub use self::rule::{Rule, decide_by};
pub use self::subject::{Removal, Subject};
