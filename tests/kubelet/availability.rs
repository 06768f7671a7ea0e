//! Holdfast stays up through every planned change, and an outage locks nothing.

use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT, NAMESPACE};
use holdfast_tests::{Object, eventually, json, require};

use crate::handshake::{Served, ca_bundle, served_by};
use crate::site::{NAME, PROTECT, Site, endless, hooked, new_namespace, pod, protected_pod, workload};
use crate::traffic::Traffic;

/// gatekeeper#3776.
#[test]
fn no_call_fails_through_a_restart_an_upgrade_and_rotations() {
    let values = json!({"tls": {"caValidity": "90s", "certValidity": "30s"}});
    let s = Site::installed(values.clone());
    let db = s.run(&protected_pod("db"));
    s.wait_until_guarded(&db);
    let traffic = Traffic::start(&s, &db);

    traffic.during("a rolling restart", || {
        replacing_every_replica(&s, || {
            s.home.kubectl(&format!("rollout restart deployment/{NAME}")).succeeds();
        });
    });
    traffic.during("helm upgrade", || {
        let changes = json!({"log": {"level": "warn"}, "webhook": {"protectedPods": {"timeoutSeconds": 15}}});
        replacing_every_replica(&s, || {
            s.deploy("upgrade", Object(values).with(changes).0).succeeds();
        });
    });
    traffic.during("a leaf rotation and a CA rotation", || watch_rotations(&s));

    traffic.assert_no_call_failed();
    s.assert_undisturbed(&db);
}

fn replacing_every_replica(s: &Site, change: impl FnOnce()) {
    let old = s.replicas();
    change();
    old.iter().for_each(|replica| s.wait_until_gone(replica));
    s.wait_for_replicas(2);
}

/// Waits until each replica has renewed its leaf under one CA, and has moved on from a CA that is no longer trusted.
fn watch_rotations(s: &Site) {
    let mut histories: Vec<(Object, Vec<Served>)> =
        s.replicas().into_iter().map(|pod| (pod, Vec::new())).collect();
    let mut handshakes = 0;
    eventually("both replicas have rotated their leaf and their CA", || {
        let webhooks = s.webhooks();
        let entry = webhooks.iter().find(|entry| entry["name"] == "protected-pods.holdfast.dev");
        let bundle = ca_bundle(entry.expect("the entry that the traffic meets"));
        for (replica, history) in &mut histories {
            history.push(served_by(replica, &bundle));
            history.dedup();
            handshakes += 1;
        }
        histories.iter().try_for_each(|(replica, history)| {
            let renewed = history.windows(2).any(|pair| pair[0].ca == pair[1].ca);
            require(renewed, format_args!("{replica} has not renewed its leaf"))?;
            require(
                !bundle.contains(&history[0].ca),
                format_args!("the first CA of {replica} is still trusted"),
            )
        })
    });
    for (replica, history) in &histories {
        s.assert_undisturbed(replica);
        let cas = history.chunk_by(|one, next| one.ca == next.ca).count();
        println!("{replica} served {} leaves under {cas} CAs", history.len());
    }
    println!("{handshakes} fresh handshakes were valid under the caBundle");
}

/// kyverno#16177.
#[test]
fn an_outage_blocks_only_what_asked_to_be_guarded() {
    // The worst case: every entry fails closed.
    let closed = json!({"failurePolicy": "Fail"});
    let values = json!({"webhook": {
        "hookedPods": closed, "workflowPods": closed, "evictions": closed,
        "nodeLabels": closed, "daemonSets": closed, "daemonSetPods": closed,
    }});
    let s = Site::installed(values.clone());
    let doomed = new_namespace();
    doomed.create(&protected_pod("db"));
    let [plain, db, released] =
        [pod("plain"), protected_pod("db"), protected_pod("released")].map(|pod| s.run(&pod));
    let agent = s.run_hooked(&hooked(DAEMON_SET, "agent", endless()));

    scale(&s, 0);
    for guarded in [&db, &released, &agent] {
        s.try_delete(guarded).refused(500).saying("failed calling webhook");
    }
    // The Deployment shows the outage at once, and to someone who may only read.
    s.kubectl("create clusterrolebinding reader --clusterrole=view --user=reader").succeeds();
    eventually("a reader is told of the outage", || {
        let status = s.acting_as("reader", &[]).cli("status");
        require(status.stdout.starts_with("Holdfast is down") && status.stdout.contains("assuming"), &status)
    });
    s.label(&released, PROTECT, None);
    s.label(&agent, "holdfast.dev/hooked", "false");
    for free in [&plain, &released, &agent, &Object::new(NAMESPACE, doomed.namespace())] {
        s.delete(free);
        s.wait_until_gone(free);
    }
    s.wait_for_pod_of(&s.create(&workload(DEPLOYMENT, "web")));

    scale(&s, 2);
    s.wait_until_guarded(&db);

    // Nobody scales anything this time.
    replacing_every_replica(&s, || {
        s.home.try_delete_pods("app.kubernetes.io/component=webhook").admitted();
    });
    s.wait_until_guarded(&db);

    // The runbook's way out, and its way back.
    s.kubectl(&format!("delete validatingwebhookconfiguration,mutatingwebhookconfiguration {NAME}"))
        .succeeds();
    eventually("nothing is guarded", || s.dry_run().try_delete(&db).having(200)).admitted();
    s.deploy("upgrade", values).succeeds();
    s.wait_until_guarded(&db);
    s.assert_undisturbed(&db);
}

fn scale(s: &Site, count: usize) {
    s.home.kubectl(&format!("scale deployment/{NAME} --replicas {count}")).succeeds();
    s.wait_for_replicas(count);
}
