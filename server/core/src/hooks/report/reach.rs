//! Finding out that a hook cannot be reached, before it is needed.

use std::net::SocketAddr;

use jiff::Timestamp;

use crate::config::{Hook, Mode};
use crate::engine::{Code, Context, Finding};
use crate::hooks::findings::RULE_NAME;
use crate::hooks::kinds::Workload;
use crate::k8s::object::{Name, Object, Pod, Target};
use crate::text::Duration;

/// A pod with no probe is Ready before it listens, so until it is this old a failure proves nothing.
const TIME_TO_LISTEN: Duration = Duration::from_secs(60);

/// What to try for a hook. None of it calls the hook.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub workload: Target,
    /// Each has to accept a connection.
    pub addresses: Vec<SocketAddr>,
    /// Until then, a connection that fails is only tried again.
    pub may_be_starting_until: Option<Timestamp>,
    pub needs_exec: bool,
    pod: String,
    grant: String,
}

/// The hook that the workload has, or would have under `enforce`, if that calls its pods.
pub fn hook_of(object: &Object, cx: Context<'_>) -> Option<Hook> {
    let is_on = cx.config.pre_delete.mode >= Mode::Warn && !cx.excludes(&object.meta().namespace);
    let workload = Workload::of_object(object).filter(|_| is_on)?;
    let hook = workload.resolve(Some(object.meta()), cx).ok()?.hook?;
    (hook.requests().next().is_some() || hook.commands().next().is_some()).then_some(hook)
}

/// `None` while a request has no Ready pod to be tried on.
pub fn trial(object: &Object, hook: &Hook, cx: Context<'_>) -> Option<Trial> {
    let workload = Workload::of_object(object)?;
    // The update that brings the hook may also bring its port, which the older pods then lack.
    let has_ports = |pod: &Pod| hook.requests().all(|(_, http)| pod.ports.find(&http.port).is_some());
    let serves = |pod: &&Pod| {
        pod.is_active() && pod.is_ready && pod.ip.is_some() && has_ports(pod) && !cx.is_at_the_edge(pod)
    };
    let eldest = |pods: Vec<_>| pods.into_iter().filter(serves).min_by_key(|pod| pod.readiness_changed_at);
    let pod = match hook.requests().next() {
        Some(_) => Some(eldest(workload.cached_pods(cx)).or_else(|| eldest(workload.live_pods(cx).ok()?))?),
        None => None,
    };
    let address = |port| Some(SocketAddr::new(pod?.ip?, pod?.ports.find(port)?));
    Some(Trial {
        workload: workload.target(),
        addresses: hook.requests().filter_map(|(_, http)| address(&http.port)).collect(),
        may_be_starting_until: pod
            .and_then(|pod| pod.readiness_changed_at)
            .map(|ready| ready + TIME_TO_LISTEN),
        needs_exec: hook.commands().next().is_some(),
        pod: pod.map(|pod| pod.key().to_string()).unwrap_or_default(),
        grant: grant(&object.meta().namespace, cx),
    })
}

/// The chart names its accounts and its role after the installation.
fn grant(namespace: &str, cx: Context<'_>) -> String {
    let account =
        cx.identity.username.as_deref().and_then(|user| user.strip_prefix("system:serviceaccount:"));
    let account = account.unwrap_or("holdfast:holdfast");
    let role = format!("{}-exec", account.rsplit(':').next().unwrap_or_default());
    let accounts = format!("--serviceaccount={account} --serviceaccount={account}-cleanup");
    format!("kubectl create rolebinding {role} -n {} --clusterrole={role} {accounts}", Name(namespace))
}

impl Trial {
    pub fn cannot_connect(&self, address: SocketAddr, cause: impl std::fmt::Display) -> Finding {
        let message =
            format!("Holdfast cannot connect to port {} of pod {}: {cause}", address.port(), self.pod);
        unreachable(message)
            .remedy("Listen on the pod's IP, and let Holdfast through any NetworkPolicy or mesh. Or use exec")
    }

    pub fn may_not_exec(&self) -> Finding {
        let message = "the hook has a command, and Holdfast has no right to exec in this namespace";
        unreachable(message.into()).remedy(format!("To grant it: {}", self.grant))
    }
}

fn unreachable(message: String) -> Finding {
    Finding { rule: RULE_NAME, ..Finding::warning(Code::HookUnreachable, message) }
}
