//! The end of a pod or of a drain, and what the core reports of it.

use holdfast_core::engine::Code;

use super::{Caller, Lag, World};
use crate::case::{Case, Fault, Verb};
use crate::holdfast::Replica;
use crate::kubernetes::store::{Pod, PodId, Store};
use crate::memo::Shared;
use crate::promises::{Happening, PodEvent, Remover};

impl World {
    /// The node may go from now on, so the core's reports are those that it would make then.
    pub(super) fn end_drain(&mut self, case: &Case, node: u8) {
        for pod in self.store.clone().at(node) {
            if !self.has(Fault::Outage) && self.replica(case, Lag::Current).reports_skipped_with_node(pod) {
                self.observe(case, Happening::To(pod.id, PodEvent::Reported(Code::HookSkipped)));
            }
        }
        self.observe(case, Happening::DrainEnds { node });
    }

    pub(super) fn remove(&mut self, case: &Case, id: PodId, remover: Remover, grace_period: u32) {
        if remover != Remover::Nobody && self.store.pod(id).is_some_and(Pod::has_pre_stop) {
            self.observe(case, Happening::To(id, PodEvent::Terminates { grace_period }));
        }
        if self.is_reported_as_skipped(case, id, remover) {
            self.observe(case, Happening::To(id, PodEvent::Reported(Code::HookSkipped)));
        }
        self.observe(case, Happening::To(id, PodEvent::Removed(remover)));
        self.change(|store| store.pods.retain(|pod| pod.id != id));
        self.callers.retain(|(caller, _)| !matches!(caller, Caller::OfPod(pod, _) if *pod == id));
    }

    /// Whether the core reports the removal, once it sees that the pod has gone.
    fn is_reported_as_skipped(&self, case: &Case, id: PodId, remover: Remover) -> bool {
        let verb = match remover {
            Remover::Caller(verb) | Remover::Holdfast(verb) => verb,
            Remover::Controller => Verb::Delete,
            Remover::Nobody => return false,
        };
        let pod = self.store.pod(id).expect("the pod exists");
        let mut after = Store::clone(&self.store);
        after.pods.retain(|pod| pod.id != id);
        let after = &Shared::new(after);
        let replica =
            Replica { live: after, before: &self.store, cached: after, ..self.replica(case, Lag::Current) };
        if self.has(Fault::Outage) {
            replica.reports_skipped_after_outage(pod, self.history.life(id).last_end)
        } else {
            replica.reports_skipped(pod, verb)
        }
    }
}
