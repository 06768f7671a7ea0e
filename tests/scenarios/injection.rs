//! preDelete defaults in DaemonSets of both kinds.

use std::time::Duration;

use holdfast_tests::kind::{DAEMON_SET, KRUISE_DAEMON_SET, KRUISE_DAEMON_SETS, POD};
use holdfast_tests::{Kind, Object, Scenario, Value, eventually, holds_for, json, require};

const OPT_IN: &str = "holdfast.dev/pre-delete";
const OVERRIDES: &str = "holdfast.dev/pre-delete-overrides";
const EFFECTIVE: &str = "holdfast.dev/pre-delete-effective";
const HOOKED: &str = "holdfast.dev/hooked";
const EVERY_KIND: [Kind; 3] = [DAEMON_SET, KRUISE_DAEMON_SETS[0], KRUISE_DAEMON_SETS[1]];

/// Named after its version, since versions share their objects.
fn plain(s: &Scenario, kind: Kind) -> Object {
    s.workload(kind, &format!("agent-{}", kind.group_and_version().1))
}

fn opted_in(s: &Scenario, kind: Kind) -> Object {
    plain(s, kind).labelled(OPT_IN, "default")
}

/// The effective hook, or `null`.
fn hook(daemon_set: &Object) -> Value {
    daemon_set.annotation(EFFECTIVE).map_or(Value::Null, |text| serde_json::from_str(text).expect("JSON"))
}

#[test]
fn an_opted_in_daemon_set_comes_back_with_its_defaults_and_its_template_untouched() {
    let s = Scenario::shared();
    for kind in EVERY_KIND {
        let untouched = s.dry_run().create(&plain(&s, kind));
        assert_eq!((hook(&untouched), &untouched["spec"]["lifecycle"]), (Value::Null, &Value::Null));

        let stored = s.try_create(&opted_in(&s, kind)).admitted().without_warnings().object();

        let hook = hook(&stored);
        assert_eq!(
            [&hook["markPodNotReady"], &hook["delay"], &hook["timeout"]],
            [&json!(true), &json!("10s"), &json!("5m")]
        );
        let lifecycle = json!({"preDelete": {"labelsHandler": {HOOKED: "true"}, "markPodNotReady": true}});
        let added = if kind == DAEMON_SET { json!({}) } else { json!({"spec": {"lifecycle": lifecycle}}) };
        assert_eq!(stored["spec"], untouched.with(added)["spec"]);
    }
}

/// argo-cd#17572
#[test]
fn applying_again_changes_nothing_and_shows_no_diff() {
    let s = Scenario::shared();
    for kind in [DAEMON_SET, KRUISE_DAEMON_SET] {
        for (name, side) in [("client", ""), ("server", "--server-side")] {
            let manifest =
                s.workload(kind, name).labelled(OPT_IN, "default").annotated(OVERRIDES, "delay: 3s");
            let apply = || {
                s.kubectl_on(&format!("apply {side}"), &manifest).succeeds();
                let stored = s.get(&manifest);
                json!([stored["metadata"]["generation"], stored["metadata"]["annotations"], stored["spec"]])
            };

            let first = apply();
            assert_eq!(hook(&s.get(&manifest))["delay"], "3s");
            assert_eq!([apply(), apply()], [first.clone(), first]);
            s.kubectl_on(&format!("diff {side}"), &manifest).succeeds();
        }
    }
}

/// istio#55691
#[test]
fn a_patched_object_that_is_fed_back_gets_no_second_patch() {
    let s = Scenario::shared();
    for kind in EVERY_KIND {
        let patched = s.dry_run().create(&opted_in(&s, kind));

        let stored = s.create(&patched);

        assert_eq!((&stored["spec"], hook(&stored)), (&patched["spec"], hook(&patched)));
        let was_patched =
            |write: &holdfast_tests::Write| write.annotations.to_string().contains(r#"\"mutated\":true"#);
        let creates =
            s.writes().into_iter().filter(|write| write.verb == "create" && write.name == stored.name());
        let creates = creates.filter(|write| write.resource == "daemonsets");
        assert_eq!(creates.map(|write| was_patched(&write)).collect::<Vec<_>>(), [true, false]);
    }
}

/// istio#55691
#[test]
fn an_authors_own_pre_delete_stays_as_written_also_after_opting_out() {
    let s = Scenario::shared();
    let own = json!({"spec": {"lifecycle": {"preDelete": {
        "labelsHandler": {"example.test/busy": "yes"},
        "finalizersHandler": ["example.test/flush"],
        "markPodNotReady": false,
    }}}});
    for kind in KRUISE_DAEMON_SETS {
        let manifest = opted_in(&s, kind).with(own.clone());

        let stored = s.create(&manifest);

        let ours = json!({"spec": {"lifecycle": {"preDelete": {"labelsHandler": {HOOKED: "true"}}}}});
        assert_eq!(stored["spec"]["lifecycle"], manifest.clone().with(ours)["spec"]["lifecycle"]);
        s.label(&stored, OPT_IN, "disabled");
        s.wait_until(&stored, "is as its author wrote it", |now| {
            now["spec"]["lifecycle"] == manifest["spec"]["lifecycle"]
        });
    }
}

#[test]
fn opting_out_removes_what_was_injected() {
    let s = Scenario::shared();
    for kind in EVERY_KIND {
        let stored = s.create(&opted_in(&s, kind));
        assert!(hook(&stored).is_object());

        s.label(&stored, OPT_IN, None);

        s.wait_until(&stored, "has no hook", |now| {
            hook(now).is_null() && now["spec"]["lifecycle"]["preDelete"].is_null()
        });
    }
}

#[test]
fn a_namespace_opts_its_daemon_sets_in_and_their_own_label_wins() {
    let s = Scenario::shared();
    s.label(&s.own_namespace(), OPT_IN, "default");
    for kind in EVERY_KIND {
        eventually("the namespace's label counts", || {
            let stored = s.dry_run().create(&plain(&s, kind));
            require(hook(&stored)["delay"] == "10s", format_args!("{stored:?}"))
        });
        assert_eq!(hook(&s.create(&plain(&s, kind).labelled(OPT_IN, "disabled"))), Value::Null);
    }
}

#[test]
fn overrides_in_yaml_or_json_replace_single_fields() {
    let s = Scenario::shared();
    let yaml = "delay: 1s\nhttp: {port: 8080, path: /flush}\n";
    let json = r#"{"delay": "1s", "http": {"port": 8080, "path": "/flush"}}"#;
    for kind in EVERY_KIND {
        let hooks = [yaml, json]
            .map(|text| hook(&s.dry_run().create(&opted_in(&s, kind).annotated(OVERRIDES, text))));

        assert_eq!(hooks[0], hooks[1]);
        assert_eq!(
            [&hooks[0]["delay"], &hooks[0]["http"]["path"], &hooks[0]["timeout"]],
            ["1s", "/flush", "5m"]
        );
    }
}

#[test]
fn the_effective_hook_is_output_only() {
    let s = Scenario::shared();
    for kind in EVERY_KIND {
        let stored = s.create(&opted_in(&s, kind).annotated(EFFECTIVE, r#"{"delay": "9h"}"#));

        assert_eq!(hook(&stored)["delay"], "10s");
        assert_eq!(hook(&s.annotate(&stored, EFFECTIVE, "not JSON")), hook(&stored));
        assert_eq!(hook(&s.annotate(&stored, EFFECTIVE, None)), hook(&stored));
    }
}

#[test]
fn an_unknown_profile_or_a_bad_override_is_refused_when_it_is_introduced() {
    let s = Scenario::shared();
    for kind in EVERY_KIND {
        s.try_create(&plain(&s, kind).labelled(OPT_IN, "defualt"))
            .refused(422)
            .saying("[UnknownProfile]")
            .saying("default");

        let stored = s.create(&opted_in(&s, kind));
        for (overrides, cause) in [
            ("dealy: 5s", "dealy"),
            ("delay: soon", "soon"),
            ("timeout: 2h", "timeout"),
            ("onTimeout: hold", "hold"),
            ("{delay: 5s", OVERRIDES),
        ] {
            let change = json!({"metadata": {"annotations": {OVERRIDES: overrides}}});
            s.try_patch(&stored, change).refused(422).saying("[InvalidOverrides]").saying(cause);
        }
    }
}

#[test]
fn a_namespaces_unknown_profile_is_only_a_warning_for_its_daemon_sets() {
    let s = Scenario::shared();
    s.label(&s.own_namespace(), OPT_IN, "absent");

    eventually("the DaemonSet is admitted with a warning", || {
        let reply = s.dry_run().try_create(&plain(&s, DAEMON_SET));
        require(reply.admitted().warnings().concat().contains("[UnknownProfile]"), reply)
    });
}

#[test]
fn a_terminating_daemon_set_is_never_judged() {
    let s = Scenario::shared();
    for kind in EVERY_KIND {
        let stored =
            s.create(&opted_in(&s, kind).with(json!({"metadata": {"finalizers": ["example.test/wait"]}})));
        s.delete(&stored);

        s.try_patch(&stored, json!({"metadata": {"labels": {OPT_IN: "absent"}}}))
            .admitted()
            .without_warnings();
        s.patch(&stored, json!({"metadata": {"finalizers": null}}));
        s.wait_until_gone(&stored);
    }
}

#[test]
fn the_config_decides_the_scope_and_a_removed_profile_leaves_the_last_hook() {
    let config = json!({"preDelete": {"scope": "all", "profiles": {"slow": {"delay": "1m"}}}});
    let s = Scenario::private().replicas(1).values(json!({"config": config})).start();

    assert_eq!(hook(&s.create(&plain(&s, DAEMON_SET)))["delay"], "10s");
    for excluded in ["kube-system", s.holdfast().namespace()] {
        assert_eq!(hook(&s.within(excluded).create(&opted_in(&s, DAEMON_SET))), Value::Null);
    }
    let slow = s.workload(DAEMON_SET, "slow").labelled(OPT_IN, "slow");
    assert_eq!(hook(&s.create(&slow))["delay"], "1m");

    s.holdfast().reconfigure(json!({"config": {"preDelete": {"profiles": {"slow": null}}}}));

    let another = s.workload(DAEMON_SET, "another").labelled(OPT_IN, "slow");
    eventually("the profile is gone", || s.dry_run().try_create(&another).having(422))
        .saying("[UnknownProfile]");
    let update = s.try_patch(&slow, slow.clone().running("example.test/app:2").0);
    assert_eq!(hook(&update.admitted().warning("[UnknownProfile]").object())["delay"], "1m");
}

/// kruise#685
#[test]
fn installing_reconfiguring_and_upgrading_restart_no_pod() {
    let s = Scenario::private().without_holdfast().start();
    s.add_nodes(1);
    let before: Vec<_> = (0..50)
        .map(|number| {
            s.create(&s.workload(DAEMON_SET, &format!("agent-{number}")).labelled(OPT_IN, "default"))
        })
        .collect();
    let uids = |pods: Vec<Object>| pods.iter().map(|pod| pod.uid().to_owned()).collect::<Vec<_>>();
    let pods = eventually("every pod is Ready", || {
        let pods = s.list(POD, "");
        require(pods.iter().filter(|pod| pod.is_ready()).count() == 50, pods.len()).map(|()| uids(pods))
    });

    s.holdfast().install();
    s.holdfast().reconfigure(json!({"config": {"preDelete": {"profiles": {"default": {"delay": "20s"}}}}}));
    for replica in s.holdfast().replicas() {
        replica.stop();
        replica.start();
    }

    for daemon_set in &before {
        let edited = s.annotate(daemon_set, "example.test/owner", "platform");
        assert_eq!(hook(&edited)["delay"], "20s");
        assert_eq!(edited["spec"], daemon_set["spec"]);
        assert_eq!(edited["metadata"]["generation"], 1);
    }
    holds_for(Duration::from_secs(1), "the same pods run", || {
        require(uids(s.list(POD, "")) == pods, "other pods")
    });
    assert!(s.writes().iter().all(|write| !write.verb.starts_with("delete")));
}
