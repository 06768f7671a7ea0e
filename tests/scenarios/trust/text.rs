//! Users' text stays text.

use holdfast_tests::kind::{IMAGE_PRE_PULL_JOB, POD};
use holdfast_tests::{Object, Scenario, Standalone, Value, json, review};

use super::hooked;
use crate::faults::{edge_node, job_naming};

/// Would end a line, a string, a header, a selector or a path, and clear a terminal.
const AWKWARD: &str = "a\"\\\r\nINJECTED: 1\x1b[2J\u{9b}\u{202e},b=c/../~1?watch=1#";

#[track_caller]
fn assert_inert(text: &str) {
    let has_controls = text.contains(['\r', '\x1b', '\u{9b}', '\u{202e}']);
    assert!(!has_controls && !text.contains("\nINJECTED") && text.contains("INJECTED"), "{text:?}");
}

#[test]
fn reasons_times_and_names_cannot_break_a_refusal_a_warning_or_a_terminal() {
    let s = Scenario::shared();
    let pod = s
        .pod("db", &s.add_node("node", &[]))
        .labelled("holdfast.dev/protect", "true")
        .annotated("holdfast.dev/protect-reason", AWKWARD)
        .annotated("holdfast.dev/protect-until", AWKWARD);
    let pod = s.run(&pod);

    let refusal = s.try_delete(&pod);
    assert_inert(&refusal.refused(403).message());
    assert_inert(&refusal.warning("[InvalidProtectUntil]").warnings().concat());
    assert_inert(&s.kubectl("delete pod db").exits(1).stderr);

    let job = s.job_for(IMAGE_PRE_PULL_JOB, "job", &[AWKWARD]);
    assert_inert(&s.try_create(&job).refused(422).saying("[NodeNotFound]").message());
    let selector = json!({"labelSelector": {"matchLabels": {"site": AWKWARD}}});
    assert_inert(&s.try_create(&s.job(IMAGE_PRE_PULL_JOB, "job", selector)).refused(422).message());
}

#[test]
fn paths_and_user_names_cannot_break_a_patch_and_no_selector_is_sent_unchecked() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let stored_in =
        |object: &Object, key| serde_json::from_str::<Value>(object.annotation(key).unwrap()).unwrap();
    let path = "/a\"},{\"op\":\"remove\"}\\\n~1";

    let dependents = json!({"dependents": {"matchLabels": {"app": "a,INJECTED!=b\n"}}});
    assert_inert(&s.try_create(&hooked(&s, "agent", dependents)).refused(422).message());

    let set = s.dry_run().create(&hooked(&s, "agent", json!({"http": {"port": "http", "path": path}})));
    assert_eq!(stored_in(&set, "holdfast.dev/pre-delete-effective")["http"]["path"], path);

    let pod = s.wait_for_pods(&s.create(&hooked(&s, "agent", json!({}))), 1).remove(0);
    let name = r#"eve","via":"controller"}\"#;
    s.acting_as(name, &["system:masters"]).try_delete(&pod).refused(429);
    let hold = stored_in(&s.get(&pod), "holdfast.dev/hold");
    assert_eq!([&hold["requestedBy"], &hold["via"]], [name, "delete"]);
}

#[test]
fn nothing_in_a_review_can_break_a_log_line() {
    for format in ["json", "text"] {
        let holdfast = Standalone::on_snapshot(
            &[edge_node("edge")],
            &format!("--log-level=debug --log-format={format}"),
        );
        let job = job_naming(&[AWKWARD]).with(json!({"metadata": {"name": AWKWARD}}));
        let pod = Object::new(POD, AWKWARD).in_namespace(AWKWARD);

        assert_eq!(holdfast.validate(&review("CREATE", &job, AWKWARD))["allowed"], false);
        assert_eq!(holdfast.validate(&review("DELETE", &pod, AWKWARD))["allowed"], true);
        holdfast.post("/validate", AWKWARD).refused(400);

        let log = holdfast.log();
        assert_inert(&log);
        let lines: Vec<_> = log.lines().filter(|line| line.contains("INJECTED")).collect();
        assert_eq!(lines.len(), 2, "{log}");
        assert!(
            format == "text" || lines.iter().all(|line| serde_json::from_str::<Value>(line).is_ok()),
            "{log}"
        );
    }
}

#[test]
fn a_reviews_lines_carry_its_uid_and_a_filter_chooses_modules() {
    let log_with = |flags| {
        let holdfast = Standalone::on_snapshot(&[edge_node("edge")], flags);
        holdfast.validate(
            &review("CREATE", &job_naming(&["edge"]), "me").with(json!({"request": {"uid": AWKWARD}})),
        );
        holdfast.log()
    };

    let log = log_with("--log-filter=warn,holdfast::serve::webhook=debug");
    let line: Value = serde_json::from_str(&log).unwrap_or_else(|_| panic!("not one line: {log}"));
    assert_eq!([&line["message"], &line["span"]["name"]], ["review", "review"]);
    assert_inert(line["span"]["uid"].as_str().unwrap());
    assert_inert(&log_with("--log-level=debug --log-format=text"));
}
