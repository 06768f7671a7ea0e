//! However a manifest, a snapshot or a config is saved, the result is that of the clean file.

use holdfast_core::input;
use serde_json::{Value, json};

use crate::{Ran, fixture, holdfast_on};

const MANIFESTS: (&str, &str) = ("manifests.yaml", "check -f - --snapshot cluster.yaml -o json");
const SNAPSHOTS: [(&str, &str); 3] = [
    ("cluster.yaml", "check -f manifests.yaml --snapshot - -o json"),
    ("cluster.yaml", "explain node/worker-1 --snapshot - -o json"),
    ("cluster.yaml", "audit --snapshot - -o json"),
];
const CONFIG: (&str, &str) =
    ("config.yaml", "check -f manifests.yaml --snapshot cluster.yaml --config - -o json");

fn objects(text: &str) -> Vec<Value> {
    input::documents(text.as_bytes()).unwrap().into_iter().map(|document| document.value).collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
}

fn ways_to_save(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let json: String = objects(text).iter().map(|object| format!("{object:#}\n")).collect();
    let commented: String = text.lines().map(|line| format!("# Source: a.yaml\n{line}  # why\n\n")).collect();
    vec![
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("a BOM", format!("\u{feff}{text}").into()),
        ("UTF-16 LE", utf16(text, u16::to_le_bytes)),
        ("UTF-16 BE", utf16(text, u16::to_be_bytes)),
        ("no last newline", text.trim_end().into()),
        ("comments", commented.into()),
        ("empty documents", format!("---\n# empty\n---\n{text}...\n---\n").into()),
        ("unquoted scalars", text.replace("\"true\"", "true").replace("\"0.1\"", "0.1").into()),
        ("JSON with tabs", json.replace("  ", "\t").into()),
        ("JSON from PowerShell", utf16(&json, u16::to_le_bytes)),
    ]
}

/// Lines differ from one way of saving to the next, and nothing else may.
fn gist(ran: &Ran) -> (Option<i32>, Vec<&str>, &str) {
    (ran.code, ran.stdout.lines().filter(|line| !line.trim().starts_with("\"line\":")).collect(), &ran.stderr)
}

#[track_caller]
fn assert_same((file, line): (&str, &str), ways: impl Fn(&str) -> Vec<(&'static str, Vec<u8>)>) {
    let text = fixture(file);
    let clean = holdfast_on(line, &text);
    assert!(!clean.exits(1).codes().is_empty());
    for (way, bytes) in ways(&text) {
        assert_eq!(gist(&holdfast_on(line, bytes)), gist(&clean), "{file} with {way}");
    }
}

/// Each pair is a text in the file, and another way to write it.
#[track_caller]
fn assert_same_with(case: (&str, &str), rewrites: &[(&'static str, &'static str)]) {
    assert_same(case, |text| {
        let rewrite = |&(from, to): &(&str, &'static str)| {
            assert!(text.contains(from), "{from}");
            (to, text.replace(from, to).into_bytes())
        };
        rewrites.iter().map(rewrite).collect()
    });
}

#[test]
fn encodings_comments_and_json_change_nothing() {
    for case in SNAPSHOTS.into_iter().chain([MANIFESTS, CONFIG]) {
        assert_same(case, ways_to_save);
    }
}

#[test]
fn lists_are_their_items() {
    for case in SNAPSHOTS.into_iter().chain([MANIFESTS]) {
        assert_same(case, |text| {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": objects(text)});
            vec![
                ("a YAML List", serde_saphyr::to_string(&list).unwrap().into()),
                ("a JSON List", list.to_string().into()),
                ("a JSON array", list["items"].to_string().into()),
            ]
        });
    }
}

#[test]
fn anchors_are_followed() {
    assert_same_with(MANIFESTS, &[("  name: nginx\nspec:", "  <<: [&base {name: nginx}, *base]\nspec:")]);
    assert_same_with(
        SNAPSHOTS[1],
        &[("  name: web\n  namespace: shop", "  labels: {a: &n shop}\n  name: web\n  namespace: *n")],
    );
    assert_same_with(
        CONFIG,
        &[(
            "    default:\n      markPodNotReady: true",
            "    a: &a {markPodNotReady: true}\n    default:\n      <<: *a",
        )],
    );
}

#[test]
fn durations_and_modes_have_their_everyday_forms() {
    assert_same_with(
        CONFIG,
        &[("1m30s", "90s"), ("90m", "1h30m"), ("90m", "1.5h"), ("48h", "2d"), ("disabled", "off")],
    );
}

#[test]
fn times_have_their_everyday_forms() {
    let (until, created) = ("\"2020-01-31T00:00:00Z\"", "2020-01-02T00:00:00Z");
    assert_same_with(
        SNAPSHOTS[2],
        &[
            (until, "2020-01-31T02:00:00+02:00"),
            (until, "2020-01-31 00:00:00"),
            (until, "2020-01-31"),
            (created, "2020-01-02T02:00:00+02:00"),
            (created, "2020-01-02 00:00:00"),
            (created, "2020-01-02"),
        ],
    );
}

#[test]
fn booleans_are_read_as_kubectl_and_helm_read_them() {
    assert_same_with(
        SNAPSHOTS[1],
        &[("controller: true", "controller: yes"), ("unschedulable: false", "unschedulable: No")],
    );
    assert_same_with(SNAPSHOTS[0], &[("status: \"False\"", "status: False")]);
    assert_same_with(CONFIG, &[("markPodNotReady: true", "markPodNotReady: on")]);
}
