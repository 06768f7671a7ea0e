//! Which of a pod's containers an action is for.

use super::action::Action;
use crate::hooks::kinds::Template;
use crate::k8s::object::{Container, Pod, Ports, Role};

/// What decides where a `preStop` goes, in a pod or in a pod template.
#[derive(Clone, Copy)]
pub(crate) struct PodLayout<'a> {
    ports: &'a Ports,
    /// Where a command runs that names no container.
    default_container: Option<&'a Container>,
    pub(super) is_load_balanced: bool,
}

impl<'a> PodLayout<'a> {
    pub(crate) fn of_template(template: Template<'a>) -> Self {
        let Template { ports, default_container, is_load_balanced } = template;
        Self { ports, default_container: ports.default_container(default_container, None), is_load_balanced }
    }

    pub(crate) fn of_pod(pod: &'a Pod, template: Option<&Ports>) -> Self {
        let default_container = pod.default_container(template);
        Self { ports: &pod.ports, default_container, is_load_balanced: pod.is_load_balanced }
    }

    pub(super) fn main_containers(self) -> impl Iterator<Item = &'a Container> {
        self.ports.containers().iter().filter(|container| container.role == Role::Main)
    }

    pub(super) fn has_any_pre_stop(self) -> bool {
        self.ports.containers().iter().any(Container::has_pre_stop)
    }

    /// Those that the action is for, and whose `preStop` is still free.
    pub(super) fn free_containers(self, action: Action<'_>) -> Vec<&'a Container> {
        let containers = match action {
            Action::Exec(exec) => Vec::from_iter(match &exec.container {
                Some(name) => self.ports.container(name),
                None => self.default_container,
            }),
            Action::HttpGet(http) => Vec::from_iter(self.ports.container_with(&http.port)),
            // A request may pass through any of them. The kubelet stops sidecars only after these.
            Action::Sleep(_) => self.main_containers().collect(),
        };
        // The API server refuses a lifecycle on an init container that is no sidecar.
        containers.into_iter().filter(|it| it.role != Role::Init && !it.has_pre_stop()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::{hook, manifest, read};
    use super::*;

    #[test]
    fn a_meshs_proxy_is_the_default_container_only_if_it_is_named() {
        let with = |names: &[&str], named: Option<&str>| {
            let containers = Vec::from_iter(names.iter().map(|name| json!({"name": name})));
            let annotations = json!({"kubectl.kubernetes.io/default-container": named});
            read(&manifest(
                json!({"metadata": {"annotations": annotations}, "spec": {"containers": containers}}),
            ))
        };
        for (containers, named, template, expected) in [
            (["proxy", "app"], None, Some(&["app"][..]), "app"),
            (["proxy", "app"], Some("proxy"), Some(&["app"]), "proxy"),
            (["proxy", "app"], Some("absent"), Some(&["app"]), "app"),
            (["app", "logs"], None, Some(&["logs", "app"]), "app"),
            (["app", "logs"], None, Some(&["renamed", "logs"]), "app"),
            (["linkerd-proxy", "app"], None, None, "app"),
        ] {
            let (pod, template) = (with(&containers, named), template.map(|names| with(names, None).ports));
            assert_eq!(pod.default_container(template.as_ref()).unwrap().name, expected, "{containers:?}");
        }
    }

    #[test]
    fn an_action_goes_to_its_own_containers_unless_they_cannot_take_it() {
        let port = |number: u16| json!([{"containerPort": number}]);
        let own = json!({"preStop": {"exec": {"command": ["own"]}}});
        let pod = read(&manifest(json!({"spec": {
            "containers": [
                {"name": "proxy"},
                {"name": "app", "ports": port(1), "lifecycle": {"postStart": {}}},
                {"name": "taken", "ports": port(2), "lifecycle": own},
            ],
            "initContainers": [
                {"name": "init", "ports": port(3)},
                {"name": "sidecar", "ports": port(4), "restartPolicy": "Always"},
            ],
        }})));
        let template = read(&manifest(json!({})));
        let layout = PodLayout::of_pod(&pod, Some(&template.ports));
        for (fields, expected) in [
            ("exec: {command: [drain]}", &["app"][..]),
            ("exec: {command: [drain], container: proxy}", &["proxy"]),
            ("exec: {command: [drain], container: taken}", &[]),
            ("exec: {command: [drain], container: init}", &[]),
            ("exec: {command: [drain], container: absent}", &[]),
            ("http: {port: 1}", &["app"]),
            ("http: {port: 2}", &[]),
            ("http: {port: 3}", &[]),
            ("http: {port: 4}", &["sidecar"]),
            ("http: {port: 5}", &[]),
            ("delay: 1s", &["proxy", "app"]),
        ] {
            let containers = layout.free_containers(Action::of(&hook(fields), true).unwrap());
            assert_eq!(Vec::from_iter(containers.iter().map(|it| it.name.as_str())), expected, "{fields}");
        }
    }
}
