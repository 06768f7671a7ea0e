//! Users' text, made safe for messages, log lines and terminals.

use std::borrow::Cow;
use std::fmt;

/// Room for any object's name, which has at most 253 characters.
const QUOTED_CHARS: usize = 256;

/// Displays text in double quotes, with invisible characters escaped, cut at 256 characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", escape(self.0, QUOTED_CHARS, |c| matches!(c, '"' | '\\') || is_invisible(c)))
    }
}

/// Escapes invisible characters and cuts the result to `max_chars`, ellipsis included.
///
/// Quotes and backslashes stay, so a message that holds [`Quoted`] text is not escaped twice.
pub fn one_line(text: &str, max_chars: usize) -> Cow<'_, str> {
    escape(text, max_chars, is_invisible)
}

fn escape(text: &str, max_chars: usize, needs_escape: fn(char) -> bool) -> Cow<'_, str> {
    if text.chars().enumerate().all(|(index, c)| index < max_chars && !needs_escape(c)) {
        return Cow::Borrowed(text);
    }
    let mut out = String::new();
    let mut chars = 0;
    // The last place that leaves room for the ellipsis and splits no escape sequence.
    let mut cut = 0;
    for c in text.chars() {
        if needs_escape(c) {
            chars += c.escape_default().len();
            out.extend(c.escape_default());
        } else {
            chars += 1;
            out.push(c);
        }
        if chars < max_chars {
            cut = out.len();
        } else if chars > max_chars {
            out.truncate(cut);
            out.extend((max_chars > 0).then_some('…'));
            break;
        }
    }
    Cow::Owned(out)
}

/// Controls, spaces other than U+0020, and what Unicode calls default-ignorable, which includes bidi marks.
fn is_invisible(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    c.is_control()
        || c.is_whitespace()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_shows_what_was_written() {
        for (text, shown) in [
            ("", r#""""#),
            ("edge-1", r#""edge-1""#),
            ("nœud 节点 it's", r#""nœud 节点 it's""#),
            (r#"a"b\c"#, r#""a\"b\\c""#),
            ("a\r\n\tb", r#""a\r\n\tb""#),
            ("\x1b[2J\0\u{9b}", r#""\u{1b}[2J\u{0}\u{9b}""#),
            ("a\u{202e}b\u{2066}", r#""a\u{202e}b\u{2066}""#),
            ("\u{feff}a\u{200b}\u{a0}\u{2028}\u{e0041}", r#""\u{feff}a\u{200b}\u{a0}\u{2028}\u{e0041}""#),
        ] {
            assert_eq!(Quoted(text).to_string(), shown);
        }
    }

    #[test]
    fn quoted_text_is_cut_after_256_characters() {
        let fits = "é".repeat(256);
        assert_eq!(Quoted(&fits).to_string(), format!("\"{fits}\""));
        assert_eq!(Quoted(&"é".repeat(257)).to_string(), format!("\"{}…\"", "é".repeat(255)));
    }

    #[test]
    fn one_line_never_exceeds_its_limit() {
        for (text, limit, shown) in [
            ("abc", 3, "abc"),
            ("abcd", 3, "ab…"),
            ("abc", 1, "…"),
            ("abc", 0, ""),
            ("a\nb", 4, r"a\nb"),
            ("a\nb", 3, "a…"),
            (r#"node "a\nb""#, 80, r#"node "a\nb""#),
        ] {
            assert_eq!(one_line(text, limit), shown, "{text:?} in {limit}");
        }
    }
}
