use serde_json::{Value, json};

use super::*;

const NODE: &str = "edge-1";

fn labels() -> Labels {
    Labels::from_iter([("zone", "a"), ("cores", "8"), ("padded", "010"), ("edge", ""), ("version", "1.5")])
}

/// A requirement from words: the key, the operator and then the values.
fn requirement(words: &str) -> Value {
    let words: Vec<_> = words.split(' ').collect();
    json!({"key": words[0], "operator": words[1], "values": words[2..]})
}

fn expressions(all: &[&str]) -> Value {
    json!({"matchExpressions": all.iter().copied().map(requirement).collect::<Vec<_>>()})
}

fn field(words: &str) -> Value {
    json!({"matchFields": [requirement(words)]})
}

fn required(selector: Value) -> Value {
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}})
}

fn placement(node_selector: &[(&str, &str)], affinity: Value) -> Placement {
    Placement::new(node_selector.iter().copied().collect(), Some(serde_json::from_value(affinity).unwrap()))
}

fn any_of(terms: &[Value]) -> Value {
    required(json!({"nodeSelectorTerms": terms}))
}

fn fits(placement: &Placement) -> bool {
    placement.mismatch(NODE, &labels()).is_none()
}

/// Such a term matches no node, and the other terms still count.
fn has_malformed_term(placement: &Placement) -> bool {
    placement.terms().any(Term::is_malformed)
}

#[test]
fn what_is_absent_passes() {
    assert!(fits(&Placement::default()));
    let preferred = json!([{"weight": 1, "preference": expressions(&["zone In b"])}]);
    for affinity in [
        json!(null),
        json!({}),
        json!({"nodeAffinity": null, "podAntiAffinity": {}}),
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}),
        required(json!(null)),
    ] {
        assert_eq!(placement(&[], affinity), Placement::default());
    }
}

#[test]
fn node_selector_and_affinity_must_both_match() {
    for (selector, expression, expected) in [
        (&[("zone", "a"), ("edge", "")][..], "cores Exists", true),
        (&[("zone", "a")], "gpu Exists", false),
        (&[("zone", "b")], "cores Exists", false),
        (&[("zone", "a"), ("gpu", "")], "cores Exists", false),
    ] {
        assert_eq!(
            fits(&placement(selector, any_of(&[expressions(&[expression])]))),
            expected,
            "{selector:?}"
        );
    }
}

#[test]
fn terms_are_alternatives_and_their_requirements_are_not() {
    let mixed = |name: &str, zone: &str| {
        json!({
            "matchFields": [requirement(&format!("metadata.name In {name}"))],
            "matchExpressions": [requirement(&format!("zone In {zone}"))],
        })
    };
    for (terms, expected) in [
        (vec![expressions(&["zone In b"]), expressions(&["zone In a"])], true),
        (vec![expressions(&["zone In b"]), expressions(&["zone In c"])], false),
        (vec![expressions(&["zone In a", "edge Exists"])], true),
        (vec![expressions(&["zone In a", "gpu Exists"])], false),
        (vec![mixed(NODE, "a")], true),
        (vec![mixed(NODE, "b"), mixed("edge-2", "a")], false),
    ] {
        assert_eq!(fits(&placement(&[], any_of(&terms))), expected, "{terms:?}");
    }
}

#[test]
fn what_is_empty_matches_nothing() {
    for affinity in [
        required(json!({})),
        required(json!({"nodeSelectorTerms": null})),
        any_of(&[]),
        any_of(&[json!({}), json!(null), json!({"matchExpressions": [], "matchFields": null})]),
    ] {
        let placement = placement(&[], affinity);
        assert!(!fits(&placement) && !has_malformed_term(&placement), "{placement:?}");
    }
    assert!(fits(&placement(&[], any_of(&[json!({}), expressions(&["zone In a"])]))));
}

#[test]
fn each_operator_follows_the_scheduler() {
    let on_labels = [
        ("zone In b a", true),
        ("zone In A", false),
        ("edge In ", true),
        ("gpu In ", false),
        ("zone NotIn b", true),
        ("zone NotIn b a", false),
        ("gpu NotIn a", true),
        ("edge Exists", true),
        ("gpu Exists", false),
        ("edge DoesNotExist", false),
        ("gpu DoesNotExist", true),
        ("cores Gt 7", true),
        ("cores Gt 8", false),
        ("cores Lt 8", false),
        ("cores Lt 10", true),
        ("cores Lt 9223372036854775807", true),
        ("padded Gt 09", true),
        ("gpu Lt 1", false),
        ("edge Lt 1", false),
        ("zone Gt 1", false),
        ("version Gt 1", false),
    ];
    let on_fields = [
        ("metadata.name In edge-1", true),
        ("metadata.name In edge-2", false),
        ("metadata.name NotIn edge-1", false),
        ("metadata.name NotIn not/a/label/value", true),
        ("zone In a", false),
        ("metadata.uid NotIn edge-1", true),
        ("metadata.uid In ", true),
    ];
    let on_labels = on_labels.map(|(words, expected)| (expressions(&[words]), expected));
    for (term, expected) in
        on_labels.into_iter().chain(on_fields.map(|(words, expected)| (field(words), expected)))
    {
        let placement = placement(&[], any_of(&[term]));
        assert_eq!((fits(&placement), has_malformed_term(&placement)), (expected, false), "{placement:?}");
    }
}

#[test]
fn a_node_with_no_name_meets_any_field() {
    assert_eq!(placement(&[], any_of(&[field("metadata.name In edge-2")])).mismatch("", &labels()), None);
}

#[test]
fn an_invalid_term_is_false_and_the_others_still_count() {
    let on_labels = [
        "zone in a",
        "zone In",
        "zone NotIn",
        "zone In a b/c",
        "zone Exists a",
        "gpu DoesNotExist a",
        "-gpu DoesNotExist",
        "-cores Gt 1",
        "cores Gt",
        "cores Gt 1 2",
        "cores Gt -1",
        "cores Gt +1",
        "cores Gt 1.5",
        "cores Gt 0x1",
        "cores Lt 9223372036854775808",
    ];
    let on_fields =
        ["metadata.name In edge-1 edge-2", "metadata.name NotIn", "metadata.name Exists", "a Gt 1"];
    let terms = on_labels.map(|words| expressions(&[words])).into_iter().chain(on_fields.map(field));
    for term in terms.chain([json!({"matchExpressions": [null]})]) {
        let alone = placement(&[], any_of(std::slice::from_ref(&term)));
        assert!(!fits(&alone) && has_malformed_term(&alone), "{term}");
        let with_another = placement(&[], any_of(&[term, expressions(&["zone In a"])]));
        assert!(fits(&with_another) && has_malformed_term(&with_another), "{with_another:?}");
    }
}

#[test]
fn a_mismatch_names_the_term_and_its_remedy() {
    for (terms, shown, remedy) in [
        (vec![expressions(&["edge Exists", "zone In b c"])], "zone In (b, c)", Some("zone=b")),
        (vec![expressions(&["zone NotIn a"])], "zone NotIn (a)", Some("zone-")),
        (
            vec![expressions(&["gpu Exists", "edge DoesNotExist"])],
            "gpu Exists and edge DoesNotExist",
            Some("edge- gpu="),
        ),
        (vec![expressions(&["cores Gt 8"])], "cores Gt 8", Some("cores=9")),
        (vec![expressions(&["cores Lt 4"])], "cores Lt 4", Some("cores=3")),
        (
            vec![expressions(&["a In 1", "b In 1"]), expressions(&["c In 1"])],
            "a In (1) and b In (1) or c In (1)",
            Some("c=1"),
        ),
        (vec![expressions(&["cores Lt 0"])], "cores Lt 0", None),
        (vec![expressions(&["cores Gt 9223372036854775807"])], "cores Gt 9223372036854775807", None),
        (vec![expressions(&["gpu Exists", "gpu DoesNotExist"])], "gpu Exists", None),
        (vec![expressions(&["cores Gt -1"])], "cores Gt -1 (invalid)", None),
        (vec![field("metadata.name In edge-2")], "metadata.name In (edge-2)", None),
        (vec![json!({})], "an empty term", None),
        (vec![], "with no terms", None),
    ] {
        let mismatch = placement(&[], any_of(&terms)).mismatch(NODE, &labels()).unwrap();
        assert_eq!(mismatch.to_string(), format!("required node affinity {shown}"));
        assert_eq!(mismatch.remedy().as_deref(), remedy, "{shown}");
    }
}

#[test]
fn a_remedy_meets_the_node_selector_too() {
    for (pair, expression, shown, remedy) in [
        (("disk", "ssd"), "zone In a", "nodeSelector disk=ssd", Some("disk=ssd")),
        (
            ("zone", "c"),
            "zone In b c",
            "nodeSelector zone=c and required node affinity zone In (b, c)",
            Some("zone=c"),
        ),
        (("zone", "a"), "zone In b", "required node affinity zone In (b)", None),
        (("disk", "a;\nb"), "zone In a", r"nodeSelector disk=a;\nb", None),
    ] {
        let placement = placement(&[pair], any_of(&[expressions(&[expression])]));
        let mismatch = placement.mismatch(NODE, &labels()).unwrap();
        assert_eq!((mismatch.to_string().as_str(), mismatch.remedy().as_deref()), (shown, remedy));
    }
}
