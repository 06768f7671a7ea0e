//! A real control plane on loopback, with Holdfast installed from its chart. Start at [`Scenario`].
//!
//! ```text
//! test ──► kube-apiserver ──► balancer ──► Holdfast replicas ──► (fault proxies) ──► kube-apiserver
//!           ▲    etcd, controller manager, scheduler
//!           └─── simulated kubelets
//! ```
//!
//! Every call blocks, and panics with an explanation where it cannot do what it says.

mod api;
mod cluster;
mod command;
mod endpoint;
mod forward_proxy;
pub mod kind;
mod loads;
mod manifests;
mod object;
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
