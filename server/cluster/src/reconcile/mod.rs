//! The leader's loops. They decide nothing: they choose when to ask the core, and carry out its answers.

mod calls;
mod holds;
mod sweeps;
mod wake;

use std::sync::Arc;

use holdfast_core::config::Config;
use holdfast_core::context::{Context, Identity};
use holdfast_core::effect::Effect;
use holdfast_core::facts::Facts;
use jiff::Timestamp;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tracing::warn;

use crate::api::Error;
use crate::events::Recorder;
use crate::lease::Term;
use crate::{Cluster, Outcome};

/// Runs the reconcilers until it is dropped, which ends every hook call and write under way.
pub async fn run(
    cluster: &Cluster,
    recorder: &Recorder,
    identity: &Identity,
    mut config: watch::Receiver<Arc<Config>>,
    term: Term,
) {
    let _leading = Leading::begin(cluster.metrics.leader.clone());
    // All state is on the objects, so starting over is how a new config reaches every one of them.
    loop {
        let leader = Arc::new(Leader {
            cluster: cluster.with_own_limit(),
            recorder: recorder.clone(),
            identity: identity.clone(),
            config: Arc::clone(&config.borrow_and_update()),
            term: term.clone(),
        });
        let loops = async {
            tokio::join!(
                holds::run(&leader),
                sweeps::vanished_nodes(&leader),
                sweeps::doomed_pods(&leader),
                sweeps::orphans(&leader)
            )
        };
        tokio::select! {
            _ = loops => return,
            Ok(()) = config.changed() => {}
        }
    }
}

struct Leader {
    cluster: Cluster,
    recorder: Recorder,
    identity: Identity,
    config: Arc<Config>,
    term: Term,
}

impl Leader {
    fn context<'a>(&'a self, facts: Facts<'a>) -> Context<'a> {
        Context { config: &self.config, identity: &self.identity, facts, now: Timestamp::now() }
    }

    async fn apply(&self, effect: &Effect) -> Result<Outcome, Error> {
        let outcome = self.cluster.apply_while(effect, &|| self.term.is_current()).await;
        match &outcome {
            Ok(Outcome::Done) => self.recorder.done(effect),
            Ok(Outcome::Gone | Outcome::Stale) => {}
            Err(error) => warn!(object = %effect.target.key, %error, "a write failed"),
        }
        outcome
    }
}

/// Keeps the leader gauge right however the term ends.
struct Leading(Gauge);

impl Leading {
    fn begin(gauge: Gauge) -> Self {
        gauge.set(1);
        Self(gauge)
    }
}

impl Drop for Leading {
    fn drop(&mut self) {
        self.0.set(0);
    }
}
