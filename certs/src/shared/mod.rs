//! Replicas share CAs through a Secret, and each signs its own leaf, whose key never leaves its memory.

mod format;
mod plan;
mod secret;

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

use self::plan::Candidate;
use crate::{
    Error, Identity, Installation, Lifetimes, Metrics, Name, certificate::Validity, issue::Authority,
    publish::Publisher,
};

const TICK: Duration = Duration::from_millis(250);
/// Until there is a first certificate, which readiness waits for.
const STARTING_TICK: Duration = Duration::from_millis(20);

pub(crate) fn start(
    installation: &Installation,
    extra_names: &[Name],
    lifetimes: Lifetimes,
    metrics: Metrics,
) -> Result<Identity, Error> {
    let Installation { namespace, name, .. } = installation;
    let names =
        Name::all([&format!("{name}.{namespace}.svc"), &format!("{name}.{namespace}"), name], extra_names)?;
    let identity = Identity::empty(metrics.clone());
    let publisher = Publisher::start(installation);
    let mut signer = Signer { identity: identity.clone(), publisher, names, lifetimes, serving: None };

    let (sender, mut stored) = watch::channel(Vec::new());
    tokio::spawn(secret::keep(installation.clone(), lifetimes.ca, sender, metrics.clone()));
    // A task of its own, so that leaves are renewed on time while the API server is slow or down.
    tokio::spawn(async move {
        loop {
            let authorities = stored.borrow_and_update().clone();
            let stepped = signer.step(authorities, Timestamp::now());
            if let Err(error) = &stepped {
                metrics.failed("could not issue a certificate", error);
            }
            let tick = if stepped.is_ok() && signer.serving.is_none() { STARTING_TICK } else { TICK };
            tokio::select! {
                Ok(()) = stored.changed() => {}
                () = tokio::time::sleep(tick) => {}
            }
        }
    });
    Ok(identity)
}

struct Signer {
    identity: Identity,
    publisher: Publisher,
    names: Vec<Name>,
    lifetimes: Lifetimes,
    /// The CA in use, and the validity of the leaf that it signed.
    serving: Option<(Authority, Validity)>,
}

impl Signer {
    fn step(&mut self, mut authorities: Vec<Authority>, now: Timestamp) -> Result<(), Error> {
        let current = self.serving.as_ref().map(|(authority, _)| authority);
        // The CA in use stays published until this replica has left it, whatever became of the Secret.
        self.publisher.need(authorities.iter().chain(current).map(|ca| &ca.certificate));
        if let Some(current) = current {
            match authorities.iter().position(|ca| ca.certificate == current.certificate) {
                // Older CAs are on their way out, so there is no going back to them.
                Some(position) => drop(authorities.drain(..position)),
                None => authorities.insert(0, current.clone()),
            }
        }

        let candidates: Vec<_> = authorities
            .iter()
            .map(|ca| Candidate {
                validity: ca.certificate.validity,
                trusted_for: self.publisher.trusted_for(&ca.certificate),
            })
            .collect();
        let chosen = plan::signer(&candidates, now, self.lifetimes.ca).map(|position| &authorities[position]);
        let Some(authority) = chosen.or(current) else { return Ok(()) };

        let due = self.serving.as_ref().is_none_or(|(current, leaf)| {
            current.certificate != authority.certificate || plan::renew(*leaf, now, self.lifetimes.leaf)
        });
        if due {
            let leaf = authority.issue(&self.names, now, self.lifetimes.leaf)?;
            self.identity.serve(&leaf, Some(&authority.certificate));
            self.identity.mark_ready();
            self.serving = Some((authority.clone(), leaf.validity));
        }
        Ok(())
    }
}
