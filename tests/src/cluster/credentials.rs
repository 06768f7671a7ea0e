//! The keys, tokens and kubeconfig files of a control plane.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::real_node::API_SERVER;
use crate::sandbox::{Sandbox, unique};

/// Writes `ca.crt`, a pair each for `server` and `client`, and the key that signs service account tokens.
pub(crate) fn write_keys(sandbox: &Sandbox) -> Result<(), rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test cluster");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    sandbox.write("ca.crt", authority.pem());
    for name in ["server", "client"] {
        let key = KeyPair::generate()?;
        let mut leaf = CertificateParams::new(["127.0.0.1".to_owned(), API_SERVER.ip().to_string()])?;
        leaf.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        sandbox.write(&format!("{name}.crt"), leaf.signed_by(&key, &authority)?.pem());
        sandbox.write(&format!("{name}.key"), key.serialize_pem());
    }
    let accounts = KeyPair::generate()?;
    sandbox.write("accounts.key", accounts.serialize_pem());
    sandbox.write("accounts.pub", accounts.public_key_pem());
    Ok(())
}

/// Random, because every local user can reach a loopback port.
pub(super) struct Tokens {
    pub(super) admin: String,
    pub(super) controllers: String,
    pub(super) scheduler: String,
}

impl Tokens {
    pub(super) fn write(sandbox: &Sandbox, one_controller_user: bool) -> Self {
        let [admin, controllers, scheduler] =
            ["admin", "controllers", "scheduler"].map(|name| unique(&unique(name)));
        // The built-in role of this user only lets it hand out accounts to the controllers.
        let groups = if one_controller_user { ",system:masters" } else { "" };
        let users = [
            format!("{admin},admin,1,system:masters"),
            format!("{controllers},system:kube-controller-manager,2{groups}"),
            format!("{scheduler},system:kube-scheduler,3"),
        ];
        sandbox.write("tokens.csv", users.join("\n"));
        Self { admin, controllers, scheduler }
    }
}

/// Writes a kubeconfig and returns its path.
pub(crate) fn kubeconfig(sandbox: &Sandbox, server: &str, namespace: &str, user: &Value) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": sandbox.path("ca.crt")}}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
    });
    sandbox.write(&unique("kubeconfig"), config.to_string())
}

/// Writes the admission settings that make the API server show `client.crt` to every webhook.
pub(super) fn webhook_client_settings(sandbox: &Sandbox) -> String {
    let user =
        json!({"client-certificate": sandbox.path("client.crt"), "client-key": sandbox.path("client.key")});
    let users = json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    let api_version = "apiserver.config.k8s.io/v1";
    let configuration = json!({
        "apiVersion": api_version, "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": sandbox.write("webhook-users.json", users.to_string()),
    });
    let plugins = ["ValidatingAdmissionWebhook", "MutatingAdmissionWebhook"]
        .map(|name| json!({"name": name, "configuration": configuration}));
    let settings = json!({"apiVersion": api_version, "kind": "AdmissionConfiguration", "plugins": plugins});
    sandbox.write("admission.json", settings.to_string())
}
