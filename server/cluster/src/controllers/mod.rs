//! The control loops, one in each file. They decide nothing: they choose when to ask the core, and carry out
//! its answers.

mod calls;
mod gates;
mod guarded_namespaces;
mod holds;
mod lists;
mod memories;
mod outage;
mod protected;
mod questions;
mod queue;
mod reach;
mod replica;
mod skipped;
mod sweeps;

use std::sync::Arc;

use futures::future::OptionFuture;
use holdfast_core::config::Config;
use holdfast_core::engine::Identity;
use holdfast_core::facts::WatchKind;
use jiff::Timestamp;
use tokio::sync::watch;

use self::calls::Calls;
pub use self::guarded_namespaces::ChartConfiguration;
use self::replica::{Leader, Replica};
use crate::Cluster;
use crate::events::Recorder;
use crate::leader::Term;

pub struct Controllers {
    replica: Replica,
    /// These outlive a term, so that an outage of the API server cuts no call.
    calls: Calls,
    /// From then on this replica has seen every hooked pod that went.
    started: Timestamp,
    configuration: ChartConfiguration,
}

impl Controllers {
    pub fn new(
        cluster: &Cluster,
        recorder: &Recorder,
        identity: &Identity,
        config: watch::Receiver<Arc<Config>>,
        configuration: ChartConfiguration,
    ) -> Self {
        let (cluster, recorder, identity) = (cluster.with_own_limits(), recorder.clone(), identity.clone());
        let replica = Replica { cluster, recorder, identity, config, term: Arc::default() };
        Self { calls: Calls::new(replica.clone()), replica, started: Timestamp::now(), configuration }
    }

    /// The loops of every replica. They run until this is dropped.
    pub async fn run(&self) {
        let Replica { cluster, config, .. } = &self.replica;
        let watches = WatchKind::BY_CONFIG.map(|kind| cluster.watch_while_covered(kind, config.clone()));
        tokio::join!(
            gates::run(&self.replica),
            guarded_namespaces::run(&self.replica, self.configuration.clone()),
            skipped::run(&self.replica),
            futures::future::join_all(watches)
        );
    }

    /// The leader's loops. They run until this is dropped, which ends every write under way.
    pub async fn lead(&self, term: Term) {
        let outage = term.follows.map(|since| since..self.started).filter(|outage| !outage.is_empty());
        let _leading = self.replica.begin(term);
        let first = Leader::new(&self.replica, Arc::clone(&self.replica.config.borrow()));
        let report = OptionFuture::from(outage.map(|outage| outage::report(&first, outage)));
        tokio::join!(report, self.run_loops());
    }

    async fn run_loops(&self) {
        let mut config = self.replica.config.clone();
        // All state is on the objects, so starting over is how a new config reaches every one of them.
        loop {
            let leader = Arc::new(Leader::new(&self.replica, Arc::clone(&config.borrow_and_update())));
            let loops = async {
                tokio::join!(
                    holds::run(&leader, &self.calls),
                    protected::run(&leader),
                    reach::run(&leader),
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
}
