//! One workload and its pods, as one plan sees them.

use std::cell::OnceCell;

use super::inputs::Inputs;
use super::output::Plan;
use crate::config::Hook;
use crate::engine::Context;
use crate::facts::Unknown;
use crate::hooks::kinds::{Assessment, Preference, WantsNothing, Workload};
use crate::k8s::object::Pod;
use crate::text::Duration;

pub(super) struct View<'v> {
    /// `None` if it is gone, or Holdfast may not read it.
    pub(super) workload: Option<&'v Workload<'v>>,
    pub(super) hook: &'v Hook,
    pub(super) source: HookSource,
    pub(super) pods: &'v [&'v Pod],
    /// What the controller wants, by the cache.
    pub(super) controller: Box<dyn Assessment + 'v>,
    pub(super) inputs: &'v Inputs,
    pub(super) cx: Context<'v>,
    preference: &'v Preference,
    live: OnceCell<Result<Option<Live<'v>>, Unknown>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HookSource {
    InForce,
    /// The workload has no hook any more. A pod that cannot stay is seen through with the last one.
    LastEffective,
    /// Not even that can be read, so the hook is an empty one.
    Lost,
}

/// The same workload by live reads, which is what a withdrawal or a deletion rests on.
pub(super) struct Live<'v> {
    pub(super) workload: Workload<'v>,
    pub(super) controller: Box<dyn Assessment + 'v>,
}

impl<'v> View<'v> {
    pub(super) fn new(
        workload: Option<&'v Workload<'v>>,
        (hook, source): (&'v Hook, HookSource),
        pods: &'v [&'v Pod],
        preference: &'v Preference,
        inputs: &'v Inputs,
        cx: Context<'v>,
    ) -> Self {
        let controller = match workload {
            Some(workload) if source == HookSource::InForce => {
                workload.controller.assess(pods, preference, cx)
            }
            _ => Box::new(WantsNothing),
        };
        Self { workload, hook, source, pods, controller, inputs, cx, preference, live: OnceCell::new() }
    }

    /// The workload, if its hook is in force.
    pub(super) fn hooked_workload(&self) -> Option<&'v Workload<'v>> {
        self.workload.filter(|_| self.source == HookSource::InForce)
    }

    pub(super) fn min_ready(&self) -> Duration {
        self.workload.map_or(Duration::ZERO, |workload| workload.min_ready)
    }

    /// `None` if it cannot be read, or is no longer the workload of `pod`.
    pub(super) fn live(&self, pod: &Pod, plan: &mut Plan) -> Option<&Live<'v>> {
        let key = self.workload?.key();
        let live = self.live.get_or_init(|| {
            let with_assessment = |workload: Workload<'v>| Live {
                controller: workload.controller.assess(self.pods, self.preference, self.cx.live()),
                workload,
            };
            Ok(Workload::get(&key, self.cx.live())?.map(with_assessment))
        });
        let live = plan.known(live.as_ref().map_err(Unknown::clone))?.as_ref()?;
        (live.workload.owns(pod) && !live.workload.meta.is_terminating()).then_some(live)
    }

    /// How long a check may fail before hooks start without it. That is before their requests would be abandoned.
    pub(super) fn patience_with_reads(&self) -> Duration {
        Duration::from_secs((std::time::Duration::from(self.hook.abandon_after).as_secs() / 2).min(30))
    }
}
