//! One attempt at a command in a pod.

use holdfast_core::hooks::{CallOutcome, Command};
use holdfast_core::k8s::object::Key;
use http::header::{CONTENT_TYPE, SEC_WEBSOCKET_PROTOCOL};
use http::{HeaderValue, Request, Response};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{Api, AttachParams, PostParams};
use kube::client::Body;
use tokio::io;

use crate::client::ApiClient;

/// The API server passes this protocol through, so only the container runtime can write an exit status. kube would
/// prefer v5, which the API server translates: it then reports success when its connection to the kubelet breaks.
const PASSED_THROUGH_PROTOCOL: HeaderValue = HeaderValue::from_static("v4.channel.k8s.io");

/// Its text is stored on the pod whenever it changes. So it holds nothing that the command wrote, and no message of
/// a server's, which can differ from one attempt to the next.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ExecError {
    #[error("exit code {0}")]
    Exit(i32),
    #[error("the container could not start the command")]
    NotStarted,
    #[error("no right to exec")]
    NoRight,
    #[error("Holdfast is running as many commands as it may")]
    TooMany,
    #[error("the API server cannot be reached")]
    ApiServerUnreachable,
    #[error("the API server refused the command with HTTP {0}")]
    RefusedByApiServer(u16),
    #[error("the API server cannot reach the pod's node")]
    NodeUnreachable,
    /// Most often, the container is not running.
    #[error("the pod's node refused the command with HTTP {0}")]
    RefusedByNode(u16),
    #[error("the connection could not be upgraded to a WebSocket")]
    NotUpgraded,
    #[error("connection closed with no exit code")]
    Closed,
}

impl ExecError {
    pub(crate) fn outcome(self) -> CallOutcome {
        let error = self.to_string();
        match self {
            Self::Exit(_) => CallOutcome::Failed(error),
            Self::NotStarted | Self::Closed => CallOutcome::Unanswered(error),
            Self::NoRight | Self::TooMany | Self::RefusedByApiServer(403) | Self::NodeUnreachable => {
                CallOutcome::NoWay(error)
            }
            _ => CallOutcome::NotDelivered(error),
        }
    }
}

impl ApiClient {
    /// A command may take minutes, so the deadline is the caller's: dropping the future closes the connection.
    pub(crate) async fn exec(&self, pod: &Key, command: &Command) -> Result<(), ExecError> {
        // The API server wants one stream at least. This one usually has the least to say.
        let params = AttachParams::default().container(&command.container).stdout(false);
        let client = self.client().clone();
        let service = tower::service_fn(move |request| open_stream(client.clone(), request));
        let pods = Api::<Pod>::namespaced(kube::Client::new(service, ""), &pod.namespace);
        let mut process = match pods.exec(&pod.name, &command.arguments, &params).await {
            Ok(process) => process,
            Err(error) => return Err(self.cause_of(error, &pod.namespace).await),
        };
        let (mut stderr, status) = process.stderr().zip(process.take_status()).ok_or(ExecError::Closed)?;
        _ = io::copy(&mut stderr, &mut io::sink()).await;
        outcome(status.await.ok_or(ExecError::Closed)?)
    }

    /// Why no stream was opened.
    async fn cause_of(&self, error: kube::Error, namespace: &str) -> ExecError {
        match error {
            // Admission can answer 403 too, so RBAC is asked whether the refusal was its own.
            kube::Error::Api(status) if status.code == 403 => match self.may_exec(namespace).await {
                Ok(false) => ExecError::NoRight,
                Ok(true) | Err(_) => ExecError::RefusedByApiServer(status.code),
            },
            // The API server gives its own failures a reason. A failure to dial the kubelet has none.
            kube::Error::Api(status) if status.code == 500 && status.reason.is_empty() => {
                ExecError::NodeUnreachable
            }
            kube::Error::Api(status) => ExecError::RefusedByApiServer(status.code),
            kube::Error::UpgradeConnection(_) => ExecError::NotUpgraded,
            kube::Error::Service(error) => {
                error.downcast().map_or(ExecError::ApiServerUnreachable, |cause| *cause)
            }
            _ => ExecError::ApiServerUnreachable,
        }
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

/// Sends the request that opens the stream. kube sets the protocols just before this, and has no option for them.
async fn open_stream(client: kube::Client, mut request: Request<Body>) -> kube::Result<Response<Body>> {
    request.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, PASSED_THROUGH_PROTOCOL);
    let response = client.send(request).await?;
    let code = response.status().as_u16();
    // The API server's own errors are JSON. It relays those of the kubelet, which are plain text.
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|value| value == "application/json");
    if code >= 400 && !is_json {
        return Err(kube::Error::Service(ExecError::RefusedByNode(code).into()));
    }
    Ok(response)
}

fn outcome(status: Status) -> Result<(), ExecError> {
    if status.status.as_deref() == Some("Success") {
        return Ok(());
    }
    let mut causes = status.details.and_then(|details| details.causes).into_iter().flatten();
    let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    Err(code.and_then(|cause| cause.message?.parse().ok()).map_or(ExecError::NotStarted, ExecError::Exit))
}
