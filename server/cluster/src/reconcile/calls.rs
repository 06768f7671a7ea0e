//! HTTP hooks under way. Each is a task of its own, so a slow or silent pod delays no other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use holdfast_core::config::Scheme;
use holdfast_core::object::Key;
use holdfast_core::rules::pre_delete::{Call, CallId};
use tokio::task::{AbortHandle, JoinSet};
use tracing::info;

use crate::hook_client::{HookRequest, ask};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Calls {
    tasks: JoinSet<(Key, CallId)>,
    running: BTreeMap<Key, Vec<(Call, AbortHandle)>>,
    /// Kept until the pod's hold shows that its hook has moved on.
    answered: BTreeSet<CallId>,
}

impl Calls {
    pub(super) fn answered(&self) -> &BTreeSet<CallId> {
        &self.answered
    }

    pub(super) fn forget_unless(&mut self, is_still_awaited: impl Fn(&CallId) -> bool) {
        self.answered.retain(is_still_awaited);
    }

    /// Makes `wanted` the calls of this unit, and ends its others: their pods' IPs may be someone else's soon.
    pub(super) fn set(&mut self, unit: &Key, wanted: Vec<Call>) {
        let running = self.running.remove(unit).unwrap_or_default();
        let (mut kept, over): (Vec<_>, Vec<_>) =
            running.into_iter().partition(|(call, _)| wanted.contains(call));
        over.iter().for_each(|(_, task)| task.abort());
        for call in wanted {
            if !self.answered.contains(&call.id) && !kept.iter().any(|(running, _)| *running == call) {
                let task = self.tasks.spawn(ask_until_answered(unit.clone(), call.clone()));
                kept.push((call, task));
            }
        }
        if !kept.is_empty() {
            self.running.insert(unit.clone(), kept);
        }
    }

    /// The unit of the next pod that answers. `None` at once if no call is under way.
    pub(super) async fn next_answer(&mut self) -> Option<Key> {
        loop {
            if let Ok((unit, id)) = self.tasks.join_next().await? {
                self.answered.insert(id);
                return Some(unit);
            }
        }
    }
}

async fn ask_until_answered(unit: Key, Call { id, ip, port, http }: Call) -> (Key, CallId) {
    let request = HookRequest {
        ip,
        port,
        path: http.path,
        method: http.method.into(),
        tls: http.scheme == Scheme::Https,
    };
    let mut last_error = String::new();
    while let Err(error) = ask(&request).await {
        if error.to_string() != last_error {
            last_error = error.to_string();
            info!(pod = %id.pod, %error, "an HTTP hook is not done yet");
        }
        tokio::time::sleep(ASK_AGAIN_AFTER).await;
    }
    (unit, id)
}
