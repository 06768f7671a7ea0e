//! One object from a file, and the lists that objects come in.

use std::iter;

use serde_json::{Map, Value};

use super::tree::{Content, Node};
use super::{Error, reader};

/// Longer than any real `apiVersion` or `kind`. Each item gets a copy, so the length must be bounded.
const MAX_INHERITED: usize = 320;

/// An object, and where its fields stand in the file.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    /// Always a JSON object.
    pub value: Value,
    source: Node,
}

impl Document {
    /// The line on which the object starts, counted from 1.
    pub fn line(&self) -> usize {
        self.source.line
    }

    /// The line of a field such as `spec.nodeNames[2]` or `metadata.labels[holdfast.dev/pre-delete]`, or else
    /// of its nearest ancestor that exists.
    pub fn line_of(&self, path: &str) -> usize {
        self.source.line_of(steps(path))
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

/// Appends the objects in `node`, which is an item of `list` if there is one.
pub(super) fn flatten(node: &Node, list: Option<&Node>, documents: &mut Vec<Document>) -> Result<(), Error> {
    match &node.content {
        Content::List(items) => items.iter().try_for_each(|item| flatten(item, list, documents)),
        Content::Map(_) => match (field(node, "kind"), node.child("items")) {
            (Some(kind), Some(items)) if kind.ends_with("List") && is_list(items) => {
                flatten(items, Some(node), documents)
            }
            (Some("List"), Some(items)) => {
                Err(Error::new(items.line, format!("items: expected a list, found {}", items.describe())))
            }
            (Some("List"), None) => Ok(()),
            _ => {
                let mut object = reader::read(node)?;
                if let Some(list) = list {
                    inherit_type(&mut object, list);
                }
                documents.push(Document { value: Value::Object(object), source: node.clone() });
                Ok(())
            }
        },
        _ if node.is_null() => Ok(()),
        _ => Err(Error::new(node.line, format!("expected a Kubernetes object, found {}", node.describe()))),
    }
}

/// Go writes an empty list as null.
fn is_list(node: &Node) -> bool {
    node.is_null() || matches!(node.content, Content::List(_))
}

/// The API server leaves `apiVersion` and `kind` out of the items of a `NodeList` or the like.
fn inherit_type(object: &mut Map<String, Value>, list: &Node) {
    let kind = field(list, "kind").and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
    for (key, value) in [("kind", kind), ("apiVersion", kind.and(field(list, "apiVersion")))] {
        if let Some(value) = value.filter(|value| value.len() <= MAX_INHERITED)
            && object.get(key).is_none_or(Value::is_null)
        {
            object.insert(key.to_owned(), value.into());
        }
    }
}

fn field<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.child(key)?.text()
}
