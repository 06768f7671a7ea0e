//! A Deployment of one queue worker (`app/worker`), with its drain as a hook or as a plain `preStop`.

use std::fmt;
use std::thread;

use holdfast_tests::kind::{DEPLOYMENT, POD};
use holdfast_tests::{Object, Value, eventually, json, require};

use crate::site::{NAME, NODE, Site, container, workload};

pub(crate) const OPT_IN: &str = "holdfast.dev/pre-delete";
pub(crate) const OVERRIDES: &str = "holdfast.dev/pre-delete-overrides";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Call {
    Http,
    Exec,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Guard {
    /// What a user would write without Holdfast, with a grace period that covers the drain.
    PlainPreStop(Call),
    Hook(Call),
    /// A hook with `preStop: false`.
    HoldOnly,
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PlainPreStop(Call::Http) => "plain-http",
            Self::PlainPreStop(Call::Exec) => "plain-exec",
            Self::Hook(Call::Http) => "hook-http",
            Self::Hook(Call::Exec) => "hook-exec",
            Self::HoldOnly => "hold-only",
        })
    }
}

/// All times are in seconds.
#[derive(Clone, Copy)]
pub(crate) struct Worker {
    pub(crate) guard: Guard,
    /// What is left of its job when it is first asked to drain.
    pub(crate) job: u64,
    pub(crate) timeout: u64,
    /// What its author allows for SIGTERM.
    pub(crate) grace_period: u64,
    /// `exit`, `ignore`, or how long its handler takes.
    pub(crate) on_sigterm: &'static str,
}

impl Worker {
    /// Its job outlasts its author's grace period, so a call with no more time than that would lose it.
    pub(crate) fn with(guard: Guard) -> Self {
        Self { guard, job: 6, timeout: 60, grace_period: 2, on_sigterm: "exit" }
    }

    /// It tolerates every taint, so that one story's cordon or taint leaves the others alone.
    pub(crate) fn deployment(self, s: &Site, name: &str) -> Object {
        let env = json!([
            {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "JOB_SECONDS", "value": self.job.to_string()},
            {"name": "ON_SIGTERM", "value": self.on_sigterm},
        ]);
        let mut app = container().with(json!({
            "command": ["/worker/start"], "env": env,
            "ports": [{"name": "admin", "containerPort": 8080}],
            "volumeMounts": [{"name": "journal", "mountPath": "/journal"}],
        }));
        let (mut deployment, mut grace_period) = (workload(DEPLOYMENT, name), self.grace_period);
        match self.guard {
            Guard::PlainPreStop(call) => {
                app = app.with(json!({"lifecycle": {"preStop": plain_pre_stop(call)}}));
                grace_period += self.timeout;
            }
            Guard::Hook(call) => deployment = with_hook(deployment, self.hook(call)),
            Guard::HoldOnly => {
                deployment =
                    with_hook(deployment, Object(self.hook(Call::Http)).with(json!({"preStop": false})).0)
            }
        }
        let folder = s.cluster().sandbox().path(s.namespace());
        deployment.with(json!({"spec": {"template": {"spec": {
            "containers": [app.0],
            "volumes": [{"name": "journal", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}}],
            "terminationGracePeriodSeconds": grace_period,
            "tolerations": [{"operator": "Exists"}],
        }}}}))
    }

    pub(crate) fn hook(self, call: Call) -> Value {
        let call = match call {
            Call::Http => json!({"http": {"port": "admin", "path": "/drain"}}),
            Call::Exec => {
                json!({"exec": {"command": ["/worker/drain", "$(HOLDFAST_REASON)", "$(HOLDFAST_DEADLINE)"]}})
            }
        };
        Object(call)
            .with(json!({"delay": "0s", "markPodNotReady": false, "timeout": format!("{}s", self.timeout)}))
            .0
    }
}

fn plain_pre_stop(call: Call) -> Value {
    match call {
        Call::Http => {
            let headers = json!([{"name": "Holdfast-Reason", "value": "plain"}]);
            json!({"httpGet": {"port": "admin", "path": "/drain", "httpHeaders": headers}})
        }
        Call::Exec => json!({"exec": {"command": ["/worker/drain", "plain", ""]}}),
    }
}

pub(crate) fn with_hook(workload: Object, overrides: Value) -> Object {
    workload.labelled(OPT_IN, "default").annotated(OVERRIDES, &overrides.to_string())
}

/// Merges `fields` into the workload's first container.
pub(crate) fn with_container(mut workload: Object, fields: Value) -> Object {
    let container = &mut workload.0["spec"]["template"]["spec"]["containers"][0];
    *container = Object(container.take()).with(fields).0;
    workload
}

/// What one pod has noted, each line with the machine's uptime in seconds.
#[derive(Debug)]
pub(crate) struct Journal(Vec<(f64, String)>);

impl Journal {
    pub(crate) fn of(s: &Site, pod: &Object) -> Self {
        let text = s.cluster().sandbox().read(&format!("{}/{}", s.namespace(), pod.name()));
        let entry = |line: &str| {
            let (time, note) = line.split_once(' ')?;
            Some((time.parse().ok()?, note.to_owned()))
        };
        Self(text.lines().filter_map(entry).collect())
    }

    #[track_caller]
    pub(crate) fn wait_for(s: &Site, pod: &Object, note: &str) -> Self {
        eventually(&format!("{pod} notes {note:?}"), || {
            let journal = Self::of(s, pod);
            require(journal.time_of(note).is_some(), format_args!("{journal:?}")).map(|()| journal)
        })
    }

    /// Of the first such note.
    pub(crate) fn time_of(&self, note: &str) -> Option<f64> {
        self.0.iter().find(|(_, noted)| noted == note).map(|(time, _)| *time)
    }

    /// The rest of each note that begins with `prefix`.
    pub(crate) fn after(&self, prefix: &str) -> Vec<&str> {
        self.0.iter().filter_map(|(_, note)| note.strip_prefix(prefix)).collect()
    }

    /// Whether the first job was done before the first SIGTERM.
    pub(crate) fn has_kept_its_job(&self) -> bool {
        matches!((self.time_of("job done"), self.time_of("SIGTERM")), (Some(done), Some(signal)) if done <= signal)
    }
}

/// The clock of the journals.
pub(crate) fn uptime() -> f64 {
    let text = std::fs::read_to_string("/proc/uptime").unwrap();
    text.split(' ').next().unwrap().parse().unwrap()
}

/// Holdfast with the right to exec, once the API server calls it for Deployments. It tolerates every taint.
pub(crate) fn site() -> Site {
    site_with(json!({}))
}

/// The same, with more values.
pub(crate) fn site_with(values: Value) -> Site {
    // The Lease of an earlier test would keep the new replicas from leading for a while, and add that to every hook.
    NODE.admin().within(NAME).kubectl(&format!("delete lease {NAME} --ignore-not-found")).succeeds();
    let s = Site::installed(
        Object(values)
            .with(json!({
                "exec": {"allNamespaces": true},
                "tolerations": [{"operator": "Exists"}],
            }))
            .0,
    );
    let probe = Worker::with(Guard::Hook(Call::Http)).deployment(&s, "probe");
    eventually("Deployments get their hook", || {
        let stored = s.dry_run().try_create(&probe).object();
        require(stored.annotation("holdfast.dev/pre-delete-effective").is_some(), format_args!("{stored:?}"))
    });
    s
}

/// The workload's pod, as soon as that has begun its job, whatever the API says of it.
#[track_caller]
pub(crate) fn wait_for_busy_pod(s: &Site, workload: &Object) -> Object {
    let pod = eventually(&format!("{workload} has a pod"), || {
        s.list(POD, &format!("app={}", workload.name())).pop().ok_or("none".into())
    });
    Journal::wait_for(s, &pod, "job began");
    pod
}

/// Runs all cases at once, since each spends its time waiting.
pub(crate) fn side_by_side<C: Send, T: Send>(
    cases: impl IntoIterator<Item = C>,
    run: impl Fn(C) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(cases.into_iter().map(|case| scope.spawn(|| run(case))));
        threads.into_iter().map(|thread| thread.join().expect("a case has failed")).collect()
    })
}
