//! Prepull jobs whose nodes are deleted under them.

use holdfast_tests::kind::{IMAGE_PRE_PULL_JOB, IMAGE_PULL_JOB, KRUISE_JOBS, KUBEEDGE_JOBS};
use holdfast_tests::{Calls, Fault, Object, Scenario, eventually, in_seconds, json, require};

/// The nodes that a job's NodeNotFound Events are about, in order of name.
fn reported(s: &Scenario, job: &Object) -> Vec<String> {
    let events = s.events(job).into_iter().filter(|event| event["reason"] == "NodeNotFound");
    let mut nodes: Vec<_> = events.map(|event| event.text("/related/name").to_owned()).collect();
    nodes.sort();
    nodes
}

#[track_caller]
fn wait_for_reports(s: &Scenario, job: &Object, nodes: &[&Object]) {
    eventually(&format!("{job} has one Event for each node that is gone"), || {
        let reported = reported(s, job);
        require(reported.iter().eq(nodes.iter().map(|node| node.name())), format_args!("{reported:?}"))
    });
}

#[test]
fn an_unfinished_job_gets_one_event_for_each_node_that_goes_and_a_finished_or_waiting_one_none() {
    let s = Scenario::shared();
    let [first, second, stays] = ["first", "second", "stays"].map(|name| s.add_edge_node(name));
    let names = [stays.name(), first.name(), second.name()];
    // The newest version of each kind. An older one is pruned to nothing by a CRD with no conversion.
    let kinds = KUBEEDGE_JOBS[2..].iter().chain(&KRUISE_JOBS[2..]);
    let jobs: Vec<_> = kinds.map(|kind| s.create(&s.job_for(*kind, "open", &names))).collect();
    let finished = [
        (IMAGE_PRE_PULL_JOB, json!({"phase": "Completed"})),
        (IMAGE_PULL_JOB, json!({"desired": 3, "completionTime": in_seconds(0)})),
    ]
    .map(|(kind, status)| s.patch_status(&s.create(&s.job_for(kind, "done", &names)), status));
    let waiting =
        s.job_for(IMAGE_PULL_JOB, "waiting", &names).annotated("holdfast.dev/allow-missing-nodes", "true");
    let waiting = s.create(&waiting.with(json!({"spec": {"completionPolicy": {"type": "Never"}}})));

    s.delete(&first);
    for job in &jobs {
        let event = s.wait_for_event(job, "NodeNotFound");
        assert_eq!((event.text("/type"), event.text("/action")), ("Warning", "CheckNodes"));
        assert_eq!(event.text("/involvedObject/uid"), job.uid());
        assert!(event.text("/message").contains(&format!("[1]: node \"{}\"", first.name())), "{event:?}");
    }

    s.delete(&second);
    jobs.iter().for_each(|job| wait_for_reports(&s, job, &[&first, &second]));
    finished.iter().chain([&waiting]).for_each(|job| assert_eq!(s.events(job), []));
    assert!(s.writes_by_holdfast().iter().all(|write| write.resource == "events"));
}

#[test]
fn the_event_is_recorded_once_through_failed_lookups_and_changes_of_leader() {
    let s = Scenario::private().fault_proxies().start();
    let [first, second] = ["first", "second"].map(|name| s.add_edge_node(name));
    let job = s.create(&s.job_for(IMAGE_PULL_JOB, "job", &[first.name(), second.name()]));
    let leader = s.holdfast().leader();

    let failing = leader.proxy().inject(Calls::to(&s.path(&first)).reads(), Fault::Status(500));
    s.delete(&first);
    let event = s.wait_for_event(&job, "LookupFailed");
    assert!(event.text("/message").contains("could not check node"), "{event:?}");
    failing.wait_for_hits(2);
    assert_eq!(s.events(&job), [event]);

    failing.lift();
    wait_for_reports(&s, &job, &[&first]);

    // The next leader finds the same, and the API server turns its copy of the Event away.
    leader.stop();
    eventually("the next leader has tried to record the Event", || {
        let writes = s.writes_by_holdfast();
        require(writes.iter().any(|write| write.code == 409), format_args!("{writes:#?}"))
    });
    assert_eq!(reported(&s, &job), [first.name()]);

    // Nobody sees this node go.
    s.holdfast().leader().stop();
    s.delete(&second);
    s.holdfast().start();
    wait_for_reports(&s, &job, &[&first, &second]);
}
