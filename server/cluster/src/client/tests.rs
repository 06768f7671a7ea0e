use std::sync::Arc;

use holdfast_core::facts::Query;
use holdfast_core::k8s::selector::Selector;
use parking_lot::Mutex;

use super::*;

/// A client whose every request gets this answer, and the URLs that it has asked for.
fn answering(code: u16, body: &'static str) -> (ApiClient, Arc<Mutex<Vec<String>>>) {
    let urls = Arc::<Mutex<Vec<String>>>::default();
    let seen = Arc::clone(&urls);
    let service = tower::service_fn(move |request: Request<Body>| {
        seen.lock().push(request.uri().to_string());
        std::future::ready(Response::builder().status(code).body(Body::from(body.as_bytes().to_vec())))
    });
    (ApiClient::new(kube::Client::new(service, "default"), Metrics::default()), urls)
}

#[tokio::test]
async fn a_refusal_keeps_its_whole_status() {
    let body = r#"{"code": 429, "reason": "TooManyRequests", "message": "not\nyet",
        "details": {"retryAfterSeconds": 7, "causes": [{"reason": "DisruptionBudget"}]}}"#;
    let error = answering(429, body).0.evict(&Key::pod("a", "b"), "1", None, true).await.unwrap_err();
    let Error::Status { code: 429, message, reason, details: Some(details) } = error else {
        panic!("{error}")
    };
    assert!(message.contains("yet") && !message.contains('\n'), "{message:?}");
    assert_eq!((&*reason, details.retry_after_seconds), ("TooManyRequests", 7));
    assert_eq!(details.causes[0].reason, "DisruptionBudget");
}

#[tokio::test]
async fn a_proxys_answer_keeps_its_code_and_its_text() {
    for body in ["no way", r#"{"message": "no way"}"#, r#"{"error": "no way"}"#] {
        let error = answering(403, body).0.get(&Key::node("a")).await.unwrap_err();
        assert!(error.code() == Some(403) && error.to_string().contains("no way"), "{error}");
    }
}

#[tokio::test]
async fn names_and_selectors_stay_text() {
    let (api, urls) = answering(404, "");
    assert_eq!(api.get(&Key::pod("a/b", "c?watch=1")).await, Ok(None));
    api.list(&Query::all(Resource::Pod).on_node("n").matching(&Selector::has("a/b"))).await.unwrap_err();
    let urls = urls.lock();
    assert!(urls[0].starts_with("/api/v1/namespaces/a%2Fb/pods/c%3F") && !urls[0].contains('?'), "{urls:?}");
    assert!(urls[1].contains("&fieldSelector=spec.nodeName%3Dn&labelSelector=a%2Fb&"), "{urls:?}");
}

#[tokio::test]
async fn a_watch_of_an_absent_kind_or_an_impossible_query_lists_nothing() {
    for (query, requests) in
        [(Query::all(Resource::KruiseDaemonSet), 2), (Query::all(Resource::Pod).in_namespace("a/b"), 0)]
    {
        let (api, urls) = answering(404, "");
        let mut watcher = api.watcher(query);
        while !matches!(watcher.next().await.unwrap(), WatchEvent::ListEnded) {}
        assert_eq!(urls.lock().len(), requests);
    }
}
