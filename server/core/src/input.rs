//! Manifests, snapshots and config, as people save them.
//!
//! ```text
//! bytes --encoding--> text --json, yaml--> tree --reader--> a Document, or any Deserialize type
//! ```
//!
//! The tree keeps each scalar's source text and line. So `1.10` can stay "1.10" where a string is
//! meant, and an error or a finding can point into the file.

mod document;
mod encoding;
mod json;
mod reader;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;

use std::fmt;

use serde::de::DeserializeOwned;

pub use self::document::Document;
use self::tree::{Content, Node};
use crate::text::one_line;

const MAX_CAUSE: usize = 512;
/// Bytes that aliases may expand to in manifests: enough for thousands of nodes made from one anchor.
const MANIFEST_ALIAS_BUDGET: usize = 128 << 20;
/// The same for settings, which the webhook reads from annotations that any user may write.
const SETTINGS_ALIAS_BUDGET: usize = 1 << 20;

/// Input that is broken or ambiguous. Displays like `line 3: cause`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    /// Counted from 1.
    pub line: Option<usize>,
    /// One line, safe to print.
    pub cause: String,
}

impl Error {
    fn new(line: impl Into<Option<usize>>, cause: impl fmt::Display) -> Self {
        Self { line: line.into(), cause: one_line(&cause.to_string(), MAX_CAUSE).into_owned() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Error {}

/// The objects in a YAML or JSON file, in order, with lists flattened and empty documents left out.
pub fn documents(bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    for root in parse(bytes, MANIFEST_ALIAS_BUDGET)? {
        document::flatten(&root, None, &mut documents)?;
    }
    Ok(documents)
}

/// Reads a file of settings: one map, or nothing, which reads as `{}`.
///
/// Where `T` wants a string, any scalar gives its source text. Where it wants a struct, null gives `{}`.
pub fn typed<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    match parse(bytes, SETTINGS_ALIAS_BUDGET)?.as_slice() {
        [] => {
            let empty = Node { line: 1, content: Content::Map([].into()) };
            reader::read(&empty).map_err(|error| Error { line: None, ..error })
        }
        [root @ Node { content: Content::Map(_), .. }] => reader::read(root),
        [root] => {
            Err(Error::new(root.line, format!("expected \"key: value\" pairs, found {}", root.describe())))
        }
        [_, second, ..] => {
            Err(Error::new(second.line, "expected one document, but a second one starts here"))
        }
    }
}

/// The root of each document that is not empty.
fn parse(bytes: &[u8], alias_budget: usize) -> Result<Vec<Node>, Error> {
    let text = encoding::decode(bytes)?;
    let mut roots = match json::parse(&text) {
        Ok(roots) => roots,
        Err(json::Failure::Invalid(error)) => return Err(error),
        // Of two failed readings, the one that got further is the one that the author meant.
        Err(json::Failure::BrokenStream(json)) => yaml::parse(&text, alias_budget)
            .map_err(|yaml| if json.line >= yaml.line { json } else { yaml })?,
        Err(json::Failure::NotJson) => yaml::parse(&text, alias_budget)?,
    };
    roots.retain(|root| !root.is_null());
    Ok(roots)
}
