//! A parsed X.509 certificate.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use x509_parser::{error::X509Error, parse_x509_certificate, time::ASN1Time};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Validity {
    pub(crate) not_before: Timestamp,
    pub(crate) not_after: Timestamp,
}

impl Validity {
    pub(crate) fn covers(self, now: Timestamp) -> bool {
        (self.not_before..self.not_after).contains(&now)
    }
}

/// Sorts by age and then by its bytes, which gives every replica the same caBundle.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Certificate {
    pub(crate) validity: Validity,
    der: Vec<u8>,
}

impl Certificate {
    pub(crate) fn from_der(der: &[u8]) -> Result<Self, Error> {
        let (_, parsed) = parse_x509_certificate(der).map_err(|e| Error::Certificate(e.to_string()))?;
        // "Never expires" is written as the end of the year 9999, just past the last time that jiff holds.
        let time = |time: ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
        let validity = parsed.validity();
        let validity =
            Validity { not_before: time(validity.not_before), not_after: time(validity.not_after) };
        Ok(Self { validity, der: der.to_vec() })
    }

    /// Each certificate in `pem`, readable or not.
    pub(crate) fn each_in(pem: &[u8]) -> impl Iterator<Item = Result<Self, Error>> {
        CertificateDer::pem_slice_iter(pem)
            .map(|der| Self::from_der(&der.map_err(|e| Error::Certificate(e.to_string()))?))
    }

    /// All certificates in `pem`, of which there is at least one.
    pub(crate) fn all_in(pem: &[u8]) -> Result<Vec<Self>, Error> {
        let all = Self::each_in(pem).collect::<Result<Vec<_>, _>>()?;
        if all.is_empty() { Err(Error::NoCertificate) } else { Ok(all) }
    }

    pub(crate) fn der(&self) -> CertificateDer<'static> {
        self.der.clone().into()
    }

    pub(crate) fn pem(&self) -> String {
        // 48 bytes fill one line of 64 characters.
        let lines: String = self.der.chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    }

    /// Whether this certificate's key signed `other`.
    pub(crate) fn signed(&self, other: &Self) -> bool {
        let (Ok((_, issuer)), Ok((_, subject))) =
            (parse_x509_certificate(&self.der), parse_x509_certificate(&other.der))
        else {
            return false;
        };
        // The API server knows more signature algorithms than ring does; for those the name has to do.
        subject.issuer().as_raw() == issuer.subject().as_raw()
            && matches!(
                subject.verify_signature(Some(issuer.public_key())),
                Ok(()) | Err(X509Error::SignatureUnsupportedAlgorithm)
            )
    }
}
