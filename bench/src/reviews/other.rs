//! Another webhook to compare with, which is already running.

use anyhow::Context;
use http::Uri;

use super::load::Webhook;
use crate::process::Process;

#[derive(clap::Args)]
#[group(id = "other")]
#[command(next_help_heading = "Another webhook, already running on loopback")]
pub(super) struct Args {
    /// Where it takes reviews, as in https://127.0.0.1:9443/admit
    #[arg(long, value_name = "URL", requires_all = ["other_ca", "other_pid"])]
    other_url: Option<Uri>,

    /// The CA of its certificate, which must be valid for that address
    #[arg(long, value_name = "FILE", requires = "other_url")]
    other_ca: Option<String>,

    /// Its process, whose CPU and memory are read
    #[arg(long, value_name = "PID", requires = "other_url")]
    other_pid: Option<u32>,

    /// What the tables call it
    #[arg(long, value_name = "NAME", default_value = "Other")]
    other_name: String,
}

impl Args {
    pub(super) fn webhook(&self) -> anyhow::Result<Option<Webhook>> {
        let (Some(url), Some(ca), Some(pid)) = (&self.other_url, &self.other_ca, self.other_pid) else {
            return Ok(None);
        };
        let authority = url.authority().filter(|_| url.scheme_str() == Some("https"));
        let address = authority.and_then(|authority| authority.as_str().parse().ok());
        let address = address.with_context(|| format!("{url} is not of the form https://IP:PORT/PATH"))?;
        let mut webhook = Webhook::new(&self.other_name, address, ca, Process(pid))?;
        webhook.path = Some(url.path().into());
        Ok(Some(webhook))
    }
}

/// How many times Holdfast's CPU another webhook is expected to take for admitting this kind.
pub(super) fn target(name: &str, kind: &str) -> Option<f64> {
    match (name.starts_with("Gatekeeper"), kind) {
        (true, "ImagePrePullJob") => Some(25.0),
        (true, "Pod") => Some(55.0),
        _ => None,
    }
}
