//! Labels and annotations, and the syntax that Kubernetes demands of them.

use std::borrow::Cow;
use std::fmt;

use compact_str::CompactString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::text::Quoted;
use crate::text::lenient::Text;

const MAX_NAME: usize = 63;
const MAX_PREFIX: usize = 253;
const MOST_SCANNED: usize = 32;

/// An immutable string map in one allocation, sorted by key.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<[(CompactString, CompactString)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = match self.0.len() {
            // Most keys differ in length, which a scan sees without reading them.
            ..=MOST_SCANNED => self.0.iter().position(|(other, _)| other == key)?,
            _ => self.0.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?,
        };
        self.0.get(index).map(|(_, value)| value.as_str())
    }

    /// The pairs, in the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A copy with `key` set, or removed if `value` is `None`.
    pub(crate) fn with(&self, key: &str, value: Option<&str>) -> Self {
        self.iter().filter(|(other, _)| *other != key).chain(value.map(|value| (key, value))).collect()
    }

    fn from_pairs(mut pairs: Vec<(CompactString, CompactString)>) -> Self {
        // The API server sends keys in order.
        if !pairs.is_sorted_by(|a, b| a.0 < b.0) {
            // The last of equal keys wins, as in Go.
            pairs.reverse();
            pairs.sort_by(|a, b| a.0.cmp(&b.0));
            pairs.dedup_by(|a, b| a.0 == b.0);
        }
        Self(pairs.into_boxed_slice())
    }
}

impl<K: Into<CompactString>, V: Into<CompactString>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self::from_pairs(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LabelsVisitor)
    }
}

struct LabelsVisitor;

impl<'de> de::Visitor<'de> for LabelsVisitor {
    type Value = Labels;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_unit<E>(self) -> Result<Labels, E> {
        Ok(Labels::default())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
        let mut pairs = Vec::new();
        while let Some((key, Text(value))) = map.next_entry()? {
            pairs.push((key, value));
        }
        Ok(Labels::from_pairs(pairs))
    }
}

impl JsonSchema for Labels {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Labels".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["object", "null"],
            "additionalProperties": {"type": ["string", "boolean", "number", "null"]},
        })
    }
}

/// A key or value that the API server would refuse.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "{} is not a label key: the part before \"/\" must be a lower-case DNS name of at most {MAX_PREFIX} characters",
        Quoted(.0)
    )]
    Prefix(String),
    #[error(
        "{} is not a label key: its name must be 1 to {MAX_NAME} letters, digits, \"-\", \"_\" or \".\", \
         with a letter or digit at each end",
        Quoted(.0)
    )]
    Name(String),
    #[error(
        "{} is not a label value: it must be at most {MAX_NAME} letters, digits, \"-\", \"_\" or \".\", \
         with a letter or digit at each end",
        Quoted(.0)
    )]
    Value(String),
}

pub(crate) fn check_key(key: &str) -> Result<(), Error> {
    let name = match key.split_once('/') {
        Some((prefix, _)) if !is_subdomain(prefix) => return Err(Error::Prefix(key.to_owned())),
        Some((_, name)) => name,
        None => key,
    };
    if is_name(name) { Ok(()) } else { Err(Error::Name(key.to_owned())) }
}

pub(crate) fn check_value(value: &str) -> Result<(), Error> {
    if value.is_empty() || is_name(value) { Ok(()) } else { Err(Error::Value(value.to_owned())) }
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME && is_word(text, |byte| matches!(byte, b'A'..=b'Z' | b'-' | b'_' | b'.'))
}

/// Unlike DNS, Kubernetes does not limit the length of each part.
fn is_subdomain(text: &str) -> bool {
    text.len() <= MAX_PREFIX && text.split('.').all(|part| is_word(part, |byte| byte == b'-'))
}

/// Lower-case letters, digits and what `also` allows, with a letter or digit at each end.
fn is_word(text: &str, also: impl Fn(u8) -> bool) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.last().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.iter().all(|&byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || also(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_read_leniently_and_written_in_order() {
        for (json, written) in [
            ("null", "{}"),
            (r#"{"b":"2","a":"\u0031"}"#, r#"{"a":"1","b":"2"}"#),
            (r#"{"a":"old","a":"new"}"#, r#"{"a":"new"}"#),
            (r#"{"a":null,"b":true,"c":-7,"d":1.0}"#, r#"{"a":"","b":"true","c":"-7","d":"1.0"}"#),
        ] {
            assert_eq!(
                serde_json::to_string(&serde_json::from_str::<Labels>(json).unwrap()).unwrap(),
                written
            );
        }
        for json in ["[]", r#""a=b""#, r#"{"a":["b"]}"#] {
            assert!(serde_json::from_str::<Labels>(json).is_err(), "{json}");
        }
    }

    #[test]
    fn a_key_is_found_among_few_and_among_many() {
        for count in [1, MOST_SCANNED, MOST_SCANNED + 1] {
            let labels: Labels = (0..count).map(|n| (format!("k{n}"), format!("v{n}"))).collect();
            (0..count).for_each(|n| assert_eq!(labels.get(&format!("k{n}")), Some(&*format!("v{n}"))));
            assert_eq!(labels.get("k"), None);
        }
    }

    #[test]
    fn with_sets_replaces_and_removes() {
        let labels = Labels::from_iter([("c", "3"), ("a", "1")]);
        assert_eq!((labels.get("c"), labels.get("b")), (Some("3"), None));
        assert_eq!(labels.with("b", Some("2")), Labels::from_iter([("a", "1"), ("b", "2"), ("c", "3")]));
        assert_eq!(labels.with("a", Some("")), Labels::from_iter([("a", ""), ("c", "3")]));
        assert_eq!(labels.with("a", None), Labels::from_iter([("c", "3")]));
        assert_eq!(labels.with("b", None), labels);
    }

    #[test]
    fn keys_follow_kubernetes_syntax() {
        let long = |prefix, name| format!("{}/{}", "p".repeat(prefix), "n".repeat(name));
        for key in ["a", "1", "A_b.c-D", "node-role.kubernetes.io/Edge", &long(253, 63)] {
            assert_eq!(check_key(key), Ok(()));
        }
        for key in ["", "-a", "a.", "a b", "a,b", "é", "a\n", "a/", "a/b/c", &long(1, 64)] {
            assert_eq!(check_key(key), Err(Error::Name(key.to_owned())));
        }
        for key in ["/a", "A.io/a", "a_b/c", "a..b/c", "a-.b/c", &long(254, 1)] {
            assert_eq!(check_key(key), Err(Error::Prefix(key.to_owned())));
        }
    }

    #[test]
    fn values_follow_kubernetes_syntax() {
        for value in ["", "1.10", "A_b-c", &"v".repeat(63)] {
            assert_eq!(check_value(value), Ok(()));
        }
        for value in ["-1", "+1", "a/b", "a)", " ", &"v".repeat(64)] {
            assert_eq!(check_value(value), Err(Error::Value(value.to_owned())));
        }
    }
}
