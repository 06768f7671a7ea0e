//! `holdfast try`.

use std::time::Duration;

use anyhow::{Context, bail};
use holdfast_cluster::Cluster;
use holdfast_cluster::metrics::Metrics;
use holdfast_core::config::Reason;
use holdfast_core::hooks::Action;
use holdfast_core::hooks::rehearsal::{
    Attempt, Attempts, CannotTry, Conclusion, CutShort, Rehearsal, Stage, is_left_alone,
};
use holdfast_core::k8s::object::{Key, Name, Object, Pod, Resource};
use holdfast_core::text;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::output::{self, Reported};
use super::session::SessionArgs;
use super::target::{self, parse_namespace, singular};
use super::{Exit, delete};

const KINDS: [Resource; 5] = [
    Resource::Pod,
    Resource::DaemonSet,
    Resource::Deployment,
    Resource::StatefulSet,
    Resource::KruiseDaemonSet,
];
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
const EXAMPLES: &str = "\
Examples:
  holdfast try deployment/worker -n shop
  holdfast try statefulset/ring --reason scaleDown
  holdfast try pod/agent-x7k2p --replace";

/// Rehearse a preDelete hook's call on one pod, and take it back
///
/// This makes the hook's call with your own rights, through a forwarded port or `exec`, and in any mode. It shows the
/// answers, says whether the call would wait as a `preStop`, and then calls `cancel`, also if it is interrupted. The pod
/// really drains, and stays in its Services. Exits 1 if anything failed, and 2 if nothing was tried.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("snapshot", |snapshot| snapshot.hide(true)))]
pub(crate) struct Args {
    /// A pod, or a daemonset, deployment, statefulset or daemonset.apps.kruise.io, whose youngest Ready pod is called
    #[arg(value_name = "KIND/NAME")]
    kind: String,
    #[arg(hide = true)]
    name: Option<String>,

    /// Its namespace [default: the context's]
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,

    /// The reason that the pod is told [default: the first of the hook's reasons, or delete]
    #[arg(long, value_parser = parse_reason)]
    reason: Option<Reason>,

    /// Delete the pod afterwards, if the hook has no cancel or that fails
    #[arg(long)]
    replace: bool,

    #[command(flatten)]
    session: SessionArgs,
}

fn parse_reason(text: &str) -> Result<Reason, &'static str> {
    text.parse().map_err(|_| "a reason is rollout, scaleDown, nodeChange, eviction, delete or drain")
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let (resource, name) = target::parse(&args.kind, args.name.as_deref(), &KINDS)?;
    let session = args.session.open().await?;
    let cluster = session.cluster().context("a snapshot has no pod to call")?;
    let key = Key::new(resource, args.namespace.as_deref().unwrap_or(session.default_namespace()), name);
    let subject = format!("{} {key}", singular(resource));
    let object = session.stored(&key).await.with_context(|| format!("cannot read {subject}"))?;
    let object = object.with_context(|| format!("{subject} does not exist"))?;
    let rehearsal = match session.settle(|cx| Rehearsal::of(&object, args.reason, cx)).await {
        Ok(rehearsal) => rehearsal,
        Err(CannotTry::Fault(fault)) => bail!("cannot try {subject}: {}", Reported::from(*fault).text()),
        Err(cause) => bail!("cannot try {subject}: {cause}"),
    };
    let pod = rehearsal.pod.key();
    if args.replace {
        if let Some(obstacle) = delete::obstacle(cluster, &rehearsal.pod).await {
            bail!("pod {pod} could not be deleted afterwards: {obstacle}");
        }
    } else if rehearsal.cancel.is_none() {
        bail!(
            "the hook has no cancel, so pod {pod} would stay drained. With --replace it is deleted afterwards"
        );
    }

    let mut signals = Signals::listen()?;
    let Rehearsal { reason, timeout, .. } = rehearsal;
    say(format_args!("Calling pod {pod} with the reason {reason}, for up to {timeout}."));
    let calls = repeat(cluster, &rehearsal, Stage::Call, &rehearsal.call, signals.next()).await;
    let cancels = match rehearsal.cancel_after(&calls) {
        // A terminal that closes can send two signals, and the pod must not stay drained for that.
        Some(cancel) => repeat(cluster, &rehearsal, Stage::Cancel, cancel, std::future::pending()).await,
        None => Attempts::default(),
    };

    let exit = report(&rehearsal.conclusions(&calls, &cancels));
    if !rehearsal.may_be_left_drained(&calls, &cancels) {
        return Ok(exit);
    } else if !args.replace {
        let words = format!("pod/{} -n {}", Name(&pod.name), Name(&pod.namespace));
        output::warn(format_args!("the pod may still be drained. To replace it: holdfast delete {words}"));
        return Ok(Exit::No);
    }
    let cluster = Cluster::new(cluster.api().client().clone(), Metrics::default(), None);
    tokio::select! {
        deleted = delete::delete(cluster, rehearsal.pod, delete::Options::default()) => {
            Ok(if deleted? == Exit::Yes { exit } else { Exit::No })
        }
        _ = signals.terminate.recv() => Ok(Exit::No),
    }
}

/// Makes attempts until the core wants no more, the time is up, or `interruption` comes.
async fn repeat(
    cluster: &Cluster,
    rehearsal: &Rehearsal,
    stage: Stage,
    action: &Action,
    interruption: impl Future<Output = ()>,
) -> Attempts {
    let label = match stage {
        Stage::Call => "call:  ",
        Stage::Cancel => "cancel:",
    };
    say(format_args!("{label} {}", describe(action)));
    let (start, mut attempts) = (Instant::now(), Attempts::default());
    let ask = async {
        loop {
            if is_taken(cluster, &rehearsal.pod).await {
                return Some(CutShort::PodTaken);
            }
            let asked_at = Instant::now();
            let answer = cluster.rehearse(&rehearsal.pod.key(), action).await;
            let took = since(asked_at);
            if attempts.ended.last().is_none_or(|last| last.answer != answer) {
                let number = attempts.ended.len() + 1;
                say(format_args!("        {answer} after {} (attempt {number})", since(start)));
            }
            attempts.ended.push(Attempt { answer, took });
            if !stage.needs_another_attempt(&attempts) {
                return None;
            }
            sleep(ASK_AGAIN_AFTER).await;
        }
    };
    attempts.cut_short = tokio::select! {
        cut_short = ask => cut_short,
        () = sleep(rehearsal.time_for(stage).into()) => Some(CutShort::TimedOut),
        () = interruption => Some(CutShort::Interrupted),
    };
    attempts
}

/// A pod that cannot be read is taken to be as it was, so that its `cancel` is still tried.
async fn is_taken(cluster: &Cluster, pod: &Pod) -> bool {
    match cluster.api().get(&pod.key()).await {
        Ok(Some(Object::Pod(now))) => now.meta.uid != pod.meta.uid || !is_left_alone(&now),
        Ok(None) => true,
        Ok(Some(_)) | Err(_) => false,
    }
}

fn describe(action: &Action) -> String {
    match action {
        Action::Http(http) => {
            format!("{} {} on port {}", <&str>::from(http.method), http.path, http.address.port())
        }
        Action::Exec(command) => {
            format!("{} in container {}", command.arguments.join(" "), command.container)
        }
    }
}

/// To a tenth of a second.
fn since(start: Instant) -> text::Duration {
    text::Duration::from_millis(u64::try_from(start.elapsed().as_millis() / 100 * 100).unwrap_or(u64::MAX))
}

fn report(conclusions: &[Conclusion]) -> Exit {
    for conclusion in conclusions {
        let (style, label, text) = match conclusion {
            Conclusion::Passed(text) => (output::GREEN, "passed:", text),
            Conclusion::Note(text) => (output::YELLOW, "note:  ", text),
            Conclusion::Failed(text) => (output::RED, "failed:", text),
        };
        _ = output::print(&format!(
            "{} {}\n",
            output::paint(style, label),
            output::paint(output::PLAIN, text)
        ));
    }
    let has_failed = conclusions.iter().any(|conclusion| matches!(conclusion, Conclusion::Failed(_)));
    if has_failed { Exit::No } else { Exit::Yes }
}

/// A terminal that is gone must not keep the `cancel` from being made.
fn say(line: impl std::fmt::Display) {
    _ = output::print_line(line);
}

/// What would otherwise end the process with the pod drained.
struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
}

impl Signals {
    fn listen() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hang_up.recv() => {}
        }
    }
}
