//! No guard lets go in a burst, however slowly the API server answers Holdfast.

use holdfast_tests::{Calls, Fault, Injected, Scenario, eventually, json, require};

use super::start;

/// Keeps back every read and write of pods, as an API server that is swamped would. The watches go on.
fn swamp(s: &Scenario) -> Vec<Injected> {
    let calls = [Calls::to("/pods").reads(), Calls::to("/pods").method("PATCH")];
    let replicas = s.holdfast().replicas().iter();
    replicas
        .flat_map(|replica| calls.clone().map(|calls| replica.proxy().inject(calls, Fault::Hold)))
        .collect()
}

fn wait_for_cache(s: &Scenario, watch: &str, count: usize) {
    for replica in s.holdfast().replicas() {
        eventually("the cache has every pod", || {
            let cached = replica.metric("holdfast_cache_objects", &[("feed", watch)]);
            require(cached == Some(count as f64), format_args!("{cached:?}"))
        });
    }
}

/// How fast these are answered depends on the machine, so this takes the longest timeout that there is. The
/// benchmark does the same at the chart's own.
#[test]
fn a_whole_fleet_is_relabelled_at_once_and_no_call_fails_open() {
    let (_machine, s) =
        start(Scenario::private().values(json!({"webhook": {"nodeLabels": {"timeoutSeconds": 30}}})));
    let paths = s.add_fleet(500, 10);

    let replies = s.cluster().patch_at_once(&paths, &json!({"metadata": {"labels": {"disk": "hdd"}}}));

    assert_eq!(s.calls_of_webhook("node-labels"), (500, 0));
    // A look-up that ran out of time would be admitted too, but with a warning.
    for (number, reply) in replies.iter().enumerate() {
        match number % 10 {
            0 => reply.refused(403).saying(&format!("/node-{number} needs")),
            _ => reply.admitted().without_warnings(),
        };
    }
}

#[test]
fn no_label_change_that_would_kill_a_protected_pod_is_admitted() {
    let (_machine, s) = start(Scenario::private());
    s.add_other_pods(4000);
    let paths = s.add_fleet(500, 1);
    wait_for_cache(&s, "protectedPods", 500);
    let relabel = |count| {
        let replies =
            s.cluster().patch_at_once(&paths[..count], &json!({"metadata": {"labels": {"disk": "hdd"}}}));
        replies.iter().for_each(|reply| _ = reply.refused(403).saying("[PodDoomed]"));
    };

    relabel(60);
    relabel(500);
    let _swamped = swamp(&s);
    relabel(500);
}

#[test]
fn no_eviction_of_a_hooked_pod_is_admitted_and_each_is_recorded() {
    let (_machine, s) = start(Scenario::private());
    let pods = s.run_hooked(300, json!({"delay": "30m", "timeout": "1h"}), json!({})).1;
    wait_for_cache(&s, "hookedPods", 300);
    let evict = || s.evict_at_once(&pods).iter().for_each(|reply| _ = reply.refused(429).saying("[PodHeld]"));

    let swamped = swamp(&s);
    evict();
    assert!(super::count(&s, &Calls::to("/pods/").reads()) < 60, "the verdicts came from reads");
    drop(swamped);
    evict();

    eventually("every request is recorded", || {
        let held = s.list(holdfast_tests::kind::POD, "holdfast.dev/state").len();
        require(held == 300, held)
    });
    assert_eq!(s.calls_of_webhook("evictions").1, 0);
}
