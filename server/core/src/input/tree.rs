//! A parsed document whose scalars are not typed yet.

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::{Number, Value};

use super::Error;
use crate::text::Quoted;

/// Far deeper than real objects, and shallow enough for serde_json to read them back inside a review.
const MAX_DEPTH: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Node {
    /// For a map's value, the line of its key.
    pub(super) line: usize,
    pub(super) content: Content,
}

/// Collections are shared, so an alias copies nothing until it is read.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Content {
    /// Unquoted, so it may stand for null, a boolean or a number.
    Plain(Arc<str>),
    Text(Arc<str>),
    List(Arc<[Node]>),
    /// Sorted by key, with no key twice.
    Map(Arc<[Entry]>),
}

pub(super) type Entry = (CompactString, Node);

pub(super) fn check_depth(depth: usize, line: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(Error::new(line, format!("the nesting is deeper than {MAX_DEPTH} levels")));
    }
    Ok(())
}

impl Content {
    /// A key may be `written` only once. Among the `merged`, the first with a key that is still missing wins.
    pub(super) fn map(mut written: Vec<Entry>, mut merged: Vec<Entry>) -> Result<Self, Error> {
        // Both sorts are stable, so the first of equal keys stays first.
        written.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some([(key, first), (_, second)]) = written.array_windows().find(|[a, b]| a.0 == b.0) {
            let cause =
                format!("the key {} is already on line {}: remove one of them", Quoted(key), first.line);
            return Err(Error::new(second.line, cause));
        }
        if !merged.is_empty() {
            written.append(&mut merged);
            written.sort_by(|a, b| a.0.cmp(&b.0));
            written.dedup_by(|a, b| a.0 == b.0);
        }
        Ok(Self::Map(written.into()))
    }
}

impl Node {
    pub(super) fn is_null(&self) -> bool {
        matches!(&self.content, Content::Plain(text) if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The source text of a scalar that is not null.
    pub(super) fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(text) | Content::Text(text) if !self.is_null() => Some(text),
            _ => None,
        }
    }

    /// What a scalar stands for when nothing says that a string is meant.
    pub(super) fn scalar(&self) -> Value {
        let Some(text) = self.text() else { return Value::Null };
        match (&self.content, text) {
            (Content::Text(_), _) => text.into(),
            (_, "true" | "True" | "TRUE") => true.into(),
            (_, "false" | "False" | "FALSE") => false.into(),
            _ => number(text).map_or_else(|| text.into(), Value::Number),
        }
    }

    /// Where a boolean is meant, the words of YAML 1.1 are booleans too, as they are to kubectl and Helm.
    pub(super) fn flag(&self) -> Option<bool> {
        let Content::Plain(text) = &self.content else { return None };
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Some(true),
            "false" | "no" | "n" | "off" => Some(false),
            _ => None,
        }
    }

    /// A map's value by its key, or a list's item by its index.
    pub(super) fn child(&self, step: &str) -> Option<&Self> {
        match &self.content {
            Content::Map(entries) => {
                let index = entries.binary_search_by(|(key, _)| key.as_str().cmp(step)).ok()?;
                entries.get(index).map(|(_, node)| node)
            }
            Content::List(items) => items.get(step.parse::<usize>().ok()?),
            Content::Plain(_) | Content::Text(_) => None,
        }
    }

    /// The line of a descendant, or else of its nearest ancestor that exists.
    pub(super) fn line_of(&self, path: impl Iterator<Item = impl AsRef<str>>) -> usize {
        let mut node = self;
        for step in path {
            match node.child(step.as_ref()) {
                Some(child) => node = child,
                None => break,
            }
        }
        node.line
    }

    /// Names the node in an error.
    pub(super) fn describe(&self) -> String {
        match &self.content {
            Content::Plain(text) if text.contains(":\u{a0}") => {
                format!("the text {}, with a no-break space after its colon: use a plain space", Quoted(text))
            }
            Content::Plain(text) | Content::Text(text) => format!("the text {}", Quoted(text)),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a map".to_owned(),
        }
    }
}

/// Reads numbers as kubectl and Helm do, for which the `0644` of a file mode is octal.
fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let (digits, radix) = [("0x", 16), ("0o", 8), ("0", 8)]
        .into_iter()
        .filter_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)))
        .find(|(digits, radix)| !digits.is_empty() && digits.chars().all(|c| c.is_digit(*radix)))
        .unwrap_or((unsigned, 10));
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let integer = i128::from_str_radix(digits, radix).ok().and_then(|n| Number::from_i128(sign * n));
    integer.or_else(|| Number::from_f64(text.parse().ok()?))
}
