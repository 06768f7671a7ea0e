//! The output of `kubectl get -o json` or `-o yaml`, read one object at a time.
//!
//! A dump can be far larger than what people write, and keeping all its values with their lines takes fifteen
//! times its size. Whatever is not plainly a dump is left to `documents`, which can say what is wrong and where.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Document, MANIFEST, parse};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "T: TryFrom<Document>")]
struct Dump<T> {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    kind: String,
    #[serde(rename = "metadata")]
    _metadata: IgnoredAny,
    items: Vec<Item<T>>,
}

#[derive(Deserialize)]
#[serde(try_from = "Value", bound = "T: TryFrom<Document>")]
struct Item<T>(T);

impl<T: TryFrom<Document>> TryFrom<Value> for Item<T> {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let is_stored = value["metadata"]["resourceVersion"].is_string();
        let read = is_stored.then(|| T::try_from(Document { value, ..Document::default() }).ok());
        read.flatten().map(Self).ok_or("not as an API server writes it")
    }
}

/// `None` unless all of it is a `List` of stored objects that `T` accepts.
pub(crate) fn read<T: TryFrom<Document>>(bytes: &[u8]) -> Option<Vec<T>> {
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    let dump: Dump<T> = match text.starts_with('{') {
        _ if is_broken => return None,
        true => serde_json::from_str(&text).ok()?,
        false => serde_saphyr::from_str_with_options(&text, parse::options(&text, MANIFEST)).ok()?,
    };
    (dump.kind == "List").then(|| dump.items.into_iter().map(|Item(item)| item).collect())
}
