//! Text to values and their positions, through serde-saphyr.

use std::fmt;

use compact_str::{CompactString, ToCompactString};
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_saphyr::budget::{Budget, BudgetBreach, EnforcingPolicy, check_yaml_budget};
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    DuplicateKeyPolicy, ExternalMessageSource, MessageFormatter, NonFiniteFloatPolicy, Options, Spanned,
    UserMessageFormatter,
};

use super::document::Position;
use super::{Document, Error, scalars};
use crate::text::Quoted;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) depth: usize,
    /// Keys count as values.
    pub(super) values: usize,
    pub(super) aliased_values: usize,
    pub(super) aliased_mib: usize,
}

/// The root of each document that is not empty, and the text that their positions refer to.
pub(super) fn roots(text: String, limits: Limits) -> Result<(Vec<Document>, String), Error> {
    let json = json_as_yaml(&text)?;
    let (is_json, text) = (json.is_some(), json.unwrap_or(text));
    let read: Result<Vec<Spanned<Parsed>>, _> = match is_json {
        true => serde_saphyr::from_str_with_options(&text, options(&text, limits)),
        false => serde_saphyr::from_multiple_with_options(&text, options(&text, limits)),
    };
    let roots = match read {
        // kubectl takes a scalar with this tag for a string, and serde-saphyr has no way to.
        Err(serde_saphyr::Error::TaggedScalarCannotDeserializeIntoString { .. })
            if text.contains("!!timestamp") =>
        {
            return roots(text.replace("!!timestamp", "!!str"), limits);
        }
        read => read.map_err(|error| explain(&error, &text, limits))?,
    };
    Ok((roots.into_iter().map(|root| scalars::retype(located(root), &text)).collect(), text))
}

/// A stream of JSON objects as one YAML list with the same lines, or `None` for other text.
///
/// kubectl reads such a stream, but YAML wants `---` between values, and refuses some characters in strings.
fn json_as_yaml(text: &str) -> Result<Option<String>, Error> {
    if !text.trim_start().starts_with(['{', '[', '/']) {
        return Ok(None);
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut yaml, mut start) = (String::from("["), 0);
    while let Some(value) = stream.next() {
        if let Err(error) = value {
            let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
            return match line.get(error.column().saturating_sub(1)..=error.column()) {
                // YAML would take such a comment for part of a key or value.
                Some("//" | "/*") => Err(Error::new(error.line(), "JSON has no comments: remove this one")),
                _ if text[start..].trim_start().starts_with('{') && start > 0 => {
                    Err(Error::new(error.line(), format!("invalid JSON: {error}")))
                }
                _ => Ok(None),
            };
        }
        for c in text[start..stream.byte_offset()].chars().chain([',']) {
            match c {
                '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => yaml += &format!("\\u{:04x}", u32::from(c)),
                _ => yaml.push(c),
            }
        }
        start = stream.byte_offset();
    }
    Ok(Some(yaml + "]"))
}

fn budget(text: &str, limits: Limits, max_events: usize) -> Option<Budget> {
    serde_saphyr::budget! {
        max_depth: limits.depth,
        // JSON has no limit on the length of a key.
        simple_key_max_lookahead: 16 << 10,
        max_nodes: limits.values,
        max_total_scalar_bytes: text.len() + (limits.aliased_mib << 20),
        max_recorded_anchor_bytes: text.len() + (limits.aliased_mib << 20),
        max_recorded_anchor_events: text.len() + limits.aliased_values,
        max_events: max_events,
        max_documents: usize::MAX,
        max_aliases: usize::MAX,
        max_anchors: usize::MAX,
        max_merge_keys: usize::MAX,
        enforce_alias_anchor_ratio: false,
    }
}

/// serde-saphyr's limit on aliases starts again with each document, but its limit on events is for the file. So a
/// file that may have aliases in several documents is first scanned for the events that it has without them.
fn most_events(text: &str, limits: Limits) -> usize {
    let has_several_documents = text.contains("\n---") || text.contains("\n...");
    if !(has_several_documents && text.contains('&') && text.contains('*')) {
        return usize::MAX;
    }
    let scanned = budget(text, limits, usize::MAX)
        .and_then(|budget| check_yaml_budget(text, budget, EnforcingPolicy::AllContent).ok());
    // For a file that cannot be scanned, the real pass says what is wrong.
    scanned.map_or(text.len(), |report| report.events) + limits.aliased_values
}

pub(super) fn options(text: &str, limits: Limits) -> Options {
    serde_saphyr::options! {
        budget: budget(text, limits, most_events(text, limits)),
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: limits.aliased_values },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // To kubectl and Helm, the `0644` of a file mode is octal.
        legacy_octal_numbers: true,
        underscored_numbers_as_strings: true,
        strict_booleans: true,
        null_as_string: true,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        with_snippet: false,
    }
}

fn explain(error: &serde_saphyr::Error, text: &str, limits: Limits) -> Error {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget, ExternalMessage, Unexpected};

    let line = error.location().map_or(1, |location| location.line() as usize);
    // A colon with no plain space after it ends no key, which may show only on the next line.
    let mut nearby = (1..=line).zip(text.lines()).skip(line.saturating_sub(2));
    let too_deep = || format!("the nesting is deeper than {} levels", limits.depth);
    let cause = match error {
        AliasError { error, .. } => explain(error, text, limits).cause,
        Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        // The scanner reads ahead through brackets, and so meets its own limit first.
        ExternalMessage { source, .. }
            if let ExternalMessageSource::Parser(error) = &**source
                && matches!(error.kind(), ErrorKind::RecursionLimitExceeded) =>
        {
            too_deep()
        }
        Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            format!("it has more than the limit of {} keys and values", limits.values)
        }
        Budget { .. } | AliasReplayLimitExceeded { .. } => format!(
            "the aliases expand to more than the limit of {} values or {} MiB",
            limits.aliased_values, limits.aliased_mib
        ),
        Unexpected { expected: "string scalar", .. } => {
            "expected a key, found a map or list: render any template first".into()
        }
        _ => match nearby.find(|(_, text)| text.contains(":\u{a0}")) {
            Some((line, _)) => {
                return Error::new(line, "a no-break space follows the colon: use a plain space");
            }
            None => UserMessageFormatter.format_message(error).into_owned(),
        },
    };
    if cause.starts_with("tabs disallowed") || cause.ends_with("found a tab") {
        // The parser points at the start of the value that the indented line would continue.
        let mut rest = text.lines().skip(line.saturating_sub(1));
        let further = rest.position(|line| line.trim_start_matches(' ').starts_with('\t'));
        return Error::new(line + further.unwrap_or(0), "found a tab: indent with spaces");
    }
    Error::new(line, cause)
}

/// Any value, with the positions of those in it.
#[derive(Default)]
struct Parsed(Document);

fn located(Spanned { value: Parsed(mut document), referenced, defined, .. }: Spanned<Parsed>) -> Document {
    let [start, len] =
        [defined.span().byte_offset(), defined.span().byte_len()].map(|n| n.unwrap_or(0) as usize);
    (document.position.line, document.position.bytes) = (referenced.line() as u32, start..start + len);
    document
}

fn scalar<E>(value: impl Into<Value>) -> Result<Parsed, E> {
    Ok(Parsed(Document { value: value.into(), position: Position::default() }))
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Parsed {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        scalar(value)
    }

    /// kubectl sends `08080` and `1e3` as integers.
    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        if f64::from(value as i32) == value { scalar(value as i32) } else { scalar(value) }
    }

    fn visit_str<E>(self, value: &str) -> Result<Self, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        let (mut items, mut position) = (Vec::new(), Position::default());
        while let Some(item) = list.next_element()?.map(located) {
            position.inner.insert(items.len().to_compact_string(), item.position);
            items.push(item.value);
        }
        Ok(Self(Document { value: items.into(), position }))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let (mut fields, mut position) = (Map::new(), Position::default());
        while let Some(Key(Spanned { value: key, referenced, .. })) = map.next_key()? {
            let field = located(map.next_value()?);
            let earlier_line = position.inner.get(&key).map(|earlier| earlier.line);
            fields.insert(key.to_string(), field.value);
            position
                .inner
                .insert(key, Position { line: referenced.line() as u32, earlier_line, ..field.position });
        }
        Ok(Self(Document { value: fields.into(), position }))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Spanned<CompactString>")]
struct Key(Spanned<CompactString>);

impl TryFrom<Spanned<CompactString>> for Key {
    type Error = String;

    /// A no-break space from a web page looks like indentation, and would move the key up a level.
    fn try_from(key: Spanned<CompactString>) -> Result<Self, String> {
        let is_unquoted = key.defined.span().byte_len().is_some_and(|len| len as usize == key.value.len());
        match is_unquoted && key.value.starts_with(char::is_whitespace) {
            true => Err(format!(
                "the key {} starts with a special space: indent with plain spaces",
                Quoted(&key.value)
            )),
            false => Ok(Self(key)),
        }
    }
}
