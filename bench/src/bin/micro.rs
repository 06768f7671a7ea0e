//! The core alone, with no server around it.

use std::sync::LazyLock;

use holdfast_bench::{objects, requests};
use holdfast_core::admission::{Review, Route, Verdict};
use holdfast_core::config::Config;
use holdfast_core::engine::Decision;
use holdfast_core::engine::{Context, Identity};
use holdfast_core::facts::Snapshot;
use holdfast_core::k8s::object::{Object, Resource};

static CLUSTER: LazyLock<(Snapshot, Config, Identity)> = LazyLock::new(|| {
    let mut snapshot = Snapshot::default();
    let nodes = (0..5000).map(|number| (Resource::Node, objects::node(number)));
    let others = [(Resource::Namespace, objects::namespace()), (Resource::DaemonSet, objects::daemon_set())];
    for (resource, object) in nodes.chain(others) {
        snapshot.insert(resource, Object::from_json(resource, &object.to_string()));
    }
    (snapshot, Config::default(), Identity::default())
});

fn main() {
    divan::main();
}

fn parsed(body: &[u8]) -> Review {
    Review::parse(body).expect("a review")
}

fn decided(review: &Review, expected: Verdict) -> Decision {
    let (snapshot, config, identity) = &*CLUSTER;
    let route = if expected == Verdict::Patched { Route::Mutate } else { Route::Validate };
    let now = jiff::Timestamp::UNIX_EPOCH;
    let decision = snapshot.settle(|facts| review.decide(route, Context { config, identity, facts, now }));
    assert_eq!(Verdict::of(&decision), expected);
    decision
}

mod review {
    use divan::{Bencher, black_box};

    use super::requests::{Case, generated};
    use super::{decided, parsed};

    #[divan::bench(args = generated())]
    fn parse(bencher: Bencher<'_, '_>, case: &Case) {
        bencher.bench(|| drop(parsed(black_box(&case.body))));
    }

    #[divan::bench(args = generated())]
    fn decide(bencher: Bencher<'_, '_>, case: &Case) {
        let review = parsed(&case.body);
        decided(&review, case.verdict);
        bencher.bench(|| drop(decided(black_box(&review), case.verdict)));
    }

    #[divan::bench(args = generated())]
    fn answer(bencher: Bencher<'_, '_>, case: &Case) {
        let review = parsed(&case.body);
        let decision = decided(&review, case.verdict);
        bencher.bench(|| review.answer(black_box(&decision)));
    }
}

/// Each size is ten times the one before. Each gets a second, so that a brief hiccup cannot move its median.
#[divan::bench_group(min_time = 1)]
mod growth {
    use divan::{Bencher, black_box};
    use holdfast_core::k8s::object::{Node, Pod};
    use serde_json::{Value, json};

    use super::{Snapshot, Verdict, decided, objects, parsed, requests};

    fn job(bencher: Bencher<'_, '_>, names: Vec<String>, expected: Verdict) {
        let body = requests::review("CREATE", &objects::submitted_job(&names));
        let answer = || {
            let review = parsed(black_box(&body));
            review.answer(&decided(&review, expected))
        };
        answer();
        bencher.bench(answer);
    }

    #[divan::bench(args = [50, 500, 5000])]
    fn node_names_in_a_job(bencher: Bencher<'_, '_>, count: usize) {
        job(bencher, (0..count).map(objects::node_name).collect(), Verdict::Admitted);
    }

    #[divan::bench(args = [50, 500, 5000])]
    fn missing_names_in_a_job(bencher: Bencher<'_, '_>, count: usize) {
        job(bencher, (10_000..10_000 + count).map(objects::node_name).collect(), Verdict::Refused);
    }

    /// No term matches, so all are tried.
    #[divan::bench(args = [50, 500, 5000])]
    fn terms_in_an_affinity(bencher: Bencher<'_, '_>, count: usize) {
        let term =
            |n| json!({"matchExpressions": [{"key": "rack", "operator": "In", "values": [format!("r{n}")]}]});
        let required = json!({"nodeSelectorTerms": (0..count).map(term).collect::<Value>()});
        let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
        let pod = json!({"spec": {"affinity": affinity}}).to_string();
        let Node { meta, .. } = serde_json::from_str(&objects::node(0).to_string()).expect("a node");
        bencher.bench(|| {
            let pod: Pod = serde_json::from_str(black_box(&pod)).expect("a pod");
            pod.placement.mismatch(&meta.name, &meta.labels).expect("a mismatch").to_string()
        });
    }

    #[divan::bench(args = [5, 50, 500])]
    fn documents_in_a_file(bencher: Bencher<'_, '_>, count: usize) {
        let document = |number| serde_saphyr::to_string(&objects::node(number)).expect("YAML");
        let file = (0..count).map(document).collect::<Vec<_>>().join("---\n");
        bencher.bench(|| {
            let mut snapshot = Snapshot::default();
            snapshot.add_file(black_box(file.as_bytes())).expect("manifests");
            assert_eq!(snapshot.objects().len(), count);
        });
    }
}
