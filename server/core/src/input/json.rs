//! Builds trees from a stream of JSON.
//!
//! The YAML parser will not do: it wants `---` between values, and refuses long keys and some characters.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::Error;
use super::tree::{self, Content, Node};

pub(super) enum Failure {
    /// The text is JSON, and has a fault.
    Invalid(Error),
    /// It starts with a whole JSON value and breaks later, so it may be YAML.
    BrokenStream(Error),
    NotJson,
}

/// The root of each value in `text`.
pub(super) fn parse(text: &str) -> Result<Vec<Node>, Failure> {
    let mut values = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(|error| classify(text, &error, !values.is_empty()))?;
        if !value.get().starts_with(['{', '[']) {
            return Err(Failure::NotJson);
        }
        values.push(value);
    }
    let mut builder = Builder { rest: text, line: 1 };
    values.into_iter().map(|value| builder.node(value, 0).map_err(Failure::Invalid)).collect()
}

fn classify(text: &str, error: &serde_json::Error, after_a_value: bool) -> Failure {
    let (line, column) = (error.line(), error.column());
    let rest = text.lines().nth(line.saturating_sub(1)).and_then(|line| line.get(column.saturating_sub(1)..));
    // YAML would take such a comment for part of a key or value.
    if rest.is_some_and(|rest| rest.starts_with("//") || rest.starts_with("/*")) {
        Failure::Invalid(Error::new(line, "JSON has no comments: remove this one"))
    } else if after_a_value {
        Failure::BrokenStream(invalid(line, error))
    } else {
        Failure::NotJson
    }
}

fn invalid(line: usize, error: &serde_json::Error) -> Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    Error::new(line, format!("invalid JSON: {cause}"))
}

/// serde_json gives no positions, but a raw value is a slice of the text, which amounts to one.
struct Builder<'a> {
    /// The text from the last value on. Values are visited in the order in which they are written.
    rest: &'a str,
    line: usize,
}

impl<'a> Builder<'a> {
    fn node(&mut self, value: &'a RawValue, depth: usize) -> Result<Node, Error> {
        let line = self.advance_to(value);
        let content = match value.get().as_bytes().first() {
            Some(b'[') => {
                tree::check_depth(depth + 1, line)?;
                let items = self.read::<Vec<_>>(value)?.into_iter().map(|item| self.node(item, depth + 1));
                Content::List(items.collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                tree::check_depth(depth + 1, line)?;
                let mut entries = Vec::new();
                for (key, value) in self.read::<Pairs<'_>>(value)?.0 {
                    let line = self.advance_to(key);
                    entries.push((self.read(key)?, Node { line, ..self.node(value, depth + 1)? }));
                }
                Content::map(entries, Vec::new())?
            }
            Some(b'"') => Content::Text(self.read::<CompactString>(value)?.as_str().into()),
            _ => Content::Plain(value.get().into()),
        };
        Ok(Node { line, content })
    }

    fn advance_to(&mut self, value: &RawValue) -> usize {
        let distance = value.get().as_ptr().addr().saturating_sub(self.rest.as_ptr().addr());
        if let Some((passed, rest)) = self.rest.split_at_checked(distance) {
            self.line += passed.matches('\n').count();
            self.rest = rest;
        }
        self.line
    }

    fn read<T: Deserialize<'a>>(&self, value: &'a RawValue) -> Result<T, Error> {
        T::deserialize(value).map_err(|error| invalid(self.line, &error))
    }
}

/// An object's members in order, with any repeated keys.
#[derive(Default)]
struct Pairs<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Pairs<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Pairs<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}
