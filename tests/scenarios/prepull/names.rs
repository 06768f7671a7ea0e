//! Jobs that name their nodes.

use holdfast_tests::kind::{
    IMAGE_LIST_PULL_JOB, IMAGE_PRE_PULL_JOB, IMAGE_PULL_JOB, KRUISE_JOBS, KUBEEDGE_JOBS,
};
use holdfast_tests::{Reply, Scenario, eventually, json, require};

use super::{every_job, name_for, names_path};

const ALLOW_MISSING: &str = "holdfast.dev/allow-missing-nodes";

/// The field and message of each of a refusal's causes.
fn causes(reply: &Reply) -> Vec<(String, String)> {
    let text = |value: &holdfast_tests::Value| value.as_str().unwrap_or_default().to_owned();
    reply
        .object()
        .items("/details/causes")
        .iter()
        .map(|cause| (text(&cause["field"]), text(&cause["message"])))
        .collect()
}

#[test]
fn kubectl_apply_with_two_typos_is_refused_in_one_message_that_suggests_the_real_names() {
    let s = Scenario::shared();
    let (berlin, madrid) = (s.add_edge_node("berlin"), s.add_edge_node("madrid"));
    let (brelin, madird) = (s.name("brelin"), s.name("madird"));

    for kind in every_job() {
        let job = s.job_for(kind, "typos", &[&brelin, &madird]);
        // Suggestions come from the watch, which may be a moment behind.
        let apply = eventually("Holdfast knows both nodes", || {
            let apply = s.kubectl_on("apply", &job);
            require(apply.stderr.contains(madrid.name()), &apply.stderr).map(|()| apply)
        });

        apply.exits(1).saying("[NodeNotFound]").saying(&brelin).saying(&madird);
        apply.saying(berlin.name()).saying(madrid.name());
        s.try_get(&job).refused(404);
    }
}

#[test]
fn a_job_for_a_node_created_a_moment_ago_is_admitted_as_written() {
    let s = Scenario::shared();
    for kind in every_job() {
        let node = s.add_edge_node(&name_for(kind));
        let job = s.job_for(kind, &name_for(kind), &[node.name()]);

        let stored = s.try_create(&job).admitted().without_warnings().object();
        assert_eq!(stored["spec"], job["spec"]);
    }
}

/// kubeedge#5531
#[test]
fn one_refusal_lists_each_bad_name_with_its_path_and_an_offline_node_is_a_warning() {
    let s = Scenario::shared();
    let good = s.add_edge_node("berlin");
    let cloud = s.add_node("cloud", &[]);
    let offline = s.add_edge_node("madrid");
    s.set_ready(&offline, false);
    let names = [good.name(), &s.name("berlln"), &s.name("madri"), cloud.name(), offline.name()];

    for kind in KUBEEDGE_JOBS {
        let reply = eventually("Holdfast knows that the node is offline", || {
            let reply = s.try_create(&s.job_for(kind, "mixed", &names));
            require(reply.warnings().concat().contains("[NodeNotReady]"), &reply).map(|()| reply)
        });

        reply.refused(422).warning(offline.name()).not_saying("[NodeNotReady]");
        let expected =
            [(1, "[NodeNotFound]", &good), (2, "[NodeNotFound]", &offline), (3, "[NodeNotEdge]", &cloud)];
        let causes = causes(&reply);
        assert_eq!(causes.len(), expected.len(), "{reply}");
        for ((field, message), (index, code, mentioned)) in causes.iter().zip(expected) {
            assert_eq!(*field, format!("{}[{index}]", names_path(kind)));
            assert!(message.contains(code) && message.contains(mentioned.name()), "{message}");
            reply.saying(field).saying(names[index]);
        }
    }
}

#[test]
fn a_name_far_from_any_node_gets_no_suggestion() {
    let s = Scenario::shared();
    let node = s.add_edge_node("berlin");
    for kind in every_job() {
        s.try_create(&s.job_for(kind, "far", &[node.name(), &s.name("bergen-2")]))
            .refused(422)
            .saying("[NodeNotFound]")
            .saying(&format!("{}[1]", names_path(kind)))
            .not_saying(node.name());
    }
}

#[test]
fn only_kubeedge_needs_the_edge_label_and_only_with_an_empty_value() {
    let s = Scenario::shared();
    let cloud = s.add_node("cloud", &[]);
    let mislabelled = s.add_node("mislabelled", &[("node-role.kubernetes.io/edge", "true")]);

    for node in [cloud.name(), mislabelled.name()] {
        for kind in KUBEEDGE_JOBS {
            s.try_create(&s.job_for(kind, "job", &[node])).refused(422).saying("[NodeNotEdge]").saying(node);
        }
        for kind in KRUISE_JOBS {
            s.dry_run().try_create(&s.job_for(kind, "job", &[node])).admitted().without_warnings();
        }
    }
}

#[test]
fn a_node_that_is_not_ready_is_a_warning_until_it_is_back() {
    let s = Scenario::shared();
    let node = s.add_edge_node("edge");

    for ready in [false, true] {
        s.set_ready(&node, ready);
        for kind in every_job() {
            eventually("the warning follows the node", || {
                let reply = s.dry_run().try_create(&s.job_for(kind, "job", &[node.name()]));
                require(reply.admitted().warnings().concat().contains("[NodeNotReady]") != ready, reply)
            });
        }
    }
}

#[test]
fn a_deleted_node_is_missing() {
    let s = Scenario::shared();
    let node = s.add_edge_node("edge");
    let job = s.job_for(IMAGE_PRE_PULL_JOB, "job", &[node.name()]);
    s.dry_run().create(&job);

    s.delete(&node);

    eventually("the job is refused", || s.dry_run().try_create(&job).having(422)).saying("[NodeNotFound]");
}

#[test]
fn a_name_given_twice_is_refused() {
    let s = Scenario::shared();
    let node = s.add_edge_node("edge");
    for kind in every_job() {
        s.try_create(&s.job_for(kind, "twice", &[node.name(), node.name()]))
            .refused(422)
            .saying("[DuplicateNode]")
            .saying(&format!("{}[1]", names_path(kind)));
    }
}

#[test]
fn past_twenty_bad_names_the_refusal_gives_a_count() {
    let s = Scenario::shared();
    let names: Vec<_> = (100..137).map(|number| s.name(&format!("gone-{number}"))).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();

    let reply = s.try_create(&s.job_for(IMAGE_PRE_PULL_JOB, "many", &names));

    reply.refused(422).saying(names[0]).saying(names[19]).not_saying(names[20]).saying("17 more");
}

#[test]
fn a_name_that_no_node_could_have_is_missing_and_stays_text() {
    let s = Scenario::shared();
    let node = s.add_edge_node("edge");
    let name = node.name();
    for odd in
        ["", "..", "two\nlines", &format!("{name}/status"), &format!("{name}?pretty=1"), &name.to_uppercase()]
    {
        s.try_create(&s.job_for(IMAGE_PULL_JOB, "odd", &[odd]))
            .refused(422)
            .saying("[NodeNotFound]")
            .not_saying("two\n");
    }
}

#[test]
fn only_a_kruise_job_that_never_completes_may_wait_for_a_node_to_join() {
    let s = Scenario::shared();
    let job = |kind| s.job_for(kind, &name_for(kind), &[&s.name("future")]);
    let never = json!({"spec": {"completionPolicy": {"type": "Never"}}});

    for kind in every_job() {
        s.try_create(&job(kind).annotated(ALLOW_MISSING, "true")).refused(422).saying("[NodeNotFound]");
    }
    for kind in KRUISE_JOBS {
        let waiting = job(kind).with(never.clone());
        s.try_create(&waiting).refused(422).saying("[NodeNotFound]");
        s.try_create(&waiting.annotated(ALLOW_MISSING, "true")).admitted().warning("[NodeNotFound]");
    }
}

#[test]
fn the_child_of_a_list_job_passes() {
    let s = Scenario::shared();
    let parent = s.create(&s.job(IMAGE_LIST_PULL_JOB, "parent", json!({})));
    let child = s.job_for(IMAGE_PULL_JOB, "child", &[&s.name("gone")]);

    s.try_create(&child).refused(422);
    let generated = json!({"metadata": {"name": null, "generateName": "parent-"}});
    s.try_create(&child.owned_by(&parent).with(generated)).admitted().without_warnings();
}
