//! One `key operator values` expression, as label selectors and node affinity share it.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Cause, Error};
use crate::k8s::labels::{self, Labels};
use crate::text::lenient;

/// A `LabelSelectorRequirement` or a `NodeSelectorRequirement`. It may be malformed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, expecting = "a map with key, operator and values")]
pub(crate) struct Requirement {
    #[serde(deserialize_with = "lenient::text")]
    pub(crate) key: CompactString,
    pub(crate) operator: Operator,
    #[serde(deserialize_with = "lenient::texts", skip_serializing_if = "Vec::is_empty")]
    pub(crate) values: Vec<CompactString>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    /// Only in node affinity.
    Gt,
    /// Only in node affinity.
    Lt,
    /// Kept as written, so that an error can name it.
    Unknown(CompactString),
}

impl Requirement {
    /// Whether `labels` satisfy the requirement, supposing that it is well formed.
    pub(crate) fn admits(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers = || value?.parse::<i64>().ok().zip(self.bound());
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(number, bound)| number > bound),
            Operator::Lt => numbers().is_some_and(|(number, bound)| number < bound),
            Operator::Unknown(_) => false,
        }
    }

    /// The single integer that `Gt` and `Lt` compare with.
    pub(crate) fn bound(&self) -> Option<i64> {
        match self.values.as_slice() {
            [value] => value.parse().ok(),
            _ => None,
        }
    }

    /// Checks it as part of a label selector, which has no `Gt` or `Lt`.
    pub(crate) fn check(&self) -> Result<(), Error> {
        labels::check_key(&self.key).map_err(|cause| Error::new("key", cause))?;
        match (&self.operator, self.values.is_empty()) {
            (Operator::In | Operator::NotIn, false) | (Operator::Exists | Operator::DoesNotExist, true) => {}
            (operator @ (Operator::In | Operator::NotIn), true) => {
                return Err(Error::new("values", Cause::NeedsValues(operator.clone())));
            }
            (operator @ (Operator::Exists | Operator::DoesNotExist), false) => {
                return Err(Error::new("values", Cause::TakesNoValues(operator.clone())));
            }
            (operator, _) => return Err(Error::new("operator", Cause::Operator(operator.clone()))),
        }
        self.values.iter().enumerate().try_for_each(|(index, value)| {
            labels::check_value(value).map_err(|cause| Error::new(format!("values[{index}]"), cause))
        })
    }
}

impl Operator {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
            Self::Unknown(text) => text,
        }
    }
}

impl Default for Operator {
    fn default() -> Self {
        Self::Unknown(CompactString::default())
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown(text) => crate::text::Quoted(text).fmt(f),
            known => f.write_str(known.as_str()),
        }
    }
}

impl Serialize for Operator {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Operator {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = lenient::text(deserializer)?;
        let known = [Self::In, Self::NotIn, Self::Exists, Self::DoesNotExist, Self::Gt, Self::Lt];
        Ok(known.into_iter().find(|operator| operator.as_str() == text).unwrap_or(Self::Unknown(text)))
    }
}
