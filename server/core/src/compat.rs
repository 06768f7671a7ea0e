//! The public paths of release 0.1.0, for code that was written against it. Holdfast itself uses none of them.

use std::sync::Arc;

use crate::k8s::object::{Key, Object};

pub(crate) mod at_root {
    pub use crate::admission as review;
    pub use crate::k8s::{affinity, caller, labels, names, patch, selector, taint};
    pub use crate::reports::preview;
    pub use crate::text::{duration, time};

    pub mod code {
        pub use crate::engine::Code;
    }

    pub mod context {
        pub use crate::engine::{Context, Identity};
    }

    pub mod decision {
        pub use crate::engine::Decision;
    }

    pub mod effect {
        pub use crate::engine::{Effect, PodEdit, Write};
        pub use crate::k8s::object::Target;
    }

    pub mod finding {
        pub use crate::engine::{Finding, Refusal, Severity};
    }

    pub mod object {
        pub use crate::k8s::object::{NodeJob as Job, *};
    }

    pub mod status {
        pub use crate::reports::status::{Entry, HeldPodList as Roll};
    }

    pub mod subject {
        pub use crate::engine::{Removal, Subject};
    }
}

pub(crate) mod in_rules {
    pub use crate::engine::{Rule, decide_by};
    pub use crate::{ALL, decide};

    pub mod pre_delete {
        use std::collections::BTreeSet;

        use jiff::Timestamp;

        use crate::engine::{Context, Effect};
        use crate::facts::{Unknown, WatchKind};
        use crate::hooks::{self, Memory, Workload};
        pub use crate::hooks::{
            Call, CallId, CannotCancel, HookResolution as Standing, NextTry as Turn, Plan, RULE, cancel,
            skip, unit_of,
        };
        use crate::k8s::object::{DaemonSet, Key, Object, Pod};

        pub fn plan(unit: &Key, answered: &BTreeSet<CallId>, cx: Context<'_>) -> Plan {
            let mut memory = Memory::default();
            memory.calls.extend(answered.iter().map(|id| (id.clone(), Ok(()))));
            let mut plan = hooks::plan(unit, &memory, cx);
            let pods = cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&unit.namespace));
            let gates = pods.filter(|pod| unit_of(pod) == *unit).filter_map(hooks::open_new_gate);
            let gates = gates.filter(|gate| plan.effects.iter().all(|effect| effect.target != gate.target));
            plan.effects.extend(gates.collect::<Vec<_>>());
            plan
        }

        pub fn erase(object: &Object, set: Option<&DaemonSet>) -> Option<Effect> {
            hooks::erase(object, set.map(|set| Object::DaemonSet(Box::new(set.clone()))).as_ref())
        }

        pub fn standing(set: &DaemonSet, cx: Context<'_>) -> Result<Standing, Unknown> {
            Workload::from(set).hook(cx)
        }

        pub fn turn(pod: &Pod, last: Option<&hold::Hold>, now: Timestamp) -> Turn {
            hooks::next_try(pod, last.map(hold::Hold::whole).as_ref(), now)
        }

        pub mod hold {
            use jiff::Timestamp;

            pub use crate::hooks::hold::{State, Unreadable, Via, WaitingFor};
            use crate::hooks::{self, hold};
            use crate::k8s::object::Pod;

            #[derive(Clone, Debug, PartialEq)]
            pub struct Hold {
                pub state: State,
                pub requested_by: String,
                pub via: Via,
                pub since: Timestamp,
                pub deadline: Option<Timestamp>,
                pub waiting_for: WaitingFor,
            }

            impl Hold {
                pub fn read(pod: &Pod, now: Timestamp) -> Result<Option<Self>, Unreadable> {
                    Ok(hold::Hold::read(pod, now)?.map(|whole| {
                        let hold::Hold { state, requested_by, via, since, deadline, waiting_for, .. } = whole;
                        Self { state, requested_by, via, since, deadline, waiting_for }
                    }))
                }

                pub fn is_due(&self, now: Timestamp) -> bool {
                    self.whole().is_due(now)
                }

                pub fn is_overdue(&self, now: Timestamp) -> bool {
                    self.whole().is_overdue(now)
                }

                pub(super) fn whole(&self) -> hold::Hold {
                    let Self { state, requested_by, via, since, deadline, waiting_for } = self.clone();
                    let (reason, last_error, timed_out) = (via.reason(), None, None);
                    hold::Hold {
                        state,
                        requested_by,
                        via,
                        reason,
                        since,
                        deadline,
                        waiting_for,
                        last_error,
                        timed_out,
                        is_command: false,
                    }
                }
            }

            pub fn is_marked_by_kruise(pod: &Pod) -> bool {
                hooks::cancel(pod, "").is_err()
            }
        }
    }
}

impl crate::facts::Index {
    #[doc(hidden)]
    pub fn advance(&mut self, key: &Key, from_version: &str, object: Arc<Object>) {
        if self.get(key).is_some_and(|old| old.meta().resource_version == from_version) {
            self.apply(key.clone(), object);
        }
    }
}
