//! What Holdfast does when a rule finds something.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use strum::IntoStaticStr;

/// Each mode does all that the one before it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Disabled,
    /// A log line, a metric and an audit annotation.
    Audit,
    /// A warning or an Event.
    Warn,
    /// Refusals, and changes to workloads.
    #[default]
    Enforce,
}

impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ModeVisitor)
    }
}

struct ModeVisitor;

impl Visitor<'_> for ModeVisitor {
    type Value = Mode;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("disabled, audit, warn or enforce")
    }

    /// Helm passes an unquoted `off` on as `false`.
    fn visit_bool<E: Error>(self, value: bool) -> Result<Mode, E> {
        if value { Err(E::invalid_value(Unexpected::Bool(value), &self)) } else { Ok(Mode::Disabled) }
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Mode, E> {
        match value {
            "disabled" | "off" | "false" => Ok(Mode::Disabled),
            "audit" => Ok(Mode::Audit),
            "warn" => Ok(Mode::Warn),
            "enforce" => Ok(Mode::Enforce),
            _ => Err(E::invalid_value(Unexpected::Str(value), &self)),
        }
    }
}

impl JsonSchema for Mode {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Mode".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": ["disabled", "audit", "warn", "enforce", "off", "false", false]})
    }
}
