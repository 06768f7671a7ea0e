//! Renders the chart, and turns its container into a local command line.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{NAME, NAMESPACE};
use crate::kind::{CONFIG_MAP, SECRET};
use crate::tools::kubernetes_version;
use crate::{Command, Object, Sandbox, Tool, User};

pub(super) fn template<'a>(sandbox: &'a Sandbox, helm: Tool, values: &Value) -> Command<'a> {
    Command::new(sandbox, helm)
        .args(["template", NAME, "charts/holdfast", "--namespace", NAMESPACE])
        .args(["--kube-version", &kubernetes_version(), "--values", "-"])
        .stdin(values.to_string())
}

/// What an install creates. The Deployment's pods name a scheduler that does not exist, so they never run.
pub(super) fn render(sandbox: &Sandbox, values: &Value) -> Vec<Object> {
    let rendered = template(sandbox, Tool::Helm4, values).words("--no-hooks").run();
    let documents: Vec<Value> =
        serde_saphyr::from_multiple(&rendered.succeeds().stdout).expect("Helm prints YAML");
    let grounded = |object: Object| match object.kind().name {
        "Deployment" => object.with(json!({"spec": {"template": {"spec": {"schedulerName": "none"}}}})),
        _ => object,
    };
    documents.into_iter().filter(Value::is_object).map(Object).map(grounded).collect()
}

/// The container of the chart's Deployment.
pub(super) struct Container {
    pod: Object,
}

impl Container {
    pub(super) fn of(deployment: &Object) -> Self {
        Self { pod: Object(deployment["spec"]["template"]["spec"].clone()) }
    }

    pub(super) fn account(&self) -> &str {
        self.pod.text("/serviceAccountName")
    }

    /// Copies the ConfigMaps and Secrets that it mounts into the sandbox, as they are in the cluster now.
    pub(super) fn sync_mounts(&self, admin: &User) {
        for volume in self.pod.items("/volumes") {
            let source = match (volume["configMap"]["name"].as_str(), volume["secret"]["secretName"].as_str())
            {
                (Some(name), _) => admin.get(&Object::new(CONFIG_MAP, name)),
                (_, Some(name)) => admin.get(&Object::new(SECRET, name)),
                _ => continue,
            };
            let renamed = volume["configMap"]["items"].as_array().or(volume["secret"]["items"].as_array());
            for (key, text) in source["data"].as_object().into_iter().flatten() {
                let text = text.as_str().unwrap_or_default();
                let content = if source.kind() == SECRET {
                    STANDARD.decode(text).expect("base64")
                } else {
                    text.into()
                };
                let item = renamed.into_iter().flatten().find(|item| item["key"] == **key);
                let file = item.and_then(|item| item["path"].as_str()).unwrap_or(key);
                admin.cluster().sandbox().write(&format!("{}/{file}", folder(volume)), content);
            }
        }
    }

    pub(super) fn environment(&self, pod_name: &str) -> Vec<(String, String)> {
        let variable = |variable: &Value| {
            let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some("metadata.name") => pod_name,
                Some("metadata.namespace") => NAMESPACE,
                _ => variable["value"].as_str()?,
            };
            Some((variable["name"].as_str()?.to_owned(), value.to_owned()))
        };
        self.pod.items("/containers/0/env").iter().filter_map(variable).collect()
    }

    /// Its arguments, with variables expanded and with mounted paths pointing into the sandbox.
    pub(super) fn arguments(&self, sandbox: &Sandbox, pod_name: &str) -> Vec<String> {
        let variables = self.environment(pod_name);
        let mounts = self.pod.items("/containers/0/volumeMounts");
        let local = |argument: &str| {
            let argument = variables
                .iter()
                .fold(argument.to_owned(), |text, (name, value)| text.replace(&format!("$({name})"), value));
            let mounted = mounts.iter().filter_map(|mount| Some((mount["mountPath"].as_str()?, mount)));
            match mounted
                .filter(|(path, _)| argument.contains(&format!("{path}/")))
                .max_by_key(|(path, _)| path.len())
            {
                Some((path, mount)) => argument.replacen(path, &sandbox.path(&folder(mount)), 1),
                None => argument,
            }
        };
        self.pod.items("/containers/0/args").iter().filter_map(Value::as_str).map(local).collect()
    }
}

fn folder(volume: &Value) -> String {
    format!("mounts/{}", volume["name"].as_str().unwrap_or_default())
}

/// Sets a flag, in place of any value that it had.
pub(super) fn set_flag(arguments: &mut Vec<String>, flag: &str, value: &str) {
    if let Some(position) = arguments.iter().position(|argument| argument == flag) {
        arguments.drain(position..position + 2);
    }
    arguments.retain(|argument| !argument.starts_with(&format!("{flag}=")));
    arguments.push(format!("{flag}={value}"));
}
