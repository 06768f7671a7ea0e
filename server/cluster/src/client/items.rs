//! Reading a list as it arrives, one item at a time. A page is limited by its count of items, not by its size.

use std::mem;

use kube::client::Body;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::raw::Text;
use super::{Error, TIMEOUT};

/// What a list has besides its items.
const LONGEST_ENVELOPE: usize = 64 << 10;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageEnd {
    pub(super) resource_version: String,
    /// Empty on the last page.
    #[serde(rename = "continue")]
    pub(super) next_page: String,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    metadata: PageEnd,
    /// Without it, the answer is not a list at all.
    #[serde(rename = "items")]
    _items: IgnoredAny,
}

/// Gives `visit` the JSON of each item. After an error, what it has seen is not the whole page.
pub(super) async fn read(mut body: Body, mut visit: impl FnMut(&str)) -> Result<PageEnd, Error> {
    let (mut scanner, mut item, mut envelope) = (Scanner::default(), Text::default(), Vec::new());
    while let Some(chunk) = item.read_on(&mut body, TIMEOUT).await? {
        let mut rest = &chunk[..];
        while let [first, others @ ..] = rest {
            if !scanner.is_in_item() && !scanner.starts_item(*first) {
                envelope.extend(Some(*first).filter(|byte| !scanner.is_between_items(*byte)));
                scanner.pass(*first);
                rest = others;
                continue;
            }
            let end = scanner.end_of_item(rest);
            let (part, after) = rest.split_at(end.unwrap_or(rest.len()));
            item.push(part).await?;
            if end.is_some() {
                visit(mem::take(&mut item).as_str()?);
            }
            rest = after;
        }
        if envelope.len() > LONGEST_ENVELOPE {
            return Err(Error::unreadable("it is not a list of objects"));
        }
    }
    Ok(serde_json::from_slice::<Envelope>(&envelope).map_err(Error::unreadable)?.metadata)
}

/// Follows only JSON's strings and brackets. An item is an object in the one array that a list has at its top.
#[derive(Default)]
struct Scanner {
    depth: usize,
    is_in_array: bool,
    is_in_string: bool,
    is_escaped: bool,
}

/// In the list's own object, and in its array.
const DEPTH_OF_ITEMS: usize = 2;

impl Scanner {
    fn is_in_item(&self) -> bool {
        self.is_in_array && self.depth > DEPTH_OF_ITEMS
    }

    fn starts_item(&self, byte: u8) -> bool {
        self.is_in_array && !self.is_in_string && matches!(byte, b'{' | b'[')
    }

    fn is_between_items(&self, byte: u8) -> bool {
        self.is_in_array && !self.is_in_string && (byte == b',' || byte.is_ascii_whitespace())
    }

    /// How many of `bytes` belong to the present item, if it ends among them.
    fn end_of_item(&mut self, bytes: &[u8]) -> Option<usize> {
        for (index, byte) in bytes.iter().enumerate() {
            self.pass(*byte);
            if self.depth == DEPTH_OF_ITEMS {
                return Some(index + 1);
            }
        }
        None
    }

    #[inline(always)]
    fn pass(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => {
                self.depth += 1;
                self.is_in_array |= self.depth == DEPTH_OF_ITEMS && byte == b'[';
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.is_in_array &= self.depth >= DEPTH_OF_ITEMS;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::stream;
    use http::Response;
    use http_body_util::StreamBody;
    use hyper::body::{Bytes, Frame};

    use super::*;

    /// Reads `json` as it arrives in parts of this many bytes.
    async fn read_in_parts(json: &str, length: usize) -> Result<(Vec<String>, PageEnd), Error> {
        let parts = Vec::from_iter(json.as_bytes().chunks(length).map(Bytes::copy_from_slice));
        let service = tower::service_fn(move |_| {
            let frames = parts.clone().into_iter().map(|part| Ok::<_, Error>(Frame::data(part)));
            std::future::ready(Ok::<_, Error>(Response::new(StreamBody::new(stream::iter(frames)))))
        });
        let answer = kube::Client::new(service, "").send(http::Request::new(Body::empty())).await?;
        let mut items = Vec::new();
        let end = read(answer.into_body(), |item| items.push(item.to_owned())).await?;
        Ok((items, end))
    }

    #[tokio::test]
    async fn items_are_found_wherever_the_parts_end() {
        let items = [r#"{"a": "}]\\", "b": [{"c": "\"{é"}]}"#, "{}", r#"{"items": [{}]}"#];
        let metadata = r#""metadata": {"resourceVersion": "7", "continue": "[{", "other": [{}]}"#;
        let array = format!(r#""items": [ {} ]"#, items.join(" ,\n"));
        for json in [format!("{{{metadata}, {array}}}"), format!("{{{array}, {metadata}}}\n")] {
            for length in 1..=json.len() {
                let end = PageEnd { resource_version: "7".into(), next_page: "[{".into() };
                assert_eq!(read_in_parts(&json, length).await, Ok((items.map(String::from).into(), end)));
            }
        }
    }

    #[tokio::test]
    async fn only_a_whole_list_is_a_list() {
        let list = r#"{"metadata": {}, "items": [{"a": 1}, {"b": 2}]}"#;
        for broken in (0..list.len()).map(|length| &list[..length]).chain(["{}", "<html>", "[[{}]]"]) {
            assert!(matches!(read_in_parts(broken, 5).await, Err(Error::Unreadable(_))), "{broken}");
        }
        assert_eq!(read_in_parts(r#"{"items": null}"#, 5).await, Ok(Default::default()));
    }
}
