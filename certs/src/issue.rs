//! Making CAs and leaves, all on P-256.

use std::{str::FromStr, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::ServerName;
use time::OffsetDateTime;

use crate::{
    Error,
    certificate::{Certificate, Validity},
    identity::Leaf,
};

/// Certificates start this long before they are made, for API servers whose clocks run behind.
const BACKDATE: SignedDuration = SignedDuration::from_mins(5);

impl Validity {
    /// The validity of a certificate that is made at `now`. X.509 counts whole seconds.
    pub(crate) fn starting(now: Timestamp, lifetime: SignedDuration) -> Self {
        let now = now - SignedDuration::from_nanos(now.subsec_nanosecond().into());
        Self { not_before: now - BACKDATE, not_after: now + lifetime }
    }

    /// How long ago a certificate of Holdfast's own was made.
    pub(crate) fn age(self, now: Timestamp) -> SignedDuration {
        now.duration_since(self.not_before) - BACKDATE
    }
}

/// How long the certificates that Holdfast makes are valid.
#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    pub(crate) ca: SignedDuration,
    pub(crate) leaf: SignedDuration,
}

impl Lifetimes {
    /// Refuses lifetimes that leave a rotation no time to overlap.
    pub fn new(ca: Duration, leaf: Duration) -> Result<Self, Error> {
        let within = |what, lifetime: Duration, least| {
            let (least, most) =
                (SignedDuration::from_secs(least), SignedDuration::from_hours(100 * 365 * 24));
            SignedDuration::try_from(lifetime)
                .ok()
                .filter(|lifetime| (least..=most).contains(lifetime))
                .ok_or(Error::Lifetime { what, least, most })
        };
        Ok(Self { ca: within("CA", ca, 30)?, leaf: within("certificate", leaf, 10)? })
    }
}

/// A DNS name or an IP address that a leaf is valid for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    pub(crate) fn all(own: [&str; 3], extra: &[Self]) -> Result<Vec<Self>, Error> {
        own.into_iter().map(str::parse).chain(extra.iter().cloned().map(Ok)).collect()
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        ServerName::try_from(name).map(|_| Self(name.to_owned())).map_err(|_| Error::Name(name.to_owned()))
    }
}

/// A CA with its private key.
#[derive(Clone, Debug)]
pub(crate) struct Authority {
    pub(crate) certificate: Certificate,
    issuer: Arc<Issuer<'static, KeyPair>>,
}

impl Authority {
    pub(crate) fn generate(now: Timestamp, lifetime: SignedDuration) -> Result<Self, Error> {
        // Some clients try only the first CA with the issuer's name, so no two CAs share one.
        let name = format!("Holdfast CA {:016x}", fastrand::u64(..));
        let mut params = params(&name, &[], Validity::starting(now, lifetime))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = new_key()?;
        let certificate = Certificate::from_der(params.self_signed(&key).map_err(Error::Sign)?.der())?;
        Ok(Self { certificate, issuer: Arc::new(Issuer::new(params, key)) })
    }

    pub(crate) fn from_pem(certificate: &str, key: &str) -> Result<Self, Error> {
        let certificate =
            Certificate::each_in(certificate.as_bytes()).next().ok_or(Error::NoCertificate)??;
        let key = KeyPair::from_pem(key).map_err(|e| Error::Key(e.to_string()))?;
        Leaf::new(vec![certificate.clone()], key.serialize_pem().as_bytes())?;
        // A flipped bit can leave a certificate readable, but not with its own signature intact.
        if !certificate.signed(&certificate) {
            return Err(Error::Certificate("its signature is wrong".into()));
        }
        let issuer = Issuer::from_ca_cert_der(&certificate.der(), key)
            .map_err(|e| Error::Certificate(e.to_string()))?;
        Ok(Self { certificate, issuer: Arc::new(issuer) })
    }

    pub(crate) fn key_pem(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    pub(crate) fn issue(
        &self,
        names: &[Name],
        now: Timestamp,
        lifetime: SignedDuration,
    ) -> Result<Leaf, Error> {
        let (certificate, key) = self.sign(names, now, lifetime)?;
        Leaf::new(vec![certificate], key.as_bytes())
    }

    /// A leaf and its key as PEM. It ends no later than this CA, so that its expiry tells the truth.
    pub(crate) fn sign(
        &self,
        names: &[Name],
        now: Timestamp,
        lifetime: SignedDuration,
    ) -> Result<(Certificate, String), Error> {
        let mut validity = Validity::starting(now, lifetime);
        validity.not_after = validity.not_after.min(self.certificate.validity.not_after);
        let mut params = params("Holdfast", names, validity)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let signed = params.signed_by(&key, &self.issuer).map_err(Error::Sign)?;
        Ok((Certificate::from_der(signed.der())?, key.serialize_pem()))
    }
}

fn new_key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(Error::Sign)
}

fn params(common_name: &str, names: &[Name], validity: Validity) -> Result<CertificateParams, Error> {
    let time = |time: Timestamp| {
        OffsetDateTime::from_unix_timestamp(time.as_second()).map_err(|_| Error::Sign(rcgen::Error::Time))
    };
    let names: Vec<_> = names.iter().map(|name| name.0.clone()).collect();
    let mut params = CertificateParams::new(names).map_err(Error::Sign)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = time(validity.not_before)?;
    params.not_after = time(validity.not_after)?;
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: SignedDuration = SignedDuration::from_hours(1);

    #[test]
    fn a_stored_ca_signs_leaves_that_end_with_it() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let made = Authority::generate(now, HOUR).unwrap();
        let read = Authority::from_pem(&made.certificate.pem(), &made.key_pem()).unwrap();
        let (leaf, _) = read.sign(&["holdfast".parse().unwrap()], now, HOUR * 2).unwrap();

        assert!(made.certificate.signed(&leaf));
        assert!(!Authority::generate(now, HOUR).unwrap().certificate.signed(&leaf));
        assert_eq!(leaf.validity, Validity { not_before: now - BACKDATE, not_after: now + HOUR });
    }

    #[test]
    fn lifetimes_too_short_to_overlap_or_too_long_to_encode_are_refused() {
        let check = |ca, leaf| {
            let lifetimes = Lifetimes::new(Duration::from_secs(ca), Duration::from_secs(leaf));
            lifetimes.err().map(|error| error.to_string())
        };
        assert_eq!(check(30, 10), None);
        assert_eq!(check(29, 10).unwrap(), "the CA validity must be between 30s and 876000h");
        assert_eq!(check(90, 0).unwrap(), "the certificate validity must be between 10s and 876000h");
        assert!(check(u64::MAX, 10).is_some());
    }

    #[test]
    fn a_name_is_a_host_or_an_address() {
        for good in ["holdfast.system.svc", "127.0.0.1", "::1"] {
            assert!(good.parse::<Name>().is_ok(), "{good}");
        }
        for bad in ["", "a b", "https://holdfast", "holdfast:443", "[::1]"] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
    }
}
