//! Manifests, snapshots, config and annotations, as people save them.
//!
//! serde-saphyr reads the text into JSON values, and says where each one stands. So `1.10` can stay "1.10"
//! where a string is meant, and an error or a finding can point into the file.

mod document;
pub(crate) mod dump;
mod parse;
mod scalars;
mod settings;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::document::Document;
use self::parse::Limits;
use crate::text::one_line;

const MAX_CAUSE: usize = 512;

/// Room for thousands of nodes made from one anchor, and shallow enough for serde_json to read an object back.
const MANIFEST: Limits =
    Limits { depth: 100, values: usize::MAX, aliased_values: 2_000_000, aliased_mib: 128 };
const SETTINGS: Limits = Limits { depth: 20, values: usize::MAX, aliased_values: 100_000, aliased_mib: 1 };
/// Any user may write one, and the webhook reads many at once.
const ANNOTATION: Limits = Limits { values: 5_000, ..SETTINGS };

/// Input that is broken or ambiguous. Displays like `line 3: cause`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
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

/// The objects in a YAML or JSON file, in order, with lists flattened and empty documents left out.
pub fn documents(bytes: &[u8]) -> Result<Vec<Document>, Error> {
    flatten(parse::roots(decode(bytes)?, MANIFEST)?.0)
}

/// The same for a file that may be something else, such as a chart's values or a JSON patch. That gives `None`.
pub fn documents_if_manifest(bytes: &[u8]) -> Result<Option<Vec<Document>>, Error> {
    let text = decode(bytes)?;
    let is_template = text.lines().any(|line| {
        line.split_once("{{")
            .is_some_and(|(_, action)| [".Values", ".Release"].iter().any(|name| action.contains(name)))
    });
    match parse::roots(text, MANIFEST) {
        Ok((roots, _)) if roots.iter().any(|root| is_meant_as_object(&root.value)) => {
            flatten(roots).map(Some)
        }
        Err(error) if !is_template => Err(error),
        _ => Ok(None),
    }
}

/// Takes in objects that lack a field, so that they are reported. `Chart.yaml` has an `apiVersion`, and values
/// may have a `kind`, so one such field is not enough.
fn is_meant_as_object(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| !item.is_string() && is_meant_as_object(item)),
        Value::String(text) => text.contains("apiVersion"),
        _ => {
            ["apiVersion", "kind", "metadata", "items"].iter().filter(|key| value.get(key).is_some()).count()
                > 1
        }
    }
}

fn flatten(roots: Vec<Document>) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    roots.into_iter().try_for_each(|root| root.flatten(&mut documents))?;
    Ok(documents)
}

/// Reads a file of settings: one map, or nothing, which reads as `{}`.
///
/// Where `T` wants a string, any scalar gives its source text. Where it wants a struct, null gives `{}`.
pub fn typed<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    settings::read(decode(bytes)?, SETTINGS, None)
}

/// The same, merged over `defaults` as Helm merges values: maps are merged, lists replaced, and null removes a key.
pub(crate) fn typed_over<T: DeserializeOwned>(bytes: &[u8], defaults: Value) -> Result<T, Error> {
    settings::read(decode(bytes)?, SETTINGS, Some(defaults))
}

/// The same for the settings in an annotation.
pub(crate) fn annotation<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    settings::read(decode(text.as_bytes())?, ANNOTATION, None)
}

fn decode(bytes: &[u8]) -> Result<String, Error> {
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_broken || text.contains('\0') {
        let line = text.lines().position(|line| line.contains(['\0', char::REPLACEMENT_CHARACTER]));
        return Err(Error::new(line.map(|index| index + 1), "the text is not UTF-8: save the file as UTF-8"));
    }
    // kubectl reads files that were joined with `cat`, whose byte order marks serde-saphyr refuses.
    Ok(text.replace("\n\u{feff}", "\n"))
}
