//! Keeps the Secret as the plan wants it, and passes on the CAs that it holds.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use tokio::sync::watch;

use super::{format, plan};
use crate::{
    Error, Installation, Metrics,
    issue::Authority,
    tracked::{FIELD_MANAGER, Followed},
};

/// The plan is checked against the wall clock, since a timer set for months ahead would miss a suspended VM.
const TICK: Duration = Duration::from_secs(1);

/// Only CAs that were read from the Secret are sent to `known`, so a replica that loses a race uses nothing of
/// its own. They also are what a lost Secret is restored from.
pub(super) async fn keep(
    installation: Installation,
    lifetime: SignedDuration,
    known: watch::Sender<Vec<Authority>>,
    metrics: Metrics,
) {
    let api = Api::<Secret>::namespaced(installation.client, &installation.namespace);
    let name = format!("{}-ca", installation.name);
    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
    let mut tracked = Followed::start(api.clone(), name.clone(), metrics.clone()).track().await;
    let mut version = None;
    let mut intact = false;
    loop {
        let current = tracked.current().and_then(|secret| secret.metadata.resource_version.clone());
        if current != version {
            version = current;
            intact = false;
            match tracked.current().map(read) {
                Some(Ok(authorities)) => {
                    known.send_replace(authorities);
                    intact = true;
                }
                Some(Err(error @ Error::NewerFormat(_))) => {
                    metrics.failed(&format!("leaving Secret {name} alone"), &error);
                    version = None;
                    tracked.changed().await;
                    continue;
                }
                Some(Err(error)) => {
                    metrics.failed(&format!("Secret {name} is damaged; restoring it"), &error)
                }
                None => tracing::warn!(name, "the CA's Secret was deleted; restoring it"),
            }
        }

        let next = next(&known.borrow(), intact, lifetime);
        match next {
            Ok(Some(authorities)) => {
                let mut secret = tracked.current().cloned().unwrap_or_else(|| blank(&name));
                let data = ByteString(format::encode(&authorities));
                secret.data.get_or_insert_default().insert(format::KEY.into(), data);
                let written = match version {
                    Some(_) => tracked.write(api.replace(&name, &params, &secret)).await,
                    None => tracked.write(api.create(&params, &secret)).await,
                };
                if written {
                    tracing::info!(name, cas = authorities.len(), "wrote the CA's Secret");
                }
                continue;
            }
            Ok(None) => {}
            Err(error) => metrics.failed("could not make a CA", &error),
        }
        tokio::select! {
            () = tracked.changed() => {}
            () = tokio::time::sleep(TICK) => {}
        }
    }
}

fn read(secret: &Secret) -> Result<Vec<Authority>, Error> {
    format::decode(secret.data.as_ref().and_then(|data| data.get(format::KEY)).map_or(&[], |value| &value.0))
}

/// The CAs to write, if the Secret needs a write.
fn next(
    known: &[Authority],
    intact: bool,
    lifetime: SignedDuration,
) -> Result<Option<Vec<Authority>>, Error> {
    let now = Timestamp::now();
    let validities: Vec<_> = known.iter().map(|ca| ca.certificate.validity).collect();
    let plan = plan::rotate(&validities, now, lifetime);
    if intact && !plan.add && plan.keep.len() == known.len() {
        return Ok(None);
    }
    let added = plan.add.then(|| Authority::generate(now, lifetime)).transpose()?;
    Ok(Some(plan.keep.into_iter().map(|position| known[position].clone()).chain(added).collect()))
}

fn blank(name: &str) -> Secret {
    // No instance label: Argo CD would take the Secret for a leftover of the release, and prune it.
    let labels = [("name", "holdfast"), ("component", "ca"), ("managed-by", "holdfast")]
        .map(|(key, value)| (format!("app.kubernetes.io/{key}"), value.to_owned()));
    let metadata =
        ObjectMeta { name: Some(name.into()), labels: Some(labels.into()), ..ObjectMeta::default() };
    Secret { metadata, ..Secret::default() }
}
