//! The preDelete controller: hooks that run before a workload's pod is removed. `docs/hold.md` is the map.
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `fact`, `findings` | Small shared types and messages |
//! | `kinds` | All that differs between kinds of workload |
//! | `container`, `call`, `delivery`, `steps` | What a hook does to one pod |
//! | `gate`, `pre_stop` | When a pod has to stay Ready; the hook as its `preStop` |
//! | `spec` | Which hook a workload has |
//! | `machine` | The phases' transitions, and the verdict on a removal |
//! | `start`, `removal` | When a hook starts; when Holdfast removes a pod |
//! | `marks` | How a phase is written on its pod |
//! | `webhook`, `drain` | The answers to reviews |
//! | `report`, `commands` | What users are told, and what the command line does |
//! | `leader` | Gathers the facts about a workload, and puts them to `start`, `removal` and `machine` |
//! | `rule` | The entry from the engine |

mod call;
mod commands;
mod container;
mod delivery;
mod drain;
mod fact;
mod findings;
#[cfg(test)]
mod fixtures;
mod gate;
mod kinds;
mod leader;
mod machine;
mod marks;
mod pre_stop;
mod removal;
mod report;
mod rule;
mod spec;
mod start;
mod steps;
mod webhook;

pub use self::call::{Action, Call, CallId, CallOutcome, Command, HttpRequest};
pub use self::commands::cancel::{Cancellation, CannotCancel, cancel};
pub use self::commands::rehearsal;
pub use self::commands::uninstall::{delete_if_it_cannot_stay, erase, is_still_to_go};
pub use self::commands::waiter::{NextTry, next_try};
pub use self::delivery::Delivery;
pub use self::drain::{DrainHook, Stage};
pub(crate) use self::drain::{drain_hook, drainers};
pub(crate) use self::kinds::Workload;
pub use self::leader::{Changed, Inputs, Memory, Plan, plan, unit_of, wake};
pub(crate) use self::marks::{fails_closed, passes_in_an_outage};
pub use self::marks::{open_new_gate, skip};
pub(crate) use self::pre_stop::{before_callers_removal, is_lengthened};
pub use self::pre_stop::{short_deletion, what_the_kubelet_had};
pub use self::report::missed_hook::{MissCause, MissedHook};
pub(crate) use self::report::pod_keys::RULE as POD_KEYS_RULE;
pub use self::report::skipped::{Skipped, skipped, skipped_with_node};
pub use self::report::{outage, reach};
pub use self::rule::RULE;
pub(crate) use self::spec::is_replaced_first;
pub(crate) use self::steps::{dependents, handlers, step_end};
