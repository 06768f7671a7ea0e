//! What an operator sees of a replica over time.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_tests::kind::{CONFIG_MAP, DAEMON_SET, IMAGE_PRE_PULL_JOB};
use holdfast_tests::{Calls, Fault, Object, Replica, Reply, Scenario, eventually, holds_for, json, require};

const ALERTS: &str = include_str!("../../../charts/holdfast/templates/prometheusrule.yaml");
const DASHBOARD: &str = include_str!("../../../charts/holdfast/files/dashboard.json");

#[test]
fn a_replica_idles_quietly_reloads_its_config_and_has_every_metric_that_the_chart_uses() {
    // The sweep for orphans, which goes by the clock, then comes every two seconds.
    let values = json!({"config": {"orphans": {"minAge": "4s"}}});
    let s = Scenario::private().replicas(1).fault_proxies().values(values).start();
    let replica = s.holdfast().replica(0);

    an_idle_holdfast_writes_nothing_but_its_lease(&s);
    a_new_config_is_taken_up_and_a_bad_one_keeps_the_last_good(&s, replica);
    every_metric_of_the_alerts_and_the_dashboard_exists(&s, replica);
}

fn try_typo(s: &Scenario) -> Reply {
    s.dry_run().try_create(&s.job_for(IMAGE_PRE_PULL_JOB, "typo", &[&s.name("absent")]))
}

fn an_idle_holdfast_writes_nothing_but_its_lease(s: &Scenario) {
    let node = s.add_edge_node("edge");
    s.wait_for_pods(
        &s.create(&s.workload(DAEMON_SET, "agent").labelled("holdfast.dev/pre-delete", "default")),
        1,
    );
    s.run(&s.pod("db", &node).labelled("holdfast.dev/protect", "true"));
    s.create(&s.pod("waiting", &node).running("pending"));
    s.create(&s.job_for(IMAGE_PRE_PULL_JOB, "job", &[node.name()]));
    s.holdfast().wait_until_evictions_fail_closed(s.namespace());
    let holdfast = s.holdfast().username();
    let written =
        || -> Vec<_> { s.cluster().writes().into_iter().filter(|write| write.user == holdfast).collect() };
    let before = written().len();

    let idle = eventually("the Lease has been renewed four times", || {
        let since = written().split_off(before);
        require(since.len() >= 4, since.len()).map(|()| since)
    });

    assert!(idle.iter().all(|write| write.resource == "leases"), "{idle:#?}");
}

fn a_new_config_is_taken_up_and_a_bad_one_keeps_the_last_good(s: &Scenario, replica: &Replica) {
    let is_good = || replica.metric("holdfast_config_last_reload_successful", &[]) == Some(1.0);
    let write = |config: &str| {
        let map = Object::new(CONFIG_MAP, "holdfast").in_namespace(s.holdfast().namespace());
        s.patch(&map, json!({"data": {"config.yaml": config}}));
        s.holdfast().sync_mounts();
    };

    write("prepull: {mode: warn}");
    eventually("the typo only warns", || try_typo(s).having(201)).warning("[NodeNotFound]");
    assert!(is_good());

    write("# A mistake on the next line.\nprepull: {mode: enforced}");
    let line = replica.wait_for_log("the last good one stays in force");
    let cause = line["error"].as_str().unwrap();
    assert!(
        line["level"] == "ERROR" && cause.contains("config.yaml:2") && cause.contains("enforced"),
        "{line}"
    );
    holds_for(Duration::from_secs(1), "the last good config is in force", || {
        try_typo(s).having(201)?.warning("[NodeNotFound]");
        require(replica.is_ready() && !is_good(), "unready, or no sign of the bad file")
    });

    write("prepull: {mode: enforce}");
    eventually("the typo is refused", || try_typo(s).having(422)).saying("[NodeNotFound]");
    assert!(is_good());
}

fn every_metric_of_the_alerts_and_the_dashboard_exists(s: &Scenario, replica: &Replica) {
    // A counter with labels has no series until it has counted something.
    let failing = replica.proxy().inject(Calls::to("/nodes").reads(), Fault::Status(500));
    try_typo(s).refused(503);
    failing.lift();
    replica.proxy().inject(Calls::to("/nodes").watches().first(1), Fault::Expire).wait_for_hits(1);
    replica.post_trusting(s.cluster().sandbox().read("ca.crt").as_bytes(), "/validate", "").refused(0);

    let used: BTreeSet<_> = [ALERTS, DASHBOARD].into_iter().flat_map(series_in).collect();
    assert!(used.contains(&("holdfast_reviews_total", vec![("verdict", "error")])), "{used:?}");
    eventually("every series exists", || {
        let absent: Vec<_> =
            used.iter().filter(|(name, labels)| replica.metric(name, labels).is_none()).collect();
        require(absent.is_empty(), format_args!("{absent:?}"))
    });
}

/// Each metric in some queries, with the labels that it is selected by, apart from Prometheus's own.
fn series_in(queries: &str) -> impl Iterator<Item = (&str, Vec<(&str, &str)>)> {
    queries.match_indices("holdfast_").map(|(start, _)| {
        let rest = &queries[start..];
        let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap());
        let selector = rest.strip_prefix("{ {{- $job }}, ").and_then(|rest| rest.split_once('}'));
        let terms = selector.into_iter().flat_map(|(terms, _)| terms.split(", "));
        (name, terms.filter_map(|term| term.strip_suffix('"')?.split_once("=\"")).collect())
    })
}
