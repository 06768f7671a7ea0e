//! A pod that has had its hook does not get the hook's `timeout` again.

use holdfast_tests::kind::DISRUPTION_BUDGET;
use holdfast_tests::{Moment, Object, json};

use crate::site::{NODE, STATE, Site};
use crate::worker::Call::{Exec, Http};
use crate::worker::Guard::{Hook, PlainPreStop};
use crate::worker::{Journal, Worker, side_by_side, site, uptime, wait_for_busy_pod};

const GRACE_PERIOD: u64 = 6;
const TIMEOUT: u64 = 15;
/// How long a busy kubelet may take to stop a container and report it. It is less than the timeout that must not recur.
const KUBELETS_TIME: u64 = 12;
const ENDLESS: u64 = 3600;

const FINISHES: Worker =
    Worker { guard: Hook(Http), job: 2, timeout: TIMEOUT, grace_period: GRACE_PERIOD, on_sigterm: "ignore" };
const TIMES_OUT: Worker = Worker { guard: Hook(Exec), job: ENDLESS, ..FINISHES };
const PLAIN: Worker = Worker { guard: PlainPreStop(Http), ..FINISHES };

/// Removes the Deployment's pod.
type Removal = fn(&Site, &Object, &Object);

const REMOVALS: [(&str, Removal); 4] =
    [("rollout", roll_out), ("scale-down", scale_down), ("delete", delete), ("drain", drain)];

#[test]
fn after_its_hook_a_program_that_ignores_sigterm_is_gone_within_its_authors_grace_period() {
    let s = site();
    let workers = [("finishes", FINISHES), ("times-out", TIMES_OUT), ("plain", PLAIN)];
    let mut cases = Vec::from_iter(REMOVALS.iter().flat_map(|(way, removal)| {
        workers.map(|(name, worker)| (format!("{way}-{name}"), worker, *removal))
    }));
    cases.push(("delete-now".into(), TIMES_OUT, delete_now));
    cases.push(("override".into(), TIMES_OUT, override_by_label));

    let ends = remove_all(&s, cases);
    s.kubectl(&format!("uncordon {}", NODE.object().name())).succeeds();
    ends.iter().for_each(End::assert_has_had_no_second_timeout);

    // A release covers the whole node, so it cannot run beside the others.
    let ends = remove_all(&s, vec![("release".into(), TIMES_OUT, release_and_drain)]);
    s.kubectl(&format!("uncordon {}", NODE.object().name())).succeeds();
    ends.iter().for_each(End::assert_has_had_no_second_timeout);
}

#[test]
fn a_call_that_keeps_to_its_deadline_leaves_the_grace_period_to_the_sigterm_handler() {
    let s = site();
    // The kubelet allows only 2 s after a `preStop` that has used up the grace period.
    let slow_handler = Worker { job: ENDLESS, timeout: 5, grace_period: 12, on_sigterm: "6", ..FINISHES };
    let cases = [Hook(Http), Hook(Exec), PlainPreStop(Http)]
        .map(|guard| (guard.to_string(), Worker { guard, ..slow_handler }, scale_down as Removal));

    for End { name, worker, journal, .. } in remove_all(&s, cases.into()) {
        let has_ended = journal.time_of("handler done").is_some();
        println!("{name}: the SIGTERM handler {}", if has_ended { "ran to its end" } else { "was killed" });
        // A plain `preStop` is given no deadline to keep to.
        assert_eq!(has_ended, worker.guard != PlainPreStop(Http), "{name}: {journal:?}");
    }
}

struct End {
    name: String,
    worker: Worker,
    journal: Journal,
    /// That of its removal.
    grace_period: u64,
    seconds_terminating: f64,
}

impl End {
    fn assert_has_had_no_second_timeout(&self) {
        let Self { name, worker, journal, grace_period, seconds_terminating } = self;
        if let Hook(_) = worker.guard {
            assert_eq!(*grace_period, GRACE_PERIOD, "{name}");
            assert!(*seconds_terminating < (GRACE_PERIOD + KUBELETS_TIME) as f64, "{name}: {journal:?}");
        }
        assert_eq!(journal.has_kept_its_job(), worker.job != ENDLESS, "{name}: {journal:?}");
    }
}

fn remove_all(s: &Site, cases: Vec<(String, Worker, Removal)>) -> Vec<End> {
    let started = side_by_side(cases, |(name, worker, removal)| {
        let deployment = s.create(&worker.deployment(s, &name));
        s.wait_for_pod_of(&deployment);
        (wait_for_busy_pod(s, &deployment), deployment, worker, removal)
    });
    let recorder = s.record_pods();
    let seconds_in_all = side_by_side(&started, |(pod, deployment, _, removal)| {
        let asked_at = uptime();
        removal(s, deployment, pod);
        s.wait_until_gone(pod);
        uptime() - asked_at
    });
    let moments = recorder.moments();
    let end = |((pod, deployment, worker, _), seconds_in_all): ((Object, Object, Worker, Removal), f64)| {
        let first = |test: fn(&Moment) -> bool| {
            moments.iter().find(|moment| moment.pod.uid() == pod.uid() && test(moment)).unwrap()
        };
        let (terminating, gone) =
            (first(|moment| moment.pod.is_terminating()), first(|moment| moment.deleted));
        let grace_period = terminating.pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap();
        let seconds_terminating = (gone.seen_at - terminating.seen_at).as_secs_f64();
        let name = deployment.name().to_owned();
        println!(
            "{name:21} grace period {grace_period:2} s, terminating for {seconds_terminating:4.1} s, \
             gone {seconds_in_all:4.1} s after it was asked for"
        );
        End { name, worker, journal: Journal::of(s, &pod), grace_period, seconds_terminating }
    };
    started.into_iter().zip(seconds_in_all).map(end).collect()
}

fn roll_out(s: &Site, deployment: &Object, _: &Object) {
    s.kubectl(&format!("rollout restart {deployment}")).succeeds();
}

fn scale_down(s: &Site, deployment: &Object, _: &Object) {
    s.patch(deployment, json!({"spec": {"replicas": 0}}));
}

fn delete(s: &Site, _: &Object, pod: &Object) {
    s.kubectl(&format!("delete {pod}")).succeeds();
}

/// Under a budget that has room for this one eviction only, which Holdfast's own then takes.
fn drain(s: &Site, deployment: &Object, pod: &Object) {
    let spec = json!({"maxUnavailable": 1, "selector": deployment["spec"]["selector"]});
    let budget = s.create(&Object::new(DISRUPTION_BUDGET, deployment.name()).with(json!({"spec": spec})));
    s.wait_until(&budget, "has room", |budget| budget["status"]["disruptionsAllowed"] == 1);
    let (node, app) = (NODE.object(), pod.label("app").unwrap());
    s.kubectl(&format!("drain {} --pod-selector app={app}", node.name())).succeeds();
}

fn delete_now(s: &Site, _: &Object, pod: &Object) {
    s.cli(&format!("delete {pod} --now")).succeeds();
}

fn override_by_label(s: &Site, deployment: &Object, pod: &Object) {
    s.try_delete(pod).refused(429);
    s.wait_until(pod, "runs its hook", |pod| pod.label(STATE) == Some("PreparingDelete"));
    s.label(pod, "holdfast.dev/hooked", "false");
    delete(s, deployment, pod);
}

fn release_and_drain(s: &Site, deployment: &Object, pod: &Object) {
    s.kubectl(&format!("cordon {}", NODE.object().name())).succeeds();
    s.annotate(&NODE.object(), "holdfast.dev/release-at", "now");
    drain(s, deployment, pod);
}
