//! A list of stored objects, as kubectl or the API server writes it, read one object at a time.
//!
//! A dump can be far larger than what people write, and keeping all its values with their lines takes fifteen
//! times its size. Whatever is not plainly a dump is left to `documents`, which can say what is wrong and where.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Document, MANIFEST, parse};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", bound = "T: TryFrom<Document>")]
struct Dump<T> {
    api_version: Option<String>,
    kind: String,
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
    items: Vec<Item<T>>,
}

#[derive(Deserialize)]
#[serde(try_from = "Value", bound = "T: TryFrom<Document>")]
enum Item<T> {
    Read(T),
    /// The items of a `PodList` have no type, and the list's own may come after them. They wait as compact JSON.
    Untyped(Box<str>),
}

impl<T: TryFrom<Document>> TryFrom<Value> for Item<T> {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let item = match value["metadata"]["resourceVersion"].is_string() {
            false => None,
            true if value["kind"].is_null() || value["apiVersion"].is_null() => {
                Some(Self::Untyped(value.to_string().into()))
            }
            true => T::try_from(Document { value, ..Document::default() }).ok().map(Self::Read),
        };
        item.ok_or("not as an API server writes it")
    }
}

/// `None` unless all of it is a list of stored objects that `T` accepts.
pub(crate) fn read<T: TryFrom<Document>>(bytes: &[u8]) -> Option<Vec<T>> {
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    let Dump { api_version, kind, items, .. } = match text.starts_with('{') {
        _ if is_broken => return None,
        true => serde_json::from_str(&text).ok()?,
        false => serde_saphyr::from_str_with_options(&text, parse::options(&text, MANIFEST)).ok()?,
    };
    let kind = kind.strip_suffix("List")?;
    let typed = |item| match item {
        Item::Read(object) => Some(object),
        Item::Untyped(_) if kind.is_empty() => None,
        Item::Untyped(json) => {
            let mut document = Document { value: serde_json::from_str(&json).ok()?, ..Document::default() };
            document.inherit("kind", Some(kind));
            document.inherit("apiVersion", api_version.as_deref());
            T::try_from(document).ok()
        }
    };
    items.into_iter().map(typed).collect()
}
