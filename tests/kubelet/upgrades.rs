//! From the previous release to this one and back, with that release's own chart and binary.

use std::path::Path;
use std::time::Duration;

use holdfast_tests::kind::{DAEMON_SET, EVENT, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use holdfast_tests::{Object, Reply, Tool, User, Value, eventually, json, require};

use crate::site::{NAME, NODE, PROTECT, STATE, Site, TIMEOUT, container, hooked, protected_pod};
use crate::traffic::Traffic;

const PREVIOUS_VERSION: &str = "0.1.0";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The Events of a hook that did not run to its end.
const LOSSES: [&str; 5] = ["HookSkipped", "HookTimedOut", "HoldCancelled", "HoldAbandoned", "HoldUnreadable"];

#[test]
fn helm_3_upgrades_and_rolls_back_in_mid_hook() {
    upgrade_and_roll_back(Tool::Helm3);
}

#[test]
fn helm_4_upgrades_and_rolls_back_in_mid_hook() {
    upgrade_and_roll_back(Tool::Helm4);
}

fn upgrade_and_roll_back(helm: Tool) {
    let s = Site::new(helm);
    let previous = std::env::var("HOLDFAST_TEST_PREVIOUS").expect("use tests/kubelet/run");
    let images = std::env::var("HOLDFAST_TEST_IMAGES").expect("use tests/kubelet/run");
    NODE.import_image(&Path::new(&images).join("previous.tar"));
    let image = "--set image.repository=example.test/previous,image.tag=test";
    s.helm(&format!("install {NAME} {previous}/source/charts/holdfast {image} --wait {TIMEOUT}"))
        .run()
        .succeeds();
    wait_for_version(&s, PREVIOUS_VERSION);
    let db = s.run(&protected_pod("db"));
    s.wait_until_guarded(&db);
    let agents = ["upgraded", "rolled-back", "deleted", "evicted"].map(|name| Agent::start(&s, name));
    let [upgraded, rolled_back, deleted, evicted] = &agents;
    let previous_entries = entries_by_name(&s);
    let guarded = [&db, &deleted.pod];
    let traffic = removals_that_must_be_refused(&s, guarded);

    s.kubectl("rollout restart daemonset/upgraded").succeeds();
    upgraded.keeps_its_hook_through(|| {
        s.deploy("upgrade", json!({})).succeeds();
        wait_for_version(&s, VERSION);
    });
    assert_guarded(&s, guarded);
    eventually("only the copy is left of the entry for evictions", || {
        let entries = entries_by_name(&s);
        let count = entries.iter().filter(|entry| entry["name"] == "evictions.holdfast.dev").count();
        require(count == 1, format_args!("{entries:#?}"))
    });
    upgraded.finish_hook();
    s.wait_until_gone(&upgraded.pod);
    upgraded.assert_hook_came_before_sigterm();

    // The new release starts one hook for an eviction, and one for a deletion.
    s.try_evict(&evicted.pod).refused(429).saying("[PodHeld]");
    evicted.wait_for_hook();
    s.try_delete(&rolled_back.pod).refused(429).saying("[PodHeld]");
    rolled_back.keeps_its_hook_through(|| {
        s.helm(&format!("rollback {NAME} 1 --wait {TIMEOUT}")).run().succeeds();
        wait_for_version(&s, PREVIOUS_VERSION);
    });
    assert_eq!(entries_by_name(&s), previous_entries);
    assert_guarded(&s, guarded);
    traffic.assert_no_call_failed();

    // The previous release starts a hook of its own, and ends all three.
    s.try_delete(&deleted.pod).refused(429).saying("[PodHeld]");
    deleted.wait_for_hook();
    for agent in [rolled_back, evicted, deleted] {
        s.assert_undisturbed(&agent.pod);
        agent.finish_hook();
        s.wait_until(&agent.pod, "has run its hook", |pod| pod.label(STATE) == Some("ReadyToDelete"));
        s.delete(&agent.pod);
        s.wait_until_gone(&agent.pod);
        agent.assert_hook_came_before_sigterm();
    }
    s.assert_undisturbed(&db);
    let events = s.list(EVENT, "");
    let losses: Vec<_> = events.iter().filter(|event| LOSSES.contains(&event.text("/reason"))).collect();
    assert!(losses.is_empty(), "{losses:#?}");

    s.uninstall().succeeds();
    for kind in [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS] {
        assert_eq!(s.list(kind, ""), []);
    }
}

/// Waits until every replica runs the binary of this version.
#[track_caller]
fn wait_for_version(s: &Site, version: &str) {
    for replica in s.wait_for_replicas(2) {
        let line = format!("exec {} -- /holdfast --version", replica.name());
        s.home.kubectl(&line).succeeds().saying(&format!("holdfast {version}"));
    }
}

fn entries_by_name(s: &Site) -> Vec<Object> {
    let mut entries = s.webhooks();
    entries.sort_by(|a, b| a.text("/name").cmp(b.text("/name")));
    entries
}

type Remove = fn(&User, &Object) -> Reply;

/// A dry run gets the verdict of a real request, and starts no hook.
fn is_refused(user: &User, remove: Remove, pod: &Object) -> Result<(), String> {
    let code = if pod.label(PROTECT).is_some() { "[PodProtected]" } else { "[PodHeld]" };
    let reply = remove(&user.dry_run(), pod);
    require(reply.message().contains(code), format_args!("{pod}: {reply}"))
}

#[track_caller]
fn assert_guarded(s: &Site, pods: [&Object; 2]) {
    for remove in [User::try_delete, User::try_evict] {
        pods.iter().for_each(|pod| is_refused(s, remove, pod).unwrap());
    }
}

fn removals_that_must_be_refused(s: &Site, pods: [&Object; 2]) -> Traffic {
    let removals: [Remove; _] = [User::try_delete, User::try_evict];
    let calls = pods.into_iter().flat_map(|pod| {
        removals.map(|remove| {
            let (user, pod) = (User::clone(s), pod.clone());
            move || is_refused(&user, remove, &pod)
        })
    });
    Traffic::of(calls, Duration::from_millis(40))
}

/// The one pod of a DaemonSet, whose hook answers "not yet" until the test lets it finish.
struct Agent<'a> {
    site: &'a Site,
    pod: Object,
    /// In the sandbox. The pod has it as `/journal`.
    folder: String,
}

impl<'a> Agent<'a> {
    fn start(site: &'a Site, name: &str) -> Self {
        let folder = format!("{}/{name}", site.namespace());
        let app = container().with(json!({
            "args": ["serve"],
            "ports": [{"name": "http", "containerPort": 8080}],
            "volumeMounts": [{"name": "journal", "mountPath": "/journal"}],
        }));
        let host_path = json!({"path": site.cluster().sandbox().path(&folder), "type": "DirectoryOrCreate"});
        let spec = json!({"containers": [app.0], "volumes": [{"name": "journal", "hostPath": host_path}]});
        let http = json!({"port": "http", "path": "/cgi-bin/drain", "method": "POST"});
        let daemon_set = hooked(DAEMON_SET, name, json!({"delay": "0s", "timeout": "30m", "http": http}))
            .with(json!({"spec": {"template": {"spec": spec}}}));
        Self { site, pod: site.run_hooked(&daemon_set), folder }
    }

    fn journal(&self) -> Vec<String> {
        let journal = self.site.cluster().sandbox().read(&format!("{}/events", self.folder));
        journal.lines().map(String::from).collect()
    }

    /// Waits until the pod is called once more, and returns the deadline of its hook.
    #[track_caller]
    fn wait_for_hook(&self) -> Value {
        let calls = self.journal().len();
        eventually(&format!("{} is called", self.pod), || require(self.journal().len() > calls, "not yet"));
        let stored = self.site.get(&self.pod);
        assert_eq!(stored.label(STATE), Some("PreparingDelete"), "{stored:?}");
        let hold: Value = serde_json::from_str(stored.annotation("holdfast.dev/hold").unwrap()).unwrap();
        assert!(hold["deadline"].is_string(), "{hold}");
        hold["deadline"].clone()
    }

    /// A hook that was dropped and started again would have a later deadline.
    #[track_caller]
    fn keeps_its_hook_through(&self, change: impl FnOnce()) {
        let deadline = self.wait_for_hook();
        change();
        assert_eq!(self.wait_for_hook(), deadline);
        self.site.assert_undisturbed(&self.pod);
    }

    fn finish_hook(&self) {
        self.site.cluster().sandbox().write(&format!("{}/drained", self.folder), "");
    }

    #[track_caller]
    fn assert_hook_came_before_sigterm(&self) {
        let mut journal = self.journal();
        journal.dedup();
        assert_eq!(journal, ["POST 503 Service Unavailable", "POST 200 OK", "SIGTERM"], "of {}", self.pod);
    }
}
