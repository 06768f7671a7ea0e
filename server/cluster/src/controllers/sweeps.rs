//! Loops that run one rule over objects that no replica keeps in memory, a page at a time.

use std::time::Duration;

use futures::FutureExt;
use holdfast_core::config::{Mode, PodScope};
use holdfast_core::engine::{Code, Decision, Rule, Subject, decide_by};
use holdfast_core::facts::{Feed, Query, WatchKind};
use holdfast_core::k8s::object::{Object, Resource, Target};
use holdfast_core::rules::{self, node_labels, prepull};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::queue::{AtOnce, Next, WorkQueue};
use super::replica::Leader;
use crate::changes::Change;

const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// Changes come in bursts, as when a node pool is scaled down.
const GATHERING_TIME: Duration = Duration::from_secs(1);
/// So at most one orphan is deleted a second.
const PAUSE_AFTER_WRITE: Duration = Duration::from_secs(1);
const ONE_AT_A_TIME: AtOnce = AtOnce { in_all: 1, in_one_namespace: 1 };

pub(super) async fn vanished_nodes(leader: &Leader) {
    let jobs = Resource::JOBS.map(Query::all);
    let on_change = |change: &Change| match change {
        Change { feed: Feed::Kind(WatchKind::Nodes), new: None, .. } => jobs.to_vec(),
        _ => Vec::new(),
    };
    on_changes(leader, prepull::RULE, &jobs, on_change).await;
}

pub(super) async fn doomed_pods(leader: &Leader) {
    let guarded = match leader.config.node_labels.scope {
        PodScope::Protected => WatchKind::ProtectedPods.query(),
        PodScope::All => Query::all(Resource::Pod),
    };
    let on_change = |change: &Change| match change {
        Change { feed: Feed::Kind(WatchKind::Nodes), old: Some(old), new: Some(new) }
            if old.meta().labels != new.meta().labels =>
        {
            vec![Query::all(Resource::Pod).on_node(&new.meta().name)]
        }
        _ => Vec::new(),
    };
    on_changes(leader, node_labels::RULE, &[guarded], on_change).await;
}

/// Neither claims nor pending pods are watched, so this one goes by the clock.
pub(super) async fn orphans(leader: &Leader) {
    let config = &leader.config.orphans;
    let period = (Duration::from(config.min_age) / 2).clamp(Duration::from_secs(2), Duration::from_secs(60));
    if config.mode == Mode::Disabled {
        return;
    }
    let queue = WorkQueue::new(ONE_AT_A_TIME);
    queue.wake(rules::orphans::suspects(), Duration::ZERO);
    let pass = |query, ()| {
        async move {
            sweep(leader, &rules::orphans::RULE, &query).await;
            Next::After(period)
        }
        .boxed()
    };
    queue.run(&pass).await;
}

/// Sweeps `everything` first, and then what each change calls for. A sweep that fails is tried again.
async fn on_changes(
    leader: &Leader,
    rule: Rule,
    everything: &[Query],
    on_change: impl Fn(&Change) -> Vec<Query>,
) {
    if (rule.mode)(&leader.config) == Mode::Disabled {
        return;
    }
    let queue = WorkQueue::new(ONE_AT_A_TIME);
    let listen = async {
        let mut changes = leader.cluster.changes.subscribe();
        queue.wake(everything.to_vec(), Duration::ZERO);
        loop {
            let queries =
                changes.recv().await.map_or_else(|_| everything.to_vec(), |change| on_change(&change));
            queue.wake(queries, GATHERING_TIME);
        }
    };
    let rule = &rule;
    let pass = |query, ()| {
        async move { if sweep(leader, rule, &query).await { Next::Rest } else { Next::Retry } }.boxed()
    };
    tokio::join!(listen, queue.run(&pass));
}

/// Whether every object could be judged.
async fn sweep(leader: &Leader, rule: &Rule, query: &Query) -> bool {
    let (mut pages, mut is_complete) = (leader.cluster.api.pages(query), true);
    loop {
        match pages.next().await {
            Ok(None) => return is_complete,
            Ok(Some(page)) => {
                for object in &page {
                    is_complete &= examine(leader, rule, query.resource, object).await;
                }
            }
            Err(error) => {
                warn!(rule = rule.name, resource = query.resource.endpoint().plural, %error, "a list failed");
                return false;
            }
        }
    }
}

async fn examine(leader: &Leader, rule: &Rule, resource: Resource, object: &Object) -> bool {
    let writes = |decision: &Decision| !decision.effects.is_empty();
    let decision = leader.cluster.settle_twice(
        Instant::now() + READ_TIMEOUT,
        |facts| decide_by(std::slice::from_ref(rule), Subject::Existing(object), leader.context(facts)),
        writes,
    );
    let decision = decision.await;
    for finding in &decision.findings {
        leader.recorder.standing(&Target::new(resource, object.meta()), finding);
    }
    for effect in &decision.effects {
        // Whatever came of it, the next sweep judges the pod afresh.
        _ = leader.apply(effect).await;
        sleep(PAUSE_AFTER_WRITE).await;
    }
    decision.findings.iter().all(|finding| finding.code != Code::LookupFailed)
}
