//! Trying Holdfast out under the top-level `mode`.

use holdfast_tests::kind::{DAEMON_SET, IMAGE_PRE_PULL_JOB};
use holdfast_tests::{Scenario, eventually, json, require};

use crate::protect::protected;

#[test]
fn under_warn_and_audit_nothing_is_refused_or_changed_and_findings_say_what_would_be() {
    let s = Scenario::private().replicas(1).values(json!({"config": {"mode": "warn"}})).start();
    let node = s.add_node("node", &[("disk", "ssd")]);
    let pod = s.run(&protected(&s, "db", &node).with(json!({"spec": {"nodeSelector": {"disk": "ssd"}}})));
    let job = s.job_for(IMAGE_PRE_PULL_JOB, "job", &["absent"]);
    let agent = s.create(&s.workload(DAEMON_SET, "agent").labelled("holdfast.dev/pre-delete", "default"));
    let requests = || {
        let s = s.dry_run();
        let relabel = s.try_patch(&node, json!({"metadata": {"labels": {"disk": null}}}));
        [s.try_delete(&pod), s.try_evict(&pod), relabel, s.try_create(&job)]
    };
    let explain = || s.cli("explain pod/db");

    let said = ["[PodProtected]", "[PodProtected]", "[PodDoomed]", "nodeNames[0]:"];
    for (reply, start) in requests().iter().zip(said) {
        reply.admitted().warning(&format!("{start} would be refused: "));
    }
    explain().succeeds().saying("warning [PodProtected] would be refused: ");
    assert_eq!(s.wait_for_pods(&agent, 1)[0].label("holdfast.dev/hooked"), None);

    s.holdfast().reconfigure(json!({"config": {"mode": "audit"}}));
    for reply in requests() {
        reply.admitted().without_warnings();
    }
    explain().succeeds().saying("note [PodProtected] would be refused: ");
    assert!(
        s.holdfast().metric("holdfast_findings_total", &[("code", "PodProtected"), ("mode", "audit")]) >= 2.0
    );
    eventually("the log has all four requests under both modes", || {
        let log = s.holdfast().replica(0).log();
        require(log.matches(r#""would_be_refused":true"#).count() == 8, log)
    });
    assert!(s.writes_by_holdfast().is_empty());

    s.holdfast().kill();
    for reply in requests() {
        reply.admitted();
    }

    s.holdfast().start();
    s.holdfast().reconfigure(json!({"config": {"mode": "enforce"}}));
    s.try_delete(&pod).refused(403).saying("[PodProtected]").not_saying("would be refused");
}
