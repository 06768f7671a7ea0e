//! Checks cases, and prints their counts of states.

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use holdfast_checker::{Bound, Case, Failure, cases, check, explore, walk};

#[derive(Parser)]
struct Args {
    /// The most things that people do in one run, such as a rollout or a drain. By default each case has the
    /// bounds that the tests give it
    #[arg(long, requires = "faults")]
    events: Option<u8>,
    /// The most failed reads, refused or late writes, changes of leader and outages in one run
    #[arg(long, requires = "events")]
    faults: Option<u8>,
    /// Take so many seeded walks through a cluster of 5 pods, instead of every order of steps
    #[arg(long, requires = "events")]
    walks: Option<u64>,
    /// Only these cases
    #[arg(value_parser = named_case)]
    cases: Vec<Case>,
}

fn named_case(name: &str) -> Result<Case, &'static str> {
    cases().into_iter().find(|case| case.name == name).ok_or("there is no such case")
}

fn run(case: &Case, args: &Args) -> Result<usize, Failure> {
    let Some((events, faults)) = args.events.zip(args.faults) else { return check(case) };
    let bound = Bound { events, faults };
    let checked = match args.walks {
        Some(walks) => walk(case, bound, 0..walks),
        None => explore(case, bound).map(|explored| explored.states),
    };
    checked.map_err(Failure::Broken)
}

fn main() -> ExitCode {
    let args = Args::parse();
    let (mut all_states, mut exit) = (0, ExitCode::SUCCESS);
    for case in if args.cases.is_empty() { cases() } else { args.cases.clone() } {
        let start = Instant::now();
        match run(&case, &args) {
            Ok(states) => {
                println!("{}: {states} states in {:.1?}", case.name, start.elapsed());
                all_states += states;
            }
            Err(failure) => {
                println!("{failure}");
                exit = ExitCode::FAILURE;
            }
        }
    }
    println!("{all_states} states in all");
    exit
}
