//! What a hook has the kubelet do before it sends SIGTERM.

use serde_json::{Value, json};

use crate::config::{ExecHook, Hook, HttpHook, Method, expand, request_target};
use crate::k8s::object::Pod;
use crate::text::{Duration, Quoted};

/// The kubelet does not say why it stops a container, and a pod is never told a reason that was guessed.
const REASON: &str = "termination";

#[derive(Clone, Copy, Debug)]
pub(super) enum Action<'a> {
    Exec(&'a ExecHook),
    HttpGet(&'a HttpHook),
    /// AWS's and GKE's load balancers ignore Holdfast's gate. They drop a pod only once it is terminating.
    Sleep(Duration),
}

/// Why a hook has the kubelet do nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NoAction<'a> {
    /// The hook says `preStop: false`, or has `reasons`, which the kubelet cannot tell apart.
    Declined,
    /// The hook has no call, and no load balancer needs its delay.
    NotNeeded,
    Impossible(Obstacle<'a>),
}

/// What keeps the kubelet from making a hook's request.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Obstacle<'a> {
    #[error("the kubelet can only send GET, and the hook's method is {}", <&str>::from(.0))]
    Method(Method),
    /// The API server would refuse the pod.
    #[error("the names of the kubelet's headers can only have letters, digits and '-', unlike {}", Quoted(.0))]
    HeaderName(&'a str),
}

impl<'a> Action<'a> {
    pub(super) fn of(hook: &'a Hook, is_load_balanced: bool) -> Result<Self, NoAction<'a>> {
        if !hook.pre_stop || hook.reasons.is_some() {
            return Err(NoAction::Declined);
        }
        match (&hook.http, &hook.exec) {
            (Some(http), _) => {
                obstacle(http).map_or(Ok(Self::HttpGet(http)), |it| Err(NoAction::Impossible(it)))
            }
            (None, Some(exec)) => Ok(Self::Exec(exec)),
            (None, None) if is_load_balanced && !hook.delay.is_zero() => Ok(Self::Sleep(hook.delay)),
            (None, None) => Err(NoAction::NotNeeded),
        }
    }

    pub(super) fn is_call(self) -> bool {
        !matches!(self, Self::Sleep(_))
    }

    /// How long the action may take, which is what the pod's grace period grows by.
    pub(super) fn seconds(self, hook: &Hook) -> u32 {
        whole_seconds(if let Self::Sleep(delay) = self { delay } else { hook.timeout })
    }

    /// The value of `lifecycle.preStop`. `None` if the pod does not declare the request's port.
    pub(super) fn handler(self, pod: &Pod) -> Option<Value> {
        Some(match self {
            Self::Exec(exec) => json!({"exec": {"command": command(exec, pod)}}),
            Self::HttpGet(http) => {
                let headers = http.headers.iter().chain([("Holdfast-Reason", REASON)]);
                let headers =
                    Vec::from_iter(headers.map(|(name, value)| json!({"name": name, "value": value})));
                let (port, path) = (pod.ports.find(&http.port)?, path_for_kubelet(&http.path));
                json!({"httpGet": {"scheme": http.scheme, "port": port, "path": path, "httpHeaders": headers}})
            }
            Self::Sleep(delay) => json!({"sleep": {"seconds": whole_seconds(delay)}}),
        })
    }

    /// A short text that differs between actions. Pods store it, so it has to stay the same in later releases.
    pub(super) fn digest(self) -> String {
        let fields = match self {
            Self::Exec(exec) => json!(["exec", exec.container, exec.command]),
            Self::HttpGet(http) => {
                json!(["httpGet", http.scheme, http.port, request_target(&http.path), http.headers])
            }
            Self::Sleep(delay) => json!(["sleep", whole_seconds(delay)]),
        };
        format!("{:08x}", fnv_1a(fields.to_string().as_bytes()))
    }
}

fn obstacle(http: &HttpHook) -> Option<Obstacle<'_>> {
    if http.method != Method::Get {
        return Some(Obstacle::Method(http.method));
    }
    let is_allowed = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    http.headers.iter().map(|(name, _)| name).find(|name| !is_allowed(name)).map(Obstacle::HeaderName)
}

/// The kubelet replaces no variable in a `preStop`, so Holdfast does. What is not yet known is empty.
fn command(exec: &ExecHook, pod: &Pod) -> Vec<String> {
    // The API server generates a pod's name only after the mutating webhooks have run.
    let name = if pod.meta.name.is_empty() { String::new() } else { pod.key().to_string() };
    let variables = [("HOLDFAST_REASON", REASON), ("HOLDFAST_POD", &name), ("HOLDFAST_DEADLINE", "")];
    exec.command.iter().map(|argument| expand(argument, &variables)).collect()
}

/// The kubelet parses the path as a URL and then replaces its host. A path that begins with two slashes would lose its
/// first segment that way, so it gets a host to lose.
fn path_for_kubelet(path: &str) -> String {
    let target = request_target(path);
    if target.starts_with("//") { format!("//pod{target}") } else { target }
}

/// Rounded up.
fn whole_seconds(duration: Duration) -> u32 {
    let duration = std::time::Duration::from(duration);
    (duration.as_secs() + u64::from(duration.subsec_nanos() > 0)).try_into().unwrap_or(u32::MAX)
}

/// The standard library's hash may change between releases of Rust.
fn fnv_1a(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{hook, manifest, read};
    use super::*;

    fn handler(fields: &str, pod: Value) -> Value {
        Action::of(&hook(fields), true).unwrap().handler(&read(&manifest(pod))).unwrap()
    }

    #[test]
    fn some_hooks_have_the_kubelet_do_nothing() {
        use NoAction::{Declined, Impossible, NotNeeded};
        for (fields, is_load_balanced, expected) in [
            ("{exec: {command: [drain]}, preStop: false}", false, Declined),
            ("{exec: {command: [drain]}, reasons: [scaleDown]}", false, Declined),
            ("{delay: 10s, reasons: [rollout]}", true, Declined),
            ("{delay: 10s}", false, NotNeeded),
            ("{delay: 0s}", true, NotNeeded),
            ("http: {port: 80, method: POST}", false, Impossible(Obstacle::Method(Method::Post))),
            ("http: {port: 80, headers: {X_Token: a}}", false, Impossible(Obstacle::HeaderName("X_Token"))),
        ] {
            assert_eq!(Action::of(&hook(fields), is_load_balanced).err(), Some(expected), "{fields}");
        }
    }

    #[test]
    fn a_command_has_its_variables_replaced() {
        let fields =
            "exec: {command: [$(HOLDFAST_REASON), $(HOLDFAST_POD), $(HOLDFAST_DEADLINE), $$(A) $(B)]}";
        for (name, expected) in [(None, ""), (Some("db-0"), "apps/db-0")] {
            assert_eq!(
                handler(fields, json!({"metadata": {"name": name}})),
                json!({"exec": {"command": ["termination", expected, "", "$(A) $(B)"]}})
            );
        }
    }

    #[test]
    fn a_request_has_the_ports_number_and_the_reason() {
        let headers =
            json!([{"name": "X-Token", "value": "a"}, {"name": "Holdfast-Reason", "value": "termination"}]);
        assert_eq!(
            handler("http: {port: admin, path: /drain, scheme: HTTPS, headers: {X-Token: a}}", json!({})),
            json!({"httpGet": {"scheme": "HTTPS", "port": 8080, "path": "/drain", "httpHeaders": headers}})
        );
    }

    #[test]
    fn a_path_survives_the_kubelets_parsing() {
        for (path, expected) in [
            ("", "/"),
            ("drain?wait=5s", "/drain?wait=5s"),
            ("/a b#c", "/a%20b%23c"),
            ("/100%/a%2Fb", "/100%25/a%2Fb"),
            ("http://other/x", "/http://other/x"),
            ("//a/b", "//pod//a/b"),
        ] {
            assert_eq!(path_for_kubelet(path), expected);
        }
    }

    #[test]
    fn a_sleep_is_rounded_up() {
        assert_eq!(handler("delay: 1500ms", json!({})), json!({"sleep": {"seconds": 2}}));
    }

    #[test]
    fn the_digest_follows_what_the_kubelet_does_and_nothing_else() {
        let digest = |fields| Action::of(&hook(fields), true).unwrap().digest();
        for (before, after, is_same) in [
            ("http: {port: 80}", "{http: {port: 80, cancel: {path: /resume}}, timeout: 1m, delay: 1s}", true),
            ("http: {port: 80, path: drain}", "http: {port: 80, path: /drain}", true),
            ("http: {port: 80}", "http: {port: 81}", false),
            ("http: {port: 80}", "http: {port: 80, headers: {A: b}}", false),
            ("exec: {command: [a, b]}", "exec: {command: [a b]}", false),
            ("exec: {command: [a]}", "exec: {command: [a], container: proxy}", false),
            ("delay: 1s", "delay: 2s", false),
        ] {
            assert_eq!(digest(before) == digest(after), is_same, "{before} and {after}");
        }
    }

    #[test]
    fn the_hash_is_the_published_one() {
        assert_eq!(fnv_1a(b"foobar"), 0xbf9c_f968);
    }
}
