//! Large and deep reviews, with no more memory than the chart gives a replica.

use std::thread;

use holdfast_tests::kind::DAEMON_SET;
use holdfast_tests::{Object, Reply, Standalone, json, review};

use super::{absent_nodes, edge_node, job_naming};

const MIB: usize = 1 << 20;

fn capped() -> Standalone {
    let values: holdfast_tests::Value =
        serde_saphyr::from_str(include_str!("../../../charts/holdfast/values.yaml")).unwrap();
    let limit = values["resources"]["limits"]["memory"].as_str().and_then(|text| text.strip_suffix("Mi"));
    let holdfast = Standalone::on_snapshot(&[edge_node("edge")], "");
    holdfast.cap_memory(limit.unwrap().parse::<u64>().unwrap() << 20);
    holdfast
}

/// A review of `object`, with raw JSON in place of the string `HERE`.
fn review_with(object: &Object, json: &str) -> String {
    review("CREATE", object, "someone").0.to_string().replace("\"HERE\"", json)
}

fn padded_review(bytes: usize) -> String {
    review_with(&job_naming(&["edge"]).annotated("note", "HERE"), &format!("\"{}\"", "x".repeat(bytes)))
}

fn post_at_once(holdfast: &Standalone, count: usize, body: &str) -> Vec<Reply> {
    thread::scope(|scope| {
        let posts: Vec<_> = (0..count).map(|_| scope.spawn(|| holdfast.post("/validate", body))).collect();
        posts.into_iter().map(|post| post.join().unwrap()).collect()
    })
}

#[track_caller]
fn assert_still_judges(holdfast: &Standalone) {
    let verdict =
        |node| holdfast.validate(&review("CREATE", &job_naming(&[node]), "someone"))["allowed"].clone();
    assert_eq!([verdict("edge"), verdict("egde")], [true, false]);
}

#[test]
fn the_largest_review_is_judged_and_a_larger_one_or_a_crowd_is_turned_away() {
    let holdfast = capped();
    let rejected = |cause| holdfast.metric("holdfast_requests_rejected_total", &[("cause", cause)]);
    let largest = padded_review(7 * MIB);

    assert_eq!(holdfast.post("/validate", &*largest).admitted().object()["response"]["allowed"], true);

    // A caller that is still sending may see the connection close before it reads the answer.
    let too_large = holdfast.post("/validate", padded_review(8 * MIB));
    assert!(matches!(too_large.code, 413 | 0), "{too_large}");
    assert_eq!(rejected("body_too_large"), Some(1.0));

    // More than the cap, if all were read.
    for reply in post_at_once(&holdfast, 32, &largest) {
        assert!(
            reply.object()["response"]["allowed"] == true || matches!(reply.code, 503 | 408 | 0),
            "{reply}"
        );
    }
    assert_still_judges(&holdfast);
}

#[test]
fn nesting_of_any_depth_gets_an_answer() {
    let holdfast = capped();
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let answer =
        |route, body: String| Object(holdfast.post(route, body).admitted().object()["response"].clone());
    let job = job_naming(&["edge"]);

    let unread = job.clone().with(json!({"spec": {"unknown": "HERE"}}));
    assert_eq!(answer("/validate", review_with(&unread, &nested(100_000)))["allowed"], true);

    let read = job.with(json!({"spec": {"imagePrePullTemplate": {"nodeNames": "HERE"}}}));
    let refusal = answer("/validate", review_with(&read, &nested(100_000)));
    assert!(refusal.text("/status/message").contains("[MalformedObject]"), "{}", refusal.0);

    let laughs = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    for overrides in [nested(100_000), "a0: &a0 [x]\n".to_owned() + &laughs.collect::<String>()] {
        let set = Object::new(DAEMON_SET, "agent")
            .in_namespace("team")
            .labelled("holdfast.dev/pre-delete", "default")
            .annotated("holdfast.dev/pre-delete-overrides", &overrides);
        let refusal = answer("/validate", review_with(&set, ""));
        assert!(refusal.text("/status/message").contains("pre-delete-overrides"), "{}", refusal.0);
    }

    holdfast.post("/validate", "[".repeat(MIB)).refused(400).saying("AdmissionReview");
    assert_still_judges(&holdfast);
}

/// A value of a few bytes takes tens or hundreds once it is read.
#[test]
fn reviews_of_very_many_small_values_stay_within_memory() {
    let holdfast = capped();
    let job = job_naming(&["edge"]).with(json!({"spec": {"imagePrePullTemplate": {"nodeNames": "HERE"}}}));
    let list_of = |item: &str, count| format!("[{}]", vec![item; count].join(","));

    for names in [
        list_of(r#"{"a":0}"#, 14_000),
        list_of(r#"{"a":0}"#, 90_000),
        list_of(r#"{"a":0}"#, 900_000),
        list_of(r#""a""#, 1_800_000),
        json!(absent_nodes(199_000)).to_string(),
        json!(absent_nodes(400_000)).to_string(),
    ] {
        for reply in post_at_once(&holdfast, 2, &review_with(&job, &names)) {
            assert_eq!(reply.admitted().object()["response"]["allowed"], false);
            assert!(reply.body.len() < 64 << 10, "an answer of {} bytes", reply.body.len());
        }
    }
    assert_still_judges(&holdfast);
}

#[test]
fn input_past_a_limit_is_refused_by_name_unless_it_is_stored_already() {
    let holdfast = capped();
    let set = |overrides: String| {
        Object::new(DAEMON_SET, "agent")
            .in_namespace("team")
            .labelled("holdfast.dev/pre-delete", "default")
            .annotated("holdfast.dev/pre-delete-overrides", &overrides)
    };
    for (object, limit) in [
        (job_naming(&absent_nodes(190_000)), "more than the limit of 25000 values"),
        (job_naming(&absent_nodes(25_000)), "more than the limit of 25000 values"),
        (set(format!("x: [{}]", "{a: 1}, ".repeat(31_500))), "more than the limit of 5000 keys and values"),
    ] {
        let refusal = holdfast.validate(&review("CREATE", &object, "someone"));
        assert!(refusal.text("/status/message").contains(limit), "{}", refusal.0);

        let update = review("UPDATE", &object.clone().labelled("team", "edge"), "someone");
        let answer = holdfast.validate(&update.with(json!({"request": {"oldObject": object.0}})));
        assert!(answer["allowed"] == true && answer.text("/warnings/0").contains(limit), "{}", answer.0);
    }

    let largest = holdfast.validate(&review("CREATE", &job_naming(&absent_nodes(24_990)), "someone"));
    assert!(largest.text("/status/message").contains("and 24970 more like these"), "{}", largest.0);
    let finalizers: Vec<_> = (0..1000).map(|number| format!("example.test/f{number}")).collect();
    let large = set(json!({"finalizersHandler": finalizers}).to_string());
    assert_eq!(holdfast.validate(&review("CREATE", &large, "someone"))["allowed"], true);
}
