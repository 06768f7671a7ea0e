//! How Holdfast knows that a review comes from the API server: its path ends in a secret.
//!
//! ```text
//! NAME, from the chart                         NAME-effects, from the replicas
//!   X          Fail    /validate
//!   standby.X  Ignore  /validate  -- copy -->    X  Ignore  /validate/SECRET
//!        ^                                       |
//!        `------------ switched off once --------'  is in place
//! ```
//!
//! A call that fails shows its URL to the caller under `Fail`, and to nobody under `Ignore`. So only `Ignore`
//! entries get the secret, and the chart gives each `Fail` entry that has effects an `Ignore` twin.
//!
//! The copies are in a configuration of their own, so that each field has one owner and a rollback takes them
//! away. The standby entries give verdicts until then, as they have to while an upgrade waits for its image.

mod entries;
mod old_replicas;
mod secrets;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::Patch;
use serde_json::json;
use tokio::sync::watch;

use self::entries::Standby;
use self::old_replicas::OldReplicas;
use self::secrets::{ANNOTATION, Secrets};
use crate::configuration::{Configuration, Configurations, Entry};
use crate::tracked::{Object, Tracked};
use crate::{Error, Installation, Lifetimes, Metrics};

/// The secret changes as often as the serving certificate expires, and at least this often.
const LONGEST_PERIOD: SignedDuration = SignedDuration::from_hours(24);
/// How often the clock and the replicas are looked at. A change to a configuration is noticed at once.
const TICK: Duration = Duration::from_secs(2);

/// Tells the API server's calls from anyone else's, and keeps the secret in the webhooks' paths.
#[derive(Clone)]
pub struct SecretPath {
    secrets: watch::Receiver<Option<Secrets>>,
    ready: watch::Receiver<bool>,
}

impl SecretPath {
    /// Returns at once, also while the API server is down.
    pub fn start(installation: &Installation, lifetimes: Lifetimes, metrics: Metrics) -> Self {
        let (accepted, secrets) = watch::channel(None);
        let (is_published, ready) = watch::channel(false);
        let installation = installation.clone();
        tokio::spawn(async move {
            let keeper = Keeper {
                validating: Copier::start(&installation.validating).await,
                mutating: Copier::start(&installation.mutating).await,
                old_replicas: OldReplicas::watch(installation.client, &installation.namespace),
                period: lifetimes.leaf.min(LONGEST_PERIOD),
                accepted,
                is_published,
                metrics,
            };
            keeper.run().await;
        });
        Self { secrets, ready }
    }

    /// Whether the last segment of a review's path is the secret.
    pub fn accepts(&self, offered: &str) -> bool {
        self.secrets.borrow().as_ref().is_some_and(|secrets| secrets.accept(offered, Timestamp::now()))
    }

    /// Turns true once the paths have a secret that this replica knows, and stays so.
    pub fn ready(&self) -> watch::Receiver<bool> {
        self.ready.clone()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// This replica or another has. Everything is then decided afresh.
    Wrote,
    /// The write failed, and the object is as it was. That does not hold up the steps that follow.
    Failed,
    NothingToDo,
}

struct Keeper {
    validating: Copier<ValidatingWebhookConfiguration>,
    mutating: Copier<MutatingWebhookConfiguration>,
    old_replicas: OldReplicas,
    period: SignedDuration,
    accepted: watch::Sender<Option<Secrets>>,
    is_published: watch::Sender<bool>,
    metrics: Metrics,
}

impl Keeper {
    async fn run(mut self) {
        loop {
            match self.step().await {
                Ok(Step::Wrote) => continue,
                Ok(Step::Failed | Step::NothingToDo) => {}
                Err(error) => self.metrics.failed("could not keep the webhooks' secret path", &error),
            }
            tokio::select! {
                () = self.validating.changed() => {}
                () = self.mutating.changed() => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    async fn step(&mut self) -> Result<Step, Error> {
        let rotation = self.keep_secrets().await?;
        if rotation == Step::Wrote {
            return Ok(Step::Wrote);
        }
        let secrets = self.accepted.borrow().clone();
        match self.keep_copies().await? {
            Step::Wrote => return Ok(Step::Wrote),
            Step::Failed => {}
            Step::NothingToDo if rotation == Step::Failed && secrets.is_none() => {}
            Step::NothingToDo => _ = self.is_published.send_replace(true),
        }

        if self.validating.keep_standby(secrets.as_ref(), &self.old_replicas).await? == Step::Wrote {
            return Ok(Step::Wrote);
        }
        self.mutating.keep_standby(secrets.as_ref(), &self.old_replicas).await
    }

    /// Only secrets that were read from the annotation are accepted, so a replica that loses a race to write it
    /// uses nothing of its own.
    async fn keep_secrets(&mut self) -> Result<Step, Error> {
        let Some(Configuration { metadata, .. }) = self.validating.effects.current() else {
            return Ok(Step::NothingToDo);
        };
        let annotation = metadata.annotations.as_ref().and_then(|annotations| annotations.get(ANNOTATION));
        let now = Timestamp::now();
        let new = match annotation.and_then(|annotation| Secrets::decode(annotation)) {
            Some(stored) => {
                self.accepted.send_replace(Some(stored.clone()));
                if !stored.is_due(now, self.period) {
                    return Ok(Step::NothingToDo);
                }
                stored.rotated(now)?
            }
            None => Secrets::replacing(self.accepted.borrow().as_ref(), now)?,
        };
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": metadata.resource_version,
            "annotations": {ANNOTATION: new.encode()},
        }}));
        let version = metadata.resource_version.clone();
        if self.validating.effects.patch(&patch, |error| new.hide_in(error)).await {
            tracing::info!("wrote a new secret for the webhooks' paths");
        }
        Ok(self.validating.step_since(version))
    }

    async fn keep_copies(&mut self) -> Result<Step, Error> {
        let Some(secrets) = self.accepted.borrow().clone() else { return Ok(Step::NothingToDo) };
        match self.validating.keep_copies(&secrets).await? {
            Step::NothingToDo => self.mutating.keep_copies(&secrets).await,
            step => Ok(step),
        }
    }
}

/// Copies the standby entries of one kind of configuration.
struct Copier<K> {
    chart: Tracked<Configuration<K>>,
    effects: Tracked<Configuration<K>>,
}

impl<K: Object> Copier<K> {
    async fn start(configurations: &Configurations<K>) -> Self {
        Self { chart: configurations.chart.track().await, effects: configurations.effects.track().await }
    }

    async fn changed(&mut self) {
        tokio::select! {
            () = self.chart.changed() => {}
            () = self.effects.changed() => {}
        }
    }

    /// With no `NAME` there are none, so deleting that alone takes all of Holdfast's entries out of force.
    fn chart_entries(&self) -> &[Entry] {
        self.chart.current().map_or(&[], |chart| &chart.entries)
    }

    fn has_copies(&self, secrets: &Secrets) -> bool {
        let copies = entries::copies(self.chart_entries(), &secrets.current);
        self.effects.current().is_some_and(|effects| effects.entries == copies)
    }

    async fn keep_copies(&mut self, secrets: &Secrets) -> Result<Step, Error> {
        if self.effects.current().is_none() || self.has_copies(secrets) {
            return Ok(Step::NothingToDo);
        }
        // The write is conditional only on `NAME-effects`, and must not copy from a watch that lags.
        self.chart.read_again().await?;
        let Some(effects) = self.effects.current().filter(|_| !self.has_copies(secrets)) else {
            return Ok(Step::NothingToDo);
        };
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": effects.metadata.resource_version},
            "webhooks": entries::copies(self.chart_entries(), &secrets.current),
        }));
        let version = effects.metadata.resource_version.clone();
        if self.effects.patch(&patch, |error| secrets.hide_in(error)).await {
            tracing::info!(kind = %K::kind(&()), "wrote the entries that have the secret path");
        }
        Ok(self.step_since(version))
    }

    /// How a write to this `version` of `NAME-effects` has ended.
    fn step_since(&self, version: Option<String>) -> Step {
        let is_unchanged = self.effects.current().is_some_and(|now| now.metadata.resource_version == version);
        if is_unchanged { Step::Failed } else { Step::Wrote }
    }

    /// An API server hears of both configurations through one watch. So it has the copies before it learns that
    /// the standby entries are off.
    async fn keep_standby(
        &mut self,
        secrets: Option<&Secrets>,
        old_replicas: &OldReplicas,
    ) -> Result<Step, Error> {
        let has_copies = secrets.is_some_and(|secrets| self.has_copies(secrets));
        let wanted = if has_copies && !old_replicas.are_seen() { Standby::Off } else { Standby::On };
        let (Some(chart), Some(switched)) =
            (self.chart.current(), entries::switch(self.chart_entries(), wanted))
        else {
            return Ok(Step::NothingToDo);
        };
        if wanted == Standby::Off && old_replicas.are_listed().await? {
            return Ok(Step::NothingToDo);
        }
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": chart.metadata.resource_version},
            "webhooks": switched,
        }));
        if self.chart.patch(&patch, |error| error).await {
            tracing::info!(kind = %K::kind(&()), state = ?wanted, "switched the standby entries");
        }
        Ok(Step::Wrote)
    }
}
