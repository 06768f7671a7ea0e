//! A quiet tenant's results are the same with and without each kind of noisy one.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use holdfast_tests::{Calls, Fault, OtherWebhook};

use super::*;

fn cluster() -> Scenario {
    Scenario::private().replicas(1).fault_proxies().start()
}

/// Four workers, of which only the one that its ReplicaSet would take last is idle.
struct Workers {
    s: Scenario,
    set: Object,
    idle: Object,
    _endpoints: Vec<Endpoint>,
}

impl Workers {
    fn start(s: Scenario) -> Self {
        let set = asking_for_idle_pods(&s);
        let pods = start_replicas(&s, &set, 4);
        let idle = s.annotate(&pods[0], "controller.kubernetes.io/pod-deletion-cost", "100");
        let answer = |pod: &Object| Endpoint::answering(pod, if pod.uid() == idle.uid() { 200 } else { 503 });
        Self { _endpoints: pods.iter().map(answer).collect(), s, set, idle }
    }

    fn scale_down_takes_the_idle_pod(&self) -> bool {
        scale(&self.s, &self.set, 3);
        wait_for_hooks(&self.s, &self.set, 1)[0].uid() == self.idle.uid()
    }
}

fn asking_for_idle_pods(s: &Scenario) -> Object {
    on_free_port(s, manual(s, DEPLOYMENT, json!({"idle": {"http": {"port": "http", "path": "/idle"}}})))
}

#[test]
fn a_scale_down_takes_the_idle_pod_while_another_tenants_pods_never_answer() {
    let noisy = cluster();
    let [alone, beside] = [(); 2].map(|()| Workers::start(noisy.sibling()));
    assert!(alone.scale_down_takes_the_idle_pod());

    let set = asking_for_idle_pods(&noisy);
    let port = set["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"].to_string();
    // The kernel completes each connection, and nobody answers.
    let listen = |pod: &Object| TcpListener::bind(format!("{}:{port}", pod.text("/status/podIP"))).unwrap();
    let listeners = Vec::from_iter(start_replicas(&noisy, &set, 140).iter().map(listen));
    listeners.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
    scale(&noisy, &set, 139);
    let mut questions = Vec::new();
    eventually("the silent pods are being asked", || {
        questions.extend(listeners.iter().filter_map(|listener| listener.accept().ok()));
        require(!questions.is_empty(), "none is")
    });

    scale(&beside.s, &beside.set, 3);
    // Each change begins another round of questions.
    for replicas in [138, 137, 136] {
        scale(&noisy, &set, replicas);
    }

    assert!(beside.scale_down_takes_the_idle_pod());
}

/// Has a webhook refuse the dry run of each deletion until `is_thawed`, and counts those dry runs.
fn refuse_dry_runs(
    s: &Scenario,
    pod: &Object,
    is_thawed: &Arc<AtomicBool>,
) -> (OtherWebhook, Arc<AtomicUsize>) {
    let (is_thawed, count) = (Arc::clone(is_thawed), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&count);
    let webhook = OtherWebhook::refusing_deletes(s, &s.name("frozen"), move |request| {
        let is_dry_run = request["dryRun"] == true;
        counted.fetch_add(is_dry_run.into(), Ordering::Relaxed);
        is_dry_run && !is_thawed.load(Ordering::Relaxed)
    });
    eventually("the webhook is in force", || {
        _ = s.dry_run().try_delete(pod);
        require(count.load(Ordering::Relaxed) > 0, "it is not called")
    });
    (webhook, count)
}

#[test]
fn a_refused_dry_run_is_repeated_without_waiting_behind_all_of_another_tenants() {
    let noisy = cluster();
    let dry_runs_waited_for = |others: &AtomicUsize| {
        let (s, is_thawed) = (noisy.sibling(), Arc::default());
        let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
        let _webhook = refuse_dry_runs(&s, &pod, &is_thawed);
        ask(&s, &pod);
        stays_at_step(&s, &pod, "dryRun");
        let before = others.load(Ordering::Relaxed);
        is_thawed.store(true, Ordering::Relaxed);
        wait_for_state(&s, &pod, PREPARING);
        others.load(Ordering::Relaxed) - before
    };
    dry_runs_waited_for(&AtomicUsize::new(0));

    let set = manual(&noisy, DAEMON_SET, json!({"maxConcurrent": 20, "abandonAfter": "1h"}));
    let pods = start(&noisy, &set, &noisy.add_nodes(20));
    let (_webhook, noise) = refuse_dry_runs(&noisy, &pods[0], &Arc::default());
    pods.iter().for_each(|pod| ask(&noisy, pod));
    pods.iter().for_each(|pod| _ = wait_for_step(&noisy, pod, "dryRun"));

    // Two or three pass while the quiet tenant's own is not yet due.
    let waited_for = dry_runs_waited_for(&noise);
    assert!(waited_for < 10, "it waited behind {waited_for} of the 20");
}

/// Starts this many DaemonSets, each with a hook that waits on a list of its own. Returns what they wait for.
fn wait_for_dependents(s: &Scenario, count: usize) -> Object {
    let client = s.run(&s.pod("client", &s.add_nodes(1)[0]).labelled("uses", "agent"));
    for number in 0..count {
        let name = format!("agent-{number}");
        let selector = json!({"matchExpressions": [{"key": "uses", "operator": "In", "values": ["agent", s.name(&name)]}]});
        s.create(&s.hooked(&name, json!({"delay": "0s", "dependents": selector, "timeout": "1h"})));
    }
    let all_pods = |what: &str, test: &dyn Fn(&Object) -> bool| {
        eventually(what, || {
            let pods = s.list(POD, HOOKED);
            let passed = pods.iter().filter(|pod| test(pod)).count();
            require(passed == count, passed).map(|()| pods)
        })
    };
    all_pods("all are Ready", &Object::is_ready).iter().for_each(|pod| ask(s, pod));
    all_pods("all wait", &|pod| hold(pod)["waitingFor"] == "dependents");
    client
}

#[test]
fn a_hook_waits_on_a_watch_though_another_tenant_has_more_lists_than_can_be_watched() {
    let noisy = cluster();
    let proxy = noisy.holdfast().replica(0).proxy();
    let watches_its_dependents = || {
        let s = noisy.sibling();
        let client = wait_for_dependents(&s, 1);
        let dependents = Calls::to("/pods?").containing(&s.name("agent-0"));
        let watches = dependents.watches();
        eventually("the dependents are watched", || require(proxy.count(&watches) > 0, "they are not"));
        s.delete(&client);
        eventually("the hook ends", || {
            let pods = s.list(POD, HOOKED);
            require(pods.iter().all(|pod| pod.label(STATE) != Some(PREPARING)), summary(&pods))
        });
    };
    watches_its_dependents();

    wait_for_dependents(&noisy, 130);

    watches_its_dependents();
}

#[test]
fn a_pod_starts_and_goes_through_its_hook_while_every_write_to_another_tenants_pods_hangs() {
    let noisy = cluster();
    let starts_and_goes = || {
        let s = noisy.sibling();
        let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
        ask(&s, &pod);
        wait_for_state(&s, &pod, PREPARING);
        finish(&s, &pod);
        wait_for_state(&s, &pod, READY);
    };
    starts_and_goes();

    let writes = Calls::to(&format!("/namespaces/{}/pods/", noisy.namespace())).method("PATCH");
    let hanging = noisy.holdfast().replica(0).proxy().inject(writes, Fault::Hold);
    noisy.add_nodes(1);
    noisy.create(&hooked(&noisy, DEPLOYMENT, json!({})).with(json!({"spec": {"replicas": 100}})));
    eventually("its pods are there", || require(noisy.list(POD, HOOKED).len() == 100, "not yet"));
    hanging.wait_for_hits(16);

    starts_and_goes();

    assert!(hanging.hits() < 100, "it waited until each of the other tenant's gates had been tried");
}
