//! One attempt at a command in a pod.

use holdfast_core::hooks::Command;
use holdfast_core::k8s::object::Key;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{Api, AttachParams, PostParams};
use kube::client::UpgradeConnectionError;
use tokio::io;

use crate::client::ApiClient;

/// Its text holds nothing that the command wrote.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ExecError {
    #[error("exit code {0}")]
    Exit(i32),
    #[error("the container could not start the command")]
    NotStarted,
    #[error("no right to exec")]
    Forbidden,
    #[error("the API server answered {0}")]
    Status(u16),
    #[error("connection closed with no exit code")]
    Closed,
}

impl ApiClient {
    /// A command may take minutes, so the deadline is the caller's: dropping the future closes the connection.
    pub(crate) async fn exec(&self, pod: &Key, command: &Command) -> Result<(), ExecError> {
        // The API server wants one stream at least. This one usually has the least to say.
        let params = AttachParams::default().container(&command.container).stdout(false);
        let pods = Api::<Pod>::namespaced(self.client().clone(), &pod.namespace);
        let mut process = pods.exec(&pod.name, &command.arguments, &params).await?;
        let (mut stderr, status) = process.stderr().zip(process.take_status()).ok_or(ExecError::Closed)?;
        _ = io::copy(&mut stderr, &mut io::sink()).await;
        outcome(status.await.ok_or(ExecError::Closed)?)
    }

    /// A WebSocket starts with a GET, and from Kubernetes 1.35 it also takes the right to create.
    pub(crate) async fn may_exec(&self, namespace: &str) -> kube::Result<bool> {
        let reviews = Api::<SelfSubjectAccessReview>::all(self.kube());
        let attributes = ResourceAttributes {
            namespace: Some(namespace.into()),
            resource: Some("pods".into()),
            subresource: Some("exec".into()),
            ..ResourceAttributes::default()
        };
        for verb in ["get", "create"] {
            let resource_attributes =
                Some(ResourceAttributes { verb: Some(verb.into()), ..attributes.clone() });
            let spec = SelfSubjectAccessReviewSpec { resource_attributes, non_resource_attributes: None };
            let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
            if !reviews.create(&PostParams::default(), &review).await?.status.is_some_and(|it| it.allowed) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn outcome(status: Status) -> Result<(), ExecError> {
    if status.status.as_deref() == Some("Success") {
        return Ok(());
    }
    let mut causes = status.details.and_then(|details| details.causes).into_iter().flatten();
    let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    Err(code.and_then(|cause| cause.message?.parse().ok()).map_or(ExecError::NotStarted, ExecError::Exit))
}

impl From<kube::Error> for ExecError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) => {
                match status.as_u16() {
                    403 => Self::Forbidden,
                    code => Self::Status(code),
                }
            }
            _ => Self::Closed,
        }
    }
}
