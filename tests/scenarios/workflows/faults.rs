//! Malformed objects, failing look-ups, and CRDs that come and go.

use holdfast_tests::kind::{CRD, WORKFLOW};
use holdfast_tests::{Calls, Fault, Object, Scenario, eventually, json};

use super::{
    AGENT_BUSY, Busy, HELD_SINCE, agent, assert_free, assert_held, assign_task, start_workflow, without_owner,
};

#[test]
fn a_malformed_workflow_or_task_set_holds_nothing_and_says_so() {
    let s = Scenario::shared();
    let busy = Busy::start(&s, "report");
    let assert_malformed = |pod| {
        for reply in [s.dry_run().try_delete(pod), s.dry_run().try_evict(pod)] {
            reply.admitted().warning("[MalformedObject]");
        }
    };

    for bad in [json!({"spec": {"shutdown": ["Stop"]}}), json!({"status": {"phase": {"is": 7}}})] {
        s.patch(&busy.workflow, bad);
        busy.pods().into_iter().for_each(assert_malformed);
        s.patch(&busy.workflow, json!({"spec": {"shutdown": null}, "status": {"phase": "Running"}}));
        busy.assert_held(&s);
    }

    s.patch(&busy.tasks, json!({"spec": {"tasks": "all of them"}}));
    assert_malformed(&busy.agent);
    s.patch(&busy.tasks, json!({"spec": {"tasks": {"call": {}}}}));
    busy.assert_held(&s);
    s.patch_status(&busy.tasks, json!({"nodes": [1, 2]}));
    assert_malformed(&busy.agent);
}

/// Go reads null as the zero value, and so does Argo.
#[test]
fn a_null_field_is_an_absent_one() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let mut workflow = Object::new(WORKFLOW, "report");
    workflow.0["spec"] = json!({"shutdown": null});
    workflow.0["status"] = json!({"phase": null});
    let workflow = s.create(&workflow);
    let mut tasks = assign_task(&s, &workflow);
    tasks.0["status"] = json!({"nodes": null});
    s.request("PUT", &format!("{}/status", s.path(&tasks)), &tasks).admitted();

    assert_held(&s, &s.run(&agent(&s, &workflow, &node)), AGENT_BUSY);
}

#[test]
fn the_guard_follows_argos_crds_failures_and_the_config() {
    let s = Scenario::private().without_crds().replicas(1).fault_proxies().start();

    crds_may_be_absent_arrive_and_leave(&s);
    a_failed_lookup_is_reported_as_that(&s.sibling());
    max_hold_counts_from_the_first_refusal(&s.sibling());
    warn_mode_holds_nothing(&s.sibling());
}

fn crds_may_be_absent_arrive_and_leave(s: &Scenario) {
    let node = s.add_node("node", &[]);
    let pod = s.run(&without_owner(agent(s, &Object::new(WORKFLOW, "report"), &node)));
    let assert_held_once_busy = || {
        s.cluster().install_crds();
        assert_free(s, &pod);
        assign_task(s, &start_workflow(s, "report"));
        assert_held(s, &pod, AGENT_BUSY);
    };

    assert_free(s, &pod);
    assert_held_once_busy();

    let definitions = s.list(CRD, "");
    definitions.iter().for_each(|crd| s.delete(crd));
    definitions.iter().for_each(|crd| s.wait_until_gone(crd));
    eventually("Workflows are no longer served", || {
        s.request("GET", "/apis/argoproj.io/v1alpha1/workflows", &json!(null)).having(404)
    })
    .refused(404);
    assert_free(s, &pod);

    assert_held_once_busy();
    assert!(s.holdfast().replica(0).is_ready());
}

fn a_failed_lookup_is_reported_as_that(s: &Scenario) {
    let busy = Busy::start(s, "report");
    s.try_evict(&busy.handler).refused(429);

    let _failing = s.holdfast().replica(0).proxy().inject(Calls::to("/workflows/"), Fault::Status(500));

    s.try_delete(&busy.agent).refused(503).saying("[LookupFailed]").not_saying(AGENT_BUSY);
    // Only the pod that has been refused before is known to be guarded.
    s.try_evict(&busy.handler).refused(429).saying("[LookupFailed]");
    s.try_evict(&busy.agent).admitted().warning("[LookupFailed]");
}

fn max_hold_counts_from_the_first_refusal(s: &Scenario) {
    let busy = Busy::start(s, "report");
    s.try_evict(&busy.agent).refused(429);

    s.holdfast().reconfigure(json!({"config": {"workflows": {"maxHold": "2s"}}}));

    eventually("the agent is let go", || s.try_evict(&busy.agent).having(201)).without_warnings();
    // As old as the agent, but its clock starts only now.
    s.try_evict(&busy.handler).refused(429);
    eventually("the handler is let go", || s.try_evict(&busy.handler).having(201)).without_warnings();
}

fn warn_mode_holds_nothing(s: &Scenario) {
    let busy = Busy::start(s, "report");

    s.holdfast().reconfigure(json!({"config": {"workflows": {"mode": "warn"}}}));

    eventually("the rule only warns", || s.dry_run().try_delete(&busy.agent).having(200)).admitted();
    let reply = s.try_delete(&busy.agent);
    assert_eq!(reply.admitted().warning(AGENT_BUSY).object().annotation(HELD_SINCE), None);
}
