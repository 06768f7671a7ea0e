//! Finding the cluster, as kubectl does.

use std::path::Path;

use kube::config::{InferConfigError, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig")]
    Kubeconfig(#[from] KubeconfigError),
    // Its source is the kubeconfig's fault. Outside a pod, the rest of its text is noise.
    #[error("found neither a kubeconfig nor an in-cluster account: {}", std::error::Error::source(.0).unwrap_or(.0))]
    Infer(Box<InferConfigError>),
    #[error("cannot make a client for the cluster")]
    Client(#[source] Box<kube::Error>),
}

/// With neither argument, `KUBECONFIG` or `~/.kube/config` is tried, and then the pod's own account.
pub async fn client(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client, Error> {
    let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
    let mut config = match (kubeconfig, context) {
        (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
        (None, Some(_)) => Config::from_kubeconfig(&options).await?,
        (None, None) => Config::infer().await.map_err(|error| Error::Infer(Box::new(error)))?,
    };
    // kube would repeat a 429 or a 503 up to 15 times, long past any review's timeout.
    config.default_retry = false;
    Client::try_from(config).map_err(|error| Error::Client(Box::new(error)))
}
