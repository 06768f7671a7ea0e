//! A rolling update of a hooked DaemonSet.

use holdfast_tests::{Scenario, json};
use serde_json::Value;

use super::{api_server_cpu, seconds};
use crate::process::Process;
use crate::report::{Limit, Table, Targets, median};

const BATCHES: usize = 10;
const HOOK_SECONDS: usize = 1;
const ROUNDS: usize = 3;

pub(super) fn measure(bare: &Scenario, guarded: &Scenario, targets: &mut Targets) -> Table<5> {
    let mut table =
        Table::new(["Rollout", "Without Holdfast, s", "With, s", "API server's CPU without, s", "With, s"]);
    let [_, [_, took, cpu_without, cpu_with]] = [30, 300].map(|pods| {
        let ((without, cpu_without), (with, cpu_with)) =
            (roll(&bare.sibling(), pods), roll(&guarded.sibling(), pods));
        let figures = [without, with, cpu_without, cpu_with];
        let [a, b, c, d] = figures.map(|figure| format!("{figure:.1}"));
        table.row([format!("{pods} pods"), a, b, c, d]);
        figures
    });
    let per_batch = took / BATCHES as f64 - HOOK_SECONDS as f64;
    targets.check("Time per batch of 30 pods, beyond the hooks' own", per_batch, " s", Limit::Under(1.0));
    let ratio = cpu_with / cpu_without;
    targets.check(
        "API server's CPU for a hooked rollout over an unhooked one",
        ratio,
        "×",
        Limit::AtMost(2.5),
    );
    table
}

pub(super) fn measure_leader(guarded: &Scenario, targets: &mut Targets) {
    for (pace, max_unavailable) in [("one at a time", json!(1)), ("a tenth at a time", json!("10%"))] {
        let [few, many] = [30, 300].map(|pods| leaders_cpu(&guarded.sibling(), pods, &max_unavailable));
        let measure = format!("The leader's CPU for 300 pods ({many:.2} s) over 30 ({few:.2} s), {pace}");
        targets.check(measure, many / few, "×", Limit::AtMost(12.0));
    }
}

/// The medians of the seconds that it takes, and of the API server's CPU.
fn roll(s: &Scenario, pods: usize) -> (f64, f64) {
    let hook = json!({"delay": format!("{HOOK_SECONDS}s")});
    let (set, _) = s.run_hooked(pods, hook, json!({"maxUnavailable": pods / BATCHES}));
    let rounds = [(); ROUNDS].map(|()| {
        let mut took = 0.0;
        let cpu = api_server_cpu(s, || took = seconds(|| s.roll_out(&set, pods)));
        (took, cpu)
    });
    (median(rounds.map(|(took, _)| took)), median(rounds.map(|(_, cpu)| cpu)))
}

fn leaders_cpu(s: &Scenario, pods: usize, max_unavailable: &Value) -> f64 {
    let (set, _) = s.run_hooked(pods, json!({"delay": "0s"}), json!({"maxUnavailable": max_unavailable}));
    let leader = Process(s.holdfast().leader().pid().expect("a running leader"));
    let used = || leader.cpu_seconds().expect("a running leader");
    let before = used();
    s.roll_out(&set, pods);
    used() - before
}
