//! What an unquoted scalar means, which depends on the field that it stands in.

use compact_str::ToCompactString;
use serde_json::Value;

use super::Document;
use super::document::Position;
use crate::text::time;

/// What Kubernetes expects at a place in an object, as far as it affects scalars.
#[derive(Clone, Copy)]
enum Place {
    Text,
    TextMap,
    TextList,
    Metadata,
    Conditions,
    Condition,
    Profiles,
    Time,
    Flag,
    Other,
}

impl Place {
    fn of_value(self, key: &str) -> Self {
        match (self, key) {
            (Self::TextMap, _) | (Self::Metadata, "name" | "namespace") | (Self::Condition, "status") => {
                Self::Text
            }
            (Self::Profiles, _) => Self::Other,
            (_, "creationTimestamp" | "deletionTimestamp" | "startTime" | "lastTransitionTime") => Self::Time,
            (_, "controller" | "unschedulable" | "markPodNotReady") => Self::Flag,
            (_, "conditions") => Self::Conditions,
            (_, "failureTolerate" | "nodeName") => Self::Text,
            (_, "labels" | "annotations" | "matchLabels" | "nodeSelector" | "labelsHandler") => Self::TextMap,
            (_, "values" | "names" | "nodeNames") => Self::TextList,
            (_, "metadata") => Self::Metadata,
            (_, "profiles") => Self::Profiles,
            _ => Self::Other,
        }
    }

    fn of_item(self) -> Self {
        match self {
            Self::TextList => Self::Text,
            Self::Conditions => Self::Condition,
            _ => Self::Other,
        }
    }
}

pub(super) fn retype(mut document: Document, text: &str) -> Document {
    retype_at(Place::Other, &mut document.value, &document.position, text);
    document
}

fn retype_at(place: Place, value: &mut Value, position: &Position, text: &str) {
    let written = text.get(position.bytes.clone()).unwrap_or_default();
    let inner = |place, step: &str, value| {
        position.inner.get(step).map(|position| retype_at(place, value, position, text))
    };
    match (place, &mut *value) {
        (_, Value::Object(fields)) => {
            fields.iter_mut().for_each(|(key, field)| _ = inner(place.of_value(key), key, field))
        }
        (_, Value::Array(items)) => (0..)
            .zip(items)
            .for_each(|(index, item)| _ = inner(place.of_item(), &index.to_compact_string(), item)),
        (Place::Time, Value::String(own)) if let Ok(time) = time::parse(own) => *own = time.to_string(),
        (Place::Flag, _) if let Some(flag) = flag(written) => *value = flag.into(),
        (Place::Text, Value::Bool(_) | Value::Number(_)) => *value = written.into(),
        // A commit such as `12e4567` is too large a number to be one.
        (_, Value::String(own)) if own.ends_with(".inf") && written.parse::<f64>().is_ok() => {
            *own = written.into()
        }
        _ => {}
    }
}

/// Where a boolean is meant, the words of YAML 1.1 are booleans too, as they are to kubectl and Helm.
pub(super) fn flag(written: &str) -> Option<bool> {
    match written.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" => Some(true),
        "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}
