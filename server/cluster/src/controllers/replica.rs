//! What the loops share.

use std::sync::Arc;

use holdfast_core::config::Config;
use holdfast_core::engine::{Context, Effect, Finding, Identity, Write};
use holdfast_core::facts::Facts;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::warn;

use crate::client::Error;
use crate::events::Recorder;
use crate::leader::Term;
use crate::{Cluster, Outcome};

#[derive(Clone)]
pub(super) struct Replica {
    pub(super) cluster: Cluster,
    pub(super) recorder: Recorder,
    pub(super) identity: Identity,
    pub(super) config: watch::Receiver<Arc<Config>>,
    pub(super) term: Arc<Mutex<Option<Term>>>,
}

/// A replica that leads, with one version of the config.
pub(super) struct Leader {
    pub(super) cluster: Cluster,
    pub(super) recorder: Recorder,
    pub(super) config: Arc<Config>,
    identity: Identity,
    term: Option<Term>,
}

/// Ends the replica's lead, however the term ends.
pub(super) struct Leading<'a>(&'a Replica);

impl Replica {
    pub(super) fn begin(&self, term: Term) -> Leading<'_> {
        *self.term.lock() = Some(term);
        self.cluster.metrics.leader.set(1);
        Leading(self)
    }

    pub(super) fn is_leading(&self) -> bool {
        self.term.lock().as_ref().is_some_and(Term::is_current)
    }
}

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        *self.0.term.lock() = None;
        self.0.cluster.metrics.leader.set(0);
    }
}

impl Leader {
    pub(super) fn new(replica: &Replica, config: Arc<Config>) -> Self {
        let Replica { cluster, recorder, identity, term, .. } = replica.clone();
        Self { cluster, recorder, config, identity, term: term.lock().clone() }
    }

    pub(super) fn context<'a>(&'a self, facts: Facts<'a>) -> Context<'a> {
        Context { config: &self.config, identity: &self.identity, facts, now: Timestamp::now() }
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.term.as_ref().is_some_and(Term::is_winding_down)
    }

    pub(super) async fn apply(&self, effect: &Effect) -> Result<Outcome, Error> {
        let outcome =
            self.cluster.apply_while(effect, &|| self.term.as_ref().is_some_and(Term::is_current)).await;
        match &outcome {
            Ok(Outcome::Done) => self.recorder.done(effect),
            Ok(Outcome::Gone | Outcome::Stale) => {}
            Err(error) if effect.write == Write::CreateMarker => {
                self.recorder.standing(&effect.target, &Finding::could_not_write(effect, error))
            }
            Err(error) => {
                warn!(object = %effect.target.key, %error, "a write failed");
                if let Some(event) = effect.event_if_unanswered().filter(|_| !error.is_refusal()) {
                    self.recorder.standing(&effect.target, event);
                }
            }
        }
        outcome
    }
}
