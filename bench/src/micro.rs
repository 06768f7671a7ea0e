//! Runs the micro-benchmarks, and turns the medians in divan's tree into tables.

use std::process::Command;

use anyhow::{Context, ensure};

use crate::report::{Limit, Table, Targets};
use crate::servers::sibling;

/// Ten times the input may take this many times as long: sorting and a colder cache add a little.
const ABOUT_TEN: f64 = 15.0;

struct Timing {
    benchmark: String,
    argument: String,
    microseconds: f64,
}

pub(crate) fn run() -> anyhow::Result<()> {
    let steps = measure("review")?;
    let mut table = Table::new(["Review", "Parse, µs", "Decide, µs", "Answer, µs"]);
    for case in holdfast_bench::requests::generated() {
        let [parse, decide, answer] = ["parse", "decide", "answer"].map(|step| {
            let timing = steps.iter().find(|each| each.benchmark == step && each.argument == case.name);
            timing.map(|timing| format!("{:.2}", timing.microseconds)).context("a timing is missing")
        });
        table.row([case.name, parse?, decide?, answer?]);
    }

    let mut targets = Targets::default();
    for pair in measure("growth")?.array_windows().filter(|[a, b]| a.benchmark == b.benchmark) {
        let [small, large] = pair;
        let what = small.benchmark.replace('_', " ");
        let measure = format!("Time for {} over {} {what}", large.argument, small.argument);
        targets.check(measure, large.microseconds / small.microseconds, "×", Limit::AtMost(ABOUT_TEN));
    }
    println!("## The core alone\n\n{table}\n{targets}");
    Ok(())
}

fn measure(group: &str) -> anyhow::Result<Vec<Timing>> {
    let filter = format!("::{group}::");
    let output =
        Command::new(sibling("holdfast-micro")?).args(["--bench", "--color=never", &filter]).output()?;
    ensure!(output.status.success(), "a micro-benchmark failed: {}", String::from_utf8_lossy(&output.stderr));

    let (mut timings, mut benchmark) = (Vec::new(), "");
    for line in str::from_utf8(&output.stdout)?.lines() {
        // After the tree's branches come the name and the fastest time, then the slowest and the median.
        let columns: Vec<_> = line.rsplit('─').next().unwrap_or_default().split('│').map(str::trim).collect();
        let [first, _, median, ..] = columns[..] else { continue };
        match (first.rsplitn(3, ' ').nth(2), microseconds(median)) {
            (Some(argument), Some(microseconds)) => {
                timings.push(Timing {
                    benchmark: benchmark.into(),
                    argument: argument.trim().into(),
                    microseconds,
                });
            }
            _ => benchmark = first,
        }
    }
    ensure!(!timings.is_empty(), "found no timings in the output of {group}");
    Ok(timings)
}

fn microseconds(time: &str) -> Option<f64> {
    let (number, unit) = time.split_once(' ')?;
    let (_, scale) =
        [("ns", 1e-3), ("µs", 1.0), ("ms", 1e3), ("s", 1e6)].into_iter().find(|(name, _)| *name == unit)?;
    Some(number.parse::<f64>().ok()? * scale)
}
