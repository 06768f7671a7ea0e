//! Measures Holdfast, and prints the tables of docs/performance.md. Run it through `bench/run`.

mod audit;
mod cluster;
mod memory;
mod micro;
mod process;
mod report;
mod reviews;
mod scale;
mod servers;
mod size;

use clap::{Parser, ValueEnum};
use holdfast_bench::objects;
use serde_json::{Value, json};

/// Measures Holdfast, and prints the results as Markdown
#[derive(Parser)]
#[command(name = "bench/run")]
struct Args {
    /// What to measure [default: everything]
    sections: Vec<Section>,

    /// Only print the nodes that another webhook has to know, for `kubectl create -f -`
    #[arg(long, exclusive = true)]
    print_nodes: bool,

    #[command(flatten)]
    reviews: reviews::Args,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// CPU, throughput and latency per review, against the floor
    Reviews,
    /// Memory and idle writes in a large cluster
    Scale,
    /// Memory for many very large reviews at once
    Memory,
    /// Request latency, rollouts and start-up behind a real API server
    Cluster,
    /// Bursts, and hooks that wait, among thousands of pods behind a real API server
    Load,
    /// `holdfast audit` on a large dump
    Audit,
    /// Parsing and deciding alone, and how they grow with the input
    Micro,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if args.print_nodes {
        let items: Value = (0..reviews::NODES).map(objects::node).collect();
        println!("{}", json!({"apiVersion": "v1", "kind": "List", "items": items}));
        return Ok(());
    }
    println!("{}\n", process::machine()?);
    for section in if args.sections.is_empty() { Section::value_variants() } else { &args.sections } {
        match section {
            Section::Reviews => reviews::run(&args.reviews)?,
            Section::Scale => scale::run()?,
            Section::Memory => memory::run()?,
            Section::Cluster => cluster::run()?,
            Section::Load => cluster::run_load(),
            Section::Audit => audit::run()?,
            Section::Micro => micro::run()?,
        }
    }
    Ok(())
}
