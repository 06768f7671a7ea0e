//! `holdfast audit`.

use holdfast_tests::kind::{IMAGE_PULL_JOB, POD};
use holdfast_tests::{Object, Outcome, Scenario, in_seconds, json};

use super::{PROTECT, codes, hooked, reader, report, run_hooked};

fn findings(outcome: &Outcome) -> Vec<String> {
    let report = report(outcome.exits(1));
    let rows =
        report.items("/items").iter().map(|item| format!("{} {}", item["kind"], codes(item).join(",")));
    rows.map(|row| row.replace('"', "")).collect()
}

#[test]
fn audit_finds_what_is_wrong_already_on_every_page() {
    let s = Scenario::shared();
    let (node, reader) = (s.add_node("node", &[]), reader(&s));
    s.cli("audit").succeeds().saying("0 finding(s)");

    let gone = s.add_node("gone", &[]);
    s.create(&s.job_for(IMAGE_PULL_JOB, "job", &[gone.name()]));
    s.delete(&gone);
    run_hooked(&s, &hooked(&s, "agent", "delay: 10m"), 1);
    // No scheduler has this name, so these cost the cluster nothing. They fill the first page.
    let idle = json!({"spec": {"schedulerName": "none", "containers": [{"name": "app", "image": "app"}]}});
    for number in 0..250 {
        s.create(&Object::new(POD, &format!("idle-{number}")).with(idle.clone()));
    }
    s.run(&s.pod("needy", &node).with(json!({"spec": {"nodeSelector": {"disk": "ssd"}}})));
    s.run(
        &s.pod("old", &node)
            .labelled(PROTECT, "true")
            .annotated("holdfast.dev/protect-until", &in_seconds(-60)),
    );

    let all = s.cli("audit -o json");
    let expected = [
        "DaemonSet DelayExceedsTimeout",
        "ImagePullJob NodeNotFound",
        "Pod PodDoomed",
        "Pod ProtectionExpired",
    ];
    assert_eq!(findings(&all), expected);
    assert_eq!(report(&all)["checked"], 255);

    let viewed = reader.cli("audit -o json");
    assert_eq!(findings(&viewed), [expected[0], expected[2], expected[3]]);
    viewed.saying("warning: not checked: you may not list").saying("imagepulljobs.apps.kruise.io");
    s.delete(&s.own_namespace());
}
