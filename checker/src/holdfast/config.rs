//! Holdfast's config and identity in a case.

use std::sync::{Arc, LazyLock};

use holdfast_core::config::Config;
use holdfast_core::engine::{Context, Identity};
use holdfast_core::facts::Facts;
use serde_json::{Value, json};

use super::calls::{CANCEL, HOOK, IDLE};
use crate::case::{Case, Hook, MAX_TIMEOUT, TIMEOUT, Time};
use crate::kubernetes::manifests::timestamp;
use crate::memo::memo;

static IDENTITY: LazyLock<Identity> =
    LazyLock::new(|| Identity { namespace: Some("holdfast".into()), username: None });

/// Runs `rule` as Holdfast would at `now`.
pub(super) fn in_context<T>(
    case: &Case,
    facts: Facts<'_>,
    now: Time,
    rule: impl FnOnce(Context<'_>) -> T,
) -> T {
    rule(Context { config: &config(case), identity: &IDENTITY, facts, now: timestamp(now) })
}

fn config(case: &Case) -> Arc<Config> {
    memo("config", || {
        let config = json!({"preDelete": {
            "kinds": ["DaemonSet", "Deployment", "StatefulSet", "Pod"],
            "maxTimeout": seconds(MAX_TIMEOUT),
            "profiles": {"default": profile(&case.hook)},
        }});
        Config::parse(config.to_string().as_bytes()).expect("a good config")
    })
}

fn profile(hook: &Hook) -> Value {
    let http = json!({"port": 80, "path": HOOK, "cancel": hook.has_cancel.then(|| json!({"path": CANCEL}))});
    let cancel_command = hook.has_cancel.then(|| json!({"command": [CANCEL]}));
    let exec = json!({"command": [HOOK, "$(HOLDFAST_REASON)"], "cancel": cancel_command});
    json!({
        "timeout": seconds(TIMEOUT),
        "abandonAfter": seconds(TIMEOUT),
        "markPodNotReady": hook.mark_pod_not_ready,
        "delay": seconds(hook.delay),
        "http": (!hook.is_exec).then_some(http),
        "exec": hook.is_exec.then_some(exec),
        "reasons": hook.reasons,
        "onDrain": hook.on_drain,
        "onTimeout": hook.on_timeout,
        "maxConcurrent": hook.max_concurrent,
        "removeAfterHook": hook.remove_after_hook,
        "replaceFirst": hook.replace_first,
        "idle": hook.asks_if_idle.then(|| json!({"http": {"port": 80, "path": IDLE}})),
        "failurePolicy": hook.failure_policy,
    })
}

fn seconds(time: Time) -> String {
    format!("{time}s")
}
