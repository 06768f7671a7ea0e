use std::{fs, os::unix::fs::symlink};

use jiff::SignedDuration;
use tempfile::TempDir;

use super::*;
use crate::issue::Authority;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// A Secret volume, updated as the kubelet does it.
struct Mount(TempDir);

impl Mount {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn files(&self) -> Files {
        let data = self.0.path().join("..data");
        Files { cert: data.join("tls.crt"), key: data.join("tls.key"), ca: Some(data.join("ca.crt")) }
    }

    fn swap(&self, cert: &str, key: &str, ca: &str) {
        let version = TempDir::new_in(&self.0).unwrap().keep();
        for (name, text) in [("tls.crt", cert), ("tls.key", key), ("ca.crt", ca)] {
            fs::write(version.join(name), text).unwrap();
        }
        symlink(version, self.0.path().join("..next")).unwrap();
        fs::rename(self.0.path().join("..next"), self.0.path().join("..data")).unwrap();
    }

    fn reloader(&self) -> Result<Reloader, Error> {
        Reloader::new(self.files(), None, Metrics::default(), NOW)
    }
}

/// A leaf for an hour from `made`, its key and its CA.
fn issued(made: Timestamp) -> (Certificate, String, String) {
    let authority = Authority::generate(NOW - HOUR * 5, HOUR * 10).unwrap();
    let (leaf, key) = authority.sign(&["holdfast".parse().unwrap()], made, HOUR).unwrap();
    (leaf, key, authority.certificate.pem())
}

#[test]
fn bad_files_stop_a_start_and_never_replace_good_ones() {
    let mount = Mount::new();
    let (first, key, ca) = issued(NOW);
    mount.swap(&first.pem(), &key, &ca);
    let mut reloader = mount.reloader().unwrap();
    assert!(*reloader.identity.ready().borrow());

    let (second, second_key, second_ca) = issued(NOW);
    let (expired, expired_key, expired_ca) = issued(NOW - HOUR * 2);
    let pem = second.pem();
    let cases: [(&str, &str, &str, &str); 6] = [
        (&pem, &key, &second_ca, "tls.key: the private key does not belong"),
        (&pem, "", &second_ca, "tls.key: not a usable private key"),
        ("", &second_key, &second_ca, "tls.crt: no PEM certificate"),
        (&pem[..200], &second_key, &second_ca, "tls.crt: not a valid certificate"),
        (&pem, &second_key, &ca, "ca.crt: none of these CAs signed"),
        (&expired.pem(), &expired_key, &expired_ca, "tls.crt: the certificate expired"),
    ];
    for (count, (cert, key, ca, expected)) in (1..).zip(cases) {
        mount.swap(cert, key, ca);
        let message = mount.reloader().err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");

        reloader.poll(NOW);
        reloader.poll(NOW);
        assert_eq!(reloader.identity.served().as_ref(), Some(&first), "{expected}");
        assert_eq!(reloader.metrics.errors(), count, "each bad version is reported once");
    }

    mount.swap(&pem, &second_key, &second_ca);
    reloader.poll(NOW);
    assert_eq!(reloader.identity.served(), Some(second));
}

#[test]
fn a_missing_file_is_named() {
    let message = Mount::new().reloader().err().unwrap().to_string();
    assert!(message.contains("tls.crt: No such file"), "{message}");
}

#[test]
fn a_certificate_from_the_future_waits_for_its_time() {
    let mount = Mount::new();
    let (leaf, key, ca) = issued(NOW + HOUR);
    mount.swap(&leaf.pem(), &key, &ca);
    let mut reloader = mount.reloader().unwrap();
    assert!(!*reloader.identity.ready().borrow());

    reloader.poll(NOW + HOUR);
    assert_eq!(reloader.identity.served(), Some(leaf));
    assert!(*reloader.identity.ready().borrow());
}
