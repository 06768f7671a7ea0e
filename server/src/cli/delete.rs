//! `holdfast delete`.

use std::time::Duration;

use anyhow::{Context, bail};
use holdfast_cluster::client::{Error, Refuser};
use holdfast_cluster::{Cluster, Outcome};
use holdfast_core::engine::Code;
use holdfast_core::hold::{Phase, State};
use holdfast_core::hooks::{MissedHook, NextTry, next_try, short_deletion, skip};
use holdfast_core::k8s::names::PROTECT;
use holdfast_core::k8s::object::{Key, Name, Object, Pod};
use holdfast_core::reports::availability::{Availability, WebhookCall};
use indicatif::{ProgressBar, ProgressFinish};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::cancel::TRIES;
use super::session::{Scope, Session};
use super::target::{PodArgs, read_pod};
use super::{Exit, availability, output};
use crate::flags::ClusterArgs;

const POLL: Duration = Duration::from_secs(1);
/// How long the API server or Holdfast may be away, as during an upgrade, before the wait is given up.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);

/// Delete a pod, and wait for its preDelete hook however long that takes
///
/// The pod is deleted with your own credentials, so every other guard applies. Exits 0 once the pod is gone,
/// and 1 if it is refused, Holdfast is down, its hold is cancelled, the wait is interrupted or the time is up.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  holdfast delete pod/agent-x7k2p -n logging")]
pub(crate) struct Args {
    #[command(flatten)]
    pod: PodArgs,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Debug, Default, clap::Args)]
pub(super) struct Options {
    /// Skip the hook. This takes the right to patch the pod
    #[arg(long)]
    now: bool,

    /// Exit 1 unless a hook ran to its end, though the pod is gone
    #[arg(long)]
    strict: bool,

    /// Stop waiting after this long, such as 90s or 10m [default: never]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<holdfast_core::text::Duration>,
}

/// The API server's answer to a DELETE.
enum Reply {
    Admitted,
    NotYet(String),
    Refused(String),
    /// The call to an entry of Holdfast's that fails closed got no answer.
    HoldfastDown,
}

impl Reply {
    /// Gives the error back unless it is a verdict.
    fn of_error(error: Error) -> Result<Self, Error> {
        let is_of_admission =
            matches!(error.refuser(), Some(Refuser::Webhook | Refuser::ValidatingAdmissionPolicy));
        match error {
            // Gone, or replaced by another of its name.
            Error::Status { code: 404 | 409, .. } => Ok(Self::Admitted),
            Error::Status { code: 429, message, .. } => Ok(Self::NotYet(message)),
            Error::Status { message, .. }
                if WebhookCall::of_refusal(&message) == Some(WebhookCall::Failed) =>
            {
                Ok(Self::HoldfastDown)
            }
            Error::Status { code: ..500, message, .. } if is_of_admission => Ok(Self::Refused(message)),
            error => Err(error),
        }
    }
}

/// What one try has come to.
enum Progress {
    Waiting,
    HoldfastDown,
    Ended(End),
}

/// How the waiting ended.
enum End {
    Gone,
    Stopped(String),
}

/// The deletion of one pod, and never of another that takes its name.
struct Deletion {
    cluster: Cluster,
    key: Key,
    uid: String,
    /// The pod's phase as it was last seen.
    phase: Phase,
    /// The first version of the pod that was terminating, or until then the newest.
    last_seen: Pod,
    /// When the pod was first seen terminating.
    removed_at: Option<Timestamp>,
    /// The last line of progress, and the last one about a failure.
    said: String,
    warned: String,
    spinner: ProgressBar,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let (cluster, key) = args.pod.connect(&args.cluster).await?;
    let pod = read_pod(&cluster, &key).await?;
    delete(cluster, pod, args.options).await
}

/// Why you could not delete `pod`, if you could not. A hold is no obstacle, since it ends.
pub(super) async fn obstacle(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let answer = cluster.api().delete(&pod.key(), &pod.meta.uid, None, true).await;
    match answer.map(|()| Reply::Admitted).or_else(Reply::of_error) {
        Ok(Reply::Admitted | Reply::NotYet(_)) => None,
        Ok(Reply::Refused(message)) => Some(message),
        Ok(Reply::HoldfastDown) => Some("Holdfast is down, and the pod fails closed".into()),
        Err(error) => Some(error.to_string()),
    }
}

pub(super) async fn delete(cluster: Cluster, pod: Pod, args: Options) -> anyhow::Result<Exit> {
    let key = pod.key();
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let mut deletion = Deletion {
        cluster,
        key: key.clone(),
        uid: pod.meta.uid.clone(),
        phase: Phase::InService,
        last_seen: pod,
        removed_at: None,
        said: String::new(),
        warned: String::new(),
        spinner,
    };

    let unfinished = |why: &str| {
        let pod = format!("pod/{} -n {}", Name(&key.name), Name(&key.namespace));
        End::Stopped(format!("{why}. Run this again to go on, or withdraw with: holdfast cancel {pod}"))
    };
    // As with kubectl, zero is no limit.
    let limit = args.timeout.filter(|limit| !limit.is_zero());
    let end = tokio::select! {
        end = deletion.see_through(args.now) => end.with_context(|| format!("cannot delete pod {key}"))?,
        () = sleep(limit.unwrap_or_default().into()), if limit.is_some() => unfinished("the time is up"),
        _ = tokio::signal::ctrl_c() => unfinished("interrupted"),
    };
    deletion.spinner.finish_and_clear();
    match end {
        End::Gone => {
            let missed = deletion.missed_hook(args.strict).await;
            if let Some(missed) =
                missed.as_ref().filter(|missed| args.strict || **missed != MissedHook::NoHook)
            {
                output::warn(missed);
            }
            output::print_line(format_args!("pod {key} deleted"))?;
            Ok(if args.strict && missed.is_some() { Exit::No } else { Exit::Yes })
        }
        End::Stopped(why) => {
            output::error(format_args!("pod {key} is still there: {why}"));
            Ok(Exit::No)
        }
    }
}

impl Deletion {
    async fn see_through(&mut self, skips_hook: bool) -> anyhow::Result<End> {
        if skips_hook {
            // Otherwise a pod that another guard keeps would be left without its hook.
            match self.dry_run().await? {
                Reply::Refused(message) => return Ok(End::Stopped(message)),
                Reply::HoldfastDown if self.is_labelled_protected() => return Ok(self.stopped_by_outage()),
                Reply::HoldfastDown | Reply::NotYet(_) | Reply::Admitted => self.skip_hook().await?,
            }
            // The read also gives the report the override, even if this pod is never seen terminating.
            if let Some(pod) = self.read().await? {
                self.delete_with_authors_grace_period(&pod).await;
            }
        }
        match self.request().await? {
            Progress::Ended(end) => return Ok(end),
            Progress::HoldfastDown => return Ok(self.stopped_by_outage()),
            Progress::Waiting => {}
        }
        let mut last_contact = Instant::now();
        loop {
            let progress = self.step().await;
            let is_patient = last_contact.elapsed() < LONGEST_OUTAGE;
            match progress {
                Ok(Progress::Ended(end)) => return Ok(end),
                Ok(Progress::Waiting) => last_contact = Instant::now(),
                Ok(Progress::HoldfastDown) if is_patient => {
                    self.warn_once("trying again, as Holdfast is down".into())
                }
                Ok(Progress::HoldfastDown) => return Ok(self.stopped_by_outage()),
                Err(error) if error.is_temporary() && is_patient => {
                    self.warn_once(format!("trying again, as {error}"))
                }
                Err(error) => return Err(error.into()),
            }
            sleep(POLL).await;
        }
    }

    async fn step(&mut self) -> Result<Progress, Error> {
        let Some(pod) = self.read().await? else {
            return Ok(Progress::Ended(End::Gone));
        };
        if pod.meta.is_terminating() {
            self.say("Terminating".into(), None);
            return Ok(Progress::Waiting);
        }
        let now = Timestamp::now();
        let (phase, next) = (pod.hold(), next_try(&pod, &self.phase, now));
        if next == NextTry::AskIfFree && !matches!(self.dry_run().await?, Reply::Admitted) {
            let why = "its hold was cancelled, and it is back in service";
            return Ok(Progress::Ended(End::Stopped(why.into())));
        }
        if let Some((request, state, step)) = phase.held() {
            let line = match state {
                State::ReadyToDelete if request.timed_out.is_some() => format!("{state}: the hook timed out"),
                State::ReadyToDelete => format!("{state}: the hook is over"),
                _ if phase.is_overdue(now) => {
                    let error = phase.progress().last_error.map(|error| format!(" (last error: {error})"));
                    format!("{state}: past its deadline{}; --now skips the rest", error.unwrap_or_default())
                }
                _ => format!("{state}: waiting for {}", phase.progress().awaited(step)),
            };
            self.say(line, request.deadline.filter(|_| next == NextTry::Wait));
        }
        self.phase = phase.clone();
        if next == NextTry::Wait { Ok(Progress::Waiting) } else { self.request().await }
    }

    async fn request(&mut self) -> Result<Progress, Error> {
        let reply = match self.cluster.api().delete_pod(&self.key, &self.uid).await {
            Ok(deleted) => {
                deleted.iter().filter_map(Object::view).for_each(|pod| self.note(pod));
                Reply::Admitted
            }
            Err(error) => Reply::of_error(error)?,
        };
        match reply {
            Reply::Refused(message) => return Ok(Progress::Ended(End::Stopped(message))),
            Reply::HoldfastDown => return Ok(Progress::HoldfastDown),
            // A hook's own progress is read from the pod.
            Reply::NotYet(message) if !message.contains(&format!("[{}]", Code::PodHeld)) => {
                self.say(message, None)
            }
            Reply::NotYet(_) | Reply::Admitted => {}
        }
        Ok(Progress::Waiting)
    }

    async fn dry_run(&self) -> Result<Reply, Error> {
        let answer = self.cluster.api().delete(&self.key, &self.uid, None, true).await;
        answer.map(|()| Reply::Admitted).or_else(Reply::of_error)
    }

    /// The API server then refuses its deletion in an outage, whatever becomes of its hook.
    fn is_labelled_protected(&self) -> bool {
        self.last_seen.meta.label(PROTECT).is_some_and(|value| value != "false")
    }

    fn stopped_by_outage(&self) -> End {
        let way_out = match self.is_labelled_protected() {
            true => format!("remove the label {PROTECT}"),
            false => "skip the hook with --now".into(),
        };
        End::Stopped(format!(
            "Holdfast is down, and the pod fails closed. Run this again when Holdfast is back, or {way_out}"
        ))
    }

    /// Once the pod has gone. Without `is_strict`, a hold that ended well is taken at its word.
    async fn missed_hook(&self, is_strict: bool) -> Option<MissedHook> {
        let (pod, removed_at) = (&self.last_seen, self.removed_at.unwrap_or_else(Timestamp::now));
        if !is_strict && MissedHook::of_hold(pod, removed_at).is_none() {
            return None;
        }
        let session = Session::open_quietly(self.cluster.api()).await;
        let caller = session.caller().await.unwrap_or_default();
        let missed = session.settle(|cx| MissedHook::of(pod, removed_at, &caller, cx)).await?;
        let scope = Scope(Some(self.key.namespace.to_string()));
        match missed.if_holdfast_is_down() {
            Some(in_outage) if availability::find(&session, &scope).await == Some(Availability::Down) => {
                Some(in_outage)
            }
            _ => Some(missed),
        }
    }

    /// Holdfast would see to that itself, but it may be down.
    async fn delete_with_authors_grace_period(&self, pod: &Pod) {
        if let Some(deletion) = short_deletion(pod) {
            // The plain request that follows meets the same obstacle, and reports it.
            let _ = self.cluster.api().remove(&self.key, &self.uid, None, deletion).await;
        }
    }

    async fn skip_hook(&mut self) -> anyhow::Result<()> {
        for _ in 0..TRIES {
            match self.read().await?.as_ref().and_then(skip) {
                Some(effect) if self.cluster.apply(&effect).await? == Outcome::Stale => {}
                _ => return Ok(()),
            }
        }
        bail!("it kept changing")
    }

    async fn read(&mut self) -> Result<Option<Pod>, Error> {
        match self.cluster.api().get(&self.key).await?.filter(|pod| pod.meta().uid == self.uid) {
            Some(Object::Pod(pod)) => {
                self.note(&pod);
                Ok(Some(*pod))
            }
            Some(Object::Malformed(pod)) => Err(Error::Unreadable(pod.cause)),
            _ => Ok(None),
        }
    }

    fn note(&mut self, pod: &Pod) {
        if self.removed_at.is_none() {
            self.last_seen = pod.clone();
            self.removed_at = pod.meta.is_terminating().then(Timestamp::now);
        }
    }

    /// The hold's own line comes between two failures, so [`Self::say`] would repeat both at each try.
    fn warn_once(&mut self, line: String) {
        if line != self.warned {
            self.spinner.suspend(|| output::note(&line));
            self.warned = line;
        }
    }

    /// One line for each change, and on a terminal a countdown below them.
    fn say(&mut self, line: String, until: Option<Timestamp>) {
        let left = until.map(|until| format!("deadline in {}", output::time_left(until)));
        if line != self.said {
            let left = left.as_ref().map(|left| format!(" ({left})")).unwrap_or_default();
            self.spinner.suspend(|| output::note(format_args!("{line}{left}")));
            self.said = line;
        }
        self.spinner.set_message(left.unwrap_or_default());
        self.spinner.tick();
    }
}
