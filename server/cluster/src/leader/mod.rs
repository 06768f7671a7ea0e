//! Leader election on a Lease.
//!
//! A leader stops 10 s after it sent its last successful renewal. A follower takes over 15 s after it
//! last saw the Lease change. Each counts on its own monotonic clock, so clocks need not agree.

mod election;
mod term;
#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject, PostParams};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::election::{Observer, Record, Role};
pub use self::term::Term;
use self::term::TermGuard;
use crate::wind_down::NO_HOOKS_UNTIL;

#[derive(Clone, Copy)]
struct Timing {
    lease: Duration,
    renew_deadline: Duration,
    /// The pause between the leader's renewals.
    retry: Duration,
    /// The pause between a follower's reads.
    poll: Duration,
    /// The deadline of one attempt, its read and the client's own retries included.
    attempt: Duration,
}

const TIMING: Timing = Timing {
    lease: Duration::from_secs(15),
    renew_deadline: Duration::from_secs(10),
    retry: Duration::from_secs(2),
    poll: Duration::from_secs(3),
    attempt: Duration::from_secs(4),
};

async fn pause(about: Duration) {
    sleep(about.mul_f64(0.8 + 0.4 * fastrand::f64())).await;
}

/// Campaigns until `stop`, and runs `work` for as long as each term lasts.
///
/// The work is dropped as soon as the Lease cannot be renewed in time or is someone else's. On `stop`,
/// or if the work returns, the Lease is released so that the next leader need not wait it out.
/// No two live processes may share an `identity`.
pub async fn lead<F, Fut>(
    client: kube::Client,
    namespace: &str,
    name: &str,
    identity: &str,
    stop: CancellationToken,
    work: F,
) where
    F: FnMut(Term) -> Fut,
    Fut: Future<Output = ()>,
{
    Candidate::new(client, namespace, name, identity, TIMING).run(stop, work).await;
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server did not answer in time")]
    TimedOut,
}

impl Error {
    /// Someone else wrote or deleted the Lease first.
    fn is_lost_race(&self) -> bool {
        matches!(self, Self::Api(kube::Error::Api(status)) if status.code == 409)
    }
}

enum Outcome {
    /// With the renewal before this one.
    Held {
        sent: Instant,
        follows: Option<jiff::Timestamp>,
    },
    NotOurs,
    Unknown,
}

struct Candidate<'a> {
    /// Untyped, so that a field that cannot be decoded does not stop every election.
    api: Api<DynamicObject>,
    name: &'a str,
    identity: &'a str,
    timing: Timing,
    observer: Observer<'a>,
    /// The result of the last write, which saves the next renewal a read.
    written: Option<DynamicObject>,
    /// Set before a write is sent, since one that gets no answer may still have landed.
    may_hold: bool,
    failing: bool,
    is_unreadable: bool,
}

impl<'a> Candidate<'a> {
    fn new(client: kube::Client, namespace: &str, name: &'a str, identity: &'a str, timing: Timing) -> Self {
        Self {
            api: Api::namespaced_with(client, namespace, &ApiResource::erase::<Lease>(&())),
            name,
            identity,
            timing,
            observer: Observer::new(identity, timing.lease),
            written: None,
            may_hold: false,
            failing: false,
            is_unreadable: false,
        }
    }

    async fn run<Fut: Future<Output = ()>>(
        mut self,
        stop: CancellationToken,
        mut work: impl FnMut(Term) -> Fut,
    ) {
        let campaign = async {
            loop {
                if let Outcome::Held { sent, follows } = self.attempt(Role::Follower).await {
                    self.hold(TermGuard::until(sent + self.timing.renew_deadline, follows), &mut work).await;
                }
                pause(self.timing.poll).await;
            }
        };
        stop.run_until_cancelled(campaign).await;
        self.release().await;
    }

    async fn hold<Fut: Future<Output = ()>>(&mut self, guard: TermGuard, work: impl FnOnce(Term) -> Fut) {
        let lease = self.name;
        info!(lease, identity = self.identity, "leading");
        tokio::select! {
            biased;
            () = guard.expired() => return warn!(lease, "no longer leading: the Lease was not renewed in time"),
            () = self.renew(&guard) => return warn!(lease, "no longer leading: the Lease was taken away"),
            () = work(guard.term()) => {}
        }
        drop(guard);
        self.release().await;
    }

    /// Returns once the Lease is known to be someone else's.
    async fn renew(&mut self, guard: &TermGuard) {
        loop {
            if let Some(lease) = &self.written {
                guard.start_no_hooks_until(
                    lease.annotations().get(NO_HOOKS_UNTIL).and_then(|it| it.parse().ok()),
                );
            }
            pause(self.timing.retry).await;
            match self.attempt(Role::Leader).await {
                Outcome::Held { sent, .. } => guard.extend(sent + self.timing.renew_deadline),
                Outcome::NotOurs => return,
                Outcome::Unknown => {}
            }
        }
    }

    async fn attempt(&mut self, role: Role) -> Outcome {
        match timeout(self.timing.attempt, self.claim(role)).await.unwrap_or(Err(Error::TimedOut)) {
            Ok(outcome) => {
                if std::mem::take(&mut self.failing) {
                    info!(lease = self.name, "the Lease can be reached again");
                }
                outcome
            }
            Err(error) => {
                if !error.is_lost_race() && !std::mem::replace(&mut self.failing, true) {
                    warn!(lease = self.name, %error, "cannot read or write the Lease; retrying");
                }
                Outcome::Unknown
            }
        }
    }

    async fn claim(&mut self, role: Role) -> Result<Outcome, Error> {
        if let Some(lease) = self.written.take() {
            // Whatever went wrong, a read tells more.
            if let Ok(held) = self.write_claim(Some(lease)).await {
                return Ok(held);
            }
        }
        let was_unreadable = std::mem::replace(&mut self.is_unreadable, true);
        let lease = self.api.get_opt(self.name).await?;
        self.is_unreadable = false;
        if was_unreadable {
            self.observer.note_outage(Instant::now());
        }
        let record = lease.as_ref().map(|lease| Record::read(&lease.data["spec"]));
        if self.observer.may_claim(record, role, Instant::now()) {
            return self.write_claim(lease).await;
        }
        self.may_hold = false;
        Ok(Outcome::NotOurs)
    }

    /// Conditional either way: an update carries the resourceVersion, and a create fails if one exists.
    async fn write_claim(&mut self, existing: Option<DynamicObject>) -> Result<Outcome, Error> {
        let exists = existing.is_some();
        let mut lease =
            existing.unwrap_or_else(|| DynamicObject::new(self.name, &ApiResource::erase::<Lease>(&())));
        let spec =
            election::claimed(&lease.data["spec"], self.identity, self.timing.lease, jiff::Timestamp::now());
        let follows = election::renewed(&lease.data["spec"]);
        lease.data = serde_json::json!({ "spec": spec });

        self.may_hold = true;
        let (params, sent) = (PostParams::default(), Instant::now());
        let written = if exists {
            self.api.replace(self.name, &params, &lease).await?
        } else {
            self.api.create(&params, &lease).await?
        };
        self.observer.note(Some(Record::read(&written.data["spec"])), Instant::now());
        self.written = Some(written);
        Ok(Outcome::Held { sent, follows })
    }

    async fn release(&mut self) {
        self.written = None;
        if !std::mem::take(&mut self.may_hold) {
            return;
        }
        let release = async {
            match self.write_release().await {
                // A renewal that was abandoned in flight can land between the read and the write.
                Err(error) if error.is_lost_race() => self.write_release().await,
                result => result,
            }
        };
        if let Err(error) = timeout(self.timing.attempt, release).await.unwrap_or(Err(Error::TimedOut)) {
            warn!(lease = self.name, %error, "cannot release the Lease; the next leader will wait it out");
        }
    }

    async fn write_release(&self) -> Result<(), Error> {
        if let Some(mut lease) = self.api.get_opt(self.name).await?
            && Record::read(&lease.data["spec"]).is_held_by(self.identity)
        {
            lease.data["spec"] = election::released(&lease.data["spec"]);
            self.api.replace(self.name, &PostParams::default(), &lease).await?;
            info!(lease = self.name, "released the Lease");
        }
        Ok(())
    }
}
