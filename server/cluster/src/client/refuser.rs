//! Which part of the API server refused a request. This is the only place that reads that from a `Status`.

use holdfast_core::facts::{Objection, Objector};
use kube::core::response::StatusDetails;

use super::error::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refuser {
    /// RBAC, or another authorizer.
    Authorizer,
    ValidatingAdmissionPolicy,
    Webhook,
    /// A webhook that fails closed gave no answer.
    FailedWebhook,
    DisruptionBudget,
}

impl Error {
    /// `None` if the error is about the API server's health or the object's version, and so is no verdict.
    pub fn refuser(&self) -> Option<Refuser> {
        let Self::Status { code, message, details, .. } = self else { return None };
        let details = details.as_deref();
        match code {
            409 => None,
            // A webhook chooses its own code, reason and details. Only this prefix is the API server's.
            _ if message.starts_with("admission webhook \"") => Some(Refuser::Webhook),
            _ if details.is_some_and(is_of_a_budget) => Some(Refuser::DisruptionBudget),
            _ if details.is_some_and(is_of_a_policy) => Some(Refuser::ValidatingAdmissionPolicy),
            // No field tells the last three from other errors with their codes.
            500 if message.starts_with("Internal error occurred: failed calling webhook \"") => {
                Some(Refuser::FailedWebhook)
            }
            500 if message.starts_with("This pod has more than one PodDisruptionBudget") => {
                Some(Refuser::DisruptionBudget)
            }
            403 if is_of_an_authorizer(message) => Some(Refuser::Authorizer),
            _ => None,
        }
    }

    /// The same, as the core takes it for a dry run.
    pub(crate) fn objection(&self) -> Option<Objection> {
        let Self::Status { message, .. } = self else { return None };
        let by = match self.refuser()? {
            Refuser::Authorizer | Refuser::ValidatingAdmissionPolicy => Objector::Policy,
            Refuser::Webhook => Objector::Webhook,
            Refuser::FailedWebhook => Objector::FailedWebhook,
            Refuser::DisruptionBudget => Objector::Budget,
        };
        Some(Objection { by, message: message.clone() })
    }
}

/// Older API servers give no cause where the budget's status is at fault, but name the budget as the object.
fn is_of_a_budget(details: &StatusDetails) -> bool {
    details.causes.iter().any(|cause| cause.reason == "DisruptionBudget")
        || (details.group == "policy" && details.kind == "poddisruptionbudget")
}

/// A policy chooses its own code and reason, and its cause has no type.
fn is_of_a_policy(details: &StatusDetails) -> bool {
    details.causes.iter().any(|cause| cause.message.starts_with("ValidatingAdmissionPolicy '"))
}

/// The API server's own admission plugins answer 403 Forbidden too, but do not begin with the user.
fn is_of_an_authorizer(message: &str) -> bool {
    message.split_once(" is forbidden: ").is_some_and(|(_, why)| why.starts_with("User \""))
}

#[cfg(test)]
mod tests {
    use kube::core::Status;
    use serde_json::json;

    use super::Refuser::*;
    use super::*;

    #[test]
    fn a_refusal_is_told_by_what_only_the_api_server_writes() {
        let pod = json!({"name": "a", "kind": "pods"});
        let cause = |reason, message| json!({"causes": [{"reason": reason, "message": message}]});
        let rbac = r#"pods "a" is forbidden: User "ada" cannot delete resource "pods" in API group """#;
        let policy = "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no";
        let by_policy = format!(r#"pods "a" is forbidden: {policy}"#);
        let failed = r#"Internal error occurred: failed calling webhook "w.test": EOF"#;
        let webhook = |says| format!(r#"admission webhook "w.test" denied the request: {says}"#);
        let no_room = "Cannot evict pod as it would violate the pod's disruption budget.";
        let negative = r#"poddisruptionbudget.policy "b" is forbidden: pdb disruptions allowed is negative"#;
        let budget = json!({"name": "b", "group": "policy", "kind": "poddisruptionbudget"});
        let two_budgets = "This pod has more than one PodDisruptionBudget, which the eviction subresource \
                           does not support.";
        let terminating = r#"pods "a" is forbidden: unable to create new content in namespace n"#;

        for (code, message, details, expected) in [
            (403, rbac, pod.clone(), Some(Authorizer)),
            (422, &by_policy, cause("", policy), Some(ValidatingAdmissionPolicy)),
            (403, &by_policy, cause("", policy), Some(ValidatingAdmissionPolicy)),
            (400, &webhook("no"), json!(null), Some(Webhook)),
            (500, failed, cause("", "failed calling webhook"), Some(FailedWebhook)),
            (429, no_room, cause("DisruptionBudget", "needs 2 healthy pods"), Some(DisruptionBudget)),
            (403, negative, budget, Some(DisruptionBudget)),
            (500, two_budgets, json!(null), Some(DisruptionBudget)),
            // A webhook that passes on another's refusal is still a webhook.
            (403, &webhook(rbac), pod.clone(), Some(Webhook)),
            (422, &webhook(policy), cause("", policy), Some(Webhook)),
            (500, &webhook(failed), json!(null), Some(Webhook)),
            (429, &webhook(no_room), cause("DisruptionBudget", ""), Some(Webhook)),
            // No verdicts.
            (409, &webhook("the pod has changed"), json!(null), None),
            (404, r#"pods "a" not found"#, pod, None),
            (403, terminating, cause("NamespaceTerminating", "namespace n is being terminated"), None),
            (403, "a proxy denied the request", json!(null), None),
            (429, "Too many requests, please try again later.", json!({"retryAfterSeconds": 1}), None),
            (500, "Internal error occurred: etcd is down", cause("", "etcd is down"), None),
        ] {
            let status = json!({"code": code, "message": message, "details": details});
            let error = Error::from(serde_json::from_value::<Status>(status).unwrap());
            assert_eq!(error.refuser(), expected, "{code} {message}");
        }
    }
}
