//! From bytes to text with Unix line ends.

use std::borrow::Cow;

use super::Error;

const BOM: char = '\u{feff}';

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    // With no byte order mark, YAML tells UTF-16 by the zero half of its first character.
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => utf16(bytes, u16::from_le_bytes)?.into(),
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => utf16(bytes, u16::from_be_bytes)?.into(),
        _ => utf8(bytes)?.into(),
    };
    let text = normalize(text);
    match text.split_once('\0') {
        Some((before, _)) => Err(error_after(before, "found a NUL byte: save the file as UTF-8 text")),
        None => Ok(text),
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    str::from_utf8(bytes).map_err(|_| {
        let before = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        error_after(before, "the text is not UTF-8 or UTF-16: save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    const BROKEN: &str = "the UTF-16 text has half a character: save the file as UTF-8";
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for c in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(c.map_err(|_| error_after(&text, BROKEN))?);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(error_after(&text, BROKEN)) }
}

/// Files that were joined with `cat` have a byte order mark at the start of later lines too.
fn normalize(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains('\r') && !text.contains(BOM) {
        return text;
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    text.split_inclusive('\n').map(|line| line.trim_start_matches(BOM)).collect()
}

fn error_after(before: &str, cause: &str) -> Error {
    Error::new(before.matches('\n').count() + 1, cause)
}
