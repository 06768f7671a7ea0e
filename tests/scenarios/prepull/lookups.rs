//! Jobs on clusters that are late, failing or configured otherwise.

use holdfast_tests::kind::{IMAGE_PRE_PULL_JOB, IMAGE_PULL_JOB, NODE_UPGRADE_JOB};
use holdfast_tests::{Calls, Fault, Scenario, eventually, json, require};

use super::{every_job, name_for};

#[test]
fn crds_may_arrive_after_holdfast() {
    let s = Scenario::private().without_crds().start();
    let node = s.add_edge_node("edge");

    s.cluster().install_crds();

    for kind in every_job() {
        s.try_create(&s.job_for(kind, "typo", &[&s.name("egde")])).refused(422).saying("[NodeNotFound]");
        s.try_create(&s.job_for(kind, &name_for(kind), &[node.name()])).admitted();
    }
    let agent = s
        .workload(holdfast_tests::kind::KRUISE_DAEMON_SET, "agent")
        .labelled("holdfast.dev/pre-delete", "default");
    assert!(s.create(&agent)["spec"]["lifecycle"]["preDelete"].is_object());
    assert!(s.holdfast().replicas().iter().all(|replica| replica.is_ready()));
}

/// gatekeeper#558
#[test]
fn a_cache_miss_is_confirmed_live_and_a_failed_lookup_is_never_called_missing() {
    let s = Scenario::private().replicas(1).fault_proxies().start();
    let proxy = s.holdfast().replica(0).proxy();
    let known = s.add_edge_node("known");
    let late_watch = proxy.inject(Calls::to("/nodes").watches(), Fault::Stall);
    let by_name = |node: &str| s.dry_run().try_create(&s.job_for(IMAGE_PRE_PULL_JOB, "job", &[node]));
    let by_label = |site: &str| {
        let selector = json!({"labelSelector": {"matchLabels": {"site": site}}});
        s.dry_run().try_create(&s.job(IMAGE_PRE_PULL_JOB, "job", selector))
    };

    let first = s.add_node("first", &[("node-role.kubernetes.io/edge", ""), ("site", "first")]);
    late_watch.wait_for_hits(1);
    by_name(first.name()).admitted().without_warnings();
    by_label("first").admitted().without_warnings();

    let second = s.add_node("second", &[("node-role.kubernetes.io/edge", ""), ("site", "second")]);
    let failing = proxy.inject(Calls::to("/nodes").reads(), Fault::Status(500));
    by_name(second.name()).refused(503).saying("[LookupFailed]").not_saying("[NodeNotFound]");
    by_label("second").refused(503).saying("[LookupFailed]").not_saying("[SelectorMatchesNothing]");

    late_watch.lift();
    eventually("the cache answers alone", || by_name(second.name()).having(201)).without_warnings();
    by_name(known.name()).admitted();
    by_name(&s.name("absent")).refused(503).saying("[LookupFailed]");

    failing.lift();
    by_name(&s.name("absent")).refused(422).saying("[NodeNotFound]");
}

#[test]
fn each_mode_does_what_it_says() {
    let s = Scenario::private()
        .replicas(1)
        .values(json!({"config": {"prepull": {"notReady": "refuse"}}}))
        .start();
    let set_mode = |mode| s.holdfast().reconfigure(json!({"config": {"prepull": {"mode": mode}}}));
    let offline = s.add_edge_node("offline");
    s.set_ready(&offline, false);
    let typo = s.job_for(IMAGE_PULL_JOB, "typo", &[&s.name("absent")]);

    let job = s.job_for(IMAGE_PULL_JOB, "job", &[offline.name()]);
    eventually("the offline node is refused", || s.dry_run().try_create(&job).having(422))
        .saying("[NodeNotReady]");

    set_mode("warn");
    eventually("the typo is admitted", || s.dry_run().try_create(&typo).having(201))
        .warning("[NodeNotFound]");

    set_mode("audit");
    eventually("the warning is gone", || {
        let reply = s.dry_run().try_create(&typo);
        require(reply.admitted().warnings().is_empty(), reply)
    });
    let audited = s.writes().pop().unwrap().annotations.to_string();
    assert!(audited.contains("NodeNotFound"), "{audited}");

    set_mode("disabled");
    s.holdfast().kill();
    s.try_create(&typo).admitted().without_warnings();
}

#[test]
fn a_spec_is_never_logged_and_a_job_is_never_written() {
    let s = Scenario::shared();
    let token = s.name("registry-token");
    let gatter = json!({"registryAPI": {"host": "example.test", "token": token}});
    let job = |node: &str| {
        s.job(NODE_UPGRADE_JOB, "upgrade", json!({"nodeNames": [node], "imageDigestGatter": gatter}))
    };

    s.try_create(&job(&s.name("absent"))).refused(422).not_saying(&token);
    s.create(&job(s.add_edge_node("edge").name()));

    let log = eventually("the refusal is logged", || {
        let log: String = s.holdfast().replicas().iter().map(|replica| replica.log()).collect();
        if log.contains(&s.name("upgrade")) { Ok(log) } else { Err(log) }
    });
    assert!(!log.contains(&token), "{log}");
    assert!(s.writes_by_holdfast().is_empty());
}
