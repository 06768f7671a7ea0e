//! The reviews that are measured, and the verdict that each must get.

use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use holdfast_core::admission::Verdict;
use holdfast_core::k8s::names::PROTECT;
use holdfast_tests::Object;
use serde_json::{Value, json};

use crate::objects;

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub verdict: Verdict,
    pub body: Bytes,
}

impl Case {
    fn new(name: &str, verdict: Verdict, body: Vec<u8>) -> Self {
        Self { name: name.into(), verdict, body: body.into() }
    }

    /// With the secret, so that a refusal is logged and counted as the API server's would be.
    pub fn path(&self) -> String {
        let route = if self.verdict == Verdict::Patched { "mutate" } else { "validate" };
        format!("/{route}/{}", holdfast_tests::StandIn::SECRET)
    }

    pub fn request(&self) -> anyhow::Result<Object> {
        let review: Value =
            serde_json::from_slice(&self.body).with_context(|| format!("{} is not JSON", self.name))?;
        ensure!(review["request"]["uid"].is_string(), "{} has no request.uid", self.name);
        Ok(Object(review["request"].clone()))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// They need the first 500 of [`objects::node`], and [`objects::daemon_set`].
pub fn generated() -> Vec<Case> {
    let deletion = |protect: &str| {
        let mut pod = objects::pod(0, 0);
        pod["metadata"]["labels"][PROTECT] = protect.into();
        review("DELETE", &pod)
    };
    let mut mistyped = ten_nodes();
    mistyped[9] = "egde-00490".into();
    vec![
        valid_job(),
        Case::new("Pod DELETE, admitted", Verdict::Admitted, deletion("false")),
        Case::new("Protected pod, refused", Verdict::Refused, deletion("true")),
        Case::new(
            "Mistyped node, refused",
            Verdict::Refused,
            review("CREATE", &objects::submitted_job(&mistyped)),
        ),
        Case::new("New pod, patched", Verdict::Patched, review("CREATE", &objects::new_pod(0))),
    ]
}

pub fn valid_job() -> Case {
    let body = review("CREATE", &objects::submitted_job(&ten_nodes()));
    Case::new("Prepull job, admitted", Verdict::Admitted, body)
}

pub fn ten_nodes() -> Vec<String> {
    (0..10).map(|n| objects::node_name(40 + 50 * n)).collect()
}

/// A folder's `*-allow.json`, `*-deny.json` and `*-patch.json`.
pub fn read(folder: &Path) -> anyhow::Result<Vec<Case>> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let verdict = match name.rsplit_once('-') {
            Some((_, "allow.json")) => Verdict::Admitted,
            Some((_, "deny.json")) => Verdict::Refused,
            Some((_, "patch.json")) => Verdict::Patched,
            _ => continue,
        };
        let body = fs::read(entry.path()).with_context(|| format!("cannot read {name}"))?;
        cases.push(Case::new(&name, verdict, body));
    }
    if cases.is_empty() {
        bail!("{} has no *-allow.json, *-deny.json or *-patch.json", folder.display());
    }
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(cases)
}

/// A CREATE or a DELETE. As from an API server, the kind comes before the objects.
pub fn review(operation: &str, object: &Value) -> Vec<u8> {
    let object = Object(object.clone());
    let (group, version) = object.kind().group_and_version();
    let kind = json!({"group": group, "version": version, "kind": object["kind"]});
    let resource = json!({"group": group, "version": version, "resource": object.kind().plural()});
    let (new, old, options) = match operation {
        "DELETE" => (Value::Null, object.0.clone(), "DeleteOptions"),
        _ => (object.0.clone(), Value::Null, "CreateOptions"),
    };
    let fields = [
        ("uid", objects::uid(8, 0).into()),
        ("kind", kind.clone()),
        ("resource", resource.clone()),
        ("requestKind", kind),
        ("requestResource", resource),
        ("name", object.name().into()),
        ("namespace", object.text("/metadata/namespace").into()),
        ("operation", operation.into()),
        ("userInfo", json!({"username": "on-call", "groups": ["platform", "system:authenticated"]})),
        ("object", new),
        ("oldObject", old),
        ("dryRun", false.into()),
        ("options", json!({"kind": options, "apiVersion": "meta.k8s.io/v1"})),
    ];
    let request = fields.map(|(name, value)| format!(r#""{name}":{value}"#)).join(",");
    format!(r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{{{request}}}}}"#)
        .into()
}
