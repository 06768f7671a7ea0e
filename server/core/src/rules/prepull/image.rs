//! The grammar of an image reference, as container runtimes read it.
//!
//! The crates that do this compile a large regular expression, refuse IPv6 registries and cannot say
//! which part is wrong.

use std::fmt;

use crate::text::Quoted;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Fault {
    #[error("its name must be lower-case letters and digits, joined by '/', '.', '_' or '-'")]
    Name,
    #[error("its name is longer than 255 characters")]
    Length,
    #[error(
        "its registry must be a host name, an IPv4 address or an IPv6 address in hex, with an optional port"
    )]
    Registry,
    #[error("its tag must be 1 to 128 letters, digits, '_', '.' or '-', and not start with '.' or '-'")]
    Tag,
    #[error("its digest must be sha256, sha384 or sha512, with that many bits in lower-case hex")]
    Digest,
    #[error("64 hex digits are an image's ID, which cannot be pulled")]
    Id,
}

/// The name, the tag and the digest.
pub(super) fn split(reference: &str) -> (&str, Option<&str>, Option<&str>) {
    let (rest, digest) =
        reference.split_once('@').map_or((reference, None), |(rest, digest)| (rest, Some(digest)));
    let tagged = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    tagged.map_or((rest, None, digest), |(name, tag)| (name, Some(tag), digest))
}

pub(super) fn check(reference: &str) -> Result<(), Fault> {
    let (name, tag, digest) = split(reference);
    // The first part is a registry only if it could not be a plain name, or has a dot.
    let path = match name.split_once('/') {
        Some((first, path)) if is_registry(first) => path,
        Some((first, _)) if first.contains(':') => return Err(Fault::Registry),
        _ => name,
    };
    let require = |holds: bool, fault| holds.then_some(()).ok_or(fault);
    require(!(reference.len() == 64 && is_hex(reference)), Fault::Id)?;
    require(path.split('/').all(is_component), Fault::Name)?;
    require(path.len() <= 255, Fault::Length)?;
    require(tag.is_none_or(is_tag), Fault::Tag)?;
    require(digest.is_none_or(is_digest), Fault::Digest)
}

fn is_registry(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let host = text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    let is_label = |label: &[u8]| {
        !matches!(label, [] | [b'-', ..] | [.., b'-'])
            && label.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        // The grammar has no place for an IPv4 address at the end of an IPv6 one.
        Some(address) => !address.contains('.') && address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.as_bytes().split(|byte| *byte == b'.').all(is_label),
    }
}

fn is_component(text: &str) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_joint =
        |joint: &[u8]| matches!(joint, b"." | b"_" | b"__") || joint.iter().all(|byte| *byte == b'-');
    let bytes = text.as_bytes();
    bytes.first().is_some_and(is_plain)
        && bytes.last().is_some_and(is_plain)
        && bytes.split(is_plain).all(is_joint)
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128)) && is_hex(hex)
    })
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A bad reference for a message. People try `user:password@registry/name`, and messages are logged.
pub(super) struct Redacted<'a>(pub(super) &'a str);

impl fmt::Display for Redacted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.split('@').skip(1).filter(|part| part.contains('/')).last() {
            Some(after_credentials) => Quoted(&format!("…@{after_credentials}")).fmt(f),
            None => Quoted(self.0).fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (reference, expected) in [
            ("nginx", Ok(())),
            ("nginx:1.27-alpine", Ok(())),
            ("Registry.example:5000/a__b/c--d.e:V1_2", Ok(())),
            ("[::1]:5000/app", Ok(())),
            ("my_team/app", Ok(())),
            (&format!("app@{digest}"), Ok(())),
            (&format!("localhost:5000/app:v1@{digest}"), Ok(())),
            ("", Err(Fault::Name)),
            ("App", Err(Fault::Name)),
            ("a b", Err(Fault::Name)),
            ("a//b", Err(Fault::Name)),
            ("a/b..c", Err(Fault::Name)),
            ("a/b___c", Err(Fault::Name)),
            ("é", Err(Fault::Name)),
            (&"a".repeat(256), Err(Fault::Length)),
            ("https://registry.example/app", Err(Fault::Registry)),
            ("registry.example:port/app", Err(Fault::Registry)),
            ("registry-.example:5000/app", Err(Fault::Registry)),
            ("registry..example:5000/app", Err(Fault::Registry)),
            ("[::ffff:10.0.0.1]:5000/app", Err(Fault::Registry)),
            ("[fe80::1%eth0]:5000/app", Err(Fault::Registry)),
            ("[2001:db8:::1]/app", Err(Fault::Registry)),
            ("2001:db8::1/app", Err(Fault::Registry)),
            (&"1a".repeat(32), Err(Fault::Id)),
            (&format!("team/{}", "1a".repeat(32)), Ok(())),
            (&"1g".repeat(32), Ok(())),
            ("app:", Err(Fault::Tag)),
            ("app:-v1", Err(Fault::Tag)),
            ("app:v1+build", Err(Fault::Tag)),
            ("app@sha256:abc", Err(Fault::Digest)),
        ] {
            assert_eq!(check(reference), expected, "{reference}");
        }
    }

    #[test]
    fn credentials_are_not_repeated() {
        assert_eq!(Redacted("me:p@ss@registry.example/app").to_string(), "\"…@registry.example/app\"");
    }
}
