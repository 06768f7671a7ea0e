//! Label changes and evictions by the hundred, at the chart's own timeouts.

use holdfast_tests::{Reply, Scenario, Setup, json};

use super::seconds;
use crate::report::{Limit, Table, Targets};

const OTHER_PODS: usize = 4000;
const BURSTS: [&str; 3] = ["60 label changes", "500 label changes", "300 evictions"];

pub(super) fn measure(targets: &mut Targets) -> Table<4> {
    // Null takes back the tests' longer timeouts.
    let own = json!({"timeoutSeconds": null});
    let with = bursts(Scenario::private().values(json!({"webhook": {"nodeLabels": own, "evictions": own}})));
    let without = bursts(Scenario::private().without_holdfast());

    let mut table = Table::new(["Burst", "Without Holdfast, s", "With, s", "Admitted, though guarded"]);
    for (name, ((without, _), (with, admitted))) in BURSTS.into_iter().zip(without.into_iter().zip(with)) {
        targets.check(format!("Admitted of {name}"), admitted as f64, "", Limit::AtMost(0.0));
        table.row([name.into(), format!("{without:.1}"), format!("{with:.1}"), admitted.to_string()]);
    }
    table
}

/// The seconds that each took, and how many of its requests were admitted.
fn bursts(setup: Setup) -> [(f64, usize); 3] {
    let s = setup.start();
    s.add_other_pods(OTHER_PODS);
    let pods = s.run_hooked(300, json!({}), json!({})).1;
    let paths = s.add_fleet(560, 1);
    let time = |burst: &dyn Fn() -> Vec<Reply>| {
        let mut replies = Vec::new();
        (seconds(|| replies = burst()), replies.iter().filter(|reply| reply.is_success()).count())
    };
    let relabel = |paths| s.cluster().patch_at_once(paths, &json!({"metadata": {"labels": {"disk": "hdd"}}}));
    [time(&|| relabel(&paths[..60])), time(&|| relabel(&paths[60..])), time(&|| s.evict_at_once(&pods))]
}
