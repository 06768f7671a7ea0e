//! The command line.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::{cleanup, probe, serve};

/// Keeps node-bound work from failing silently or dying early
#[derive(Debug, clap::Parser)]
#[command(name = "holdfast", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Run the webhook and the reconcilers
    Serve(Box<serve::Args>),
    /// Unregister and stop Holdfast, and remove all that it put on workloads
    Cleanup(cleanup::Args),
    /// Exit 0 if an http URL answers 200, for `helm test`
    #[command(hide = true)]
    Probe(probe::Args),
}

impl Cli {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Serve(args) => serve::run(*args).await?,
            Command::Cleanup(args) => cleanup::run(args).await?,
            Command::Probe(args) => probe::run(args).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// How to reach the cluster.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub(crate) async fn connect(&self) -> anyhow::Result<kube::Client> {
        Ok(holdfast_cluster::connect::client(self.kubeconfig.as_deref(), self.context.as_deref()).await?)
    }
}

/// Which installation of Holdfast is meant.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Installation")]
pub(crate) struct InstallationArgs {
    /// Holdfast's own namespace
    #[arg(short, long, env = "POD_NAMESPACE", default_value = "holdfast")]
    pub(crate) namespace: String,

    /// The name of its Deployment, Service, Lease and webhook configurations
    #[arg(long, default_value = "holdfast")]
    pub(crate) name: String,
}
