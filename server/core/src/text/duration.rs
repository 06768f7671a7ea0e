//! Lengths of time, written as Go writes them, with days added.

use std::borrow::Cow;
use std::ops::Add;
use std::str::FromStr;
use std::{fmt, time};

use jiff::Timestamp;
use jiff::fmt::friendly::SpanParser;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::text::{Quoted, lenient};

const SECOND: u128 = 1_000_000_000;
const DAY: u128 = 86_400 * SECOND;
const UNITS: [(&str, u128); 7] = [
    ("d", DAY),
    ("h", 3_600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];
/// Within Go's range, and far from overflowing any clock that it is added to.
const MAX_DAYS: u128 = 100_000;
/// The grammar of [`Duration::from_str`], for the schema.
const GRAMMAR: &str = r" *(0 *|([0-9]*\.?[0-9]+ *(d|h|m|s|ms|us|ns) *)+)";

/// A length of time that is never negative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(time::Duration);

/// Text that is not a duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{} has no unit: write {}s for seconds or {}m for minutes", Quoted(.0), .0, .0)]
    NoUnit(String),
    #[error("{} is negative: write 0s or more", Quoted(.0))]
    Negative(String),
    #[error("{} is too long: write {MAX_DAYS}d or less", Quoted(.0))]
    TooLong(String),
    #[error("{} is not a duration: write it like 500ms, 90s, 1h30m or 2d", Quoted(.0))]
    Malformed(String),
}

impl Duration {
    pub const ZERO: Self = Self(time::Duration::ZERO);

    pub const fn from_secs(seconds: u64) -> Self {
        Self(time::Duration::from_secs(seconds))
    }

    pub const fn from_millis(milliseconds: u64) -> Self {
        Self(time::Duration::from_millis(milliseconds))
    }

    pub const fn is_zero(&self) -> bool {
        self.0.is_zero()
    }

    /// The time from `earlier` to `later`, or zero if they are the other way round.
    pub fn between(earlier: Timestamp, later: Timestamp) -> Self {
        Self(later.duration_since(earlier).try_into().unwrap_or_default())
    }
}

impl From<Duration> for time::Duration {
    fn from(duration: Duration) -> Self {
        duration.0
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        self.checked_add(duration.0).unwrap_or(Self::MAX)
    }
}

impl FromStr for Duration {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim_matches(' ');
        // jiff wants each unit once and in order, and a fraction only at the end. Go takes any terms.
        let mut terms = text.as_bytes().chunk_by(|a, b| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic());
        let total = terms.try_fold(time::Duration::ZERO, |total, bytes| {
            Some(total.saturating_add(term(str::from_utf8(bytes).ok()?)?))
        });
        match total.filter(|_| !text.is_empty()) {
            Some(total) if total.as_nanos() <= MAX_DAYS * DAY => Ok(Self(total)),
            Some(_) => Err(Error::TooLong(text.to_owned())),
            None if text == "0" => Ok(Self::ZERO),
            None if text.starts_with('-') => Err(Error::Negative(text.to_owned())),
            // The message repeats the number, so it has to be short.
            None if text.len() <= 20 && is_number(text) => Err(Error::NoUnit(text.to_owned())),
            None => Err(Error::Malformed(text.to_owned())),
        }
    }
}

/// One number and its unit.
fn term(text: &str) -> Option<time::Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let number = Some(number.trim_matches(' ')).filter(|number| is_number(number))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    // jiff takes nine decimals, and no fraction of a day or of a nanosecond.
    let (text, times) = match unit {
        "d" => (format!("0{whole}.{fraction:.9}h"), 24),
        "h" | "m" | "s" | "ms" | "us" => (format!("0{whole}.{fraction:.9}{unit}"), 1),
        "ns" => (format!("0{whole}ns"), 1),
        _ => return None,
    };
    // All that can still be wrong is its size.
    Some(SpanParser::new().parse_unsigned_duration(text).unwrap_or(time::Duration::MAX).saturating_mul(times))
}

fn is_number(text: &str) -> bool {
    !text.ends_with('.')
        && !text.is_empty()
        && text.replacen('.', "", 1).bytes().all(|byte| byte.is_ascii_digit())
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0s");
        }
        let mut rest = self.0.as_nanos();
        for (name, unit) in UNITS {
            if rest >= unit {
                write!(f, "{}{name}", rest / unit)?;
                rest %= unit;
            }
        }
        Ok(())
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        lenient::text(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Duration {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"], "pattern": format!("^{GRAMMAR}$"), "minimum": 0, "maximum": 0})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn durations_are_read_and_shown() {
        for (text, millis, shown) in [
            ("0", 0, "0s"),
            ("0s", 0, "0s"),
            ("500ms", 500, "500ms"),
            ("90s", 90_000, "1m30s"),
            (" 90 s ", 90_000, "1m30s"),
            ("1.5s", 1_500, "1s500ms"),
            ("0.1h", 360_000, "6m"),
            (".5m", 30_000, "30s"),
            ("1h30m", 5_400_000, "1h30m"),
            ("1h 30m", 5_400_000, "1h30m"),
            ("1.5h", 5_400_000, "1h30m"),
            ("1h30m0s", 5_400_000, "1h30m"),
            ("30m1.5h30m", 9_000_000, "2h30m"),
            ("1.5d", 129_600_000, "1d12h"),
            ("0.5000000000s 0.5ns", 500, "500ms"),
            ("2d", 172_800_000, "2d"),
        ] {
            let duration: Duration = text.parse().unwrap();
            assert_eq!(time::Duration::from(duration), time::Duration::from_millis(millis), "{text}");
            assert_eq!(duration.to_string(), shown);
        }
    }

    #[test]
    fn a_refusal_names_the_fix() {
        let refusal = |text: &str| text.parse::<Duration>().unwrap_err();
        assert_eq!(
            refusal("30").to_string(),
            r#""30" has no unit: write 30s for seconds or 30m for minutes"#
        );
        assert_eq!(refusal("-5s").to_string(), r#""-5s" is negative: write 0s or more"#);
        assert_eq!(refusal("100001d").to_string(), r#""100001d" is too long: write 100000d or less"#);
        assert!(matches!(refusal(&format!("{}d1s", "9".repeat(99))), Error::TooLong(_)));
        for text in ["", "s", ".s", "1.s", "1.2.3s", "1h30", "5M", "5min", "1,5h", "1e3s", "1h-5m", "５s"] {
            assert_eq!(refusal(text), Error::Malformed(text.to_owned()));
        }
    }

    #[test]
    fn zero_is_the_only_number_in_json() {
        let read = serde_json::from_str::<Duration>;
        assert_eq!(read("0").unwrap(), Duration::ZERO);
        assert_eq!(serde_json::to_string(&read(r#""90s""#).unwrap()).unwrap(), r#""1m30s""#);
        for (json, cause) in
            [("30", "no unit"), ("0.5", "no unit"), ("-1", "negative"), ("true", "like 500ms")]
        {
            assert!(read(json).unwrap_err().to_string().contains(cause), "{json}");
        }
    }

    #[test]
    fn arithmetic_saturates() {
        let start = Timestamp::UNIX_EPOCH;
        let end = start + "90.5s".parse::<Duration>().unwrap();
        assert_eq!(Duration::between(start, end).to_string(), "1m30s500ms");
        assert_eq!(Duration::between(end, start), Duration::ZERO);
        assert_eq!(Timestamp::MIN + Duration::between(Timestamp::MIN, Timestamp::MAX), Timestamp::MAX);
        assert_eq!(start + Duration::from_secs(u64::MAX), Timestamp::MAX);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_the_schema_accepts_is_well_formed(text in GRAMMAR) {
            prop_assert!(matches!(text.parse::<Duration>(), Ok(_) | Err(Error::TooLong(_))));
        }

        #[test]
        fn what_is_shown_reads_back(nanos in 0..=MAX_DAYS * DAY) {
            let duration = Duration(time::Duration::from_nanos_u128(nanos));
            prop_assert_eq!(duration.to_string().parse(), Ok(duration));
        }
    }
}
