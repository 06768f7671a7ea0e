//! Code that was written against the Rust API of release 0.1.0.

use std::time::Duration;

use holdfast_cluster::api::{Url, Verb, WatchEvent};
use holdfast_cluster::metrics::Metrics;
use holdfast_cluster::{Cluster, connect};
use holdfast_core::facts::{Feed, Query};
use holdfast_core::object::{Key, Resource};
use holdfast_tests::{Scenario, json};

#[test]
fn the_first_releases_client_still_reads_writes_and_watches() {
    let s = Scenario::shared();
    s.create(&s.pod("web", &s.add_node("node", &[])));
    let (key, query) =
        (Key::pod(s.namespace(), "web"), Query::all(Resource::Pod).in_namespace(s.namespace()));
    let kubeconfig = s.kubeconfig();
    let story = async {
        let client = connect::client(Some(kubeconfig.as_ref()), None).await.unwrap();
        let cluster = Cluster::new(client, Metrics::default());
        let listed = cluster.load(Feed::HookedPods, &query).await.unwrap().unwrap();
        assert!(cluster.with_cache(|cache| cache.get(&key).is_some()));

        let (api, patch) = (cluster.api(), json!({"metadata": {"labels": {"seen": "yes"}}}));
        api.call_on(Verb::MergePatch(&patch), &key, None).await.unwrap();
        let pod = api.call_json(Verb::Get, &Url::of_object(&key, "v1")).await.unwrap();
        assert_eq!(pod["metadata"]["labels"]["seen"], "yes");
        assert!(api.call(Verb::Get, &Url::at("/apis").then("absent.test")).await.unwrap_err().is_not_found());

        let mut watch = api.watch(&query, &listed, Duration::from_secs(60)).await.unwrap();
        while !matches!(watch.next().await.unwrap().unwrap(), WatchEvent::Applied(pod) if pod.meta().label("seen").is_some())
        {
        }
    };
    tokio::runtime::Runtime::new().unwrap().block_on(story);
}
