//! A dump's quick way gives what the general one does, and leaves all else to it.

use holdfast_core::facts::{Query, Snapshot};
use holdfast_core::k8s::object::Resource;
use serde_json::{Value, json};

use crate::world::{merged, node, object, pod};

fn list(items: Value) -> Value {
    json!({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}})
}

#[test]
fn a_dump_is_read_as_any_file_is() {
    let labels = json!({"version": "1.10", "on": "yes", "mode": "0644", "none": "null", "empty": ""});
    let mut odd = pod("a", json!({"metadata": {"labels": labels}}));
    odd["metadata"]["creationTimestamp"] = Value::Null;
    let dump = list(json!([odd, node("n1", labels, false), object("v1", "ConfigMap", "other", json!({}))]));
    let yaml = serde_saphyr::to_string(&dump).unwrap();
    for text in [format!("{dump:#}"), format!("\u{feff}{}", yaml.replace('\n', "\r\n")), yaml] {
        let (mut quick, mut general) = <(Snapshot, Snapshot)>::default();
        assert!(quick.add_dump(text.as_bytes()), "{text}");
        general.add_file(text.as_bytes()).unwrap();
        for query in [Resource::Pod, Resource::Node].map(Query::all) {
            let [quick, general] =
                [&quick, &general].map(|snapshot| snapshot.list(&query).collect::<Vec<_>>());
            assert_eq!((quick.len(), &quick), (1, &general), "{text}");
        }
    }
}

#[test]
fn so_is_a_list_of_one_kind_and_one_with_no_metadata() {
    let (whole, mut bare) = (pod("a", json!({})), pod("a", json!({})));
    bare.as_object_mut().unwrap().retain(|key, _| !["kind", "apiVersion"].contains(&&**key));
    let of_pods = merged(list(json!([bare])), json!({"kind": "PodList"}));
    let plain = json!({"apiVersion": "v1", "kind": "List", "items": [whole]});
    let pods = |snapshot: &Snapshot| Vec::from_iter(snapshot.list(&Query::all(Resource::Pod)).cloned());
    let mut expected = Snapshot::default();
    expected.add_file(whole.to_string().as_bytes()).unwrap();
    for text in [of_pods, plain].iter().flat_map(|it| [it.to_string(), serde_saphyr::to_string(it).unwrap()])
    {
        let mut snapshot = Snapshot::default();
        assert!(snapshot.add_dump(text.as_bytes()), "{text}");
        assert_eq!(pods(&snapshot), pods(&expected), "{text}");
    }
}

#[test]
fn what_is_written_by_hand_broken_or_followed_by_more_is_not_a_dump() {
    let good = pod("a", json!({}));
    let with = |rest| list(json!([good, merged(good.clone(), rest)])).to_string();
    let yaml = serde_saphyr::to_string(&list(json!([good]))).unwrap();
    for text in [
        with(json!({"metadata": {"resourceVersion": null}})),
        with(json!({"spec": {"containers": 3}})),
        with(json!({})) + &good.to_string(),
        format!("{yaml}---\n{yaml}"),
        good.to_string(),
    ] {
        let mut snapshot = Snapshot::default();
        assert!(!snapshot.add_dump(text.as_bytes()) && snapshot.objects().is_empty(), "{text}");
    }
}
