//! One object from a file, and the lists that objects come in.

use std::collections::BTreeMap;
use std::ops::Range;
use std::{iter, mem};

use compact_str::CompactString;
use serde_json::Value;

use super::Error;
use crate::text::Quoted;

/// Longer than any real `apiVersion` or `kind`. Each item gets a copy, so the length must be bounded.
const MAX_INHERITED: usize = 320;

/// An object, and where its fields stand in the file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Document {
    /// Always a JSON object.
    pub value: Value,
    pub(super) position: Position,
}

/// Where a value stands in its text.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Position {
    /// For a map's value, the line of its key.
    pub(super) line: u32,
    /// The line on which its key was written before, if it was.
    pub(super) earlier_line: Option<u32>,
    /// The bytes of a scalar.
    pub(super) bytes: Range<usize>,
    /// Those of the values in it, by key or index.
    pub(super) inner: BTreeMap<CompactString, Position>,
}

impl Position {
    /// The line of an inner value, or else of its nearest ancestor that exists.
    pub(super) fn line_of(&self, mut path: impl Iterator<Item = impl AsRef<str>>) -> usize {
        let inner = path.next().and_then(|step| self.inner.get(step.as_ref()));
        inner.map_or(self.line as usize, |inner| inner.line_of(path))
    }

    fn find_repeats(&self, found: &mut Vec<Error>) {
        for (key, inner) in &self.inner {
            if let Some(line) = inner.earlier_line {
                let cause = format!("the key {} is already on line {line}: remove one of them", Quoted(key));
                found.push(Error::new(inner.line as usize, cause));
            }
            inner.find_repeats(found);
        }
    }
}

impl Document {
    /// The line on which the object starts, counted from 1.
    pub fn line(&self) -> usize {
        self.position.line as usize
    }

    /// The line of a field such as `spec.nodeNames[2]` or `metadata.labels[holdfast.dev/pre-delete]`, or else
    /// of its nearest ancestor that exists.
    pub fn line_of(&self, path: &str) -> usize {
        self.position.line_of(steps(path))
    }

    /// The keys that a map has more than once. As with kubectl, the last one counts.
    pub(crate) fn repeated_keys(&self) -> Vec<Error> {
        let mut found = Vec::new();
        self.position.find_repeats(&mut found);
        found
    }

    /// Appends the objects that this is or lists.
    pub(super) fn flatten(mut self, objects: &mut Vec<Self>) -> Result<(), Error> {
        let (line, kind) = (self.line(), self.value["kind"].as_str().unwrap_or_default());
        match (&self.value, kind.strip_suffix("List"), self.value.get("items")) {
            (Value::Null, ..) | (_, Some(""), None) => {}
            // Go writes an empty list as null.
            (_, Some(kind), Some(Value::Array(_) | Value::Null)) => {
                let (kind, first) = (kind.to_owned(), objects.len());
                self.take("items").flatten(objects)?;
                // The API server leaves the type out of the items of a `NodeList` or the like.
                for object in objects[first..].iter_mut().filter(|_| !kind.is_empty()) {
                    object.inherit("kind", Some(&kind));
                    object.inherit("apiVersion", self.value["apiVersion"].as_str());
                }
            }
            (_, Some(""), Some(items)) => {
                let cause = format!("items: expected a list, found {}", describe(items));
                return Err(Error::new(self.line_of("items"), cause));
            }
            (Value::Object(_), ..) => objects.push(self),
            (Value::Array(items), ..) => {
                (0..items.len()).try_for_each(|index| self.take(&index.to_string()).flatten(objects))?
            }
            (other, ..) => {
                return Err(Error::new(
                    line,
                    format!("expected a Kubernetes object, found {}", describe(other)),
                ));
            }
        }
        Ok(())
    }

    /// Moves out the value with this key or index.
    fn take(&mut self, step: &str) -> Self {
        Self {
            value: self.value.pointer_mut(&format!("/{step}")).map(mem::take).unwrap_or_default(),
            position: self.position.inner.remove(step).unwrap_or_default(),
        }
    }

    pub(super) fn inherit(&mut self, key: &str, value: Option<&str>) {
        if let Some(value) = value.filter(|value| value.len() <= MAX_INHERITED && self.value[key].is_null()) {
            self.value[key] = value.into();
        }
    }
}

fn steps(mut path: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let rest = path.strip_prefix('.').unwrap_or(path);
        let (step, rest) = match rest.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']')?,
            None if rest.is_empty() => return None,
            None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        };
        path = rest;
        Some(step)
    })
}

/// Names a value in an error.
pub(super) fn describe(value: &Value) -> String {
    match value {
        Value::String(text) if text.contains(":\u{a0}") => {
            format!("the text {}, with a no-break space after its colon: use a plain space", Quoted(text))
        }
        Value::String(text) => format!("the text {}", Quoted(text)),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a map".to_owned(),
        scalar => scalar.to_string(),
    }
}
