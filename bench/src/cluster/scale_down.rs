//! A hooked Deployment scales from 10 pods to 7.

use holdfast_tests::kind::DEPLOYMENT;
use holdfast_tests::{Scenario, json};

use super::seconds;
use crate::report::{Limit, Table, Targets, median};

const HOOK_SECONDS: f64 = 2.0;
const ROUNDS: usize = 5;

pub(super) fn measure(bare: &Scenario, targets: &mut Targets) -> Table<3> {
    let guarded = Scenario::private().start();
    let [without, with] = [&bare.sibling(), &guarded].map(|s| {
        s.add_nodes(1);
        let web = s.workload(DEPLOYMENT, "web").labelled("holdfast.dev/pre-delete", "default");
        let web =
            s.create(&web.annotated("holdfast.dev/pre-delete-overrides", &format!("delay: {HOOK_SECONDS}s")));
        let scale = |count: usize| {
            s.patch(&web, json!({"spec": {"replicas": count}}));
            s.wait_for_pods(&web, count);
        };
        median([(); ROUNDS].map(|()| {
            scale(10);
            seconds(|| scale(7))
        }))
    });
    targets.check(
        "Time for a scale-down, beyond its hooks' own",
        with - HOOK_SECONDS,
        " s",
        Limit::Under(2.0),
    );
    let mut table = Table::new(["Scale-down", "Without Holdfast, s", "With hooks of 2 s, s"]);
    table.row(["10 pods to 7".into(), format!("{without:.2}"), format!("{with:.2}")]);
    table
}
