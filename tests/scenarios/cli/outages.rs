//! The command line while no replica runs, and `delete --strict` where no hook runs.

use holdfast_tests::kind::{DEPLOYMENT, POD};
use holdfast_tests::{Object, Outcome, Scenario, Tool, Value, eventually, json, require};

use super::{PROTECT, codes, hooked, reader, report, run_hooked, wait_for_state};
use crate::holds::tenants::tenant;

const DOWN: &str = "Holdfast is down";

#[track_caller]
fn assert_begins(outcome: &Outcome, start: &str) {
    assert!(outcome.stdout.starts_with(start), "expected {start:?} first, but {outcome}");
}

/// The verdict and the codes that `explain -o json` gives one pod.
fn fate(explained: &Object, pod: &Object) -> (Value, Vec<String>) {
    let is_of_pod = |item: &&Value| item["pod"] == pod.name();
    let item = explained.items("/items").iter().find(is_of_pod).expect("an item for the pod");
    (item["verdict"].clone(), codes(item))
}

#[test]
fn the_reports_say_that_holdfast_is_down_and_what_then_happens_is_what_they_said() {
    let s = Scenario::private().replicas(1).start();
    let (other, node, tenant) = (s.sibling(), s.add_node("node", &[]), tenant(&s, "edit"));
    let agent = run_hooked(&s, &hooked(&s, "agent", "{delay: 4m, onDrain: first}"), 1).remove(0);
    let on_host = json!({"spec": {"template": {"spec": {"hostNetwork": true}}}});
    let network = run_hooked(&s, &hooked(&s, "network", "delay: 4m").with(on_host), 1).remove(0);
    let db = s.run(&s.pod("db", &node).labelled(PROTECT, "true"));
    let late = other.run(&other.pod("late", &node));
    s.try_delete(&agent).refused(429);
    wait_for_state(&s, &agent, "PreparingDelete");
    for user in [&*s, &tenant] {
        assert_eq!(report(user.cli("status -o json").succeeds())["holdfast"], "up");
    }
    let watch = tenant.command(Tool::Holdfast).words("status --watch").start();
    watch.wait_for_output("PreparingDelete");
    eventually("the namespace is listed as guarded", || {
        let entries = s.kubectl("get validatingwebhookconfiguration holdfast -o json");
        require(entries.stdout.contains(s.namespace()), "not yet")
    });

    s.holdfast().kill();
    // No leader is there to add its namespace to the list, so the defaults alone would promise too much.
    other.label(&late, PROTECT, "true");

    // The administrator goes by the Lease, which takes a while to lapse.
    eventually("the outage shows", || require(s.cli("status").stdout.starts_with(DOWN), "not yet"));
    for user in [&*s, &tenant] {
        for command in ["status", "audit", "explain pod/db", "explain daemonset/agent"] {
            assert_begins(&user.cli(command), DOWN);
            assert_begins(&user.cli(&format!("{command} -o json")), "{\n  \"holdfast\": \"down\"");
            assert_begins(&user.cli(&format!("{command} -o yaml")), "holdfast: down");
        }
        user.cli("audit").exits(1).saying("[HoldfastDown]");
        let held = &report(user.cli("status -o json").succeeds())["items"][0];
        assert_eq!(
            (&held["pod"], &held["until"], &held["stepUntil"]),
            (&json!(agent.name()), &Value::Null, &Value::Null)
        );
        assert_eq!(held["waitingFor"], "Holdfast to come back");
        user.cli(&format!("explain {agent}"))
            .exits(1)
            .saying("fails until Holdfast is back")
            .not_saying("assuming");
        user.cli("explain daemonset/network")
            .exits(1)
            .saying("would pass without waiting for its preDelete hook");
    }
    watch.wait_for_output(DOWN);
    watch.wait_for_output("Holdfast to come back");

    let drain = report(s.cli(&format!("explain node/{} -o json", node.name())).exits(1));
    assert_eq!(fate(&drain, &db).1, ["HoldfastDown", "PodUnmanaged"]);
    assert_eq!(fate(&drain, &late).1, ["PodUnguarded", "PodUnmanaged"]);
    assert_eq!(fate(&drain, &agent), (json!("skipped"), vec!["PodUnguarded".to_owned()]));
    s.try_evict(&db).refused(500);
    other.try_evict(&late).admitted();

    tenant.cli(&format!("delete {agent} --strict")).exits(1).saying("is still there").saying(DOWN);
    tenant.cli(&format!("delete {db} --now")).exits(1).saying(DOWN);
    tenant
        .cli(&format!("delete {network} --strict"))
        .exits(1)
        .saying("skipped its hook, because Holdfast is down")
        .saying("deleted");
    tenant.cli(&format!("delete {agent} --now")).succeeds().saying("because the pod had the override");

    // The replicas are not the Deployment's here, and this user may read no Lease and make no dry run.
    s.kubectl(&format!("delete rolebinding holdfast-public -n {}", s.holdfast().namespace())).succeeds();
    reader(&s).cli("status").succeeds().saying("cannot tell whether Holdfast is running").not_saying(DOWN);
}

#[test]
fn a_strict_delete_exits_1_outside_the_hooks_reasons_and_for_a_pod_with_no_hook() {
    let s = Scenario::shared();
    let (node, tenant) = (s.add_node("node", &[]), tenant(&s, "edit"));
    let set = s.create(&hooked(&s, "agent", "reasons: [rollout]"));
    for (user, flag, code) in [(&*s, "--strict", 1), (&tenant, "--strict", 1), (&*s, "", 0)] {
        let pod = s.wait_for_pods(&set, 1).remove(0);
        user.cli(&format!("delete {pod} {flag}")).exits(code).saying("the hook's reasons leave out delete");
        s.wait_until_gone(&pod);
    }

    let [first, second] = ["first", "second"].map(|name| s.run(&s.pod(name, &node)));
    s.cli(&format!("delete {first} --strict")).exits(1).saying("the pod had none in force");
    s.cli(&format!("delete {second}")).succeeds().not_saying("warning");
}

#[test]
fn a_strict_delete_exits_1_under_warn() {
    let s = Scenario::private().replicas(1).values(json!({"config": {"mode": "warn"}})).start();
    s.add_node("node", &[]);
    let web = s.workload(DEPLOYMENT, "web").labelled("holdfast.dev/pre-delete", "default");
    let pods = s.wait_for_pods(&s.create(&web.with(json!({"spec": {"replicas": 2}}))), 2);

    s.cli(&format!("delete {} --strict", pods[0])).exits(1).saying("because the mode of preDelete is warn");
    tenant(&s, "edit")
        .cli(&format!("delete {} --strict", pods[1]))
        .exits(1)
        .saying("the mode is not enforce");
    assert!(s.list(POD, "").iter().all(|left| pods.iter().all(|pod| pod.uid() != left.uid())));
}
