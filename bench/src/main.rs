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
mod tenants;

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

    #[command(flatten)]
    tenants: tenants::Args,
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
    /// The leader's CPU for a rollout of 30 pods and of 300
    Leader,
    /// Bursts, and hooks that wait, among thousands of pods behind a real API server
    Load,
    /// `holdfast audit` on a large dump
    Audit,
    /// Memory while objects of 1 MB are watched, listed and read
    LargeObjects,
    /// Memory for 10,000 hooked pods in 1,000 namespaces, with 200 holds
    Namespaces,
    /// How each command's time grows from 300 Deployments to 3,000
    Commands,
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
            Section::Leader => cluster::run_leader(),
            Section::Load => cluster::run_load(),
            Section::Audit => audit::run()?,
            Section::LargeObjects => tenants::large_objects::run(&args.tenants)?,
            Section::Namespaces => tenants::namespaces::run(&args.tenants)?,
            Section::Commands => tenants::commands::run(&args.tenants)?,
            Section::Micro => micro::run()?,
        }
    }
    Ok(())
}
