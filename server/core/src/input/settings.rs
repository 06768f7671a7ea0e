//! Settings, read as their Rust type asks.

use compact_str::ToCompactString;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::document::{Position, describe};
use super::parse::{self, Limits};
use super::{Document, Error, scalars};
use crate::text::{nearest, one_line};

/// Leaves room for the cause after a path with a very long key.
const MAX_PATH: usize = 200;

pub(super) fn read<T: DeserializeOwned>(
    text: String,
    limits: Limits,
    mut defaults: Option<Value>,
) -> Result<T, Error> {
    let (roots, text) = parse::roots(text, limits)?;
    let root = match roots.as_slice() {
        [] => &Document { value: Map::new().into(), position: Position::default() },
        [root] if root.value.is_object() => root,
        [root] => {
            let cause = format!("expected \"key: value\" pairs, found {}", describe(&root.value));
            return Err(Error::new(root.line(), cause));
        }
        [_, second, ..] => {
            return Err(Error::new(second.line(), "expected one document, but a second one starts here"));
        }
    };
    root.repeated_keys().into_iter().next().map_or(Ok(()), Err)?;
    if let Some(defaults) = &mut defaults {
        json_patch::merge(defaults, &root.value);
    }
    let setting =
        Setting { value: defaults.as_ref().unwrap_or(&root.value), position: &root.position, text: &text };
    serde_path_to_error::deserialize(setting).map_err(|error| {
        let (path, cause) = (error.path(), with_hint(error.inner().to_string()));
        let line = root.position.line_of(path.iter().map(|segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        }));
        let place = path.iter().next().map(|_| format!("{}: ", one_line(&path.to_string(), MAX_PATH)));
        Error::new((line > 0).then_some(line), place.unwrap_or_default() + &cause)
    })
}

/// Puts the nearest valid key or value after an unknown one. serde lists them all, each in backticks.
fn with_hint(cause: String) -> String {
    let hinted = cause.rsplit_once("`, expected ").and_then(|(start, valid)| {
        let typed = start.strip_prefix("unknown ")?.split_once('`')?.1;
        let meant = nearest(typed, valid.split('`').skip(1).step_by(2), typed.len().min(20) / 2)?;
        Some(format!("{start}` (did you mean `{meant}`?), expected {valid}"))
    });
    hinted.unwrap_or(cause)
}

/// Reading straight from serde-saphyr would refuse a section whose lines are all commented out, and would turn
/// the label value `1.10` into `1.1`.
#[derive(Clone, Copy)]
struct Setting<'a> {
    value: &'a Value,
    position: &'a Position,
    text: &'a str,
}

impl<'a> Setting<'a> {
    fn inner(self, step: &str, value: &'a Value) -> Self {
        match self.position.inner.get(step) {
            Some(position) => Self { value, position, ..self },
            // A default, which the text does not have.
            None => Self { value, text: "", ..self },
        }
    }

    fn written(self) -> &'a str {
        self.text.get(self.position.bytes.clone()).unwrap_or_default()
    }
}

type Read<'de, V> = Result<<V as Visitor<'de>>::Value, serde_json::Error>;

impl<'de> Deserializer<'de> for Setting<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        match self.value {
            Value::Object(fields) => {
                // Keys go through `Value`, which unlike `&str` can become a newtype.
                let fields = fields.iter().map(|(key, field)| (Value::from(&**key), self.inner(key, field)));
                MapDeserializer::new(fields).deserialize_any(visitor)
            }
            Value::Array(items) => {
                let items =
                    (0..).zip(items).map(|(index, item)| self.inner(&index.to_compact_string(), item));
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        match scalars::flag(self.written()) {
            Some(flag) => visitor.visit_bool(flag),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        match self.value {
            Value::Bool(_) | Value::Number(_) => visitor.visit_str(self.written()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Read<'de, V> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Read<'de, V> {
        match self.value {
            Value::Object(_) => self.deserialize_any(visitor),
            Value::Null => Map::new().deserialize_any(visitor),
            other => Err(de::Error::custom(format!("expected a map, found {}", describe(other)))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Read<'de, V> {
        match self.value {
            Value::Bool(_) | Value::Number(_) => visitor.visit_enum(self.written().into_deserializer()),
            other => other.deserialize_enum("", &[], visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for Setting<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
