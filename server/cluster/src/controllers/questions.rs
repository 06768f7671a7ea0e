//! How many pods are asked at once whether they are idle.
//!
//! A silent pod keeps its place for as long as a scale-down waits, so waiting in line is no use. Beside the places
//! that all share, each namespace therefore has some that no other can take, and one workload takes only half of those.

use holdfast_core::k8s::object::Key;
use tokio::sync::Semaphore;

use crate::places::Places;

const SHARED: usize = 112;
const OF_A_NAMESPACE: usize = 32;
const OF_A_WORKLOAD: usize = 16;

pub(super) struct Questions {
    shared: Semaphore,
    of_namespaces: Places,
    of_workloads: Places,
}

impl Questions {
    pub(super) fn new() -> Self {
        Self {
            shared: Semaphore::new(SHARED),
            of_namespaces: Places::new(OF_A_NAMESPACE),
            of_workloads: Places::new(OF_A_WORKLOAD),
        }
    }

    /// The place is given back when the result is dropped.
    pub(super) async fn take_place(&self, workload: &Key) -> impl Sized + use<'_> {
        let own = async {
            let of_workload = self.of_workloads.take(&workload.to_string()).await;
            (of_workload, self.of_namespaces.take(&workload.namespace).await)
        };
        tokio::select! {
            biased;
            own = own => (Some(own), None),
            shared = self.shared.acquire() => (None, Some(shared)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use holdfast_core::k8s::object::Resource;

    use super::*;

    #[test]
    fn silent_pods_leave_places_for_another_workload_and_for_every_other_namespace() {
        let (questions, mut taken) = (Questions::new(), Vec::new());
        for (namespace, name, expected) in [
            ("noisy", "first", 128),
            ("noisy", "second", 16),
            ("noisy", "third", 0),
            ("quiet", "first", 16),
            ("other", "first", 16),
        ] {
            let (workload, before) = (Key::new(Resource::Deployment, namespace, name), taken.len());
            taken.extend((0..200).filter_map(|_| questions.take_place(&workload).now_or_never()));
            assert_eq!(taken.len() - before, expected, "{workload}");
        }
    }
}
