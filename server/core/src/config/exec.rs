//! A hook's command.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A command in one of the pod's containers. It runs through the API server, with no shell.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as {command: [/bin/drain]}")]
pub(crate) struct ExecHook {
    /// By default the one that `kubectl exec` would pick.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) container: Option<String>,
    /// The program and its arguments. `$(HOLDFAST_REASON)`, `$(HOLDFAST_POD)` and `$(HOLDFAST_DEADLINE)` are replaced.
    #[schemars(length(min = 1))]
    pub(crate) command: Vec<String>,
    /// A command in the same container, run if the pod goes back in service after this step has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cancel: Option<ExecCancel>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as {command: [/bin/resume]}")]
pub(crate) struct ExecCancel {
    /// The program and its arguments.
    #[schemars(length(min = 1))]
    pub(crate) command: Vec<String>,
}

impl ExecHook {
    /// A fault is its field and its cause.
    pub(crate) fn check(&self) -> Result<(), (String, String)> {
        let cancel = self.cancel.as_ref().map(|cancel| ("exec.cancel.command", &cancel.command));
        let mut commands = [("exec.command", &self.command)].into_iter().chain(cancel);
        match commands.find(|(_, command)| command.first().is_none_or(String::is_empty)) {
            Some((field, _)) => Err((field.into(), "must name a program".into())),
            None => Ok(()),
        }
    }
}

/// Replaces each `$(NAME)` as Kubernetes does in a container's command: `$$` gives `$`, and other names stay.
pub(crate) fn expand(argument: &str, variables: &[(&str, &str)]) -> String {
    let replace = |part: &str| {
        variables
            .iter()
            .fold(part.to_owned(), |part, (name, value)| part.replace(&format!("$({name})"), value))
    };
    Vec::from_iter(argument.split("$$").map(replace)).join("$")
}

#[cfg(test)]
mod tests {
    #[test]
    fn variables_are_replaced_as_in_a_containers_command() {
        for (argument, expanded) in [
            ("--why=$(A) $(A)", "--why=rollout rollout"),
            ("$(OTHER) $A $(A", "$(OTHER) $A $(A"),
            ("$$(A) $$$(A) $$", "$(A) $rollout $"),
        ] {
            assert_eq!(super::expand(argument, &[("A", "rollout")]), expanded);
        }
    }
}
