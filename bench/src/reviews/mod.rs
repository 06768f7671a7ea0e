//! What one review costs, beside a server that does nothing.

mod load;
mod other;

use std::path::PathBuf;
use std::time::Duration;

use holdfast_bench::requests::{self, Case};
use holdfast_core::admission::Verdict;

use self::load::{Run, Webhook};
use crate::report::{Limit, Table, Targets, median};
use crate::servers::{Server, Servers};
use crate::size::Size;

pub(crate) const NODES: usize = 1000;
const WARM_UP: Duration = Duration::from_millis(500);
const SPAN: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(id = "reviews")]
#[command(next_help_heading = "Reviews")]
pub(crate) struct Args {
    /// Send this folder's *-allow.json, *-deny.json and *-patch.json in place of the generated reviews
    #[arg(long, value_name = "FOLDER")]
    requests: Option<PathBuf>,

    /// How many runs of a second each server gets for each review
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,

    #[command(flatten)]
    other: other::Args,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let cases = args.requests.as_deref().map_or_else(|| Ok(requests::generated()), requests::read)?;
    let other = args.other.webhook()?;
    let servers = Servers::new()?;
    let mut sitting = Sitting::new(&servers, args.rounds);
    sitting.against_the_floor(&cases, other.as_ref())?;
    println!("## Cost per review\n\n{}\n{}", sitting.table, sitting.targets);
    Ok(())
}

struct Sitting<'a> {
    servers: &'a Servers,
    rounds: u8,
    table: Table<8>,
    targets: Targets,
}

impl<'a> Sitting<'a> {
    fn new(servers: &'a Servers, rounds: u8) -> Self {
        let head = [
            "Review",
            "Server",
            "CPU, µs",
            "Over the first",
            "Per second",
            "p50, ms",
            "p99, ms",
            "Resident, MiB",
        ];
        Self { servers, rounds, table: Table::new(head), targets: Targets::default() }
    }

    fn against_the_floor(&mut self, cases: &[Case], other: Option<&Webhook>) -> anyhow::Result<()> {
        let floor_server = self.servers.floor()?;
        let (holdfast_server, api) = self.servers.holdfast(Size::of_nodes(NODES))?;
        let snapshot_server = self.servers.holdfast_on_snapshot(NODES);
        let (few, _) = self.servers.holdfast(Size::of_nodes(500))?;
        let (many, _) = self.servers.holdfast(Size::of_nodes(5000))?;
        let mut floor = self.webhook("Floor", &floor_server)?;
        floor.admits_all = true;
        let holdfast = self.webhook("Holdfast", &holdfast_server)?;

        for case in cases {
            // The target for a refusal is for facts that are in memory, which only a snapshot's always are.
            let reads_before = api.seen().reads;
            self.servers.runtime.block_on(holdfast.load(case, WARM_UP))?;
            let mut webhooks = vec![floor.clone(), holdfast.clone()];
            if case.verdict != Verdict::Admitted && api.seen().reads > reads_before {
                webhooks[1].name = "Holdfast, with a live read".into();
                webhooks.insert(1, self.webhook("Holdfast, on a snapshot", &snapshot_server)?);
            }
            // In the same rounds, so that one review has one figure.
            let is_scaled = case.name == requests::valid_job().name;
            if is_scaled {
                webhooks.push(self.webhook("Holdfast, 500 nodes", &few)?);
                webhooks.push(self.webhook("Holdfast, 5,000 nodes", &many)?);
            }
            let other = other.filter(|_| case.verdict != Verdict::Patched);
            webhooks.extend(other.cloned());

            let runs = self.in_turn(case, &webhooks)?;
            let (least, own) = (runs[0], runs[1]);
            if is_scaled {
                self.targets.check_flat(
                    "Growth of CPU from 500 nodes to 5,000",
                    runs[2].cpu_us,
                    runs[3].cpu_us,
                );
            }
            let most = match case.verdict {
                Verdict::Admitted => 1.3,
                Verdict::Patched => 3.0,
                _ => 2.0,
            };
            let mut check =
                |what: &str, ratio, limit| self.targets.check(format!("{case}: {what}"), ratio, "×", limit);
            check("CPU over the floor's", own.cpu_us / least.cpu_us, Limit::AtMost(most));
            if case.verdict != Verdict::Admitted {
                continue;
            }
            check("p99 over the floor's", own.p99_ms / least.p99_ms, Limit::AtMost(2.0));
            if let Some((other, theirs)) = other.zip(runs.last())
                && let Some(target) = other::target(&other.name, case.request()?.text("/kind/kind"))
            {
                let what = format!("CPU of {} over Holdfast's", other.name);
                check(&what, theirs.cpu_us / own.cpu_us, Limit::AtLeast(target));
            }
        }
        Ok(())
    }

    /// Each webhook's medians. They take turns, so that whatever else slows the machine hits all alike.
    fn in_turn(&mut self, case: &Case, webhooks: &[Webhook]) -> anyhow::Result<Vec<Run>> {
        let round = |span| -> anyhow::Result<Vec<Run>> {
            webhooks.iter().map(|webhook| self.servers.runtime.block_on(webhook.load(case, span))).collect()
        };
        round(WARM_UP)?;
        let rounds = (0..self.rounds).map(|_| round(SPAN)).collect::<anyhow::Result<Vec<_>>>()?;
        let medians = |index: usize| {
            let of = |figure: fn(&Run) -> f64| median(rounds.iter().map(|round| figure(&round[index])));
            Run {
                cpu_us: of(|run| run.cpu_us),
                per_second: of(|run| run.per_second),
                p50_ms: of(|run| run.p50_ms),
                p99_ms: of(|run| run.p99_ms),
                resident_mib: of(|run| run.resident_mib),
            }
        };
        let runs: Vec<_> = (0..webhooks.len()).map(medians).collect();
        let mut title = format!("{case}, {:.1} KB", case.body.len() as f64 / 1e3);
        for (webhook, run) in webhooks.iter().zip(&runs) {
            self.table.row([
                std::mem::take(&mut title),
                webhook.name.clone(),
                format!("{:.1}", run.cpu_us),
                format!("{:.2}×", run.cpu_us / runs[0].cpu_us),
                format!("{:.0}", run.per_second),
                format!("{:.2}", run.p50_ms),
                format!("{:.2}", run.p99_ms),
                format!("{:.1}", run.resident_mib),
            ]);
        }
        Ok(runs)
    }

    fn webhook(&self, name: &str, server: &Server<'_>) -> anyhow::Result<Webhook> {
        Webhook::new(name, server.address, &self.servers.cert, server.process())
    }
}
