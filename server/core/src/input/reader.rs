//! Deserializes a tree, typing each scalar by where it stands and by what is asked for.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Unexpected, Visitor};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::Error;
use super::tree::{Content, Entry, Node};
use crate::text::{one_line, time};

/// Leaves room for the cause after a path with a very long key.
const MAX_PATH: usize = 200;

pub(super) fn read<T: DeserializeOwned>(root: &Node) -> Result<T, Error> {
    serde_path_to_error::deserialize(Reader { node: root, place: Place::Other }).map_err(|error| {
        let (path, cause) = (error.path(), with_hint(error.inner().to_string()));
        let line = root.line_of(path.iter().map(|segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        }));
        match path.iter().next() {
            Some(_) => Error::new(line, format!("{}: {cause}", one_line(&path.to_string(), MAX_PATH))),
            None => Error::new(line, cause),
        }
    })
}

/// Puts the nearest valid key or value after an unknown one. serde lists them all, each in backticks.
fn with_hint(cause: String) -> String {
    let hinted = cause.rsplit_once("`, expected ").and_then(|(start, valid)| {
        let typed = start.strip_prefix("unknown ")?.split_once('`')?.1.to_lowercase();
        let distance = |name: &&str| strsim::osa_distance(&typed, &name.to_lowercase());
        let nearest = valid.split('`').skip(1).step_by(2).min_by_key(distance)?;
        (distance(&nearest) <= nearest.len() / 2)
            .then(|| format!("{start}` (did you mean `{nearest}`?), expected {valid}"))
    });
    hinted.unwrap_or(cause)
}

/// What Kubernetes expects at a place in an object, as far as it affects scalars.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Text,
    TextMap,
    TextList,
    Metadata,
    Conditions,
    Condition,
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
            (_, "creationTimestamp" | "deletionTimestamp" | "startTime" | "lastTransitionTime") => Self::Time,
            (_, "controller" | "unschedulable" | "markPodNotReady") => Self::Flag,
            (_, "conditions") => Self::Conditions,
            (_, "failureTolerate" | "nodeName") => Self::Text,
            (_, "labels" | "annotations" | "matchLabels" | "nodeSelector" | "labelsHandler") => Self::TextMap,
            (_, "values" | "names" | "nodeNames") => Self::TextList,
            (_, "metadata") => Self::Metadata,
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

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    place: Place,
}

/// Keys go through `Value`, which unlike `&str` can become a newtype.
fn entries<'de>(
    entries: &[Entry],
    place: Place,
) -> MapDeserializer<'de, impl Iterator<Item = (Value, Reader<'_>)>, serde_json::Error> {
    MapDeserializer::new(
        entries
            .iter()
            .map(move |(key, node)| (key.as_str().into(), Reader { node, place: place.of_value(key) })),
    )
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        let Self { node, place } = self;
        match (&node.content, node.text()) {
            (Content::Map(map), _) => entries(map, place).deserialize_any(visitor),
            (Content::List(items), _) => {
                let items = items.iter().map(|node| Reader { node, place: place.of_item() });
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            (_, Some(text)) if place == Place::Text => visitor.visit_str(text),
            (_, Some(text))
                if place == Place::Time
                    && let Ok(time) = time::parse(text) =>
            {
                visitor.visit_string(time.to_string())
            }
            _ if place == Place::Flag
                && let Some(flag) = node.flag() =>
            {
                visitor.visit_bool(flag)
            }
            _ => node.scalar().deserialize_any(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        Self { place: Place::Flag, ..self }.deserialize_any(visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        Self { place: Place::Text, ..self }.deserialize_any(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        match &self.node.content {
            // A struct types its own fields, even under a key that happens to be `labels`.
            Content::Map(map) => entries(map, Place::Other).deserialize_any(visitor),
            // A derived visitor would fill the fields by position.
            Content::List(_) => Err(de::Error::invalid_type(Unexpected::Seq, &"a map")),
            // A section whose lines are all commented out.
            _ if self.node.is_null() => entries(&[], Place::Other).deserialize_any(visitor),
            _ => Err(de::Error::custom(format!("expected a map, found {}", self.node.describe()))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        match (&self.node.content, self.node.text()) {
            (_, Some(text)) => visitor.visit_enum(text.into_deserializer()),
            (Content::Map(map), _) if map.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(entries(map, self.place)))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, serde_json::Error> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
