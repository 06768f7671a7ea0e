//! `holdfast explain node/NAME`, against what `kubectl drain` then meets.

use holdfast_tests::kind::{DISRUPTION_BUDGET, KRUISE_DAEMON_SET, WORKFLOW};
use holdfast_tests::{Object, Scenario, Tool, User, json};

use super::{PROTECT, STATE, codes, hooked, reader, report, run_hooked};

/// `pod verdict codes` for each pod on the node.
#[track_caller]
fn preview(user: &User, node: &Object, exit_code: i32) -> Vec<String> {
    let report = report(user.cli(&format!("explain node/{} -o json", node.name())).exits(exit_code));
    let rows = report.items("/items").iter().map(|item| {
        format!("{} {} {}", item["pod"], item["verdict"], codes(item).join(","))
            .replace('"', "")
            .trim()
            .into()
    });
    rows.collect()
}

#[test]
fn explain_predicts_what_a_drain_meets() {
    let s = Scenario::shared();
    let (node, reader) = (s.add_node("node", &[]), reader(&s));
    // A controller that never replaces its pods.
    let owner = s.create(&Object::new(WORKFLOW, "owner").with(json!({"spec": {}})));
    let managed = |name| s.pod(name, &node).owned_by(&owner);
    let agent = run_hooked(&s, &hooked(&s, "agent", "{}"), 1).remove(0);
    let plain = s.run(&managed("plain"));
    let db = s.run(&managed("db").labelled(PROTECT, "true"));
    let web = s.run(&managed("web").labelled("app", "web"));
    let bare = s.run(&s.pod("bare", &node));
    let cache =
        s.run(&managed("cache").with(json!({"spec": {"volumes": [{"name": "tmp", "emptyDir": {}}]}})));
    let spec = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}});
    let budget = s.create(&Object::new(DISRUPTION_BUDGET, "web").with(spec));
    s.wait_until(&budget, "is counted", |budget| budget["status"]["currentHealthy"] == 1);

    let skipped = format!("{} skipped HookNotStarted", agent.name());
    let expected = [
        "bare refused PodUnmanaged",
        "cache refused PodHasLocalData",
        "db refused PodProtected",
        "web held BudgetFull",
        "plain admitted",
        &skipped,
    ];
    assert_eq!(preview(&reader, &node, 1), expected);

    let drain = format!("drain {} --ignore-daemonsets", node.name());
    s.kubectl(&drain)
        .exits(1)
        .saying("/bare")
        .saying("--force")
        .saying("/cache")
        .saying("--delete-emptydir-data");
    s.assert_alive(&plain);

    let drain = s.command(Tool::Kubectl).words(&drain).words("--force --delete-emptydir-data").start();
    drain.wait_for_output("[PodProtected]");
    drain.wait_for_output("disruption budget");
    [&plain, &bare, &cache].into_iter().for_each(|pod| s.wait_until_gone(pod));
    assert_eq!(preview(&reader, &node, 1), ["db refused PodProtected", "web held BudgetFull", &skipped]);

    // The overrides that it prints are all that it takes.
    let advice = reader.cli(&format!("explain node {}", node.name())).stdout;
    for (_, command) in advice.lines().filter_map(|line| line.split_once(": kubectl ")) {
        s.kubectl(command).succeeds();
    }
    drain.finish().succeeds();
    [&db, &web].into_iter().for_each(|pod| s.wait_until_gone(pod));
    assert_eq!(preview(&reader, &node, 0), [skipped]);
    assert_eq!(s.get(&agent).label(STATE), None);
}

#[test]
fn a_drain_does_not_skip_the_pods_of_kruises_daemon_sets() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let set = s.workload(KRUISE_DAEMON_SET, "agent").labelled("holdfast.dev/pre-delete", "default");
    let set = s.create(&set.annotated("holdfast.dev/pre-delete-overrides", "delay: 0s"));
    s.run(&s.pod("agent-1", &node).labelled("app", "agent").owned_by(&set));

    assert_eq!(preview(&s, &node, 1), ["agent-1 held PodHeld"]);
    // kubectl 1.30 takes the owner for one of Kubernetes' own DaemonSets that is gone, and so wants --force.
    s.kubectl(&format!("drain {} --ignore-daemonsets --force", node.name())).succeeds().saying("[PodHeld]");
}
