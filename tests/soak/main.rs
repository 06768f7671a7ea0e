//! Rollouts and drains for a long time, while the API server restarts and leaders die.
//!
//! Each round is a rollout of two hooked DaemonSets or the drain of a node, on five nodes. It fails unless all of
//! this holds:
//!
//! | What | Check |
//! |---|---|
//! | Verdicts | Five requests with known answers are sent in a loop. None is misjudged, and one goes unanswered only during a disruption. |
//! | Holds | No hooked pod goes before its hook has ended, and each round ends with no hold left and every pod Ready. |
//! | Budgets | At no change of any pod are more of a DaemonSet's nodes out of service or preparing than `maxUnavailable`. |
//! | Memory | One replica is never killed; where it leads, it is paused past its lease instead. Its peak in the second half of the rounds is within 20% and 1 MiB of its peak in the first. |

mod verdicts;
mod work;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, thread};

use holdfast_tests::{Replica, Scenario, json, memory_of};

use self::verdicts::Prober;
use self::work::{Chore, Workloads};

const MIB: f64 = (1 << 20) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Disruption {
    None,
    ApiServerRestart,
    LeaderKill,
    LeaderPause,
}

fn main() {
    let duration: holdfast_core::text::Duration = setting("HOLDFAST_SOAK_DURATION", "15m");
    let seed: u64 = setting("HOLDFAST_SOAK_SEED", "1");
    // Failing open, a review that gets no answer would pass for a wrong verdict.
    let closed = json!({"failurePolicy": "Fail"});
    let webhooks = json!({"hookedPods": closed, "evictions": closed, "daemonSetPods": closed});
    let s = Scenario::private().without_watch_cache().values(json!({"webhook": webhooks})).start();
    let workloads = Workloads::create(&s);
    let prober = Prober::new(&s);
    println!("soaking for {duration} with seed {seed}");

    let (figures, verdicts) = thread::scope(|scope| {
        let soak = scope.spawn(|| soak(&s, &workloads, &prober, duration.into(), seed));
        let verdicts = prober.run_until(|| soak.is_finished());
        (soak.join().expect("every round passes"), verdicts)
    });

    let (early, late) = figures.memory_peaks();
    println!("rounds: {:?}\ndisruptions: {:?}", figures.chores, figures.disruptions);
    println!("hooks: {}, all within their budgets, and no hold is left", figures.hooks);
    println!(
        "verdicts: {} right, {} unanswered in a disruption, {} wrong",
        verdicts.right,
        verdicts.unanswered,
        verdicts.wrong.len()
    );
    println!("memory: at most {early:.1} MiB in the first half, and {late:.1} MiB in the second");
    assert!(verdicts.right > 0 && verdicts.wrong.is_empty(), "{:#?}", verdicts.wrong);
    assert!(late <= early * 1.2 + 1.0, "memory grows: {:.1?}", figures.memory);
}

fn setting<T: std::str::FromStr<Err: std::fmt::Display>>(name: &str, default: &str) -> T {
    let text = env::var(name).unwrap_or_else(|_| default.into());
    text.parse().unwrap_or_else(|error| panic!("{name} is {text:?}: {error}"))
}

#[derive(Default)]
struct Figures {
    chores: BTreeMap<Chore, usize>,
    disruptions: BTreeMap<Disruption, usize>,
    hooks: usize,
    /// In MiB, after each round, of the replica that is never killed.
    memory: Vec<f64>,
}

impl Figures {
    fn memory_peaks(&self) -> (f64, f64) {
        let peak = |samples: &[f64]| samples.iter().copied().fold(0.0, f64::max);
        let (early, late) = self.memory.split_at(self.memory.len().div_ceil(2));
        (peak(early), peak(late))
    }
}

fn soak(s: &Scenario, workloads: &Workloads, prober: &Prober, duration: Duration, seed: u64) -> Figures {
    let (mut random, mut figures, start) =
        (fastrand::Rng::with_seed(seed), Figures::default(), Instant::now());
    // A restart would hide a leak, so where this one leads, it is paused past its lease instead.
    let elder = s.holdfast().leader();
    let mut deck = Vec::new();
    // It takes two rounds to compare memory.
    while start.elapsed() < duration || figures.memory.len() < 2 {
        if deck.is_empty() {
            deck = vec![
                Disruption::None,
                Disruption::ApiServerRestart,
                Disruption::LeaderKill,
                Disruption::LeaderKill,
            ];
            random.shuffle(&mut deck);
        }
        let disruption = match deck.remove(0) {
            Disruption::LeaderKill if s.holdfast().leader().name() == elder.name() => Disruption::LeaderPause,
            drawn => drawn,
        };
        let chore = if random.bool() { Chore::Rollout } else { Chore::Drain };
        println!("{:>4} s: {chore:?}, disrupted by {disruption:?}", start.elapsed().as_secs());

        figures.hooks += workloads.round(chore, &mut random, || {
            if disruption != Disruption::None {
                prober.excusing_silence(|| disrupt(s, disruption));
            }
        });

        *figures.chores.entry(chore).or_default() += 1;
        *figures.disruptions.entry(disruption).or_default() += 1;
        figures.memory.push(memory_of(elder.pid().expect("a running replica")) as f64 / MIB);
    }
    figures
}

fn disrupt(s: &Scenario, disruption: Disruption) {
    let leader = s.holdfast().leader();
    match disruption {
        Disruption::None => {}
        Disruption::ApiServerRestart => s.cluster().start_api_server(),
        Disruption::LeaderKill => {
            leader.kill();
            leader.start();
        }
        Disruption::LeaderPause => {
            leader.pause();
            s.holdfast().set_silent(false);
            s.holdfast().leader();
            leader.resume();
        }
    }
    assert!(s.holdfast().replicas().iter().all(Replica::is_ready));
}
