//! Kubernetes' label selectors.

mod requirement;

use std::borrow::Cow;
use std::fmt;

use compact_str::CompactString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};

pub(crate) use self::requirement::{Operator, Requirement};
use crate::k8s::labels::{self, Labels};
use crate::text::{lenient, one_line};

/// A `metav1.LabelSelector`. An empty one matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub(crate) match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) match_expressions: Vec<Requirement>,
}

/// Why the API server would refuse a selector. Displays only the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    /// The field within the selector, such as `matchExpressions[0].operator`.
    pub(crate) path: String,
    cause: Cause,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Label(#[from] labels::Error),
    #[error("{0} is not a label selector's operator: use In, NotIn, Exists or DoesNotExist")]
    Operator(Operator),
    #[error("{0} needs at least one value")]
    NeedsValues(Operator),
    #[error("{0} takes no values")]
    TakesNoValues(Operator),
}

impl Error {
    fn new(path: impl Into<String>, cause: impl Into<Cause>) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }
}

impl Selector {
    pub(crate) fn new(match_labels: Labels, match_expressions: Vec<Requirement>) -> Self {
        Self { match_labels, match_expressions }
    }

    /// Selects whatever has the label `key`.
    pub fn has(key: &str) -> Self {
        Self::default().and(key, Operator::Exists)
    }

    /// Narrows this to what lacks the label `key`.
    pub(crate) fn without(&self, key: &str) -> Self {
        self.clone().and(key, Operator::DoesNotExist)
    }

    fn and(mut self, key: &str, operator: Operator) -> Self {
        self.match_expressions.push(Requirement { key: key.into(), operator, values: Vec::new() });
        self
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Reports the first malformed field.
    pub(crate) fn check(&self) -> Result<(), Error> {
        for (key, value) in self.match_labels.iter() {
            labels::check_key(key)
                .and_then(|()| labels::check_value(value))
                .map_err(|cause| Error::new(format!("matchLabels[{}]", one_line(key, 320)), cause))?;
        }
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            requirement.check().map_err(|error| {
                Error::new(format!("matchExpressions[{index}].{}", error.path), error.cause)
            })?;
        }
        Ok(())
    }

    /// A malformed selector matches nothing.
    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.admits(labels))
            && self.check().is_ok()
    }

    /// The selector as the API's `labelSelector` parameter, not yet URL-encoded.
    ///
    /// That syntax has no quoting: it is [`check`](Self::check) that keeps a key or value from changing the meaning.
    pub(crate) fn to_query(&self) -> Result<String, Error> {
        self.check()?;
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|Requirement { key, operator, values }| {
            // The API's parser trips over some runs of commas, which repeated empty values would make.
            let mut values: Vec<&str> = values.iter().map(CompactString::as_str).collect();
            values.sort_unstable();
            values.dedup();
            match operator {
                Operator::Exists => key.to_string(),
                Operator::DoesNotExist => format!("!{key}"),
                Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                _ => format!("{key} in ({})", values.join(",")),
            }
        });
        Ok(labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

/// Unknown fields are refused at every level, since a misspelt one would widen the selection.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct ClosedSelector {
    match_labels: Labels,
    #[serde(deserialize_with = "lenient::or_default")]
    match_expressions: Vec<ClosedRequirement>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map with key, operator and values")]
struct ClosedRequirement {
    #[serde(deserialize_with = "lenient::text")]
    key: CompactString,
    operator: Operator,
    #[serde(deserialize_with = "lenient::texts")]
    values: Vec<CompactString>,
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SelectorVisitor)
    }
}

/// Takes null as well as a map, and not the list that a derived visitor would read as "everything".
struct SelectorVisitor;

impl<'de> de::Visitor<'de> for SelectorVisitor {
    type Value = Selector;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a label selector with matchLabels or matchExpressions")
    }

    fn visit_unit<E>(self) -> Result<Selector, E> {
        Ok(Selector::default())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Selector, A::Error> {
        let closed = ClosedSelector::deserialize(MapAccessDeserializer::new(map))?;
        let open = |ClosedRequirement { key, operator, values }| Requirement { key, operator, values };
        Ok(Selector::new(closed.match_labels, closed.match_expressions.into_iter().map(open).collect()))
    }
}

impl JsonSchema for Selector {
    fn schema_name() -> Cow<'static, str> {
        "LabelSelector".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["object", "null"],
            "additionalProperties": false,
            "properties": {
                "matchLabels": generator.subschema_for::<Labels>(),
                "matchExpressions": {
                    "type": ["array", "null"],
                    "items": {
                        "type": "object",
                        "additionalProperties": false,
                        "required": ["key", "operator"],
                        "properties": {
                            "key": {"type": "string"},
                            "operator": {"enum": ["In", "NotIn", "Exists", "DoesNotExist"]},
                            "values": {"type": ["array", "null"], "items": {"type": ["string", "boolean", "number"]}},
                        },
                    },
                },
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(json: Value) -> Selector {
        serde_json::from_value(json).unwrap()
    }

    fn expression(key: &str, operator: &str, values: Value) -> Selector {
        read(json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]}))
    }

    fn labels() -> Labels {
        Labels::from_iter([("zone", "a"), ("gpu", "true"), ("edge", "")])
    }

    #[test]
    fn selectors_match_and_become_queries() {
        let both =
            json!({"matchLabels": {"zone": "a"}, "matchExpressions": [{"key": "x", "operator": "Exists"}]});
        for (selector, matches, query) in [
            (read(json!(null)), true, ""),
            (read(json!({"matchLabels": null, "matchExpressions": null})), true, ""),
            (read(json!({"matchLabels": {"gpu": true, "edge": null}})), true, "edge=,gpu=true"),
            (read(json!({"matchLabels": {"zone": "b"}})), false, "zone=b"),
            (read(json!({"matchLabels": {"x": ""}})), false, "x="),
            (read(both), false, "zone=a,x"),
            (expression("zone", "In", json!(["b", "a"])), true, "zone in (a,b)"),
            (expression("gpu", "In", json!([true, 1])), true, "gpu in (1,true)"),
            (expression("x", "In", json!(["a", "", ""])), false, "x in (,a)"),
            (expression("zone", "NotIn", json!(["a"])), false, "zone notin (a)"),
            (expression("x", "NotIn", json!(["a"])), true, "x notin (a)"),
            (expression("edge", "Exists", json!(null)), true, "edge"),
            (expression("edge", "DoesNotExist", json!([])), false, "!edge"),
            (expression("x", "DoesNotExist", json!([])), true, "!x"),
        ] {
            assert_eq!(selector.matches(&labels()), matches, "{query}");
            assert_eq!(selector.to_query().unwrap(), query);
            assert_eq!(read(json!(selector)), selector);
        }
    }

    #[test]
    fn a_malformed_selector_is_reported_and_matches_nothing() {
        for (selector, path, cause) in [
            (read(json!({"matchLabels": {"a\n": "b"}})), r"matchLabels[a\n]", "is not a label key"),
            (read(json!({"matchLabels": {"a": "b,c"}})), "matchLabels[a]", "is not a label value"),
            (read(json!({"matchExpressions": [{}]})), "matchExpressions[0].key", "is not a label key"),
            (expression("a,b", "DoesNotExist", json!([])), "matchExpressions[0].key", "is not a label key"),
            (expression("zone", "in", json!(["a"])), "matchExpressions[0].operator", "\"in\" is not"),
            (expression("zone", "Gt", json!([1])), "matchExpressions[0].operator", "Gt is not"),
            (expression("zone", "NotIn", json!([])), "matchExpressions[0].values", "at least one value"),
            (expression("zone", "Exists", json!(["a"])), "matchExpressions[0].values", "takes no values"),
            (expression("zone", "In", json!(["a", "b),c"])), "matchExpressions[0].values[1]", "label value"),
        ] {
            let error = selector.check().unwrap_err();
            assert_eq!(error.path, path);
            assert!(error.to_string().contains(cause), "{error}");
            assert_eq!(selector.to_query(), Err(error));
            assert!(!selector.matches(&labels()), "{selector:?}");
        }
    }

    #[test]
    fn a_typo_does_not_select_everything() {
        for json in [
            json!({"matchLabel": {"zone": "a"}}),
            json!({"zone": "a"}),
            json!({"matchExpressions": [{"key": "zone", "operator": "Exists", "value": ["a"]}]}),
            json!([]),
            json!("zone=a"),
        ] {
            assert!(Selector::deserialize(&json).is_err(), "{json}");
        }
    }

    #[test]
    fn empty_fields_are_not_written() {
        assert_eq!(json!(Selector::default()), json!({}));
        let written = json!({"matchExpressions": [{"key": "a", "operator": "Exists"}]});
        assert_eq!(json!(expression("a", "Exists", json!([]))), written);
    }
}
