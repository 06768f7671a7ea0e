//! Selectors, images and tolerances.

use holdfast_tests::kind::{IMAGE_PRE_PULL_JOB, KRUISE_JOBS, KUBEEDGE_JOBS, NODE_UPGRADE_JOB};
use holdfast_tests::{Kind, Object, Scenario, Value, eventually, json, require};

use super::every_job;

fn selecting(s: &Scenario, kind: Kind, selector: &Value) -> Object {
    let field = if KRUISE_JOBS.contains(&kind) { "selector" } else { "labelSelector" };
    s.job(kind, "job", json!({field: selector}))
}

#[test]
fn a_selector_of_usable_nodes_is_admitted() {
    let s = Scenario::shared();
    for (number, kind) in every_job().enumerate() {
        // A label of its own each time, so that Holdfast's cache may not have it yet.
        let site = s.name(&number.to_string());
        s.add_node(&number.to_string(), &[("node-role.kubernetes.io/edge", ""), ("site", &site)]);
        let selector = json!({"matchExpressions": [{"key": "site", "operator": "In", "values": [site]}]});

        s.dry_run().try_create(&selecting(&s, kind, &selector)).admitted().without_warnings();
    }
}

#[test]
fn a_selector_that_matches_nothing_is_refused_for_kubeedge_and_a_warning_for_kruise() {
    let s = Scenario::shared();
    let nothing = json!({"matchLabels": s.node_selector()});
    for kind in KUBEEDGE_JOBS {
        s.try_create(&selecting(&s, kind, &nothing)).refused(422).saying("[SelectorMatchesNothing]");
    }
    for kind in KRUISE_JOBS {
        s.dry_run().try_create(&selecting(&s, kind, &nothing)).admitted().warning("[SelectorMatchesNothing]");
    }
}

#[test]
fn unusable_nodes_in_a_kubeedge_selector_are_counted_against_its_tolerance() {
    let s = Scenario::shared();
    s.add_edge_node("first");
    s.add_edge_node("second");
    s.add_node("cloud", &[]);
    s.set_ready(&s.add_edge_node("offline"), false);
    let selector = json!({"matchLabels": s.node_selector()});

    for kind in KUBEEDGE_JOBS {
        for (tolerance, exceeded) in [("0.25", true), ("0.75", false)] {
            let job = s.job(kind, "job", json!({"labelSelector": selector, "failureTolerate": tolerance}));
            let warning = eventually("two of four nodes are reported", || {
                let reply = s.dry_run().try_create(&job);
                let warning = reply.admitted().warnings().concat();
                require(warning.contains("[UnusableNodes]") && warning.contains("2 of"), reply)
                    .map(|()| warning)
            });
            assert_eq!(warning.contains("exceeds"), exceeded, "{warning}");
        }
    }
    for kind in KRUISE_JOBS {
        s.dry_run().try_create(&selecting(&s, kind, &selector)).admitted().without_warnings();
    }
}

#[test]
fn a_malformed_selector_is_refused() {
    let s = Scenario::shared();
    let term = |term: Value| json!({"matchExpressions": [term]});
    for selector in [
        term(json!({"key": "site", "operator": "Like", "values": ["a"]})),
        term(json!({"key": "site", "operator": "In"})),
        term(json!({"key": "site", "operator": "Exists", "values": ["a"]})),
        json!({"matchLabels": {"not a key": "a"}}),
        json!({"matchLabels": {"site": "a,b=c"}}),
    ] {
        for kind in every_job() {
            s.try_create(&selecting(&s, kind, &selector)).refused(422).saying("[InvalidSelector]");
        }
    }
}

#[test]
fn names_together_with_a_selector_are_refused() {
    let s = Scenario::shared();
    let node = s.add_edge_node("edge");
    let (names, labels) = ([node.name()], s.node_selector());
    for kind in KUBEEDGE_JOBS {
        let job = s.job(kind, "job", json!({"nodeNames": names, "labelSelector": {"matchLabels": labels}}));
        s.try_create(&job).refused(422).saying("[ConflictingTargets]");
    }
    for kind in KRUISE_JOBS {
        let job = s.job(kind, "job", json!({"selector": {"names": names, "matchLabels": labels}}));
        s.try_create(&job).refused(422).saying("[ConflictingTargets]");
    }
}

#[test]
fn no_targets_is_a_mistake_for_kubeedge_and_every_node_for_kruise() {
    let s = Scenario::shared();
    s.add_edge_node("edge");
    for kind in KUBEEDGE_JOBS {
        s.try_create(&s.job(kind, "job", json!({}))).refused(422).saying("[NoTargets]");
        s.try_create(&s.job_for(kind, "job", &[])).refused(422).saying("[NoTargets]");
    }
    for kind in KRUISE_JOBS {
        s.dry_run().try_create(&s.job(kind, "job", json!({}))).admitted().without_warnings();
        s.dry_run().try_create(&s.job_for(kind, "job", &[])).admitted().warning("[EmptyNodeNames]");
    }
}

#[test]
fn images_must_be_there_and_well_formed() {
    let s = Scenario::shared();
    let node = s.add_edge_node("edge");
    let digest = format!("example.test:5000/team/app@sha256:{}", "a".repeat(64));

    for kind in every_job().filter(|kind| kind.name != "ConfigUpdateJob") {
        let pulling = |images: &[&str]| {
            let spec = match kind.name {
                "ImagePrePullJob" => json!({"imagePrePullTemplate": {"images": images}}),
                "ImageListPullJob" => json!({"images": images}),
                _ => json!({"image": images.concat()}),
            };
            s.dry_run().try_create(&s.job_for(kind, "job", &[node.name()]).with(json!({"spec": spec})))
        };
        pulling(&["library/nginx"]).admitted().without_warnings();
        for pinned in ["example.test/app:1.2", &digest] {
            match kind == NODE_UPGRADE_JOB {
                true => {
                    pulling(&[pinned]).refused(422).saying("[InvalidImage]").saying("has a tag or digest")
                }
                false => pulling(&[pinned]).admitted().without_warnings(),
            };
        }
        let (id, mapped) = ("1a".repeat(32), "[::ffff:10.0.0.1]:5000/app");
        for bad in ["example.test/App", "example.test/app: 1", "example.test/app@sha256:abc", &id, mapped] {
            pulling(&[bad]).refused(422).saying("[InvalidImage]").saying(bad);
        }
        if kind.name == "NodeUpgradeJob" {
            // KubeEdge has a default image for an upgrade.
            pulling(&[]).admitted();
        } else {
            pulling(&[]).refused(422).saying("[NoImages]");
        }
    }
}

#[test]
fn failure_tolerate_must_be_a_share() {
    let s = Scenario::shared();
    let node = s.add_edge_node("edge");
    for kind in KUBEEDGE_JOBS {
        let tolerating = |share| {
            s.dry_run().try_create(&s.job(
                kind,
                "job",
                json!({"nodeNames": [node.name()], "failureTolerate": share}),
            ))
        };
        for good in ["0", "0.1", "1"] {
            tolerating(good).admitted().without_warnings();
        }
        for bad in ["10%", "1.5", "-0.1", "NaN"] {
            tolerating(bad).refused(422).saying("[InvalidFailureTolerate]").saying("failureTolerate");
        }
    }
}

#[test]
fn faults_of_different_sorts_come_in_one_refusal() {
    let s = Scenario::shared();
    let fields =
        json!({"nodeNames": [s.name("gone")], "images": ["Not An Image"], "failureTolerate": "half"});

    let reply = s.try_create(&s.job(IMAGE_PRE_PULL_JOB, "job", fields));

    reply.refused(422).saying("[NodeNotFound]").saying("[InvalidImage]").saying("[InvalidFailureTolerate]");
}

#[test]
fn a_secret_or_a_check_that_no_node_could_use_is_refused() {
    let s = Scenario::shared();
    let node = s.add_edge_node("edge");
    let with = |kind, field: &str, value: Value| {
        s.dry_run().try_create(&s.job(kind, "job", json!({"nodeNames": [node.name()], field: value})))
    };
    for kind in KUBEEDGE_JOBS.into_iter().filter(|kind| kind.name != "ConfigUpdateJob") {
        with(kind, "checkItems", json!(["cpu", "mem", "disk"])).admitted().without_warnings();
        let reply = with(kind, "checkItems", json!(["cpu", "memory", "Disk"]));
        reply.refused(422).saying("[UnknownCheckItem]").saying("checkItems[1]").saying("checkItems[2]");
    }
    for kind in KUBEEDGE_JOBS.into_iter().filter(|kind| kind.name == "ImagePrePullJob") {
        with(kind, "imageSecrets", json!("edge/regcred")).admitted().without_warnings();
        for bad in ["regcred", "/regcred", "edge/regcred,edge/other", "me:regcred"] {
            let reply = with(kind, "imageSecrets", json!(bad));
            reply.refused(422).saying("[InvalidImageSecret]").not_saying("regcred");
        }
    }
}

#[test]
fn a_virtual_kubelet_that_kruise_would_skip_gets_a_warning() {
    let s = Scenario::shared();
    let (real, virtual_node) =
        (s.add_node("real", &[]), s.add_node("virtual", &[("type", "virtual-kubelet")]));
    for kind in KRUISE_JOBS {
        for (job, said) in [
            (s.job_for(kind, "job", &[real.name(), virtual_node.name()]), "names[1]"),
            (selecting(&s, kind, &json!({"matchLabels": s.node_selector()})), "1 of 2 selected nodes"),
        ] {
            let warning = eventually("Holdfast sees both nodes", || {
                let warning = s.dry_run().try_create(&job).admitted().warnings().concat();
                require(warning.contains(said), &warning).map(|()| warning)
            });
            assert!(warning.contains("[VirtualNode]") && warning.contains(virtual_node.name()), "{warning}");
        }
    }
}
