//! Times as people write them.

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::text::{Duration, Quoted};

/// How far ahead of this clock a time that another replica wrote may be.
pub(crate) const CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);

/// Text that is not an unambiguous time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a time: write it like 2026-01-31T18:00:00Z, 2026-01-31 18:00 +02:00 or 2026-01-31", Quoted(.0))]
pub struct Error(String);

/// Reads RFC 3339 and its everyday relatives. No zone means UTC, and no time of day means 00:00.
pub fn parse(text: &str) -> Result<Timestamp, Error> {
    read(text).ok_or_else(|| Error(text.to_owned()))
}

fn read(text: &str) -> Option<Timestamp> {
    let words: Vec<&str> = text.split_whitespace().take(5).collect();
    let (clock, zone) = match words[..] {
        // Go prints both an offset and a name.
        [ref clock @ .., "+0000", "UTC"] | [ref clock @ .., "UTC" | "GMT" | "Z"] => (clock, "Z"),
        [ref clock @ .., offset] if offset.starts_with(['+', '-']) => (clock, offset),
        ref clock => (clock, ""),
    };
    let mut joined = clock.join("T");
    if !joined.contains(['T', 't']) {
        joined.push_str("T00:00");
    }
    joined.push_str(zone);

    let pieces = Pieces::parse(&joined).ok()?;
    let offset = match pieces.to_numeric_offset() {
        Some(offset) => offset,
        // A zone's name cannot be resolved without a time zone database.
        None if pieces.time_zone_annotation().is_some() => return None,
        None => Offset::UTC,
    };
    offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_forms_are_read() {
        for (text, time) in [
            ("2026-01-02T10:30:15Z", "2026-01-02T10:30:15Z"),
            ("2026-01-02t10:30:15.25z", "2026-01-02T10:30:15.25Z"),
            ("2026-01-02T10:30:15+02:00", "2026-01-02T08:30:15Z"),
            ("2026-01-02T10:30:15+0200", "2026-01-02T08:30:15Z"),
            ("2026-01-02T10:30:15 +02:00", "2026-01-02T08:30:15Z"),
            ("2026-01-02 10:30:15 -0530", "2026-01-02T16:00:15Z"),
            ("2026-01-02 10:30:15+02", "2026-01-02T08:30:15Z"),
            ("2026-01-02 10:30:15 UTC", "2026-01-02T10:30:15Z"),
            ("2026-01-02 10:30:15 +0000 UTC", "2026-01-02T10:30:15Z"),
            ("2026-01-02T10:30Z", "2026-01-02T10:30:00Z"),
            ("2026-01-02 10:30", "2026-01-02T10:30:00Z"),
            ("2026-01-02T10:30:15", "2026-01-02T10:30:15Z"),
            ("2026-01-02", "2026-01-02T00:00:00Z"),
            ("2026-01-02 +02:00", "2026-01-01T22:00:00Z"),
            (" 2026-01-02\n", "2026-01-02T00:00:00Z"),
        ] {
            assert_eq!(parse(text).unwrap().to_string(), time, "{text:?}");
        }
    }

    #[test]
    fn the_ambiguous_is_refused_with_the_form_to_use() {
        for text in [
            "01/02/2026",
            "02.01.2026",
            "26-01-02",
            "",
            "UTC",
            "tomorrow",
            "1767349815",
            "10:30",
            "2026-02-30",
            "2026-01-02 25:00",
            "2026-01-02 10:30 PM",
            "2026-01-02 10:30 CST",
            "2026-01-02 10:30+02:00 UTC",
            "2026-01-02T10:30[Europe/Berlin]",
            "2026-01-02 10:30 +0000 UTC or so",
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(
                message.starts_with(&format!("\"{text}\" is not a time: write it like 2026-")),
                "{message}"
            );
        }
    }
}
