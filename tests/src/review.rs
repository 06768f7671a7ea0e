//! Reviews for tests that call Holdfast with no API server in between.

use serde_json::json;

use crate::Object;

/// The AdmissionReview of a `CREATE` or a `DELETE` of `object` by `user`. Its uid is `review-1`.
pub fn review(operation: &str, object: &Object, user: &str) -> Object {
    let (group, version) = object.kind().group_and_version();
    let field = if operation == "DELETE" { "oldObject" } else { "object" };
    Object(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "review-1", "operation": operation, "userInfo": {"username": user},
        "kind": {"group": group, "version": version, "kind": object.kind().name},
        "namespace": object.text("/metadata/namespace"), "name": object.name(),
        field: object.0,
    }}))
}
