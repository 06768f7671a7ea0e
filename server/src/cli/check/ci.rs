//! The report in the formats that CI systems read.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use holdfast_core::engine::Code;
use holdfast_core::reports::preview::Outcome;
use holdfast_core::text::one_line;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use serde_json::{Value, json};
use strum::EnumMessage;

use super::report::{Item, Located, Report};
use crate::cli::output::Level;
use crate::files;

const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// A finding or an error, at its place.
struct Annotation<'a> {
    /// `None` for standard input, which is no file of the repository.
    file: Option<&'a str>,
    line: Option<usize>,
    level: Level,
    code: Code,
    text: String,
}

fn annotations(report: &Report) -> impl Iterator<Item = Annotation<'_>> {
    let errors = report.errors.iter().map(|error| Annotation {
        file: path(&error.file),
        line: error.line,
        level: Level::Refusal,
        code: Code::InvalidManifest,
        text: printable(&error.message),
    });
    errors.chain(report.items.iter().flat_map(|item| {
        item.findings.iter().map(|Located { finding, line }| Annotation {
            file: path(&item.file),
            line: Some(*line),
            level: finding.severity,
            code: finding.code,
            text: printable(&format!("{}: {}", item.title, finding.text())),
        })
    }))
}

fn path(file: &str) -> Option<&str> {
    (file != files::name(Path::new(files::STDIN))).then(|| file.trim_start_matches("./"))
}

/// One line, and without the two other characters that XML has no place for.
fn printable(text: &str) -> String {
    one_line(text, 4096).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// Workflow commands, which GitHub Actions shows on the lines of a pull request.
pub(super) fn github(report: &Report) -> String {
    let data = |text: &str| text.replace('%', "%25");
    let commands = annotations(report).map(|Annotation { file, line, level, code, text }| {
        let command = match level {
            Level::Note => "notice",
            Level::Warning => "warning",
            Level::Refusal => "error",
        };
        let place = file.map(|file| {
            let file = data(&printable(file)).replace(':', "%3A").replace(',', "%2C");
            format!("file={file},line={},", line.unwrap_or(1))
        });
        format!("::{command} {}title={code}::{}\n", place.unwrap_or_default(), data(&text))
    });
    commands.collect()
}

/// SARIF 2.1.0.
pub(super) fn sarif(report: &Report) -> Value {
    let codes: BTreeSet<_> = annotations(report).map(|annotation| annotation.code).collect();
    let rules = codes.into_iter().map(|code| {
        let meaning = json!({"text": code.get_documentation()});
        json!({"id": code, "shortDescription": meaning, "fullDescription": meaning, "help": {"text": code.get_message()}})
    });
    let results = annotations(report).map(|Annotation { file, line, level, code, text }| {
        let level = if level == Level::Refusal { "error".into() } else { level.to_string() };
        // Code scanning turns away a result that has no location.
        let file = file.unwrap_or("stdin");
        let scheme = if file.starts_with('/') { "file://" } else { "" };
        let uri = format!("{scheme}{}", utf8_percent_encode(file, ESCAPED_IN_URI));
        let location = json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line.unwrap_or(1)}});
        json!({"ruleId": code, "level": level, "message": {"text": text}, "locations": [{"physicalLocation": location}]})
    });
    let driver =
        json!({"name": "holdfast", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>()});
    let run = json!({"tool": {"driver": driver}, "results": results.collect::<Value>()});
    json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})
}

struct TestCase<'a> {
    file: &'a str,
    name: &'a str,
    /// The element that says how it did not pass, and its message.
    result: Option<(&'static str, String)>,
    details: String,
}

/// A test case for each item and each error. It fails where the exit code would.
pub(super) fn junit(report: &Report, is_strict: bool, may_be_unknown: bool) -> anyhow::Result<String> {
    let result = |item: &Item| match item.verdict {
        Outcome::Refused | Outcome::Held => Some(("failure", item.verdict.to_string())),
        _ if is_strict && item.warnings() > 0 => Some(("failure", format!("{} warning(s)", item.warnings()))),
        Outcome::Unknown => {
            Some((if may_be_unknown { "skipped" } else { "error" }, item.verdict.to_string()))
        }
        _ => None,
    };
    let errors = report.errors.iter().map(|error| TestCase {
        file: &error.file,
        name: &error.file,
        result: Some(("error", printable(&error.message))),
        details: printable(&error.to_string()),
    });
    let items = report.items.iter().map(|item| {
        let lines = item.findings.iter().map(|Located { finding, line }| {
            printable(&format!(
                "{}:{line}: {} [{}] {}",
                item.file,
                finding.severity,
                finding.code,
                finding.text()
            ))
        });
        let details = lines.collect::<Vec<_>>().join("\n");
        TestCase { file: &item.file, name: &item.title, result: result(item), details }
    });
    let cases: Vec<_> = errors.chain(items).collect();
    let count = |element| {
        cases.iter().filter(|case| case.result.as_ref().is_some_and(|own| own.0 == element)).count()
    };
    let counts = [
        ("tests", cases.len()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
    ]
    .map(|(name, count)| (name, count.to_string()));

    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attribute(("name", "holdfast check"));
        let suite = suite.with_attributes(counts.iter().map(|(name, count)| (*name, count.as_str())));
        suite.write_inner_content(|xml| cases.iter().try_for_each(|case| case.write(xml))).map(drop)
    })?;
    Ok(String::from_utf8(xml.into_inner())? + "\n")
}

impl TestCase<'_> {
    fn write(&self, xml: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let (file, name) = (printable(self.file), printable(self.name));
        let case = xml.create_element("testcase").with_attributes([("classname", &*file), ("name", &*name)]);
        let written = match &self.result {
            None if self.details.is_empty() => case.write_empty(),
            result => case.write_inner_content(|xml| {
                let element = match result {
                    Some((element, message)) => {
                        xml.create_element(*element).with_attribute(("message", &**message))
                    }
                    None => xml.create_element("system-out"),
                };
                element.write_text_content(BytesText::new(&self.details)).map(drop)
            }),
        };
        written.map(drop)
    }
}
