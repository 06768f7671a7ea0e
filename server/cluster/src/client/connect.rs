//! Finding the cluster, as kubectl does.

use std::path::Path;

use kube::config::{ExecAuthCluster, InferConfigError, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use super::{proxy, transport};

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
    let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let config = match file.and_then(|file| config_of(file, context)) {
        Err(error @ KubeconfigError::ParseProxyUrl(_)) => return Err(error.into()),
        Err(_) if kubeconfig.is_none() && context.is_none() => {
            Config::infer().await.map_err(|error| Error::Infer(Box::new(error)))?
        }
        config => config?,
    };
    transport::client(&config).map_err(|error| Error::Client(Box::new(error)))
}

/// kube's own conversion reads `NO_PROXY` itself, and fails on values that kubectl takes.
fn config_of(file: Kubeconfig, context: Option<&str>) -> Result<Config, KubeconfigError> {
    use KubeconfigError::*;
    let name = context.map(String::from).or(file.current_context).ok_or(CurrentContextNotSet)?;
    let context = file.contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context);
    let context = context.ok_or(LoadContext(name))?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster);
    let cluster = cluster.ok_or(LoadClusterOfContext(context.cluster))?;
    let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());
    let mut auth_info = user.and_then(|it| it.auth_info).unwrap_or_default();

    let mut config =
        Config::new(cluster.server.as_ref().ok_or(MissingClusterUrl)?.parse().map_err(ParseClusterUrl)?);
    // This form has the CA's bytes, whether the kubeconfig holds them or names a file.
    let loaded = ExecAuthCluster::try_from(&cluster)?;
    if let Some(bundle) = &loaded.certificate_authority_data {
        let blocks = pem::parse_many(bundle).map_err(ParseCertificates)?.into_iter();
        config.root_cert =
            Some(blocks.filter(|it| it.tag() == "CERTIFICATE").map(|it| it.into_contents()).collect());
    }
    if let Some(exec) = auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    // kube renews an OIDC token only with a client secret, which a public client does not have.
    if let Some(provider) = auth_info.auth_provider.as_mut().filter(|provider| provider.name == "oidc") {
        provider.config.entry("client-secret".into()).or_default();
    }
    let proxy = cluster.proxy_url.filter(|proxy| !proxy.is_empty());
    let proxy = proxy.or_else(|| proxy::from_env(&config.cluster_url, |name| std::env::var(name).ok()));
    config.proxy_url = proxy.map(|proxy| proxy.parse()).transpose().map_err(ParseProxyUrl)?;
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    (config.tls_server_name, config.auth_info) = (cluster.tls_server_name, auth_info);
    Ok(config)
}
