//! Builds trees from the YAML parser's events, resolving aliases and merge keys.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::Error;
use super::tree::{self, Content, Entry, Node};
use crate::text::Quoted;

/// Roughly the bytes that a node takes once it is read, besides its text.
const NODE_BYTES: usize = 32;

/// The root of each document in `text`.
pub(super) fn parse(text: &str, alias_budget: usize) -> Result<Vec<Node>, Error> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder {
        text,
        events: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        alias_budget,
    };
    let mut roots = Vec::new();
    while let Some(root) = builder.next_node(0)? {
        roots.push(root.node);
    }
    Ok(roots)
}

struct Builder<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Measured>,
    /// The bytes that further aliases may expand to. What is written out costs nothing.
    alias_budget: usize,
}

#[derive(Clone)]
struct Measured {
    node: Node,
    size: Size,
}

/// How large a node is with its aliases expanded.
#[derive(Clone, Copy)]
struct Size {
    bytes: usize,
    height: usize,
}

impl Size {
    fn include(&mut self, child: Self) {
        self.bytes = self.bytes.saturating_add(child.bytes);
        self.height = self.height.max(child.height + 1);
    }
}

impl Builder<'_> {
    /// `None` at the end of the enclosing collection, or of the input.
    fn next_node(&mut self, depth: usize) -> Result<Option<Measured>, Error> {
        while let Some(event) = self.events.next() {
            let (event, span) = event.map_err(|error| self.syntax_error(&error))?;
            let line = span.start.line();
            if event.is_node() {
                tree::check_depth(depth, line)?;
            }
            let mut size = Size { bytes: NODE_BYTES, height: 0 };
            let (content, anchor) = match event {
                Event::SequenceEnd | Event::MappingEnd => break,
                Event::Alias(anchor) => return self.alias(anchor, line, depth).map(Some),
                Event::Scalar(text, style, anchor, tag) => {
                    size.bytes += text.len();
                    (scalar(&text, style, tag.as_deref()), anchor)
                }
                Event::SequenceStart(_, anchor, _) => (self.list(depth + 1, &mut size)?, anchor),
                Event::MappingStart(_, anchor, _) => (self.map(depth + 1, &mut size)?, anchor),
                _ => continue,
            };
            let measured = Measured { node: Node { line, content }, size };
            // The parser numbers anchors from 1.
            if anchor != 0 {
                self.anchors.insert(anchor, measured.clone());
            }
            return Ok(Some(measured));
        }
        Ok(None)
    }

    fn next_child(&mut self, depth: usize, parent: &mut Size) -> Result<Option<Node>, Error> {
        Ok(self.next_node(depth)?.map(|child| {
            parent.include(child.size);
            child.node
        }))
    }

    fn alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Measured, Error> {
        let Some(Measured { node, size }) = self.anchors.get(&anchor).cloned() else {
            return Err(Error::new(line, "an alias refers to the value that contains it"));
        };
        tree::check_depth(depth + size.height, line)?;
        self.alias_budget = (self.alias_budget.checked_sub(size.bytes))
            .ok_or_else(|| Error::new(line, "the aliases expand to too much data"))?;
        Ok(Measured { node: Node { line, ..node }, size })
    }

    fn list(&mut self, depth: usize, size: &mut Size) -> Result<Content, Error> {
        let mut items = Vec::new();
        while let Some(item) = self.next_child(depth, size)? {
            items.push(item);
        }
        Ok(Content::List(items.into()))
    }

    fn map(&mut self, depth: usize, size: &mut Size) -> Result<Content, Error> {
        let mut written: Vec<Entry> = Vec::new();
        let mut merged: Vec<Entry> = Vec::new();
        while let Some(key) = self.next_child(depth, size)?
            && let Some(value) = self.next_child(depth, size)?
        {
            let value = Node { line: key.line, ..value };
            match &key.content {
                Content::Plain(text) if &**text == "<<" => merge(&value, &mut merged)?,
                // A no-break space from a web page looks like indentation, and would move the key up a level.
                Content::Plain(text) if text.starts_with(char::is_whitespace) => {
                    let cause = format!(
                        "the key {} starts with a special space: indent with plain spaces",
                        Quoted(text)
                    );
                    return Err(Error::new(key.line, cause));
                }
                Content::Plain(text) | Content::Text(text) => written.push(((**text).into(), value)),
                Content::List(_) | Content::Map(_) => {
                    let cause =
                        format!("expected a key, found {}: render any template first", key.describe());
                    return Err(Error::new(key.line, cause));
                }
            }
        }
        Content::map(written, merged)
    }

    fn syntax_error(&self, error: &ScanError) -> Error {
        let line = error.marker().line();
        let mut nearby = (1..=line).zip(self.text.lines()).skip(line.saturating_sub(2));
        match error.kind() {
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabAtBlockScalarStart
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar => {
                // The parser points at the start of the value that the indented line would continue.
                let mut rest = self.text.lines().skip(line.saturating_sub(1));
                let further = rest.position(|line| line.trim_start_matches(' ').starts_with('\t'));
                Error::new(line + further.unwrap_or(0), "found a tab: indent with spaces")
            }
            // A colon with no plain space after it ends no key, which may show only on the next line.
            cause => match nearby.find(|(_, text)| text.contains(":\u{a0}")) {
                Some((line, _)) => Error::new(line, "a no-break space follows the colon: use a plain space"),
                None => Error::new(line, cause),
            },
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Content {
    match (tag.and_then(Tag::core_suffix), style) {
        (Some("bool" | "float" | "int" | "null"), _) | (None, ScalarStyle::Plain) => {
            Content::Plain(text.into())
        }
        _ => Content::Text(text.into()),
    }
}

/// Collects what a `<<` key brings in: a map, or a list of maps of which the first wins.
fn merge(value: &Node, merged: &mut Vec<Entry>) -> Result<(), Error> {
    let sources = match &value.content {
        Content::List(items) => items,
        _ => std::slice::from_ref(value),
    };
    for source in sources {
        let Content::Map(entries) = &source.content else {
            return Err(Error::new(source.line, format!("\"<<\" merges maps, not {}", source.describe())));
        };
        merged.extend_from_slice(entries);
    }
    Ok(())
}
