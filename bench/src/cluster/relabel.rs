//! A label change on a whole fleet at once, at the chart's own timeout.

use holdfast_tests::{Reply, Scenario, json};

use super::seconds;
use crate::report::{Limit, Table, Targets};

const FLEET: usize = 500;

pub(super) fn measure(targets: &mut Targets) -> Table<6> {
    // Null takes back the tests' longer timeout.
    let values = json!({"webhook": {"nodeLabels": {"timeoutSeconds": null}}});
    let (without, _) = relabel(&Scenario::private().without_holdfast().start());
    let s = Scenario::private().values(values).start();
    let (with, replies) = relabel(&s);

    let (_, timed_out) = s.calls_of_webhook("node-labels");
    let refused = replies.iter().filter(|reply| reply.code == 403).count();
    let unchecked = replies.iter().filter(|reply| !reply.warnings().is_empty()).count();
    targets.check("Webhook timeouts in relabelling 500 nodes", timed_out as f64, "", Limit::AtMost(0.0));
    targets.check("Relabellings admitted unchecked", unchecked as f64, "", Limit::AtMost(0.0));
    let mut table = Table::new([
        "Relabelling",
        "Without Holdfast, s",
        "With, s",
        "Refused, of 50 that should be",
        "Admitted with `LookupFailed`",
        "Timed out",
    ]);
    let [without, with] = [without, with].map(|took| format!("{took:.1}"));
    let [refused, unchecked, timed_out] = [refused, unchecked, timed_out].map(|count| count.to_string());
    table.row(["500 nodes".into(), without, with, refused, unchecked, timed_out]);
    table
}

fn relabel(s: &Scenario) -> (f64, Vec<Reply>) {
    let (paths, mut replies) = (s.add_fleet(FLEET), Vec::new());
    let patch = json!({"metadata": {"labels": {"disk": "hdd"}}});
    (seconds(|| replies = s.cluster().patch_at_once(&paths, &patch)), replies)
}
