use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use holdfast_core::facts::Index;
use holdfast_core::k8s::object::{Key, Object, Pod, Resource};
use serde_json::json;

fn version(key: &Key, version: u32) -> Arc<Object> {
    let metadata =
        json!({"namespace": key.namespace, "name": key.name, "resourceVersion": version.to_string()});
    Arc::new(Object::from_json(Resource::Pod, &json!({"metadata": metadata}).to_string()))
}

#[test]
fn an_index_equals_a_naive_model_under_random_events_and_interrupted_relists() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let (mut index, mut model) = (Index::default(), BTreeMap::<Key, Arc<Object>>::new());
        for step in 0..100 {
            let any_key = |random: &mut Rng| {
                Key::pod(["a", "a-b", "b"][random.usize(..3)], &format!("p{}", random.u8(..4)))
            };
            let key = any_key(&mut random);
            match random.u8(..4) {
                0 => assert_eq!(index.delete(&key), model.remove(&key)),
                1 => {
                    let listed: BTreeSet<_> = (0..random.usize(..10)).map(|_| any_key(&mut random)).collect();
                    index.begin_relist();
                    for key in &listed {
                        let unchanged = model.get(key).filter(|_| random.bool()).cloned();
                        let object = unchanged.unwrap_or_else(|| version(key, step));
                        if !index.confirm(key, &object) {
                            index.apply(key.clone(), Arc::clone(&object));
                        }
                        model.insert(key.clone(), object);
                    }
                    // A relist that breaks off must lose nothing.
                    if random.bool() {
                        let gone: Vec<_> = model
                            .extract_if(.., |key, _| !listed.contains(key))
                            .map(|(_, old)| old)
                            .collect();
                        assert_eq!(index.finish_relist(), gone, "seed {seed}");
                    }
                }
                _ => assert_eq!(
                    index.apply(key.clone(), version(&key, step)),
                    model.insert(key.clone(), version(&key, step))
                ),
            }
            assert!(index.range(Resource::Pod, None).eq(model.values()), "seed {seed}");
            let in_a = model.iter().filter(|(key, _)| key.namespace == "a").map(|(_, object)| object);
            assert!(index.range(Resource::Pod, Some("a")).eq(in_a), "seed {seed}");
            assert_eq!(index.get(&key), model.get(&key), "seed {seed}");
        }
    }
}

#[test]
fn a_write_is_shown_at_once_and_the_events_that_led_up_to_it_do_not_take_it_back() {
    let (mut index, key) = (Index::default(), Key::pod("a", "p"));
    index.apply(key.clone(), version(&key, 9));
    index.show_write(&key, version(&key, 8));
    assert_eq!(index.get(&key), Some(&version(&key, 9)));
    index.show_write(&key, version(&key, 11));
    for (event, expected) in [(10, 11), (11, 11), (12, 12)] {
        index.apply(key.clone(), version(&key, event));
        assert_eq!(index.get(&key), Some(&version(&key, expected)));
    }
    // etcd has been restored.
    index.show_write(&key, version(&key, 13));
    index.begin_relist();
    index.apply(key.clone(), version(&key, 2));
    assert_eq!(index.get(&key), Some(&version(&key, 2)));
}

#[test]
fn pods_are_found_by_controller_and_by_node_through_every_kind_of_change() {
    const CONTROLLERS: [&str; 6] = ["", "web", "web-1", "web-2", "web.b", "webs"];
    const NODES: [&str; 3] = ["", "n1", "n2"];
    let (mut random, mut index) = (Rng::with_seed(1), Index::default());
    for version in 0..2000 {
        let key = Key::pod(["a", "b"][random.usize(..2)], &format!("p{}", random.u8(..6)));
        let controller = CONTROLLERS[random.usize(..CONTROLLERS.len())];
        let pod = json!({
            "metadata": {
                "namespace": key.namespace,
                "name": key.name,
                "resourceVersion": (version + random.u32(..20)).to_string(),
                "labels": {"controller": controller},
                "ownerReferences": [{"name": controller, "controller": !controller.is_empty()}],
            },
            "spec": {"nodeName": NODES[random.usize(..NODES.len())]},
        });
        let pod = Arc::new(Object::from_json(Resource::Pod, &pod.to_string()));
        match random.u8(..20) {
            0 => index.begin_relist(),
            1 => drop(index.finish_relist()),
            2..5 => drop(index.delete(&key)),
            5..10 => drop(index.show_write(&key, pod)),
            _ => drop(index.apply(key, pod)),
        }

        let of = |controller| {
            let in_a = index.range(Resource::Pod, Some("a"));
            in_a.filter(move |pod| pod.meta().label("controller") == Some(controller))
        };
        assert!(index.controlled_by("a", "web").eq(["web", "web-1", "web-2"].into_iter().flat_map(of)));
        let is_on_n1 = |pod: &&Arc<Object>| pod.view::<Pod>().unwrap().node.as_deref() == Some("n1");
        assert!(index.on_node("n1").eq(index.range(Resource::Pod, None).filter(is_on_n1)));
    }
}
