//! Checks every case within a bound, and prints its count of states.

use std::process::ExitCode;

use clap::Parser;
use holdfast_checker::{Bound, cases, explore, walk};

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    bound: Bound,
    /// Take so many seeded walks through a cluster of 5 pods, instead of every order of steps
    #[arg(long)]
    walks: Option<u64>,
    /// Only this case
    name: Option<String>,
}

fn main() -> ExitCode {
    let Args { bound, walks, name } = Args::parse();
    let (mut states, mut exit) = (0, ExitCode::SUCCESS);
    for case in cases().iter().filter(|case| name.as_ref().is_none_or(|name| case.name == name)) {
        match walks.map_or_else(|| explore(case, bound), |walks| walk(case, bound, 0..walks)) {
            Ok(count) => {
                println!("{}: {count} states", case.name);
                states += count;
            }
            Err(counterexample) => {
                println!("{counterexample:?}");
                exit = ExitCode::FAILURE;
            }
        }
    }
    println!("{states} states in all");
    exit
}
