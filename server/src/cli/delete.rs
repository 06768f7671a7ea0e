//! `holdfast delete`.

use std::time::Duration;

use anyhow::{Context, bail};
use holdfast_cluster::client::Error;
use holdfast_cluster::{Cluster, Outcome};
use holdfast_core::engine::Code;
use holdfast_core::hooks::hold::{Phase, State};
use holdfast_core::hooks::{NextTry, next_try, skip};
use holdfast_core::k8s::object::{Key, Name, Object, Pod};
use indicatif::{ProgressBar, ProgressFinish};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::cancel::TRIES;
use super::target::{PodArgs, read_pod};
use super::{Exit, output};
use crate::flags::ClusterArgs;

const POLL: Duration = Duration::from_secs(1);
/// How long the API server may be away, as during its own upgrade, before the wait is given up.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);

/// Delete a pod, and wait for its preDelete hook however long that takes
///
/// The pod is deleted with your own credentials, so every other guard applies. Exits 0 once the pod is gone,
/// and 1 if it is refused, its hold is cancelled, the wait is interrupted or the time is up.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  holdfast delete pod/agent-x7k2p -n logging")]
pub(crate) struct Args {
    #[command(flatten)]
    pod: PodArgs,

    /// Skip the hook. This takes the right to patch the pod
    #[arg(long)]
    now: bool,

    /// Exit 1 if the hook timed out, though the pod is gone
    #[arg(long)]
    strict: bool,

    /// Stop waiting after this long, such as 90s or 10m [default: never]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<holdfast_core::text::Duration>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// The API server's answer to a DELETE.
enum Reply {
    Admitted,
    NotYet(String),
    Refused(String),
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
    /// The last line of progress.
    said: String,
    spinner: ProgressBar,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let (cluster, key) = args.pod.connect(&args.cluster).await?;
    let uid = read_pod(&cluster, &key).await?.meta.uid;
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let mut deletion =
        Deletion { cluster, key: key.clone(), uid, phase: Phase::InService, said: String::new(), spinner };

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
    // The webhook admits the removal at the deadline, even if the leader has yet to record that.
    let timed_out = match &deletion.phase {
        phase @ Phase::Preparing(_, step, progress) if phase.is_overdue(Timestamp::now()) => {
            Some(progress.awaited(*step))
        }
        phase => phase.request().and_then(|request| request.timed_out.clone()),
    };
    drop(deletion);
    match end {
        End::Gone => {
            timed_out
                .iter()
                .for_each(|step| output::warn(format_args!("its hook timed out, waiting for {step}")));
            output::print_line(format_args!("pod {key} deleted"))?;
            Ok(if args.strict && timed_out.is_some() { Exit::No } else { Exit::Yes })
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
            if let Reply::Refused(message) = self.ask(true).await? {
                return Ok(End::Stopped(message));
            }
            self.skip_hook().await?;
        }
        if let Some(end) = self.request().await? {
            return Ok(end);
        }
        let mut last_contact = Instant::now();
        loop {
            match self.step().await {
                Ok(Some(end)) => return Ok(end),
                Ok(None) => last_contact = Instant::now(),
                Err(error) if error.is_temporary() && last_contact.elapsed() < LONGEST_OUTAGE => {
                    self.say(format!("trying again, as {error}"), None);
                }
                Err(error) => return Err(error.into()),
            }
            sleep(POLL).await;
        }
    }

    async fn step(&mut self) -> Result<Option<End>, Error> {
        let Some(pod) = self.read().await? else {
            return Ok(Some(End::Gone));
        };
        if pod.meta.is_terminating() {
            self.phase = Phase::of(&pod, Timestamp::now());
            self.say("Terminating".into(), None);
            return Ok(None);
        }
        let now = Timestamp::now();
        let (phase, next) = (Phase::of(&pod, now), next_try(&pod, &self.phase, now));
        if next == NextTry::AskIfFree && !matches!(self.ask(true).await?, Reply::Admitted) {
            return Ok(Some(End::Stopped("its hold was cancelled, and it is back in service".into())));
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
        self.phase = phase;
        if next == NextTry::Wait { Ok(None) } else { self.request().await }
    }

    async fn request(&mut self) -> Result<Option<End>, Error> {
        match self.ask(false).await? {
            Reply::Refused(message) => return Ok(Some(End::Stopped(message))),
            // A hook's own progress is read from the pod.
            Reply::NotYet(message) if !message.contains(&format!("[{}]", Code::PodHeld)) => {
                self.say(message, None)
            }
            Reply::NotYet(_) | Reply::Admitted => {}
        }
        Ok(None)
    }

    async fn ask(&self, is_dry_run: bool) -> Result<Reply, Error> {
        match self.cluster.api().delete(&self.key, &self.uid, None, is_dry_run).await {
            // Gone, or replaced by another of its name.
            Ok(()) | Err(Error::Status { code: 404 | 409, .. }) => Ok(Reply::Admitted),
            Err(Error::Status { code: 429, message, .. }) => Ok(Reply::NotYet(message)),
            // Only the wording tells an admission refusal from a lack of rights.
            Err(Error::Status { code: ..500, message, .. }) if message.contains(" denied ") => {
                Ok(Reply::Refused(message))
            }
            Err(error) => Err(error),
        }
    }

    async fn skip_hook(&self) -> anyhow::Result<()> {
        for _ in 0..TRIES {
            match self.read().await?.as_ref().and_then(skip) {
                Some(effect) if self.cluster.apply(&effect).await? == Outcome::Stale => {}
                _ => return Ok(()),
            }
        }
        bail!("it kept changing")
    }

    async fn read(&self) -> Result<Option<Pod>, Error> {
        match self.cluster.api().get(&self.key).await?.filter(|pod| pod.meta().uid == self.uid) {
            Some(Object::Pod(pod)) => Ok(Some(*pod)),
            Some(Object::Malformed(pod)) => Err(Error::Unreadable(pod.cause)),
            _ => Ok(None),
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
