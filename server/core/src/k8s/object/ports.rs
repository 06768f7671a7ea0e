//! The ports that containers declare, and references to them.

use std::fmt;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::container::{Container, ContainerSpec, ContainerStatus, Role};
use crate::k8s::labels;
use crate::text::Quoted;

/// Known by name for the pods whose template Holdfast cannot read, such as an operator's. Linkerd puts it first, and
/// names no default container.
const LINKERD_PROXY: &str = "linkerd-proxy";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a port's number (1 to 65535) or name")]
pub(crate) enum PortRef {
    Number(u16),
    Name(String),
}

impl PortRef {
    /// A quoted number is a number too, since no port may have it as a name.
    pub(crate) fn number(&self) -> Option<u16> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Name(name) => name.parse().ok(),
        }
    }

    pub(crate) fn is_valid(&self) -> bool {
        match (self.number(), self) {
            (None, Self::Name(name)) => {
                name.bytes().any(|byte| byte.is_ascii_lowercase()) && labels::check_value(name).is_ok()
            }
            (number, _) => number != Some(0),
        }
    }
}

impl fmt::Display for PortRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => Quoted(name).fmt(f),
        }
    }
}

/// A pod's containers, and the TCP ports that they declare.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ports {
    declared: Box<[DeclaredPort]>,
    /// The main containers, and then the init containers.
    containers: Box<[Container]>,
}

#[derive(Clone, Debug, PartialEq)]
struct DeclaredPort {
    name: CompactString,
    number: u16,
    /// Its container's place in [`Ports::containers`].
    container: u32,
}

impl Ports {
    pub(crate) fn find(&self, wanted: &PortRef) -> Option<u16> {
        self.declared(wanted).map(|port| port.number)
    }

    fn declared(&self, wanted: &PortRef) -> Option<&DeclaredPort> {
        self.declared.iter().find(|port| {
            wanted.number() == Some(port.number)
                || matches!(wanted, PortRef::Name(name) if *name == port.name)
        })
    }

    pub(crate) fn containers(&self) -> &[Container] {
        &self.containers
    }

    pub(crate) fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    /// The container that declares the port.
    pub(crate) fn container_with(&self, port: &PortRef) -> Option<&Container> {
        self.containers.get(usize::try_from(self.declared(port)?.container).ok()?)
    }

    pub(crate) fn has_container(&self, name: &str) -> bool {
        self.container(name).is_some()
    }

    /// Where a command runs that names no container. `named` is the annotation that names kubectl's default.
    ///
    /// A mesh may put its proxy first, so a container that the pod's `template` has too comes before any other.
    pub(crate) fn default_container(
        &self,
        named: Option<&str>,
        template: Option<&Self>,
    ) -> Option<&Container> {
        // A template that has a container which the pod lacks is not the one that the pod was made from.
        let template =
            template.filter(|template| template.containers.iter().all(|own| self.has_container(&own.name)));
        let is_injected = |container: &&Container| {
            container.name == LINKERD_PROXY
                || template.is_some_and(|template| !template.has_container(&container.name))
        };
        let main = self.containers.iter().filter(|container| container.role == Role::Main);
        named.and_then(|name| self.container(name)).or(main.min_by_key(is_injected))
    }

    pub(super) fn with_statuses(mut self, status_of: impl Fn(&str) -> Option<ContainerStatus>) -> Self {
        for container in &mut self.containers {
            container.status = status_of(&container.name);
        }
        self
    }

    pub(super) fn of(main: Vec<ContainerSpec>, init: Vec<ContainerSpec>) -> Self {
        let (mut declared, mut containers) = (Vec::new(), Vec::with_capacity(main.len() + init.len()));
        for (specs, is_init) in [(main, false), (init, true)] {
            for (index, spec) in (0..=u16::MAX).zip(specs) {
                let container = containers.len().try_into().unwrap_or(u32::MAX);
                containers.push(Container::new(&spec, index, is_init));
                let tcp =
                    spec.ports.into_iter().filter(|port| port.protocol.is_empty() || port.protocol == "TCP");
                declared.extend(tcp.filter_map(|port| {
                    Some(DeclaredPort {
                        name: port.name,
                        number: port.container_port.try_into().ok()?,
                        container,
                    })
                }));
            }
        }
        Self { declared: declared.into(), containers: containers.into() }
    }
}
