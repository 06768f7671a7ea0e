//! Opting out of failing closed: a `Fail` profile still keeps its pods, and what the others lose is reported.

use holdfast_tests::Tool;

use super::*;

const POLICY: &str = "holdfast.dev/failure-policy";

#[test]
fn a_fail_profile_keeps_its_members_and_blocks_neither_clean_up_nor_other_profiles() {
    let profiles = json!({"data": {"onTimeout": "hold", "failurePolicy": "Fail"}});
    let s = Scenario::private()
        .values(json!({"config": {"preDelete": {"profiles": profiles}}, "webhook": {"hookedPods": {"failurePolicy": "Ignore"}}}))
        .start();
    let (deleted, emptied) = (s.sibling(), s.sibling());
    let ring = |s| manual(s, STATEFUL_SET, json!({})).labelled(OPT_IN, "data");
    let [members, of_deleted, of_emptied] =
        [(&s, 3), (&deleted, 1), (&emptied, 1)].map(|(s, count)| start_replicas(s, &ring(s), count));
    let web = manual(&s, DEPLOYMENT, json!({}));
    let others = start_replicas(&s, &web, 1);
    assert_eq!((members[0].label(POLICY), others[0].label(POLICY)), (Some("Fail"), None));
    s.try_patch(&web, json!({"metadata": {"annotations": {OVERRIDES: "failurePolicy: Fail"}}}))
        .refused(422)
        .saying("only a profile");
    scale(&s, &ring(&s), 1);
    wait_for_state(&s, &members[2], PREPARING);

    s.holdfast().kill();

    s.try_delete(&members[0]).refused(500);
    s.try_delete(&others[0]).admitted();
    deleted.delete(&ring(&deleted));
    deleted.wait_until_gone(&of_deleted[0]);
    emptied.delete(&emptied.own_namespace());
    emptied.wait_until_gone(&of_emptied[0]);
    // Each change to a pod has its controller ask again.
    s.label(&members[2], "example.test/touched", "true");
    holds_for(A_WHILE, "the members stay", || require(s.pods_of(&ring(&s)).len() == 3, "one has gone"));
    s.label(&members[2], HOOKED, "false");
    s.wait_until_gone(&members[2]);

    s.holdfast().start();
    wait_for_state(&s, &members[1], PREPARING);
    finish(&s, &members[1]);
    s.wait_until_gone(&members[1]);
    s.label(&ring(&s), OPT_IN, "default");
    s.wait_until(&members[0], "fails open again", |pod| pod.label(POLICY).is_none());
}

#[test]
fn each_workload_that_lost_a_hook_in_an_outage_is_told_once_holdfast_is_back() {
    let profiles = json!({"default": {"failurePolicy": "Ignore"}});
    let s = Scenario::private().values(json!({"config": {"preDelete": {"profiles": profiles}}})).start();
    let (ring, web) =
        (hooked(&s, STATEFUL_SET, json!({"reasons": ["scaleDown"]})), hooked(&s, DEPLOYMENT, json!({})));
    let agent = hooked(&s, DAEMON_SET, json!({}));
    start_replicas(&s, &ring, 4);
    start_replicas(&s, &web, 2);
    s.create(&agent);
    s.wait_for_pods(&agent, 2);
    scale(&s, &ring, 3);
    s.wait_for_pods(&ring, 3);

    s.holdfast().kill();
    scale(&s, &ring, 1);
    scale(&s, &web, 1);
    for set in [&ring, &web] {
        s.wait_for_pods(set, 1);
    }
    s.holdfast().start();

    let [of_ring, of_web] =
        [&ring, &web].map(|set| s.wait_for_event(set, "HookSkipped").text("/message").to_owned());
    assert!(
        of_ring.contains("as Holdfast was down from") && of_ring.ends_with(": ring-1, ring-2"),
        "{of_ring}"
    );
    assert!(of_web.contains("] 1 pod(s)"), "{of_web}");
    assert!(s.events_for(&agent, "HookSkipped").is_empty());
}

#[test]
fn installing_a_profile_that_holds_and_fails_open_gets_a_warning() {
    let s = Scenario::shared();
    let notes = |flags: &str| {
        let line = format!(
            "install other charts/holdfast --dry-run=client --set config.preDelete.profiles.data.onTimeout=hold {flags}"
        );
        s.command(Tool::Helm4).words(&line).run()
    };
    let warning = "The profile data has onTimeout: hold";

    let (by_default, by_profile) = (
        "--set webhook.hookedPods.failurePolicy=Ignore",
        "--set config.preDelete.profiles.data.failurePolicy",
    );

    notes("").succeeds().not_saying(warning);
    notes(by_default).succeeds().saying(warning);
    notes(&format!("{by_profile}=Ignore")).succeeds().saying(warning);
    notes(&format!("{by_default} {by_profile}=Fail")).succeeds().not_saying(warning);
}
