//! Any text in any of Holdfast's annotations is read, or reported in one line.
#![no_main]

use holdfast_core::engine::Subject;
use holdfast_core::k8s::names::*;
use holdfast_core::k8s::object::{Object, Resource};
use holdfast_fuzz::{assert_one_line, settle};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let labels = json!({PRE_DELETE: "default", PROTECT: "true", HOOKED: "true", STATE: "PreparingDelete"});
    let annotations = json!({OVERRIDES: text, EFFECTIVE: text, HOLD: text, PROTECT_UNTIL: text});
    let json =
        json!({"metadata": {"name": "a", "namespace": "a", "labels": labels, "annotations": annotations}});
    for resource in [Resource::Pod, Resource::DaemonSet] {
        let object = Object::from_json(resource, &json.to_string());
        let decision = settle(|cx| holdfast_core::decide(Subject::Existing(&object), cx));
        decision.findings.iter().for_each(|finding| assert_one_line(finding));
    }
});
