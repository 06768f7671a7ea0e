//! A pod of any other owner, or of none. It is its own workload.
//!
//! Holdfast knows nothing of its controller: neither what that wants, nor its budget. And anyone who may patch the pod
//! can write its hook, so that may have only what a profile has.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use super::seam::{
    Assessment, Controller, Kind, Preference, Sender, Template, Traits, WantsNothing, Workload,
};
use crate::config::{Config, Hook, OnDrain, OnTimeout, Reason};
use crate::engine::Context;
use crate::facts::Unknown;
use crate::k8s::caller::Caller;
use crate::k8s::names::kubernetes::DEFAULT_CONTAINER;
use crate::k8s::names::{HOOKED, PRE_DELETE};
use crate::k8s::object::{Meta, Object, Pod, Ports, Resource};
use crate::k8s::selector::Selector;
use crate::text::Duration;

const TRAITS: Traits = Traits {
    resource: Resource::Pod,
    controller_account: "",
    fate: Reason::Delete,
    opts_in_by_namespace: false,
    is_skipped_by_drains: false,
    has_interchangeable_pods: false,
    controller_takes_turns: false,
    has_known_controller: false,
    keeps_hook_on_pod: true,
};

static NO_SELECTOR: LazyLock<Selector> = LazyLock::new(Selector::default);

pub(super) struct Pods;

impl Kind for Pods {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn read<'a>(&self, object: &'a Object) -> Option<Workload<'a>> {
        object.view().map(Workload::of_pod)
    }

    /// After an opt-out the pod still has Holdfast's label, until its hold has ended.
    fn workload_name<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        let has_label = [PRE_DELETE, HOOKED].iter().any(|key| pod.meta.label(key).is_some());
        (has_label && !pod.is_mirror()).then_some(&pod.meta.name)
    }

    fn read_from_pod<'a>(&self, pod: &'a Pod) -> Option<Workload<'a>> {
        Some(Workload::of_pod(pod))
    }

    fn evictor(&self, caller: &Caller, config: &Config) -> Sender {
        self.sender(caller, config)
    }

    /// A refusal would make such a controller pick another pod.
    fn sender(&self, caller: &Caller, config: &Config) -> Sender {
        if caller.is_controller_manager() || caller.is_any_of(&config.protect.controllers) {
            Sender::PassingController
        } else {
            Sender::Other
        }
    }
}

impl<'a> Workload<'a> {
    fn of_pod(pod: &'a Pod) -> Self {
        Self::of_pod_template(&pod.meta, &pod.ports, pod.is_load_balanced)
    }

    /// Each pod that is made from this template. `meta` needs the namespace.
    pub(crate) fn of_pod_template(meta: &'a Meta, ports: &'a Ports, is_load_balanced: bool) -> Self {
        Self {
            traits: &TRAITS,
            meta,
            selector: &NO_SELECTOR,
            template: Template {
                ports,
                default_container: meta.annotation(DEFAULT_CONTAINER),
                is_load_balanced,
            },
            desired: 1,
            pod_count: 1,
            is_observed: true,
            concurrency: 1,
            min_ready: Duration::ZERO,
            controller: Box::new(UnknownController { pod: meta }),
        }
    }
}

struct UnknownController<'a> {
    pod: &'a Meta,
}

impl Controller for UnknownController<'_> {
    fn assess<'v>(&self, _: &'v [&'v Pod], _: &'v Preference, _: Context<'v>) -> Box<dyn Assessment + 'v>
    where
        Self: 'v,
    {
        Box::new(WantsNothing)
    }

    fn reason_for_asking(&self, _: &Pod, _: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(None)
    }

    fn owns_indirectly(&self, pod: &Pod) -> bool {
        pod.meta.name == self.pod.name && pod.meta.uid == self.pod.uid
    }

    fn reasons_by_name(&self, _: &str) -> &'static [Reason] {
        &[]
    }

    fn check_overrides(&self, hook: &Hook, profile: &Hook) -> Result<(), String> {
        if hook.exec.is_some() && hook.exec != profile.exec {
            return Err("exec: only a profile may give a pod a command".into());
        }
        Ok(())
    }

    fn trusted_part_of(&self, stored: Hook, cx: Context<'_>) -> Hook {
        let config = &cx.config.pre_delete;
        let usable = |name: &String| cx.usable_profile(name, &self.pod.namespace).ok().flatten();
        let profiles = Vec::from_iter(config.profiles.keys().filter_map(usable));
        let is_in_a_profile =
            |is_same: &dyn Fn(&Hook) -> bool| profiles.iter().any(|profile| is_same(profile));
        let longest = |field: fn(&Hook) -> Duration| {
            profiles.iter().map(|profile| field(profile)).fold(config.max_timeout, Duration::max)
        };
        Hook {
            exec: stored.exec.clone().filter(|_| is_in_a_profile(&|profile| profile.exec == stored.exec)),
            timeout: stored.timeout.min(longest(|hook| hook.timeout)),
            abandon_after: stored.abandon_after.min(longest(|hook| hook.abandon_after)),
            on_timeout: if is_in_a_profile(&|profile| profile.on_timeout == stored.on_timeout) {
                stored.on_timeout
            } else {
                OnTimeout::Proceed
            },
            idle: None,
            replace_first: false,
            max_concurrent: None,
            on_drain: OnDrain::Skip,
            ..stored
        }
    }
}
