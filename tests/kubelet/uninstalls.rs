//! `helm uninstall` while a hook's call is under way.

use std::time::{Duration, Instant};

use holdfast_tests::kind::{DAEMON_SET, POD};
use holdfast_tests::{Object, Tool, json};

use crate::site::{NAME, STATE, Site, TIMEOUT, hooked};

#[test]
fn helm_3_cuts_no_call_unless_it_is_forced() {
    cuts_no_call_unless_forced(Tool::Helm3);
}

#[test]
fn helm_4_cuts_no_call_unless_it_is_forced() {
    cuts_no_call_unless_forced(Tool::Helm4);
}

fn cuts_no_call_unless_forced(helm: Tool) {
    let s = Site::new(helm);
    // The only change to the defaults: two minutes would add nothing to the test.
    s.deploy("install", json!({"cleanup": {"wait": "5s"}})).succeeds();
    s.kubectl(&format!("create rolebinding exec --clusterrole={NAME}-exec --serviceaccount={NAME}:{NAME}"))
        .succeeds();
    // The kubelet's own call, as a preStop, has another reason and returns at once.
    let line = "[ $(HOLDFAST_REASON) != delete ] || /busybox sleep 3600";
    let hook = json!({"delay": "0s", "timeout": "1h", "exec": {"command": ["/busybox", "sh", "-c", line]}});
    let sets = ["busy", "next"].map(|name| hooked(DAEMON_SET, name, hook.clone()));
    let [busy, next] = sets.each_ref().map(|set| s.run_hooked(set));
    let start_hook = |pod: &Object| {
        s.try_delete(pod).refused(429);
        s.wait_until(pod, "runs its hook", |pod| pod.label(STATE) == Some("PreparingDelete"));
    };
    start_hook(&busy);

    let began = Instant::now();
    let refused = s.uninstall();
    let took = began.elapsed();

    println!("{helm:?} failed after {took:.1?}: {refused}");
    let force = format!("annotate lease {NAME} -n {NAME} holdfast.dev/force-cleanup=true");
    refused.exits(1).saying(&format!("{}/{}", s.namespace(), busy.name())).saying(&force);
    assert!(took < Duration::from_secs(90), "Helm waited for its timeout");
    assert_eq!(s.home.list(POD, "app.kubernetes.io/component=cleanup").len(), 1, "the Job tried again");

    // Left alone, the pause of new hooks would last for 30 s after the wait.
    let began = Instant::now();
    start_hook(&next);
    println!("the next hook started after {:.1?}", began.elapsed());
    assert!(began.elapsed() < Duration::from_secs(15), "new hooks were still paused");
    assert_eq!(s.get(&busy).label(STATE), Some("PreparingDelete"));
    s.assert_undisturbed(&busy);

    s.helm(&format!("status {NAME}")).run().succeeds().saying("STATUS: uninstalling");
    s.deploy("upgrade", json!({})).exits(1).saying("has no deployed releases");
    s.helm(&format!("rollback {NAME} 1 --wait {TIMEOUT}")).run().succeeds();
    s.helm(&format!("status {NAME}")).run().succeeds().saying("STATUS: deployed");

    s.kubectl(&force).succeeds();
    s.uninstall().succeeds().saying(&format!("{} is cut short", busy.name()));
    assert_eq!(s.webhooks(), []);
    s.wait_for_event(&sets[0], "HookSkipped");
    // It has been told to drain, and its hook has no `cancel`.
    s.wait_until_gone(&busy);
}
