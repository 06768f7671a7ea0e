//! The one transition that depends on other pods: from `DeleteRequested` to `PreparingDelete`.

use std::collections::BTreeMap;

use super::advance::Pass;
use crate::engine::{Code, Finding};
use crate::hooks::hold::{Hold, State, Via, WaitingFor};
use crate::hooks::turns::{Obstacle, Turns, Waiting};
use crate::hooks::{motive, steps};
use crate::k8s::object::Pod;
use crate::text::Duration;

/// How often a waiting pod is looked at. Budgets, other webhooks and `minReadySeconds` send no event.
const TURN_POLL: Duration = Duration::from_secs(3);
/// Each costs a dry run and perhaps a read of its node, and a pass may make only so many requests.
const MOST_TRIED: usize = 64;

impl<'a> Pass<'a, '_> {
    pub(super) fn give_turns(&mut self, mut waiting: Vec<Waiting<'a>>, cached: &[&'a Pod]) {
        if waiting.is_empty() {
            return;
        }
        self.plan.recheck_by(Some(self.cx.now + TURN_POLL));
        // The cache can tell that there is no room, but only a live list can tell that there is.
        let turns = Turns::new(self.set, self.hook, cached, self.cx);
        if !waiting.iter().any(|waiting| turns.has_room_for(waiting)) {
            return;
        }
        let set = self.live_set().unwrap_or(self.set);
        let pods = self.list(&set.selector);
        let versions: BTreeMap<_, _> =
            pods.iter().map(|pod| (&pod.meta.uid, &pod.meta.resource_version)).collect();
        // A pod that has changed since the cache saw it comes up again with its watch event.
        waiting
            .retain(|Waiting { pod, .. }| versions.get(&pod.meta.uid) == Some(&&pod.meta.resource_version));
        // Pods that were found blocked go last, so that they cannot keep the others from being tried.
        waiting.sort_by_key(|Waiting { pod, hold, .. }| (hold.waiting_for, hold.since, &pod.meta.name));

        let (mut turns, mut tried) = (Turns::new(set, self.hook, &pods, self.cx), 0);
        for waiting in &waiting {
            if tried == MOST_TRIED || !turns.has_room_for(waiting) {
                continue;
            }
            tried += 1;
            let is_confirmed = waiting.motive.is_none()
                || self.known(motive::certain(waiting.pod, set, self.cx)) == Some(waiting.motive);
            match self.known(turns.obstacle(waiting)) {
                Some(Some(obstacle)) => self.block(waiting, obstacle, &turns),
                Some(None) if is_confirmed => {
                    turns.take(waiting.pod);
                    self.start_hook(waiting.pod, &waiting.hold);
                }
                // Its place is kept, so that only as many dry runs are asked for as there is room.
                _ => turns.take(waiting.pod),
            }
        }
    }

    fn block(&mut self, Waiting { pod, hold, .. }: &Waiting<'a>, obstacle: Obstacle, turns: &Turns<'_>) {
        // An eviction may have replaced the controller's request, which nothing that refuses evictions holds up.
        if hold.via == Via::Eviction
            && let Some(set) = self.live_set()
            && let Some(motive @ Some(_)) = self.known(motive::likely(pod, set, self.cx))
        {
            let hold =
                Hold { via: Via::Controller, deadline: None, waiting_for: WaitingFor::Turn, ..hold.clone() };
            let for_controller = Waiting { pod, hold, motive };
            if turns.has_room_for(&for_controller) {
                return self.hold(pod, &for_controller.hold, None);
            }
        }
        let Obstacle { waiting_for, reason } = obstacle;
        let event = Finding::warning(Code::RemovalBlocked, format!("the hook is not started, as {reason}"));
        self.hold(pod, &Hold { waiting_for, ..hold.clone() }, Some(event));
    }

    fn start_hook(&mut self, pod: &Pod, hold: &Hold) {
        let timeout = self.hook.timeout;
        let hold =
            hold.enter(State::PreparingDelete, steps::first(pod, self.hook), Some(timeout), self.cx.now);
        let note = match self.hook.mark_pod_not_ready && !pod.has_gate {
            true => "; the pod is older than its hook and has no readiness gate, so it stays in its Services",
            false => "",
        };
        let message = format!("started the preDelete hook, which has {timeout}{note}");
        self.hold(pod, &hold, Some(Finding::progress(Code::HookStarted, message)));
    }
}
