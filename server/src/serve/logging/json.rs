//! One JSON object for each event.
//!
//! tracing-subscriber's own format parses a span's fields again for each line, and can get `span` only from a span.
//! Here an event can bring it along, as the fields `span.name` and `span.uid`, which costs a review far less.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::output::{Output, Urgency};

pub(super) struct JsonLines(pub(super) Arc<Output>);

/// The members of a span's object, each after a comma.
struct SpanMembers(Vec<u8>);

/// Writes fields as members of an object, each after a comma.
#[derive(Default)]
struct Members {
    own: Vec<u8>,
    of_span: Vec<u8>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JsonLines {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut members = Members::default();
        attributes.record(&mut members);
        members.add("name", attributes.metadata().name());
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(SpanMembers(members.own));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let level = *event.metadata().level();
        let mut members = Members { own: Vec::with_capacity(512), of_span: Vec::new() };
        _ = write!(members.own, r#"{{"timestamp":"{:.6}""#, Timestamp::now());
        members.add("level", level.as_str());
        event.record(&mut members);
        let Members { own: mut line, mut of_span } = members;
        if of_span.is_empty()
            && let Some(span) = context.event_span(event)
            && let Some(SpanMembers(members)) = span.extensions().get()
        {
            of_span.clone_from(members);
        }
        if let Some(members) = of_span.strip_prefix(b",") {
            line.extend_from_slice(br#","span":{"#);
            line.extend_from_slice(members);
            line.push(b'}');
        }
        line.extend_from_slice(b"}\n");
        self.0.write(&line, if level <= Level::WARN { Urgency::AtOnce } else { Urgency::MayWait });
    }
}

impl Members {
    /// `name` is from the source code, and needs no escaping.
    fn add(&mut self, name: &str, value: impl Serialize) {
        let (object, name) = match name.strip_prefix("span.") {
            Some(name) => (&mut self.of_span, name),
            None => (&mut self.own, name),
        };
        for part in [",\"", name, "\":"] {
            object.extend_from_slice(part.as_bytes());
        }
        // Writing a string or a number to memory cannot fail.
        _ = serde_json::to_writer(object, &value);
    }
}

impl Visit for Members {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field.name(), format_args!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use serde_json::{Value, json};
    use tracing::{error_span, info, warn};
    use tracing_subscriber::prelude::*;

    use super::*;

    #[test]
    fn a_line_has_its_fields_and_the_span_that_it_is_in_or_brings_along() {
        let (reader, writer) = std::io::pipe().unwrap();
        let subscriber = tracing_subscriber::registry().with(JsonLines(Output::start(writer).unwrap()));
        let awkward = "a\"b\\c\n";
        tracing::subscriber::with_default(subscriber, || {
            info!(count = 2, is_so = true, text = awkward, shown = %awkward, absent = None::<bool>, "one {}", 1);
            error_span!("reconcile", workload = %"a/b").in_scope(|| warn!("two"));
            info!(span.name = "review", span.uid = awkward, "three");
        });

        let lines = BufReader::new(reader).lines().take(3).map(|line| {
            let mut line: Value = serde_json::from_str(&line.unwrap()).unwrap();
            let timestamp = line.as_object_mut().unwrap().remove("timestamp").unwrap();
            timestamp.as_str().unwrap().parse::<Timestamp>().unwrap();
            line
        });
        assert_eq!(
            Vec::from_iter(lines),
            [
                json!({"level": "INFO", "message": "one 1", "count": 2, "is_so": true, "text": awkward, "shown": awkward}),
                json!({"level": "WARN", "message": "two", "span": {"name": "reconcile", "workload": "a/b"}}),
                json!({"level": "INFO", "message": "three", "span": {"name": "review", "uid": awkward}}),
            ]
        );
    }
}
