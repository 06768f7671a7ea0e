//! Manifests, snapshots, config and annotations, as people save them.
//!
//! serde-saphyr reads the text into JSON values, and says where each one stands. So `1.10` can stay "1.10"
//! where a string is meant, and an error or a finding can point into the file.

mod document;
mod parse;
mod scalars;
mod settings;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::de::DeserializeOwned;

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
    let mut documents = Vec::new();
    for root in parse::roots(decode(bytes)?, MANIFEST)?.0 {
        root.flatten(&mut documents)?;
    }
    documents.iter().flat_map(Document::repeated_keys).next().map_or(Ok(()), Err)?;
    Ok(documents)
}

/// Reads a file of settings: one map, or nothing, which reads as `{}`.
///
/// Where `T` wants a string, any scalar gives its source text. Where it wants a struct, null gives `{}`.
pub fn typed<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    settings::read(decode(bytes)?, SETTINGS)
}

/// The same for the settings in an annotation.
pub(crate) fn annotation<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    settings::read(decode(text.as_bytes())?, ANNOTATION)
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
