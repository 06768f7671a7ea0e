//! Which profiles the workloads of a namespace may name.

use super::{Code, Context, Finding};
use crate::config::{Config, Hook};
use crate::facts::Unknown;
use crate::k8s::names::DISABLED;
use crate::text::Quoted;

impl<'a> Context<'a> {
    /// `None` if there is no such profile, or its `namespaceSelector` leaves `namespace` out.
    pub(crate) fn usable_profile(self, name: &str, namespace: &str) -> Result<Option<&'a Hook>, Unknown> {
        let Some(profile) = self.config.pre_delete.profiles.get(name) else { return Ok(None) };
        let is_usable = match &profile.namespace_selector {
            Some(selector) => self.selects_namespace(selector, namespace)?,
            None => true,
        };
        Ok(is_usable.then_some(profile))
    }

    pub(crate) fn usable_profile_names(self, namespace: &str) -> Vec<&'a str> {
        let config = &self.config.pre_delete;
        let usable =
            config.profiles.keys().filter(|name| matches!(self.usable_profile(name, namespace), Ok(Some(_))));
        usable.chain(&config.public_profiles).map(String::as_str).collect()
    }
}

impl Finding {
    /// For a label that names a profile which is not among the `usable` ones.
    pub(crate) fn unusable_profile(name: &str, usable: &[&str], config: &Config) -> Self {
        let finding = if config.pre_delete.profiles.contains_key(name) {
            let message = format!("only other namespaces may use the preDelete profile {}", Quoted(name));
            Self::warning(Code::ProfileNotAllowed, message)
        } else {
            Self::warning(Code::UnknownProfile, format!("there is no preDelete profile {}", Quoted(name)))
        };
        finding.remedy(format!("Name one of: {}", [usable, &[DISABLED]].concat().join(", ")))
    }
}
