//! A rolling update of a hooked DaemonSet, in ten batches.

use holdfast_core::names::PRE_DELETE;
use holdfast_tests::kind::DAEMON_SET;
use holdfast_tests::{Scenario, Value, json};

use super::seconds;
use crate::report::{Limit, Table, Targets};

const BATCHES: usize = 10;
const HOOK_SECONDS: usize = 2;

/// The chart's values, with the hook that the rollouts use.
pub(super) fn values() -> Value {
    let hook = json!({"markPodNotReady": true, "delay": format!("{HOOK_SECONDS}s")});
    json!({"config": {"preDelete": {"profiles": {"brief": hook}}}})
}

pub(super) fn measure(bare: &Scenario, guarded: &Scenario, targets: &mut Targets) -> Table<5> {
    let mut table = Table::new([
        "Rollout",
        "Without Holdfast, s",
        "With, s",
        "Of that in hooks, s",
        "Holdfast's writes per pod",
    ]);
    let in_hooks = (BATCHES * HOOK_SECONDS) as f64;
    let [(_, few_writes), (took, many_writes)] = [20, 200].map(|pods| {
        let ((without, _), (with, writes)) = (roll(&bare.sibling(), pods), roll(&guarded.sibling(), pods));
        let [without_cell, with_cell, hooks_cell, writes_cell] =
            [without, with, in_hooks, writes].map(|figure| format!("{figure:.1}"));
        table.row([format!("{pods} pods"), without_cell, with_cell, hooks_cell, writes_cell]);
        (with, writes)
    });
    let per_batch = (took - in_hooks) / BATCHES as f64;
    targets.check(
        "Time per batch of 200 pods' rollout, beyond the hooks' own",
        per_batch,
        " s",
        Limit::Under(1.0),
    );
    targets.check_flat("Growth of writes per pod from 20 pods to 200", few_writes, many_writes);
    table
}

/// The seconds that it took, and Holdfast's writes per pod, Events included.
fn roll(s: &Scenario, pods: usize) -> (f64, f64) {
    s.add_nodes(pods);
    let strategy = json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": pods / BATCHES}}}});
    let set = s.create(&s.workload(DAEMON_SET, "agent").labelled(PRE_DELETE, "brief").with(strategy));
    let wait_for = |generation: usize| {
        s.wait_until(&set, "is rolled out", |set| {
            let status = &set["status"];
            status["observedGeneration"] == generation
                && status["updatedNumberScheduled"] == pods
                && status["numberAvailable"] == pods
        });
    };
    wait_for(1);
    let writes_before = writes(s);
    let took = seconds(|| {
        s.patch(&set, json!({"spec": {"template": {"metadata": {"annotations": {"restarted": "once"}}}}}));
        wait_for(2);
    });
    (took, (writes(s) - writes_before) as f64 / pods as f64)
}

/// Unlike the harness's own count, this works where Holdfast is not installed.
fn writes(s: &Scenario) -> usize {
    let account = format!("system:serviceaccount:{}:", s.holdfast().namespace());
    s.writes().iter().filter(|write| write.user.starts_with(&account) && !write.dry_run).count()
}
