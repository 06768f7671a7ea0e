//! Certificates that someone else issues, read from PEM files.

mod client;
mod load;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;

pub use self::client::client_verifier;
use self::load::load;
use crate::{
    Error, Identity, Installation, Metrics, Polled,
    certificate::Certificate,
    identity::Leaf,
    publish::{PROPAGATION, Publisher},
};

/// How long a new CA is published before its leaf takes over from one that still works.
const SETTLING: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Files {
    /// The chain, leaf first.
    pub cert: PathBuf,
    pub key: PathBuf,
    /// CAs, of which one must have signed the chain.
    pub ca: Option<PathBuf>,
}

pub(crate) fn start(
    files: Files,
    installation: Option<&Installation>,
    metrics: Metrics,
) -> Result<Identity, Error> {
    let publisher = files.ca.as_ref().and(installation).map(Publisher::start);
    let mut reloader = Reloader::new(files, publisher, metrics, Timestamp::now())?;
    let identity = reloader.identity.clone();
    Polled::repeat(move || reloader.poll(Timestamp::now()));
    Ok(identity)
}

/// Files that agree with each other.
struct Loaded {
    leaf: Leaf,
    cas: Vec<Certificate>,
    /// The one of `cas` that the leaf depends on.
    anchor: Option<Certificate>,
}

impl Files {
    fn load(&self, now: Timestamp) -> Result<Loaded, Error> {
        let chain = load(&self.cert, Certificate::all_in)?;
        let leaf = load(&self.key, |key| Leaf::new(chain.clone(), key))?;
        if leaf.validity.not_after <= now {
            return Err(Error::Expired(leaf.validity.not_after).at(&self.cert));
        }
        let Some(path) = &self.ca else { return Ok(Loaded { leaf, cas: Vec::new(), anchor: None }) };
        let cas = load(path, Certificate::all_in)?;
        let anchors = cas.iter().filter(|&ca| chain.iter().any(|link| ca == link || ca.signed(link)));
        let anchor = anchors.max_by_key(|ca| ca.validity.not_after).ok_or_else(|| Error::WrongCa.at(path))?;
        if anchor.validity.not_after <= now {
            return Err(Error::Expired(anchor.validity.not_after).at(path));
        }
        Ok(Loaded { leaf, anchor: Some(anchor.clone()), cas })
    }
}

struct Reloader {
    files: Files,
    polled: Polled,
    publisher: Option<Publisher>,
    identity: Identity,
    serving: Option<Loaded>,
    /// Good files whose leaf is not valid yet, or whose CA is not trusted yet.
    waiting: Option<Loaded>,
    metrics: Metrics,
}

impl Reloader {
    fn new(
        files: Files,
        publisher: Option<Publisher>,
        metrics: Metrics,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let polled = Polled::new([&files.cert, &files.key].into_iter().chain(&files.ca));
        let identity = Identity::empty(metrics.clone());
        let mut reloader = Self { files, polled, publisher, identity, serving: None, waiting: None, metrics };
        reloader.load(now)?;
        reloader.advance(now);
        Ok(reloader)
    }

    fn poll(&mut self, now: Timestamp) {
        if self.polled.changed()
            && let Err(error) = self.load(now)
        {
            self.metrics.failed("keeping the last good certificate", &error);
        }
        self.advance(now);
    }

    fn load(&mut self, now: Timestamp) -> Result<(), Error> {
        let loaded = self.files.load(now)?;
        let starts = loaded.leaf.validity.not_before;
        if now < starts {
            tracing::warn!(%starts, "the certificate is not valid yet; waiting");
        }
        self.waiting = Some(loaded);
        Ok(())
    }

    fn advance(&mut self, now: Timestamp) {
        if let Some(publisher) = &self.publisher {
            publisher.need(self.serving.iter().chain(&self.waiting).flat_map(|loaded| &loaded.cas));
        }
        let works = self.serving.as_ref().is_some_and(|serving| serving.leaf.validity.covers(now));
        let delay = if works { SETTLING } else { PROPAGATION };
        let trusted = |next: &Loaded| match (&self.publisher, &next.anchor) {
            (Some(publisher), Some(anchor)) => publisher.trusted_for(anchor) >= delay,
            _ => true,
        };
        if let Some(next) = self.waiting.take_if(|next| next.leaf.validity.covers(now) && trusted(next)) {
            self.identity.serve(&next.leaf, next.anchor.as_ref());
            self.identity.mark_ready();
            self.serving = Some(next);
        }
    }
}
