//! An update is judged only on what it changes.

use holdfast_tests::kind::IMAGE_PRE_PULL_JOB;
use holdfast_tests::{Scenario, eventually, json};

use super::{every_job, name_for};

#[test]
fn a_job_whose_node_has_gone_can_be_edited_and_deleted_but_gains_no_bad_name() {
    let s = Scenario::shared();
    let (gone, other) = (s.add_edge_node("gone"), s.add_edge_node("other"));
    let job = |kind, names: &[&str]| s.job_for(kind, &name_for(kind), names);
    for kind in every_job() {
        s.create(
            &job(kind, &[gone.name()]).with(json!({"metadata": {"finalizers": ["example.test/controller"]}})),
        );
    }
    s.delete(&gone);
    let fresh = s.job_for(IMAGE_PRE_PULL_JOB, "fresh", &[gone.name()]);
    eventually("Holdfast misses the node", || s.dry_run().try_create(&fresh).having(422))
        .saying("[NodeNotFound]");

    for kind in every_job() {
        let widened = job(kind, &[other.name(), gone.name()]);
        s.try_patch(&widened, widened.0.clone()).admitted();

        let mistyped = job(kind, &[other.name(), gone.name(), &s.name("othre")]);
        s.try_patch(&mistyped, mistyped.0.clone())
            .refused(422)
            .saying(&s.name("othre"))
            .not_saying(gone.name());

        s.delete(&widened);
        s.patch(&widened, json!({"metadata": {"finalizers": null}}));
        s.wait_until_gone(&widened);
    }
}

#[test]
fn an_update_that_breaks_the_spec_is_refused() {
    let s = Scenario::shared();
    let node = s.add_edge_node("edge");
    let job = s.create(&s.job_for(IMAGE_PRE_PULL_JOB, "job", &[node.name()]));

    for (change, code) in [
        (json!({"images": []}), "[NoImages]"),
        (json!({"images": ["Not An Image"]}), "[InvalidImage]"),
        (json!({"nodeNames": null}), "[NoTargets]"),
        (json!({"nodeNames": [node.name(), node.name()]}), "[DuplicateNode]"),
        (json!({"labelSelector": {"matchLabels": s.node_selector()}}), "[ConflictingTargets]"),
    ] {
        s.try_patch(&job, json!({"spec": {"imagePrePullTemplate": change}})).refused(422).saying(code);
    }
}
