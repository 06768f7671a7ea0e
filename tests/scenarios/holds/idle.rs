//! `idle`: a scale-down takes the pods that say that they are idle.

use super::scale_downs::make_first_choice;
use super::*;
use crate::protect::PROTECT;

/// Ten workers. Those at `IDLE` answer 200, the first two are silent, and the rest answer 503.
fn workers(s: &Scenario, has_silent_ones: bool) -> (Object, Vec<Object>, Vec<Endpoint>) {
    let set =
        on_free_port(s, manual(s, DEPLOYMENT, json!({"idle": {"http": {"port": "http", "path": "/idle"}}})));
    let pods = start_replicas(s, &set, 10);
    let endpoint = |(index, pod)| match index {
        0 | 1 if has_silent_ones => Endpoint::silent(pod),
        _ => Endpoint::answering(pod, if IDLE.contains(&index) { 200 } else { 503 }),
    };
    IDLE.iter().for_each(|index| finish(s, &pods[*index]));
    let endpoints = pods.iter().enumerate().map(endpoint).collect();
    (set, pods, endpoints)
}

const IDLE: [usize; 3] = [2, 5, 9];

#[test]
fn scaling_from_10_to_7_removes_just_the_3_idle_workers_and_asks_each_pod_once() {
    let s = Scenario::shared();
    let (set, pods, endpoints) = workers(&s, false);
    let recorder = s.record_pods();
    holds_for(A_WHILE, "nothing is asked", || {
        require(endpoints.iter().all(|it| it.requests().is_empty()), "it is")
    });

    scale(&s, &set, 7);

    IDLE.iter().for_each(|index| s.wait_until_gone(&pods[*index]));
    let busy = Vec::from_iter((0..10).filter(|index| !IDLE.contains(index)).map(|index| pods[index].clone()));
    wait_until_settled(&s, &set, &busy, 7);
    assert!(recorder.moments().iter().all(|it| !is_among(&it.pod, &busy) || !has_begun(&it.pod)));
    let writes = s.writes_by_holdfast().len();
    holds_for(2 * A_WHILE, "nothing more is asked or written", || {
        let asked = Vec::from_iter(endpoints.iter().map(Endpoint::requests));
        require(
            asked.iter().all(|it| *it == ["GET /idle"]) && s.writes_by_holdfast().len() == writes,
            format_args!("{asked:?}"),
        )
    });
}

#[test]
fn scaling_to_5_takes_two_more_and_pods_that_do_not_answer_count_as_busy() {
    let s = Scenario::shared();
    let (set, pods, _endpoints) = workers(&s, true);

    scale(&s, &set, 5);

    IDLE.iter().for_each(|index| s.wait_until_gone(&pods[*index]));
    wait_for_hooks(&s, &set, 2).iter().for_each(|pod| finish(&s, pod));
    assert!(s.wait_for_pods(&set, 5).iter().all(|pod| is_among(pod, &pods)));
}

#[test]
fn a_hook_starts_though_pods_are_silent_and_replicas_keeps_changing() {
    let s = Scenario::shared();
    let (set, ..) = &workers(&s, true);
    let mut sizes = [5, 6].into_iter().cycle();

    eventually("a hook starts between two changes", || {
        scale(&s, set, sizes.next().unwrap());
        require(s.pods_of(set).iter().any(has_begun), "none has")
    });
}

#[test]
fn a_rollout_asks_no_pod() {
    let s = Scenario::shared();
    let (set, pods, endpoints) = workers(&s, false);
    pods.iter().for_each(|pod| finish(&s, pod));

    set_image(&s, &set, NEXT_IMAGE);

    pods.iter().for_each(|pod| s.wait_until_gone(pod));
    assert!(endpoints.iter().all(|endpoint| endpoint.requests().is_empty()));
}

#[test]
fn a_scale_down_takes_the_idle_worker_where_the_template_protects_every_pod() {
    let s = Scenario::shared();
    let set = on_free_port(&s, hooked(&s, DEPLOYMENT, json!({"idle": {"http": {"port": "http"}}})))
        .with(json!({"spec": {"template": {"metadata": {"labels": {PROTECT: "true"}}}}}));
    let pods = start_replicas(&s, &set, 3);
    let _endpoints = Vec::from_iter(
        pods.iter().zip([503, 503, 200]).map(|(pod, status)| Endpoint::answering(pod, status)),
    );
    make_first_choice(&s, &set, &pods[0]);

    scale(&s, &set, 2);

    s.wait_until_gone(&pods[2]);
    pods[..2].iter().for_each(|busy| _ = wait_until_in_service(&s, busy));
}
