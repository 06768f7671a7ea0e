//! Watches that stall, expire or bring what cannot be read.

use std::time::Duration;

use holdfast_tests::kind::IMAGE_PRE_PULL_JOB;
use holdfast_tests::{Calls, Fault, Replica, Scenario, eventually, holds_for, json, require};

use super::{absent_nodes, edge_node, job_naming, try_job, wait_for_cached_nodes};

/// More than one page.
const NODES: u32 = 255;

#[test]
fn the_cache_catches_up_whatever_becomes_of_a_watch() {
    let s = Scenario::private().replicas(1).fault_proxies().start();
    let replica = s.holdfast().replica(0);
    for number in 0..NODES {
        s.create(&edge_node(&format!("edge-{number:03}")));
    }
    wait_for_cached_nodes(replica, NODES);

    a_relist_that_breaks_loses_nothing_and_backs_off(&s, replica);
    a_page_that_is_turned_away_is_asked_for_again_when_the_server_says(replica);
    an_object_that_cannot_be_read_is_not_missing_and_harms_no_other(&s, replica);
    let quiet = || replica.metric("holdfast_cache_last_contact_timestamp_seconds", &[("feed", "daemonSets")]);
    let before = quiet();
    a_stalled_watch_is_noticed_and_restarted(&s, replica);
    eventually("a watch that is only quiet stays fresh", || require(quiet() > before, "no contact"));
    assert_eq!(replica.metric("holdfast_watch_failures_total", &[("feed", "daemonSets")]), None);
}

fn a_page_that_is_turned_away_is_asked_for_again_when_the_server_says(replica: &Replica) {
    let (proxy, pages) = (replica.proxy(), Calls::to("/nodes").containing("limit="));
    let later_pages = pages.clone().containing("continue=");

    let busy = proxy.inject(later_pages.clone().first(1), Fault::Status(429));
    proxy.inject(Calls::to("/nodes").watches().first(1), Fault::Expire).wait_for_hits(1);

    busy.wait_for_hits(1);
    let hit = *proxy.times(&later_pages).last().unwrap();
    let next = |calls| proxy.times(calls).into_iter().find(|time| *time > hit).ok_or("none".to_owned());
    let again = eventually("it has asked again", || next(&later_pages));
    assert!(again - hit >= Duration::from_secs(2));
    assert_eq!(next(&pages), Ok(again), "it has started over");
}

fn a_relist_that_breaks_loses_nothing_and_backs_off(s: &Scenario, replica: &Replica) {
    let (proxy, second_page) = (replica.proxy(), Calls::to("/nodes").containing("continue="));
    let unheard = proxy.inject(Calls::to("/nodes").watches(), Fault::Stall);
    s.delete(&edge_node("edge-000"));
    let broken = proxy.inject(second_page.clone(), Fault::Cut);
    proxy.inject(Calls::to("/nodes").watches().first(1), Fault::Expire).wait_for_hits(1);

    broken.wait_for_hits(3);
    let tries = proxy.times(&second_page);
    assert!(
        tries[2] - tries[1] > Duration::from_millis(1400),
        "a good first page reset the pause: {tries:?}"
    );
    assert_eq!(failures(replica, "expired"), Some(1.0));
    wait_for_cached_nodes(replica, NODES);
    assert!(replica.is_ready());

    broken.lift();
    wait_for_cached_nodes(replica, NODES - 1);
    unheard.lift();
    try_job(s, "edge-000").refused(422).saying("[NodeNotFound]");
}

fn an_object_that_cannot_be_read_is_not_missing_and_harms_no_other(s: &Scenario, replica: &Replica) {
    let damage =
        Fault::Corrupt { name: "edge-001".into(), fields: json!({"status": {"conditions": "fine"}}) };
    let damaged = replica.proxy().inject(Calls::to("/nodes"), damage);
    s.label(&edge_node("edge-001"), "touched", "once");

    assert_eq!(replica.wait_for_log("an object cannot be read")["object"], "edge-001");
    try_job(s, "edge-001").refused(503).saying("[MalformedObject]").not_saying("[NodeNotFound]");
    // So many unknown names are looked up in a list, which has the damaged node in it.
    let mut names = absent_nodes(40);
    names.insert(0, "edge-001".into());
    let listed = s.dry_run().try_create(&job_naming(&names));
    listed.saying("\"absent-0\" does not exist").not_saying("\"edge-001\" does not exist");
    let selector = json!({"labelSelector": {"matchLabels": {"touched": "once"}}});
    s.dry_run()
        .try_create(&s.job(IMAGE_PRE_PULL_JOB, "job", selector))
        .refused(503)
        .saying("[MalformedObject]");
    try_job(s, "edge-002").admitted();

    // Nor does it stop the list that fills the cache.
    replica.stop();
    s.holdfast().start();
    wait_for_cached_nodes(replica, NODES - 1);
    try_job(s, "edge-001").refused(503).saying("[MalformedObject]");

    damaged.lift();
    try_job(s, "edge-001").admitted();
}

/// kars#456
fn a_stalled_watch_is_noticed_and_restarted(s: &Scenario, replica: &Replica) {
    let last_contact =
        || replica.metric("holdfast_cache_last_contact_timestamp_seconds", &[("feed", "nodes")]);
    let stalled = replica.proxy().inject(Calls::to("/nodes").watches().first(1), Fault::Stall);
    s.delete(&edge_node("edge-002"));
    stalled.wait_for_hits(1);

    let frozen = last_contact();
    holds_for(Duration::from_secs(2), "the facts are shown to age", || {
        require(last_contact() == frozen, "contact")
    });
    eventually("the stall is counted", || require(failures(replica, "stalled") >= Some(1.0), "no stall"));

    wait_for_cached_nodes(replica, NODES - 2);
    try_job(s, "edge-002").refused(422).saying("[NodeNotFound]");
    assert!(last_contact() > frozen);
}

fn failures(replica: &Replica, cause: &str) -> Option<f64> {
    replica.metric("holdfast_watch_failures_total", &[("feed", "nodes"), ("cause", cause)])
}
