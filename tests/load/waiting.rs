//! A hold that waits costs next to nothing, and keeps no other from starting.

use std::time::Duration;

use holdfast_tests::kind::{DAEMON_SET, DISRUPTION_BUDGET, POD};
use holdfast_tests::{Calls, Object, OtherWebhook, Scenario, Value, eventually, holds_for, json, require};

use super::{count, start};

const FROZEN: &str = "example.test/frozen";

fn endless() -> Value {
    json!({"delay": "30m", "timeout": "1h", "abandonAfter": "1h"})
}

/// Has another webhook refuse the dry run of deleting any frozen pod, of which `pod` is one.
fn refuse_dry_runs(s: &Scenario, pod: &Object) -> OtherWebhook {
    let webhook = OtherWebhook::refusing_deletes(s, &s.name("frozen"), |request| {
        request["dryRun"] == true && request["oldObject"]["metadata"]["labels"][FROZEN] == "true"
    });
    let holdfast = s.acting_as(&s.holdfast().username(), &[]).dry_run();
    eventually("the other webhook is called", || holdfast.try_delete(pod).having(403)).saying("frozen");
    webhook
}

/// Gives the pod a budget of its own that has no room.
fn budget(s: &Scenario, pod: &Object) -> Object {
    s.label(pod, "pod", pod.name());
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"pod": pod.name()}}});
    s.create(&Object::new(DISRUPTION_BUDGET, pod.name()).with(json!({"spec": spec})))
}

fn wait_for_steps(s: &Scenario, steps: &[&str], count: usize) {
    eventually(&format!("{count} pods wait for {steps:?}"), || {
        let waits = |pod: &Object| {
            let hold = pod.annotation("holdfast.dev/hold").unwrap_or_default();
            steps.iter().any(|step| hold.contains(&format!(r#""waitingFor":"{step}""#)))
        };
        let (waiting, others): (Vec<_>, Vec<_>) =
            s.list(POD, "holdfast.dev/hooked").into_iter().partition(waits);
        require(waiting.len() == count, format_args!("{}, and not {:?}", waiting.len(), others.first()))
    });
}

/// Waits out the writes and Events that follow a burst of holds.
fn wait_until_quiet(s: &Scenario) {
    eventually("Holdfast has nothing left to record", || {
        let writes = || count(s, &Calls::to("/events")) + count(s, &Calls::to("/pods/").method("PATCH"));
        let before = writes();
        holds_for(Duration::from_secs(2), "time passes", || Ok(()));
        require(writes() == before, "it writes")
    });
}

#[test]
fn the_last_of_70_blocked_pods_starts_as_soon_as_it_is_free() {
    let (_machine, s) = start(Scenario::private());
    let dry_runs = || count(&s, &Calls::to("/eviction")) + count(&s, &Calls::to("/pods/").method("DELETE"));
    for step in ["disruptionBudget", "dryRun"] {
        let s = s.sibling();
        let pods = s.run_hooked(70, endless(), json!({})).1;
        let _webhook;
        if step == "dryRun" {
            pods.iter().for_each(|pod| _ = s.label(pod, FROZEN, "true"));
            _webhook = refuse_dry_runs(&s, &pods[0]);
            pods.iter().for_each(|pod| _ = s.try_delete(pod).refused(429));
        } else {
            for pod in &pods {
                s.wait_until(&budget(&s, pod), "has counted", |it| it["status"]["currentHealthy"] == 1);
                s.try_evict(pod).refused(429);
            }
        }
        wait_for_steps(&s, &[step], 70);
        wait_until_quiet(&s);
        let before = dry_runs();

        match step {
            "dryRun" => _ = s.label(&pods[69], FROZEN, None),
            _ => s.delete(&Object::new(DISRUPTION_BUDGET, pods[69].name())),
        }

        s.wait_until(&pods[69], "has started", |pod| {
            pod.label("holdfast.dev/state") == Some("PreparingDelete")
        });
        // Its own, and at most one of those that are repeated every 4 s.
        assert!(dry_runs() - before <= 2, "it waited behind {} dry runs", dry_runs() - before);
    }
}

#[test]
fn seventy_daemon_sets_with_a_blocked_pod_each_cost_under_two_requests_a_second() {
    let (_machine, s) = start(Scenario::private());
    s.add_nodes(1);
    let sets: Vec<_> =
        (0..70).map(|number| s.create(&s.hooked(&format!("agent-{number}"), endless()))).collect();
    let pods: Vec<_> = sets.iter().map(|set| s.wait_for_pods(set, 1).remove(0)).collect();
    let (by_budget, by_webhook) = pods.split_at(35);
    by_webhook.iter().for_each(|pod| _ = s.label(pod, FROZEN, "true"));
    let _webhook = refuse_dry_runs(&s, &by_webhook[0]);
    by_webhook.iter().for_each(|pod| _ = s.try_delete(pod).refused(429));
    for pod in by_budget {
        budget(&s, pod);
        s.try_evict(pod).refused(429);
    }
    wait_for_steps(&s, &["disruptionBudget", "dryRun"], 70);
    wait_until_quiet(&s);
    assert_eq!(s.list(DAEMON_SET, "").len(), 70);

    // Everything counts, the Lease and the watches too. A slow machine can only lower the rate.
    let counts = || {
        let kinds =
            [Calls::all(), Calls::to("/leases"), Calls::all().watches(), Calls::all().method("DELETE")];
        kinds.map(|calls| count(&s, &calls))
    };
    let (before, began) = (counts(), std::time::Instant::now());
    holds_for(Duration::from_secs(60), "time passes", || Ok(()));

    let (after, seconds) = (counts(), began.elapsed().as_secs_f64());
    let [rate, leases, watches, dry_runs] =
        std::array::from_fn(|kind| (after[kind] - before[kind]) as f64 / seconds);
    println!(
        "{rate:.2} requests a second: {leases:.2} for the Lease, {watches:.2} watches, {dry_runs:.2} dry runs"
    );
    assert!(rate < 2.0, "{rate}");
}

#[test]
fn three_hundred_hooks_start_and_wait_for_their_dependents_with_no_read() {
    let (_machine, s) = start(Scenario::private());
    let (pods, clients) = s.run_hooked_with_dependents(300);

    s.evict_at_once(&pods).iter().for_each(|reply| _ = reply.refused(429));

    wait_for_steps(&s, &["dependents"], 300);
    wait_until_quiet(&s);
    let reads = || count(&s, &Calls::to("/pods?").containing("client").reads());
    let before = reads();
    holds_for(Duration::from_secs(6), "no dependents are listed", || {
        require(reads() == before, reads() - before)
    });
    s.delete(&clients);
    wait_for_steps(&s, &["caller"], 300);
    assert_eq!(reads(), before);
}
