//! The ports that containers declare, and references to them.

use std::fmt;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::k8s::labels;
use crate::text::Quoted;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a port's number (1 to 65535) or name")]
pub enum PortRef {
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

/// The TCP ports that a pod's containers declare, and the containers' names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ports(Box<[(CompactString, u16)]>, Box<[CompactString]>);

impl Ports {
    pub fn find(&self, wanted: &PortRef) -> Option<u16> {
        let is_wanted = |name: &str, number: u16| {
            wanted.number() == Some(number) || matches!(wanted, PortRef::Name(wanted) if wanted == name)
        };
        self.0.iter().find(|(name, number)| is_wanted(name, *number)).map(|(_, number)| *number)
    }

    pub(crate) fn has_container(&self, name: &str) -> bool {
        self.1.iter().any(|container| container == name)
    }

    pub(crate) fn first_container(&self) -> Option<&str> {
        self.1.first().map(CompactString::as_str)
    }

    pub(super) fn of(containers: Vec<Container>, sidecars: Vec<Container>) -> Self {
        let names = containers.iter().chain(&sidecars).map(|container| container.name.clone()).collect();
        let ports = containers.into_iter().chain(sidecars).flat_map(|container| container.ports);
        let tcp = ports.filter(|port| port.protocol.is_empty() || port.protocol == "TCP");
        Self(tcp.filter_map(|port| Some((port.name, port.container_port.try_into().ok()?))).collect(), names)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Container {
    name: CompactString,
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: CompactString,
    container_port: i64,
    protocol: CompactString,
}
