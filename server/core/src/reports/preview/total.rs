//! How long the hooks and guards on a node can make its drain take.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::Fate;
use crate::config::OnTimeout;
use crate::engine::{Code, Context};
use crate::hooks::{Stage, Workload};
use crate::k8s::object::{Key, Node, Pod};
use crate::text;

/// The time that the pods take to stop is not in it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    pub at_least: text::Duration,
    /// `None` if some wait has no end.
    pub at_most: Option<text::Duration>,
}

/// Stands for a wait that has no end.
const ENDLESS: Duration = Duration::MAX;

/// `None` if no hook would run, and there is no end to tell.
pub(super) fn of(pods: &[&Pod], fates: &[Fate], node: &Node, cx: Context<'_>) -> Option<Total> {
    let (mut shortest, mut longest) = (Stages::default(), Stages::default());
    let mut evictions = BTreeMap::<Key, Duration>::new();
    for (pod, fate) in pods.iter().zip(fates) {
        let wait = wait_before_hook(fate, cx);
        longest.raise(Stage::OnEviction, wait);
        let Some((planned, (workload, hook))) =
            fate.hook.and_then(|it| Some((it, Workload::hooked(pod, cx)?)))
        else {
            continue;
        };
        shortest.raise(planned.when, planned.at_least.into());
        let own_time = match hook.on_timeout {
            OnTimeout::Hold => ENDLESS,
            // The wait for the replacement has a timeout of its own.
            OnTimeout::Proceed if hook.replace_first => Duration::from(hook.timeout) * 2,
            OnTimeout::Proceed => hook.timeout.into(),
        };
        // At worst, a workload's pods take turns.
        let turns = evictions.entry(workload.key()).or_default();
        *turns = wait.max(*turns).saturating_add(own_time);
        longest.raise(planned.when, *turns);
    }
    let release = cx.release_time(node).map(|time| text::Duration::between(cx.now, time).into());
    let most = longest.total().min(release.unwrap_or(ENDLESS));
    let in_seconds = |time: Duration| text::Duration::from_secs(time.as_secs());
    let at_most = (most != ENDLESS).then(|| in_seconds(most));
    let has_hooks = !evictions.is_empty();
    (has_hooks || at_most.is_some_and(|most| !most.is_zero()))
        .then(|| Total { at_least: in_seconds(shortest.total().min(most)), at_most })
}

/// The refusals that a flag of kubectl's lifts are no waits.
fn wait_before_hook(fate: &Fate, cx: Context<'_>) -> Duration {
    let refusals = fate.findings.iter().filter(|finding| {
        finding.refuses().is_some()
            && !matches!(finding.code, Code::PodHeld | Code::PodUnmanaged | Code::PodHasLocalData)
    });
    let time_left = |until| text::Duration::between(cx.now, until).into();
    refusals.map(|finding| finding.until.map_or(ENDLESS, time_left)).max().unwrap_or_default()
}

#[derive(Default)]
struct Stages {
    first: Duration,
    evictions: Duration,
    last: Duration,
}

impl Stages {
    fn raise(&mut self, stage: Stage, time: Duration) {
        let longest = match stage {
            Stage::First => &mut self.first,
            Stage::OnEviction => &mut self.evictions,
            Stage::Last => &mut self.last,
        };
        *longest = time.max(*longest);
    }

    /// The hooks that are `first` run beside the evictions.
    fn total(&self) -> Duration {
        self.first.max(self.evictions.saturating_add(self.last))
    }
}
