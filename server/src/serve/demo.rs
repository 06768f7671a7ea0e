//! With a snapshot and no certificate: a `curl` line that works, wherever the binary is run from.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use serde_json::json;
use tempfile::NamedTempFile;

/// Prints the line. It works for as long as the returned file, which holds the CA, is kept.
pub(super) fn invite(mut address: SocketAddr, ca: &str) -> anyhow::Result<NamedTempFile> {
    let file = tempfile::Builder::new().prefix("holdfast-ca-").suffix(".crt").tempfile();
    let mut file = file.context("cannot make a temporary file for the CA")?;
    file.write_all(ca.as_bytes())?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1",
        "operation": "CREATE",
        "kind": {"group": "operations.kubeedge.io", "kind": "ImagePrePullJob"},
        "object": {"spec": {"imagePrePullTemplate": {"images": ["nginx"], "nodeNames": ["egde-1"]}}},
    }});
    let path = file.path().display().to_string().replace('\'', r"'\''");
    let line = format!(
        "curl -sS --cacert '{path}' 'https://{address}/validate' -H 'Content-Type: application/json' -d '{review}'"
    );
    // Nobody may be reading, and the server is of use all the same.
    _ = writeln!(std::io::stdout(), "Try a job with a mistyped node:\n\n{line}\n");
    Ok(file)
}
