//! Deserializers for fields that Go reads as their zero value, or that YAML has turned into another type.

use std::fmt;

use compact_str::{CompactString, ToCompactString, format_compact};
use serde::{Deserialize, Deserializer, de};

/// Reads null as the default.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Reads a list in which null, for the list or an item, is the default.
pub(crate) fn items<'de, D, T>(deserializer: D) -> Result<Box<[T]>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    let items: Vec<Option<T>> = or_default(deserializer)?;
    Ok(items.into_iter().map(Option::unwrap_or_default).collect())
}

/// Reads any scalar as text, and null as empty.
pub(crate) fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<CompactString, D::Error> {
    deserializer.deserialize_any(TextVisitor)
}

/// Reads a list of [`text`], and null as an empty list.
pub(crate) fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<CompactString>, D::Error> {
    let texts: Vec<Text> = or_default(deserializer)?;
    Ok(texts.into_iter().map(|Text(text)| text).collect())
}

/// [`text`] as a type, for the inside of a collection.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Text(#[serde(deserialize_with = "text")] pub(crate) CompactString);

struct TextVisitor;

impl de::Visitor<'_> for TextVisitor {
    type Value = CompactString;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<CompactString, E> {
        Ok(text.into())
    }

    fn visit_unit<E>(self) -> Result<CompactString, E> {
        Ok(CompactString::default())
    }

    fn visit_bool<E>(self, value: bool) -> Result<CompactString, E> {
        Ok(value.to_compact_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<CompactString, E> {
        Ok(number.to_compact_string())
    }

    fn visit_i64<E>(self, number: i64) -> Result<CompactString, E> {
        Ok(number.to_compact_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<CompactString, E> {
        // Unlike Display, Debug keeps the fraction of `1.0`.
        Ok(format_compact!("{number:?}"))
    }
}
