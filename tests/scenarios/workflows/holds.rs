//! Which pods are held, and what ends a hold.

use holdfast_tests::{Object, Running, Scenario, Tool, in_seconds, json};

use super::{
    AGENT_BUSY, Busy, HANDLER_RUNNING, HELD_SINCE, agent, assert_free, assert_held, assign_task,
    exit_handler, start_workflow, step, without_owner,
};
use crate::protect::PROTECT;

const MAX_HOLD_SECONDS: i64 = 15 * 60;

/// A drain that has been refused both pods, and goes on trying.
fn waiting_drain<'a>(s: &'a Scenario, busy: &Busy) -> Running<'a> {
    let mut drain = s.command(Tool::Kubectl).args(["drain", busy.node.name()]).start();
    drain.wait_for_output(AGENT_BUSY);
    drain.wait_for_output(HANDLER_RUNNING);
    assert!(drain.is_running());
    busy.pods().into_iter().for_each(|pod| s.assert_alive(pod));
    drain
}

/// Shows that `end` lets a waiting drain finish.
fn ends_the_hold(end: impl FnOnce(&Scenario, &Busy)) {
    let s = Scenario::shared();
    let busy = Busy::start(&s, "report");
    let drain = waiting_drain(&s, &busy);

    end(&s, &busy);

    drain.finish().succeeds().saying("drained");
    busy.pods().into_iter().for_each(|pod| s.wait_until_gone(pod));
}

#[test]
fn a_drain_takes_idle_agents_and_steps_and_leaves_busy_agents_and_exit_handlers() {
    let s = Scenario::shared();
    let busy = Busy::start(&s, "report");
    let quiet = start_workflow(&s, "quiet");
    let unguarded = [
        s.run(&agent(&s, &quiet, &busy.node)),
        s.run(&step(&s, &busy.workflow, "step", &busy.node)),
        s.create(&exit_handler(&s, &quiet, &busy.node).running("pending")),
    ];

    unguarded.iter().for_each(|pod| assert_free(&s, pod));
    busy.assert_held(&s);
    s.kubectl("delete pod report-agent").exits(1).saying(AGENT_BUSY).saying("holdfast.dev/protect=false");
    s.try_delete_pods("workflows.argoproj.io/component=agent,workflows.argoproj.io/workflow=report")
        .refused(429);

    let _drain = waiting_drain(&s, &busy);
    unguarded.iter().for_each(|pod| s.wait_until_gone(pod));
    busy.pods().into_iter().for_each(|pod| s.assert_alive(pod));
}

#[test]
fn an_agent_is_busy_while_any_task_lacks_a_final_result() {
    let s = Scenario::shared();
    let Busy { tasks, agent, .. } = Busy::start(&s, "report");
    let report = |phase: &str| s.patch_status(&tasks, json!({"nodes": {"call": {"phase": phase}}}));

    for phase in ["Pending", "Running"] {
        report(phase);
        assert_held(&s, &agent, AGENT_BUSY);
    }
    for phase in ["Succeeded", "Failed", "Error", "Skipped", "Omitted"] {
        report(phase);
        assert_free(&s, &agent);
    }

    s.patch(&tasks, json!({"spec": {"tasks": {"second": {}}}}));
    s.try_delete(&agent).refused(429).saying("1 unfinished task");
    s.patch(&tasks, json!({"spec": {"tasks": {"call": null, "second": null}}}));
    s.delete(&agent);
    s.wait_until_gone(&agent);
}

#[test]
fn stop_and_the_deadline_keep_the_hold() {
    let s = Scenario::shared();
    let busy = Busy::start(&s, "report");

    s.patch(&busy.workflow, json!({"spec": {"shutdown": "Stop"}}));
    busy.assert_held(&s);

    let overdue = json!({
        "spec": {"shutdown": null, "activeDeadlineSeconds": 1}, "status": {"startedAt": in_seconds(-3600)},
    });
    s.patch(&busy.workflow, overdue);
    busy.assert_held(&s);
}

#[test]
fn terminate_ends_the_hold() {
    ends_the_hold(|s, busy| _ = s.patch(&busy.workflow, json!({"spec": {"shutdown": "Terminate"}})));
}

#[test]
fn completion_ends_the_hold() {
    ends_the_hold(|s, busy| _ = s.patch(&busy.workflow, json!({"status": {"phase": "Failed"}})));
}

/// Argo deletes the agent before it writes that the workflow has finished.
#[test]
fn argos_own_account_ends_the_hold() {
    ends_the_hold(|s, busy| {
        let argo = s.acting_as("system:serviceaccount:argo:argo", &["system:masters"]);
        busy.assert_held(&s.acting_as("system:serviceaccount:default:argo", &["system:masters"]));
        assert_free(&argo, &busy.agent);
        busy.pods().into_iter().for_each(|pod| argo.delete(pod));
    });
}

#[test]
fn max_hold_ends_the_hold() {
    ends_the_hold(|s, busy| {
        for pod in busy.pods() {
            s.annotate(pod, HELD_SINCE, in_seconds(2 - MAX_HOLD_SECONDS).as_str());
        }
    });
}

#[test]
fn a_drain_long_after_an_abandoned_one_gets_a_whole_new_hold() {
    let s = Scenario::shared();
    let busy = Busy::start(&s, "report");

    for (pod, code) in busy.pods().into_iter().zip([AGENT_BUSY, HANDLER_RUNNING]) {
        s.annotate(pod, HELD_SINCE, in_seconds(300 - 2 * MAX_HOLD_SECONDS).as_str());
        assert_free(&s, pod);

        s.annotate(pod, HELD_SINCE, in_seconds(-2 * MAX_HOLD_SECONDS).as_str());
        let asked = in_seconds(-1);
        assert_held(&s, pod, code);
        s.wait_until(pod, "is held anew", |pod| pod.annotation(HELD_SINCE) >= Some(&asked));
    }
}

#[test]
fn the_override_ends_the_hold() {
    ends_the_hold(|s, busy| busy.pods().into_iter().for_each(|pod| _ = s.label(pod, PROTECT, "false")));
}

#[test]
fn a_pod_is_free_once_its_workflow_is_gone() {
    let s = Scenario::shared();
    let (node, workflow) = (s.add_node("node", &[]), start_workflow(&s, "report"));
    assign_task(&s, &workflow);
    let unowned = s.run(&without_owner(agent(&s, &workflow, &node)));
    assert_held(&s, &unowned, AGENT_BUSY);

    s.delete(&workflow);

    assert_free(&s, &unowned);
}

#[test]
fn the_first_real_refusal_starts_the_clock_and_nothing_of_argos_is_written() {
    let s = Scenario::shared();
    let busy = Busy::start(&s, "report");
    let since = |pod: &Object| s.get(pod).annotation(HELD_SINCE).map(str::to_owned);

    busy.assert_held(&s.dry_run());
    assert!(s.writes_by_holdfast().is_empty());

    busy.assert_held(&s);
    let first = since(&busy.agent).unwrap();
    busy.assert_held(&s);
    assert_eq!(since(&busy.agent), Some(first));
    assert_eq!(s.wait_for_event(&busy.agent, "AgentBusy")["action"], "HoldPod");
    s.wait_for_event(&busy.handler, "ExitHandlerRunning");

    let mut written: Vec<_> = s.writes_by_holdfast().into_iter().map(|write| write.resource).collect();
    written.sort();
    assert_eq!(written, ["events", "events", "pods", "pods"]);
}

#[test]
fn a_damaged_or_future_start_does_not_make_the_hold_endless() {
    let s = Scenario::shared();
    let Busy { agent, .. } = Busy::start(&s, "report");

    for bad in ["yesterday", "", "9999-01-01T00:00:00Z"] {
        s.annotate(&agent, HELD_SINCE, bad);
        s.try_delete(&agent).refused(429).saying(AGENT_BUSY);
        let since: jiff::Timestamp = s.get(&agent).annotation(HELD_SINCE).unwrap().parse().unwrap();
        assert!(since <= jiff::Timestamp::now(), "{bad:?} became {since}");
    }
}

#[test]
fn deleting_the_namespace_is_not_held_up() {
    let s = Scenario::shared();
    let busy = Busy::start(&s, "report");
    busy.assert_held(&s);

    s.delete(&s.own_namespace());

    busy.pods().into_iter().for_each(|pod| s.wait_until_gone(pod));
}
