//! The core's calls, as the pods that get them read them.

use holdfast_core::config::Reason;
use holdfast_core::hooks::{Action, Call, CallId};

use super::objects::with_view;
use crate::case::{Case, Time};
use crate::kubernetes::manifests::timestamp;
use crate::kubernetes::store::{Pod, PodId};
use crate::memo::{Shared, memo};

/// The path of each request, which is also the program of each command.
pub(super) const HOOK: &str = "/drain";
pub(super) const CANCEL: &str = "/resume";
pub(super) const IDLE: &str = "/idle";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// With the reason that the pod is told.
    Hook(Option<Reason>),
    Cancel,
    Idle,
}

#[derive(Debug)]
pub(crate) struct PodCall {
    pub(crate) pod: PodId,
    pub(crate) purpose: Purpose,
    call: Call,
}

impl PodCall {
    pub(super) fn new(call: Call) -> Shared<Self> {
        let (path, reason) = match &call.action {
            Action::Http(request) => (&*request.path, request.headers.get("Holdfast-Reason")),
            Action::Exec(command) => (&*command.arguments[0], command.arguments.get(1).map(String::as_str)),
        };
        let purpose = match path {
            HOOK => Purpose::Hook(reason.and_then(|reason| reason.parse().ok())),
            CANCEL => Purpose::Cancel,
            IDLE => Purpose::Idle,
            _ => panic!("no hook has the call {path}"),
        };
        Shared::by_debug(Self { pod: PodId::of_uid(&call.id.uid).expect("a pod's UID"), purpose, call })
    }

    pub(crate) fn id(&self) -> &CallId {
        &self.call.id
    }
}

impl Shared<PodCall> {
    /// Whether the leader keeps the call going.
    pub(crate) fn is_awaited(&self, case: &Case, pod: &Pod, now: Time) -> bool {
        *memo(("awaited", self, pod, now), || {
            with_view(case, pod, |pod| self.call.is_awaited(pod, timestamp(now)))
        })
    }
}
