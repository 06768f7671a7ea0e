//! Turns a user's path into a request target that is only ever a path and a query.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode_byte, utf8_percent_encode};

/// The ASCII that RFC 3986 allows in neither a path nor a query.
const FORBIDDEN: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// What a pod is asked for, by Holdfast and by the kubelet alike. Escapes that the user wrote stay as they are.
pub fn request_target(path: &str) -> String {
    let mut target = String::from("/");
    for (index, piece) in path.strip_prefix('/').unwrap_or(path).split('%').enumerate() {
        if index > 0 {
            let is_escape = piece.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
            target.push_str(if is_escape { "%" } else { percent_encode_byte(b'%') });
        }
        target.extend(utf8_percent_encode(piece, FORBIDDEN));
    }
    target
}
