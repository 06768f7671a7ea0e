//! What Holdfast asks of an API server, and keeps, when there is much to ask for.

use std::thread;
use std::time::Duration;

use holdfast_tests::kind::{NAMESPACE, POD};
use holdfast_tests::{Entry, Object, StandIn, Standalone, eventually, holds_for, json, require, review};

use super::{absent_nodes, edge_node, job_naming};

fn serving(objects: &[(Object, usize)]) -> StandIn {
    StandIn::serving(objects.iter().flat_map(|(object, count)| Entry::copies(object, *count)))
}

/// devworkspace-operator#888
#[test]
fn memory_follows_the_guarded_pods_from_a_cold_start_and_through_a_relist() {
    let pod = |name| {
        let spec = json!({"nodeName": "edge-0", "containers": [{"name": "app", "image": "app"}]});
        Object::new(POD, name)
            .in_namespace("team-0")
            .with(json!({"spec": spec, "status": {"phase": "Running"}}))
    };
    let (guarded, other) = (pod("db").labelled("holdfast.dev/protect", "true"), pod("web"));
    let api = serving(&[
        (edge_node("edge"), 1),
        (Object::new(NAMESPACE, "team"), 1),
        (guarded, 100),
        (other, 100_000),
    ]);
    let holdfast = Standalone::against(&api);

    for lists in 1..=2 {
        eventually("both kinds of guarded pod are listed and watched, and the leader has swept", || {
            let calls = api.calls("/pods?");
            let watches = calls.iter().filter(|call| call.contains("watch=true")).count();
            let has_swept = calls.iter().any(|call| call.contains("workflows.argoproj.io"));
            require(watches >= 2 * lists && has_swept, calls.join("\n"))
        });
        assert!(api.sent("db") >= 100 * lists);
        assert_eq!(api.sent("web"), 0, "{:#?}", api.calls("/pods"));
        assert_eq!(holdfast.metric("holdfast_cache_objects", &[("feed", "protectedPods")]), Some(100.0));
        assert_eq!(holdfast.metric("holdfast_cache_objects", &[]), Some(102.0));
        api.force_relist();
    }
}

#[test]
fn live_reads_are_limited_for_one_review_and_for_all_and_the_cache_still_answers() {
    let api = serving(&[(edge_node("edge"), 1)]);
    let holdfast = Standalone::against(&api);
    let ask = |nodes: &[String]| holdfast.validate(&review("CREATE", &job_naming(nodes), "someone"));
    let reads = || api.calls("/nodes/absent").len();
    let reads_stop_at = |count: usize| {
        eventually(&format!("{count} reads hang"), || require(reads() >= count, reads()));
        holds_for(Duration::from_secs(1), "no more are sent", || require(reads() == count, reads()));
    };

    assert_eq!(ask(&absent_nodes(1000))["status"]["code"], 422);
    assert_eq!(reads(), 0, "one list should do for so many names");

    api.hold("/nodes/");
    thread::scope(|scope| {
        let start = || scope.spawn(|| ask(&absent_nodes(10)));
        let mut reviews = vec![start()];
        reads_stop_at(8);
        reviews.extend((0..11).map(|_| start()));
        // Objects with no namespace have the share of one namespace.
        reads_stop_at(48);

        assert_eq!(ask(&["edge-0".into()])["allowed"], true);

        api.hold(None);
        for review in reviews {
            assert_eq!(review.join().unwrap()["status"]["code"], 422);
        }
    });
}

#[test]
fn events_that_cannot_be_sent_are_dropped_and_counted_past_the_queue() {
    const QUEUED: f64 = 1024.0;
    const BEING_SENT: f64 = 4.0;
    // Each job has Events for 20 of its missing nodes, and one that counts the rest.
    const FOUND: f64 = 60.0 * 21.0;
    let api = serving(&[(edge_node("edge"), 1), (job_naming(&absent_nodes(40)), 60)]);
    api.hold("/events");
    let holdfast = Standalone::against(&api);
    let metric = |name| holdfast.metric(name, &[]).unwrap_or_default();
    let sent = || api.calls("/events").len() as f64;

    eventually("what does not fit is dropped", || {
        let (found, dropped) = (metric("holdfast_findings_total"), metric("holdfast_events_dropped_total"));
        let kept = found - dropped;
        require(
            found == FOUND && (QUEUED..=QUEUED + BEING_SENT).contains(&kept),
            format_args!("{kept} of {found}"),
        )
    });
    assert_eq!(holdfast.validate(&review("CREATE", &job_naming(&["edge-0"]), "someone"))["allowed"], true);

    api.hold(None);
    eventually("the queue is sent", || require(sent() >= QUEUED, sent()));
}
