//! What each removed pod costs the API server, by its own metrics, beside the same work with no Holdfast.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::thread::{scope, sleep};
use std::time::Duration;

use holdfast_tests::kind::DEPLOYMENT;
use holdfast_tests::{Object, Scenario, Value, eventually, json, require};

use super::start;

/// By verb, resource and status code.
type Requests = BTreeMap<String, f64>;

#[test]
fn a_hook_adds_few_requests_for_each_removed_pod_however_long_it_is() {
    let [short, long, one, many] = added_requests(json!({}));

    // The figures of docs/performance.md, and room for the conflicts and repeats of a busy machine.
    assert!(short <= 10.0 && long <= 10.0 && one <= 14.0 && many <= 16.0, "{short} {long} {one} {many}");
}

#[test]
fn without_step_events_it_adds_two_fewer() {
    let [short, long, one, many] = added_requests(json!({"config": {"preDelete": {"stepEvents": false}}}));

    assert!(short <= 8.0 && long <= 8.0 && one <= 12.0 && many <= 14.0, "{short} {long} {one} {many}");
}

/// Without the garbage collector's two reads, which have a limit of their own.
fn added_requests(values: Value) -> [f64; 4] {
    let (_machine, s) = start(Scenario::private().values(values).paced_controllers());
    let bare = Scenario::private().without_holdfast().paced_controllers().start();
    let added = |work: &str, count: fn(&Scenario) -> Requests| {
        let [without, with] = scope(|scope| {
            let running = [&bare, &s].map(|cluster| scope.spawn(move || count(&cluster.sibling())));
            running.map(|thread| thread.join().expect("a count"))
        });
        let [least, total] = [&without, &with].map(|requests| requests.values().sum::<f64>());
        println!("{work}: {least:.1} requests a pod without, {total:.1} with: {with:.1?}");
        // The garbage collector reads a pod's ReplicaSet and its Deployment when that pod changes its owner.
        let collectors = |requests: &Requests| -> f64 {
            ["GET replicasets/ 200", "GET deployments/ 200"]
                .iter()
                .filter_map(|kind| requests.get(*kind))
                .sum()
        };
        let by_collector = collectors(&with) - collectors(&without);
        println!("{work}: {:.1} are added, and {by_collector:.1} of those read its workload", total - least);
        assert!(by_collector <= 2.1, "{by_collector}");
        total - least - by_collector
    };

    [
        added("Scaling 300 to 100, hooks of 1 s", |s| scale_down(s, "1s")),
        added("Scaling 300 to 100, hooks of 30 s", |s| scale_down(s, "30s")),
        added("Rolling 300", |s| roll(s, 1, 300)),
        added("Rolling 100 Deployments of 2", |s| roll(s, 100, 2)),
    ]
}

fn scale_down(s: &Scenario, delay: &str) -> Requests {
    let all = deploy(s, 1, 300, delay);
    count(s, 200, || {
        s.patch(&all[0], json!({"spec": {"replicas": 100}}));
        100
    })
}

fn roll(s: &Scenario, deployments: usize, replicas: usize) -> Requests {
    let all = deploy(s, deployments, replicas, "1s");
    let restarted = json!({"spec": {"template": {"metadata": {"annotations": {"restarted": "once"}}}}});
    count(s, deployments * replicas, || {
        all.iter().for_each(|deployment| _ = s.patch(deployment, restarted.clone()));
        deployments * replicas
    })
}

fn deploy(s: &Scenario, deployments: usize, replicas: usize, delay: &str) -> Vec<Object> {
    s.add_nodes(5);
    let create = |number| {
        let deployment = s
            .workload(DEPLOYMENT, &format!("web-{number}"))
            .with(json!({"spec": {"replicas": replicas}}))
            .labelled("holdfast.dev/pre-delete", "default")
            .annotated("holdfast.dev/pre-delete-overrides", &json!({"delay": delay}).to_string());
        s.create(&deployment)
    };
    let all: Vec<_> = (0..deployments).map(create).collect();
    for it in &all {
        s.wait_until(it, "is available", |it| it["status"]["availableReplicas"] == replicas);
    }
    all
}

/// For each of the `removed` pods. `begin` returns how many pods are left in the end.
fn count(s: &Scenario, removed: usize, begin: impl FnOnce() -> usize) -> Requests {
    let (recorder, before) = (s.record_pods(), once_quiet(s));
    let left = begin();
    // From the watch alone, since a poll would be counted.
    for gone in (10..=removed).step_by(10) {
        eventually("pods go", || require(recorder.deletions() >= gone, recorder.deletions()));
    }
    let mut requests = once_quiet(s);
    let pods = recorder.moments().pop().expect("a change").pods;
    assert!(pods.len() == left && pods.iter().all(|pod| pod.is_ready()), "{} pods", pods.len());
    requests.retain(|kind, count| {
        *count = (*count - before.get(kind).unwrap_or(&0.0)) / removed as f64;
        *count >= 0.005
    });
    requests
}

/// All requests so far, once no more come but those that go by the clock.
fn once_quiet(s: &Scenario) -> Requests {
    let last = Cell::new(0.0);
    eventually("the API server is quiet", || {
        sleep(Duration::from_secs(1));
        let requests = so_far(s);
        let total = requests.values().sum::<f64>();
        require(total == last.replace(total), total).map(|()| requests)
    })
}

fn so_far(s: &Scenario) -> Requests {
    let (metrics, mut requests) = (s.request("GET", "/metrics", &Value::Null), Requests::new());
    for series in metrics.admitted().body.lines().filter(|it| it.starts_with("apiserver_request_total{")) {
        let label =
            |name| series.split([',', '{', '}']).find_map(|it| it.strip_prefix(name)).expect("a label");
        let [verb, resource, part, code] =
            ["verb=", "resource=", "subresource=", "code="].map(|name| label(name).trim_matches('"'));
        if verb != "WATCH" && !["", "leases"].contains(&resource) {
            let count: f64 = series.rsplit(' ').next().and_then(|it| it.parse().ok()).expect("a count");
            *requests.entry(format!("{verb} {resource}/{part} {code}")).or_default() += count;
        }
    }
    requests
}
