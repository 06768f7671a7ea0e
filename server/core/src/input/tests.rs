use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::k8s::selector::Selector;
use crate::text::Duration;

const NODES: &str = "\
apiVersion: v1
kind: Node
metadata:
  name: nœud-🙂
---
apiVersion: v1
kind: Node
metadata:
  name: b
";

fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
}

fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    documents(bytes.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    documents(bytes.as_ref()).unwrap_err().to_string()
}

/// The ways in which editors and shells save the same text.
fn encodings(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let mut all =
        vec![text.into(), text.trim_end().into(), text.replace('\n', "\r").into(), windows.clone().into()];
    all.push(windows.encode_utf16().flat_map(u16::to_le_bytes).collect());
    all.push(windows.encode_utf16().flat_map(u16::to_be_bytes).collect());
    all
}

#[test]
fn every_way_of_saving_gives_the_same_objects() {
    let (a, b) = (node("nœud-🙂"), node("b"));
    let bare = [json!({"metadata": a["metadata"]}), json!({"metadata": b["metadata"]})];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [a, b]});
    for text in [
        NODES.to_owned(),
        format!("---\n# Source: a.yaml\n---\n\n{NODES}...\n---\nnull\n---\n"),
        format!("%YAML 1.1\n---\n{}", NODES.replace("Node\n", "Node \t# a comment\n\n")),
        format!("{}{NODES}---\n", "# a long header\n".repeat(500)),
        NODES.replace("---\n", "---\n\u{feff}"),
        format!("{a}{b}"),
        format!("{a:#}\n{b:#}\n"),
        format!("{a:#}\n---\n{b:#}\n"),
        format!("[{a}, {b},]"),
        format!("{:#}", json!([a, b])).replace("  ", "\t"),
        format!("- {a}\n-\n- {b}\n"),
        format!("{list:#}").replace('🙂', r"\ud83d\ude42"),
        format!("{list:#}").replace("\": ", "\"\n:\t"),
        json!({"kind": "List", "items": [list, {"kind": "PodList", "items": null}, {"kind": "List"}]})
            .to_string(),
        json!({"apiVersion": "v1", "kind": "NodeList", "items": bare}).to_string(),
        "- &a {apiVersion: v1, kind: Node, metadata: {name: nœud-🙂}}\n- metadata: {name: b}\n  <<: *a\n"
            .to_owned(),
    ] {
        for bytes in encodings(&text) {
            assert_eq!(values(bytes), [a.clone(), b.clone()], "{text}");
        }
    }
}

#[test]
fn a_file_may_hold_nothing() {
    for text in ["", "\n", "\u{feff}", "# nothing\n", "---\n---\n", "[]", "kind: List\nitems: []"] {
        assert_eq!(documents(text.as_bytes()), Ok(vec![]), "{text:?}");
    }
}

#[test]
fn only_lists_are_flattened_and_only_typed_ones_lend_a_type() {
    for object in [json!({"kind": "AllowList", "spec": {}}), json!({"kind": "Menu", "items": [{"a": 1}]})] {
        assert_eq!(values(object.to_string()), [object]);
    }
    assert_eq!(values("{apiVersion: v1, kind: List, items: [{a: 1}]}"), [json!({"a": 1})]);
    let pod = json!({"apiVersion": "v2", "kind": "Pod"});
    assert_eq!(values(json!({"apiVersion": "v1", "kind": "NodeList", "items": [pod]}).to_string()), [pod]);
}

#[test]
fn json_reads_as_json_does() {
    let object = json!({
        "k".repeat(2000): "a: b # c \u{7f} \u{85} \u{9b} \u{2028} \u{feff} \u{ffff} \0 \t",
        "<<": {"": [u64::MAX, i64::MIN, -0.5, 1e300, null, "null", "true", "1"]},
    });
    assert_eq!(values(object.to_string()), [object]);
}

#[test]
fn scalars_are_typed() {
    for (yaml, value) in [
        ("[true, False, TRUE]", json!([true, false, true])),
        ("[off, no, y, on]", json!(["off", "no", "y", "on"])),
        ("[~, null, '', 'null']", json!([null, null, "", "null"])),
        ("[0, -3, +3, 0644, 0o17, 0x1F, 089]", json!([0, -3, 3, 420, 15, 31, 89])),
        ("[0.1, .5, 1e3]", json!([0.1, 0.5, 1000])),
        (
            "[1.2.3, 2026-01-02, 1:30, 90s, inf, .nan]",
            json!(["1.2.3", "2026-01-02", "1:30", "90s", "inf", ".nan"]),
        ),
        ("[1e999, 0x, --1, 1_0, nan, Infinity]", json!(["1e999", "0x", "--1", "1_0", "nan", "Infinity"])),
        (
            "[!!binary /w==, !!timestamp 2026-01-02, !Ref a, !!float 1, !!map {null: 1, 2: b}]",
            json!(["/w==", "2026-01-02", "a", 1, {"null": 1, "2": "b"}]),
        ),
        ("['1', !!str 1, !!int '1']", json!(["1", "1", 1])),
        ("|\n  1\n", json!("1\n")),
        ("{'\u{a0}b': 1, \"\\_c\": 2, ' d': 3}", json!({"\u{a0}b": 1, "\u{a0}c": 2, " d": 3})),
        ("{1.10: a, true: b}", json!({"1.10": "a", "true": "b"})),
    ] {
        assert_eq!(values(format!("a: {yaml}")), [json!({"a": value})]);
    }
}

#[test]
fn what_must_be_a_string_keeps_its_source_text() {
    let yaml = "
version: &version 1.10
metadata: {name: 007, namespace: 1e3, generation: 2, labels: {a: *version, b: True, c: }, annotations: {d: 0x1}}
spec: {failureTolerate: 0.10, nodeNames: [007, true], names: [1.0], nodeSelector: {e: 1}, name: 7}
selector: {matchLabels: {f: 1.0}, matchExpressions: [{values: [01]}]}
";
    let expected = json!({
        "version": 1.1,
        "metadata": {
            "name": "007", "namespace": "1e3", "generation": 2,
            "labels": {"a": "1.10", "b": "True", "c": null}, "annotations": {"d": "0x1"},
        },
        "spec": {
            "failureTolerate": "0.10", "nodeNames": ["007", "true"], "names": ["1.0"],
            "nodeSelector": {"e": "1"}, "name": 7,
        },
        "selector": {"matchLabels": {"f": "1.0"}, "matchExpressions": [{"values": ["01"]}]},
    });
    assert_eq!(values(yaml), [expected]);
}

#[test]
fn written_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let yaml = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}";
    assert_eq!(values(yaml)[0]["c"], json!({"x": 0, "y": 1, "z": 2}));
}

#[test]
fn fields_know_their_lines() {
    let yaml = "\
kind: Node
---
# a job
kind: Job
metadata:
  labels:
    holdfast.dev/pre-delete: default
spec:
  nodeNames:
  - a

  - b
";
    for bytes in encodings(yaml) {
        let job = &documents(&bytes).unwrap()[1];
        assert_eq!(job.line(), 4);
        for (path, line) in [
            ("metadata.labels[holdfast.dev/pre-delete]", 7),
            ("metadata.labels[other]", 6),
            ("spec.nodeNames", 9),
            ("spec.nodeNames[1]", 12),
            ("spec.nodeNames[2].name", 9),
            ("spec[", 8),
            ("status.spec", 4),
            ("", 4),
        ] {
            assert_eq!(job.line_of(path), line, "{path}");
        }
    }
    let stream = documents(b"\n{\"a\": 1\n}\n\n[{\n\"b\": 2},\n{}]").unwrap();
    assert_eq!(
        stream.iter().map(|it| (it.line(), it.line_of("b"))).collect::<Vec<_>>(),
        [(2, 2), (5, 6), (7, 7)]
    );
}

#[test]
fn what_is_broken_gets_its_line_and_cause() {
    for (text, expected) in [
        ("a:\n\tb: 1", "line 2: found a tab: indent with spaces"),
        ("a:\n  b: 1\n\tc: 2", "line 3: found a tab: indent with spaces"),
        ("a:\n\t- b", "line 2: found a tab: indent with spaces"),
        ("a:\n\u{a0}\u{a0}b: 1", r#"line 2: the key "\u{a0}\u{a0}b" starts with a special space"#),
        ("a: 1\nb: \"open\n", "line 2: unclosed quote"),
        ("a:\u{a0}1\nb: 2", "line 1: a no-break space follows the colon"),
        ("a: 1\nb:\u{a0}2\nc: 3", "line 2: a no-break space follows the colon"),
        ("a: 1\nb: c: d", "line 2: mapping values are not allowed"),
        ("a: 1\nb: *c", "line 2: reference to unknown value"),
        ("a: &a\n  b: *a", "line 2: Recursive reference not allowed"),
        ("a:\n  <<: 1", "line 2: YAML merge value must be mapping"),
        (
            "a: 1\nb: {{ .Values.b }}",
            "line 2: expected a key, found a map or list: render any template first",
        ),
        ("a: 1\n---\nsome words", r#"line 3: expected a Kubernetes object, found the text "some words""#),
        ("kind: List\nitems: {a: 1}", "line 2: items: expected a list, found a map"),
        ("{\"a\": 1 // one\n}", "line 1: JSON has no comments"),
        ("// one\n{\n\"a\": 1}", "line 1: JSON has no comments"),
        ("{\n/* one */ \"a\": 1}", "line 2: JSON has no comments"),
        ("{}\n{}\n{\"a\" 1}", "line 3: invalid JSON: expected `:`"),
        ("{\"a\":\n\"\\ud83d\"}", "line 2: while parsing a quoted scalar, found high surrogate"),
        ("{}\n---\na: b: c", "line 3: mapping values are not allowed"),
        ("a: 1\n\0b: 2", "line 2: the text is not UTF-8"),
    ] {
        for bytes in encodings(text) {
            let message = refusal(bytes);
            assert!(message.starts_with(expected), "{text:?}: {message}");
        }
    }
    assert!(refusal(b"a: 1\nb: caf\xe9").starts_with("line 2: the text is not UTF-8"));
    assert!(refusal(b"\xff\xfea\0\n\0b").starts_with("line 2: the text is not UTF-8"));
}

#[test]
fn the_last_of_repeated_keys_counts_in_a_manifest_and_settings_refuse_them() {
    for text in ["a: {b: 1}\nc: 2\n'a': {d: 3}", "{\"a\": {\"b\": 1},\n\"c\": 2,\n\"a\": {\"d\": 3}}"] {
        let document = documents(text.as_bytes()).unwrap().remove(0);
        assert_eq!(document.value, json!({"a": {"d": 3}, "c": 2}));
        let repeat = Error::new(3, r#"the key "a" is already on line 1: remove one of them"#);
        assert_eq!(typed::<Value>(text.as_bytes()).as_ref(), Err(&repeat));
        assert_eq!(document.repeated_keys(), [repeat]);
    }
}

#[test]
fn other_files_are_told_from_manifests_with_a_fault() {
    let read = |text: &str| documents_if_manifest(text.as_bytes()).map(|found| found.map(|all| all.len()));
    for other in [
        "",
        "apiVersion: v2\nname: chart",
        "kind: DaemonSet\nreplicas: 2",
        "- {op: remove, path: /spec}",
        "[a, 1]",
        "some words",
        "apiVersion: v1\nkind: Pod\nmetadata: {{ .Values.metadata }}",
    ] {
        assert_eq!(read(other), Ok(None), "{other}");
    }
    for manifest in [
        "apiversion: v1\nkind: Pod\nmetadata: {}",
        "kind: List\nitems: [{}]",
        "[{apiVersion: v1, kind: Pod}]",
    ] {
        assert_eq!(read(manifest), Ok(Some(1)), "{manifest}");
    }
    for broken in ["a: [", "apiVersion:\u{a0}v1", "apiVersion: v1\nkind: Pod\nname: {{ name }}"] {
        assert!(read(broken).is_err(), "{broken}");
    }
}

#[test]
fn large_snapshots_are_read() {
    let labels: String = (0..50).map(|n| format!("example.com/label-{n}: value, ")).collect();
    let mut yaml = format!("- &node {{kind: Node, metadata: {{labels: &labels {{{labels}}}}}}}\n");
    yaml.extend((1..5000).map(|n| format!("- {{<<: *node, metadata: {{name: n{n}, labels: *labels}}}}\n")));
    let nodes = documents(yaml.as_bytes()).unwrap();
    assert_eq!((nodes.len(), nodes[4999].line()), (5000, 5000));
    assert_eq!(nodes[4999].value["metadata"]["labels"]["example.com/label-49"], "value");
    assert_eq!(values(format!("{NODES}---\n").repeat(2500)).len(), 5000);
}

#[test]
fn the_limit_on_aliases_is_for_the_whole_file() {
    let limits = Limits { aliased_values: 1000, ..MANIFEST };
    // Each alias gives 98 values, and the two ends of their list.
    let document = format!("a: &a [{}]\nb: [{}]\n", "x,".repeat(98), "*a,".repeat(5));
    let read = |text| parse::roots(text, limits).map(|(roots, _)| roots.len()).map_err(|error| error.cause);
    for separator in ["---\n", "...\n"] {
        let file = |count| vec![document.as_str(); count].join(separator);
        assert_eq!(read(file(2)), Ok(2));
        for too_much in [file(3), file(50) + "]"] {
            assert_eq!(
                read(too_much).unwrap_err(),
                "the aliases expand to more than the limit of 1000 values or 128 MiB"
            );
        }
    }
}

#[test]
fn bombs_are_refused() {
    let chain = |levels: usize, copies: usize| -> String {
        let level = |n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(copies));
        ["a0: &a0 x\n".to_owned()].into_iter().chain((1..levels).map(level)).collect()
    };
    let cause = typed::<Value>(chain(30, 9).as_bytes()).unwrap_err().cause;
    assert_eq!(cause, "the aliases expand to more than the limit of 100000 values or 1 MiB");
    let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(2000));
    assert!(refusal(long_text).ends_with("the limit of 2000000 values or 128 MiB"));
    let list =
        |items| annotation::<Value>(&format!("a: [{}]", "b,".repeat(items))).map_err(|error| error.cause);
    assert_eq!(list(4997).unwrap()["a"][4996], "b");
    assert_eq!(list(4998).unwrap_err(), "it has more than the limit of 5000 keys and values");
    assert_eq!(annotation::<Value>(&chain(6, 9)).map_err(|error| error.cause), list(4998));
    // Unoptimized, a level takes tens of kilobytes. Manifests are read on the main thread, which has this much.
    let main = std::thread::Builder::new().stack_size(8 << 20);
    let flow = |open: &str, close: &str, levels| format!("{}{}", open.repeat(levels), close.repeat(levels));
    let nested = [
        chain(200, 1),
        flow("[", "]", 200),
        flow("[", "]", 100_000),
        format!("a: {}", flow("{a: ", "}", 1000)),
        format!("a: {}", flow("[", "]", 1000)),
        "- ".repeat(100_000),
    ];
    for deep in &nested {
        assert!(typed::<Value>(deep.as_bytes()).unwrap_err().cause.ends_with("deeper than 20 levels"));
    }
    for message in main.spawn(|| nested.map(refusal)).unwrap().join().unwrap() {
        assert!(message.ends_with("deeper than 100 levels"), "{message}");
    }
}

#[test]
fn damaged_input_is_read_or_refused_in_one_clean_line() {
    let mut random = fastrand::Rng::with_seed(1);
    let samples =
        [NODES, "a: &a {b: [1, \"c\"]}\nd:\n  <<: *a\n  e: |\n    f\n", "{\"a\": [1.5, \"é\"]}\n{}"];
    for sample in samples.into_iter().cycle().take(5000) {
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..3 {
            let at = random.usize(..bytes.len());
            bytes[at] = *random.choice(b"\n\r\t \0\x1b\xff\"'\\{}[]&*!|>%#:,-?/<0").unwrap();
        }
        match documents(&bytes) {
            Ok(documents) => assert!(documents.iter().all(|document| document.value.is_object())),
            Err(error) => {
                assert!(error.line >= Some(1) && !error.cause.contains(char::is_control), "{error}")
            }
        }
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    namespaces: Vec<String>,
    profiles: BTreeMap<String, Profile>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Profile {
    delay: Duration,
    gate: bool,
    mode: Option<Mode>,
    dependents: Option<Selector>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Off,
}

#[test]
fn settings_are_read_as_their_type_asks() {
    let yaml =
        "---\nnamespaces: [007, true]\nprofiles:\n  labels: {delay: 90s, gate: true, mode: off}\n  2:\n---\n";
    let json = r#"{"namespaces": ["007", "true"], "profiles": {"2": {"delay": 0, "mode": null},
        "labels": {"delay": "1m30s", "gate": true, "mode": "off"}}}"#;
    let labels =
        Profile { delay: Duration::from_secs(90), gate: true, mode: Some(Mode::Off), dependents: None };
    let expected = Settings {
        namespaces: vec!["007".into(), "true".into()],
        profiles: [("labels".into(), labels), ("2".into(), Profile::default())].into(),
    };
    for bytes in [encodings(yaml), encodings(json)].concat() {
        assert_eq!(typed::<Settings>(&bytes).as_ref(), Ok(&expected));
    }
    for nothing in ["", "# defaults\n", "---\n", "{}"] {
        assert_eq!(typed(nothing.as_bytes()), Ok(Settings::default()));
    }
}

#[test]
fn bad_settings_get_their_line_and_path() {
    for (yaml, expected) in [
        ("profiles:\n  a:\n    gate: true\n    delay: 30", r#"line 4: profiles.a.delay: "30" has no unit"#),
        (
            "profiles:\n  a:\n    dealy: 1s",
            "line 3: profiles.a.dealy: unknown field `dealy` (did you mean `delay`?), expected",
        ),
        ("profiles:\n  a:\n    colour: red", "line 3: profiles.a.colour: unknown field `colour`, expected"),
        ("profiles:\n  a:\n    mode: on", "line 3: profiles.a.mode: unknown variant `on`, expected `off`"),
        (
            "profiles:\n  a:\n    dependents:\n      app: b",
            "line 4: profiles.a.dependents.app: unknown field",
        ),
        ("profiles:\n  a: [1s]", "line 2: profiles.a: expected a map, found a list"),
        ("profiles:\n  a: b", r#"line 2: profiles.a: expected a map, found the text "b""#),
        ("namespaces:\n- a\n- [b]", "line 3: namespaces[1]: invalid type: sequence, expected a string"),
        ("\"a\\e\\n\": 1", r"line 1: a\u{1b}\n: unknown field `a\u{1b}\n`"),
        ("{}\n---\n{}", "line 3: expected one document, but a second one starts here"),
        ("delay=30s", r#"line 1: expected "key: value" pairs, found the text "delay=30s""#),
    ] {
        let message = typed::<Settings>(yaml.as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{yaml:?}: {message}");
    }
}
