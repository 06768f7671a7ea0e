//! The tests' cluster, for a person to try. `./demo` runs this.

use std::os::unix::fs::symlink;

use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT};
use holdfast_tests::{Scenario, Tool, json};

fn main() -> anyhow::Result<()> {
    eprintln!("Starting etcd, an API server, the controllers and two replicas of Holdfast.");
    let s = Scenario::private().namespace("demo").start();
    s.add_nodes(2);
    s.add_edge_node("edge-1");
    let hooked = |kind, name, overrides| {
        let workload = s.workload(kind, name).labelled("holdfast.dev/pre-delete", "default");
        workload.annotated("holdfast.dev/pre-delete-overrides", overrides)
    };
    s.wait_for_pods(&s.create(&hooked(DAEMON_SET, "shipper", "{delay: 5s, onDrain: last}")), 3);
    s.wait_for_pods(
        &s.create(&hooked(DEPLOYMENT, "web", "delay: 3s").with(json!({"spec": {"replicas": 3}}))),
        3,
    );

    let sandbox = s.cluster().sandbox();
    let template = json!({"images": ["nginx:1.27"], "nodeNames": ["demo-egde-1"]});
    let job = json!({
        "apiVersion": "operations.kubeedge.io/v1alpha2", "kind": "ImagePrePullJob",
        "metadata": {"name": "warm-cache"}, "spec": {"imagePrePullTemplate": template},
    });
    let job = sandbox.write("bin/mistyped-job.json", format!("{job:#}"));
    for (tool, name) in [(Tool::Kubectl, "bin/kubectl"), (Tool::Holdfast, "bin/holdfast")] {
        symlink(tool.path(), sandbox.path(name))?;
    }
    println!(
        "
The cluster is up. In another terminal:

  export KUBECONFIG={} PATH={}:$PATH

A mistyped prepull job is refused:

  kubectl apply -f {job}

A rollout runs each old pod's hook before it goes:

  kubectl rollout restart deployment/web && sleep 2 && holdfast status && kubectl rollout status deployment/web

A drain waits for the log shipper's hook, after the other pods:

  kubectl drain demo-node-1 --ignore-daemonsets

The kubelets are simulated, so pods run no containers. To answer an HTTP hook, listen on the pod's IP, which is a
loopback address. Holdfast runs as local processes, so its own pods stay Pending. Ctrl-C removes the cluster.",
        s.kubeconfig(),
        sandbox.path("bin"),
    );
    loop {
        std::thread::park();
    }
}
