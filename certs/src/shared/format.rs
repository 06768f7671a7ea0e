//! How CAs are written in the Secret. `docs/certificates.md` describes it for operators.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{Error, issue::Authority};

pub(super) const KEY: &str = "authorities.json";

/// Unknown fields are ignored, so this changes only when an older replica could not cope.
const VERSION: u64 = 1;

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Deserialize)]
struct Body {
    authorities: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    certificate: String,
    key: String,
}

pub(super) fn encode(authorities: &[Authority]) -> Vec<u8> {
    let entries = authorities.iter().map(|ca| Entry { certificate: ca.certificate.pem(), key: ca.key_pem() });
    json!({"version": VERSION, "authorities": entries.collect::<Vec<_>>()}).to_string().into_bytes()
}

pub(super) fn decode(bytes: &[u8]) -> Result<Vec<Authority>, Error> {
    let Header { version } = parse(bytes)?;
    if version > VERSION {
        return Err(Error::NewerFormat(version));
    }
    let Body { authorities } = parse(bytes)?;
    authorities.iter().map(|entry| Authority::from_pem(&entry.certificate, &entry.key)).collect()
}

/// serde's own message can quote a value, and a value can be a key.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|error| {
        Error::Format(format!(
            "{KEY} is missing or malformed (line {}, column {})",
            error.line(),
            error.column()
        ))
    })
}

#[cfg(test)]
mod tests {
    use jiff::{SignedDuration, Timestamp};

    use super::*;

    fn authority() -> Authority {
        Authority::generate(Timestamp::now(), SignedDuration::from_hours(1)).unwrap()
    }

    #[test]
    fn cas_come_back_in_order() {
        let written = encode(&[authority(), authority()]);
        assert_eq!(encode(&decode(&written).unwrap()), written);
        assert!(decode(br#"{"version": 1, "authorities": [], "note": ""}"#).unwrap().is_empty());
    }

    #[test]
    fn damage_is_named_without_quoting_a_key() {
        let (ca, other) = (authority(), authority());
        let (certificate, key) = (ca.certificate.pem(), ca.key_pem());
        let mut der = ca.certificate.der().to_vec();
        *der.last_mut().unwrap() ^= 1;
        let flipped = crate::certificate::Certificate::from_der(&der).unwrap().pem();
        let holding = |entry| json!({"version": 1, "authorities": [entry]});
        for (document, expected) in [
            (json!("text"), "malformed"),
            (json!({"version": 2}), "newer Holdfast"),
            (holding(json!(key)), "malformed"),
            (holding(json!({"certificate": "", "key": key})), "no PEM certificate"),
            (holding(json!({"certificate": flipped, "key": key})), "signature is wrong"),
            (holding(json!({"certificate": certificate, "key": key[..90]})), "not a usable private key"),
            (holding(json!({"certificate": certificate, "key": other.key_pem()})), "does not belong"),
        ] {
            let message = decode(document.to_string().as_bytes()).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains(&key[30..60]), "{message}");
        }
    }
}
