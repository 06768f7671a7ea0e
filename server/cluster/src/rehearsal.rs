//! One attempt at a hook's call with the user's own rights, for `holdfast try`.
//!
//! A request goes through a forwarded port. The API server's pod proxy would change its path and its headers, and its
//! own errors would look like the pod's.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures::FutureExt;
use holdfast_core::hooks::rehearsal::Answer;
use holdfast_core::hooks::{Action, HttpRequest};
use holdfast_core::k8s::object::Key;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::Portforwarder;
use kube::client::UpgradeConnectionError;
use tokio::io;
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::Cluster;
use crate::client::Error;
use crate::exec::ExecError;
use crate::hook_client::{HookError, ask_at};

/// For each of the way to the pod's node, and the TLS handshake with the pod.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

impl Cluster {
    /// The deadline is the caller's: dropping the future closes the connection.
    pub async fn rehearse(&self, pod: &Key, action: &Action) -> Answer {
        match action {
            Action::Http(request) => self.ask_through_api_server(pod, request).await,
            Action::Exec(command) => match self.api.exec(pod, command).await {
                Ok(()) => Answer::Success,
                Err(ExecError::Exit(code)) => Answer::Exit(code),
                Err(ExecError::NotStarted) => Answer::NotStarted,
                Err(error @ ExecError::Closed) => Answer::Broken(error.to_string()),
                Err(error) => Answer::NotDelivered(error.to_string()),
            },
        }
    }

    async fn ask_through_api_server(&self, pod: &Key, request: &HttpRequest) -> Answer {
        let pods = Api::<Pod>::namespaced(self.api.client().clone(), &pod.namespace);
        let cause =
            match timeout(CONNECT_TIMEOUT, pods.portforward(&pod.name, &[request.address.port()])).await {
                Ok(Ok(forwarder)) => match Tunnel(forwarder).ask(request).await {
                    Ok(answer) => return answer,
                    Err(error) => error.to_string(),
                },
                Ok(Err(kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)))) => {
                    format!("the API server answered {status}")
                }
                Ok(Err(error)) => Error::from(error).to_string(),
                Err(_) => Error::TimedOut.to_string(),
            };
        Answer::NotDelivered(format!("cannot forward a port to the pod: {cause}"))
    }
}

/// One connection to a pod's port.
struct Tunnel(Portforwarder);

impl Tunnel {
    /// The tunnel ends at a port on loopback, so that the request is made by the same client as in a hold.
    async fn ask(mut self, request: &HttpRequest) -> io::Result<Answer> {
        let port = request.address.port();
        let mut pod_end = self.0.take_stream(port).ok_or(io::ErrorKind::NotConnected)?;
        let runtimes_error = self.0.take_error(port).ok_or(io::ErrorKind::NotConnected)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let relay = async {
            let (mut client_end, _) = listener.accept().await?;
            // The client reports a connection that breaks.
            _ = io::copy_bidirectional(&mut client_end, &mut pod_end).await;
            drop(client_end);
            std::future::pending().await
        };
        let result = tokio::select! {
            result = ask_at(listener.local_addr()?, request, CONNECT_TIMEOUT) => result,
            failed = relay => return failed,
        };
        Ok(match result {
            Ok(()) => Answer::Success,
            Err(HookError::Status(status)) => Answer::Status(status.as_u16()),
            // The runtime says why, such as that nothing listens, before it closes the connection.
            Err(error) => {
                Answer::Broken(runtimes_error.now_or_never().flatten().unwrap_or_else(|| error.to_string()))
            }
        })
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.0.abort();
    }
}
