//! `holdfast try` on real containers, by a tenant with the `edit` role, while Holdfast only warns.

use holdfast_tests::kind::DEPLOYMENT;
use holdfast_tests::{Object, Tool, User, Value, eventually, json, require};

use crate::site::Site;
use crate::worker::Call::Http;
use crate::worker::Guard::Hook;
use crate::worker::{Journal, OVERRIDES, Worker, side_by_side, wait_for_busy_pod, with_hook};

#[test]
fn a_tenant_rehearses_hooks_before_any_is_enforced() {
    let s = Site::installed(json!({"config": {"mode": "warn"}}));
    s.kubectl("create rolebinding edit --clusterrole=edit --user=tenant").succeeds();
    let tenant = s.acting_as("tenant", &[]);
    eventually("the tenant has the role", || {
        require(tenant.kubectl("auth can-i patch pods").stdout == "yes\n", "not yet")
    });
    let stories: [fn(&Site, &User); 5] = [
        a_call_that_waits_passes_and_is_taken_back,
        a_wrong_call_or_cancel_is_named,
        a_call_that_does_not_wait_fails,
        an_interrupted_call_is_taken_back,
        a_pod_with_no_cancel_is_replaced,
    ];
    side_by_side(stories, |story| story(&s, &tenant));
}

fn request(path: &str, cancel: &str) -> Value {
    json!({"http": {"port": "admin", "path": path, "cancel": {"path": cancel, "method": "POST"}}})
}

fn command(program: &str, cancel: &str) -> Value {
    json!({"exec": {"command": [program, "$(HOLDFAST_REASON)", ""], "cancel": {"command": [cancel]}}})
}

/// The Ready pod of a new Deployment, whose job has this many seconds left.
fn busy_pod(s: &Site, name: &str, job: u64, hook: Value) -> Object {
    let worker = Worker { job, ..Worker::with(Hook(Http)) };
    let deployment = s.create(&with_hook(worker.deployment(s, name), hook));
    wait_for_busy_pod(s, &deployment);
    s.wait_for_pod_of(&deployment)
}

fn a_call_that_waits_passes_and_is_taken_back(s: &Site, tenant: &User) {
    let cases =
        [("http", request("/drain", "/resume")), ("exec", command("/worker/drain", "/worker/resume"))];
    side_by_side(cases, |(name, hook)| {
        let pod = busy_pod(s, name, 3, hook);

        let outcome = tenant.cli(&format!("try deployment/{name} --reason scaleDown"));

        println!("{outcome}");
        outcome.succeeds().saying("the call would wait").saying("The cancel succeeded");
        let journal = Journal::of(s, &pod);
        assert_eq!(journal.after("call: "), ["scaleDown"]);
        assert!(journal.time_of("job done").unwrap() <= journal.time_of("cancel").unwrap(), "{journal:?}");
        s.assert_undisturbed(&pod);
    });
}

fn a_wrong_call_or_cancel_is_named(s: &Site, tenant: &User) {
    let pod = busy_pod(s, "wrong", 0, request("/drain", "/resume"));
    for (hook, fault) in [
        (request("/missing", "/resume"), "The call is wrong: HTTP 404. Check http.path"),
        (request("/drain", "/missing"), "The cancel is wrong: HTTP 404. Check http.cancel"),
        (command("/missing", "/worker/resume"), "Check exec.command"),
        (command("/worker/drain", "/missing"), "Check exec.cancel.command"),
    ] {
        s.annotate(&Object::new(DEPLOYMENT, "wrong"), OVERRIDES, &*hook.to_string());
        tenant.cli(&format!("try {pod}")).exits(1).saying(fault);
    }
    s.assert_undisturbed(&pod);
}

fn a_call_that_does_not_wait_fails(s: &Site, tenant: &User) {
    busy_pod(s, "polled", 3, request("/poll", "/resume"));
    let outcome = tenant.cli("try deployment/polled");
    println!("{outcome}");
    outcome.exits(1).saying("The call succeeded").saying("the call would not wait: it gave HTTP 503");
}

fn an_interrupted_call_is_taken_back(s: &Site, tenant: &User) {
    let pod = busy_pod(s, "interrupted", 600, request("/drain", "/resume"));
    let mut rehearsal = tenant.command(Tool::Holdfast).words("try deployment/interrupted").start();
    Journal::wait_for(s, &pod, "call: delete");

    rehearsal.interrupt();

    rehearsal.finish().exits(1).saying("The call was interrupted").saying("The cancel succeeded");
    assert!(Journal::of(s, &pod).time_of("cancel").is_some());
}

fn a_pod_with_no_cancel_is_replaced(s: &Site, tenant: &User) {
    let pod = busy_pod(s, "replaced", 3, json!({"http": {"port": "admin", "path": "/drain"}}));
    tenant.cli("try deployment/replaced --replace").succeeds().saying(&format!("{} deleted", pod.name()));
    assert!(Journal::of(s, &pod).has_kept_its_job());
}
