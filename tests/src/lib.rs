//! A real control plane on loopback, with Holdfast installed from its chart. Start at [`Scenario`].
//!
//! ```text
//! test ──► kube-apiserver ──► balancer ──► Holdfast replicas ──► (fault proxies) ──► kube-apiserver
//!           ▲    etcd, controller manager, scheduler
//!           └─── simulated kubelets
//! ```
//!
//! Every call blocks, and panics with an explanation where it cannot do what it says.
//!
//! # What is real
//!
//! | Part | In the scenarios |
//! |---|---|
//! | Control plane | Real, with the workload, disruption and clean-up controllers. Nodes need no heartbeats, and pods get no service account. |
//! | The chart | Rendered by Helm and applied: account, RBAC, config and webhook configurations. Its Deployment's pods are never scheduled, and every webhook's timeout is 10 s. |
//! | Replicas | Local processes with the Deployment's arguments, mounts and account. |
//! | The Service | A TCP balancer over the ready replicas, called over HTTP/1.1. |
//! | Kubelets | Simulated, as `system:node:NAME`. A pod runs at once with an address of its own in 127.0.0.0/8, and is Ready when its readiness gates are. The image `broken` never gets ready, `pending` cannot be pulled, and `creating` stays `ContainerCreating`. A pod fails its probe while it has the annotation `example.test/fails-probe`. No `preStop` is run. Deletions end at once, or after 2 s if they shorten the grace period. |
//! | KubeEdge, OpenKruise, Argo | Only their CRDs. |
//!
//! # Writing a scenario
//!
//! Add a function to a module of `tests/scenarios/`, named for what a user can rely on.
//!
//! ```ignore
//! #[test]
//! fn a_protected_pod_can_go_once_its_label_is_removed() {
//!     let s = Scenario::shared();
//!     let node = s.add_node("node", &[]);
//!     let pod = s.run(&s.pod("db", &node).labelled("holdfast.dev/protect", "true"));
//!
//!     s.try_evict(&pod).refused(429).saying("[PodProtected]");
//!
//!     s.label(&pod, "holdfast.dev/protect", None);
//!     s.kubectl("delete pod db").succeeds();
//!     s.wait_until_gone(&pod);
//! }
//! ```
//!
//! - `Scenario::shared()` gives a namespace on the cluster that all tests share, with two replicas and the chart's
//!   defaults. Touch only that namespace and the nodes that you add, and name anything cluster-wide with `s.name(..)`.
//! - `Scenario::private()` starts a cluster for one test, for other values, outages and faults. It costs seconds of CPU, so
//!   prefer the shared one.
//! - Never sleep. `eventually` and the `wait_` methods poll for up to two minutes, and then say what they last saw.
//!   `holds_for` shows that something does not happen. A failing test prints the end of each replica's log.
//! - Holdfast learns of changes from watches. Wrap the first request that depends on one in `eventually`, as a dry run.
//!
//! | To | Use |
//! |---|---|
//! | Build objects | `s.pod`, `s.workload`, `s.job_for`, `Object::new(kind, name).with(json!(..))` |
//! | Change nodes | `s.add_node`, `s.add_edge_node`, `s.set_ready`, `s.set_cordoned`, `s.drain`, `s.cluster().stop_kubelet` |
//! | End a container | `s.stop_container`, `s.restart_container` |
//! | Call the API | `s.create`, `s.patch`, `s.list`; `s.try_delete` and the like return the answer; `s.dry_run()` |
//! | Be someone else | `s.user(name, rules)`, `s.acting_as(name, groups)` |
//! | Run a program | `s.kubectl(..)`, `s.cli(..)`; `s.command(tool)` for input or the background |
//! | See what happened | `s.record_pods()`, `s.writes()`, `s.writes_by_holdfast()`, `s.events(..)` |
//! | Operate Holdfast | `s.holdfast()`: `reconfigure`, `leader`, `secret`, `kill`, `start`, `metric`; a replica's `stop`, `pause`, `log`, `post` |
//! | Call Holdfast with no cluster | `Standalone::on_snapshot`, or `Standalone::against` a `StandIn` for sizes that a real API server would take minutes to reach; `review` |
//! | Reach the cluster another way | `ForwardProxy::to(s.cluster())`; with `oidc()`, `s.cluster().oidc().login(..)` |
//! | Add another project's webhook | `OtherWebhook::mutating`, `OtherWebhook::refusing_deletes`, `OtherWebhook::refusing_evictions` |
//! | Break the API server | `s.cluster().stop_api_server()`; with `fault_proxies()`, `replica.proxy().inject(calls, fault)` |

mod api;
mod cluster;
mod command;
mod endpoint;
mod forward_proxy;
pub mod kind;
mod loads;
mod manifests;
mod object;
mod other_webhook;
mod proxy;
mod recorder;
mod release;
mod reply;
mod review;
mod sandbox;
mod scenario;
mod stand_in;
mod tools;
mod user;
mod wait;

pub use cluster::{Cluster, FAILS_PROBE, OidcProvider, RealNode, Write};
pub use command::{Command, Outcome, Running};
pub use endpoint::Endpoint;
pub use forward_proxy::ForwardProxy;
pub use kind::Kind;
pub use object::Object;
pub use other_webhook::OtherWebhook;
pub use proxy::{Calls, Fault, Injected, Proxy};
pub use recorder::{Moment, Recorder};
pub use release::{Holdfast, Replica, Standalone};
pub use reply::Reply;
pub use review::review;
pub use sandbox::{Sandbox, memory_of};
pub use scenario::{Scenario, Setup};
pub use serde_json::{Value, json};
pub use stand_in::{Entry, Seen, StandIn};
pub use tools::Tool;
pub use user::User;
pub use wait::{eventually, holds_for, in_seconds, require};
