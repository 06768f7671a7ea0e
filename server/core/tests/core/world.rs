//! A cluster made of JSON values, and reviews to put to it.

use holdfast_core::admission::{Review, Route};
use holdfast_core::config::Config;
use holdfast_core::engine::Decision;
use holdfast_core::engine::{Context, Identity};
use holdfast_core::facts::{Answer, Answers, Facts, Snapshot, Unknown, consult};
use holdfast_core::hooks::{Changed, Inputs};
use holdfast_core::k8s::object::{Object, Resource};
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) const HOLDFAST: &str = "system:serviceaccount:holdfast:holdfast";
pub(crate) const CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

pub(crate) struct World {
    pub(crate) config: Config,
    pub(crate) snapshot: Snapshot,
    pub(crate) now: Timestamp,
    identity: Identity,
}

impl World {
    pub(crate) fn new(config: &str, objects: &[Value]) -> Self {
        Self {
            config: Config::parse(config.as_bytes()).expect("a good config"),
            snapshot: snapshot(objects),
            now: "2030-01-01T12:00:00Z".parse().expect("a time"),
            identity: Identity { namespace: Some("holdfast".into()), username: Some(HOLDFAST.into()) },
        }
    }

    pub(crate) fn context<'a>(&'a self, facts: Facts<'a>) -> Context<'a> {
        Context { config: &self.config, identity: &self.identity, facts, now: self.now }
    }

    pub(crate) fn decide(&self, route: Route, review: &Value) -> Decision {
        let review = parse(review);
        self.snapshot.settle(|facts| review.decide(route, self.context(facts)))
    }

    pub(crate) fn validate(&self, review: &Value) -> Decision {
        self.decide(Route::Validate, review)
    }

    /// With the cache as it is, and every live read failing.
    pub(crate) fn validate_in_outage(&self, review: &Value) -> Decision {
        let (review, mut answers) = (parse(review), Answers::new());
        loop {
            let rule = |facts: Facts<'_>| review.decide(Route::Validate, self.context(facts));
            let (decision, needs) = consult(self.snapshot.cache(), &answers, rule);
            if needs.is_empty() {
                return decision;
            }
            answers.extend(needs.into_iter().map(|need| (need, Answer::Unknown(Unknown::failed("500")))));
        }
    }

    pub(crate) fn answer(&self, route: Route, review: &Value) -> Value {
        serde_json::from_slice(&parse(review).answer(&self.decide(route, review))).expect("JSON")
    }
}

pub(crate) fn read(value: &Value) -> (Resource, Object) {
    let text = |field: &str| value[field].as_str().expect("a kind and a version");
    let resource = Resource::of_api_version(text("apiVersion"), text("kind")).expect("a known kind");
    (resource, Object::from_json(resource, &value.to_string()))
}

pub(crate) fn snapshot<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    objects.into_iter().map(read).for_each(|(resource, object)| snapshot.insert(resource, object));
    snapshot
}

pub(crate) fn parse(review: &Value) -> Review {
    Review::parse(review.to_string().as_bytes()).expect("a review")
}

/// `Code` for a warning and `Code!` for a refusal, in order.
pub(crate) fn codes(decision: &Decision) -> String {
    let marked = |finding: &holdfast_core::engine::Finding| {
        format!("{}{}", finding.code, if finding.refuses().is_some() { "!" } else { "" })
    };
    decision.findings.iter().map(marked).collect::<Vec<_>>().join(" ")
}

pub(crate) fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub(crate) fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let metadata =
        json!({"name": name, "namespace": "apps", "uid": format!("uid-{name}"), "resourceVersion": "1"});
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), rest)
}

pub(crate) fn node(name: &str, labels: Value, is_ready: bool) -> Value {
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
    object(
        "v1",
        "Node",
        name,
        json!({"metadata": {"namespace": null, "labels": labels}, "status": {"conditions": [ready]}}),
    )
}

/// Running and Ready on the node `n1`.
pub(crate) fn pod(name: &str, rest: Value) -> Value {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    merged(object("v1", "Pod", name, json!({"spec": {"nodeName": "n1"}, "status": status})), rest)
}

pub(crate) fn owned_by(owner: &Value) -> Value {
    let Value::Object(meta) = &owner["metadata"] else { panic!("no metadata") };
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"], "controller": true}])
}

pub(crate) fn review(operation: &str, user: &str, new: &Value, old: &Value) -> Value {
    let object = if new.is_null() { old } else { new };
    let group =
        object["apiVersion"].as_str().and_then(|text| text.split_once('/')).map_or("", |(group, _)| group);
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "review-1",
        "kind": {"group": group, "kind": object["kind"]},
        "operation": operation,
        "name": object["metadata"]["name"],
        "namespace": object["metadata"]["namespace"],
        "userInfo": {"username": user},
        "object": new,
        "oldObject": old,
    }})
}

pub(crate) fn create(object: &Value) -> Value {
    review("CREATE", "operator", object, &Value::Null)
}

pub(crate) fn update(old: &Value, new: &Value) -> Value {
    review("UPDATE", "operator", new, old)
}

pub(crate) fn delete(pod: &Value, user: &str) -> Value {
    review("DELETE", user, &Value::Null, pod)
}

pub(crate) fn evict(pod: &Value, user: &str) -> Value {
    let metadata = json!({"name": pod["metadata"]["name"], "namespace": pod["metadata"]["namespace"]});
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata});
    merged(review("CREATE", user, &eviction, &Value::Null), json!({"request": {"subResource": "eviction"}}))
}

/// What a new leader starts with.
pub(crate) fn everything() -> Inputs {
    Inputs { changed: Changed::everything(), ..Inputs::default() }
}
