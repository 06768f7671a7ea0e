//! The rules and the hooks together: the one decision behind the webhook, the reconcilers and the CLI.

use crate::engine::{Context, Decision, Rule, Subject, decide_by, decide_everywhere};
use crate::hooks;
use crate::rules::{RULES, keys};

/// Every rule that can refuse a request or write to the cluster, and the hooks' own.
pub const ALL: &[Rule] = &{
    let mut all = [hooks::RULE; RULES.len() + 1];
    all.split_at_mut(RULES.len()).0.copy_from_slice(RULES);
    all
};

/// What Holdfast makes of `subject`, over all of its routes.
pub fn decide(subject: Subject<'_>, cx: Context<'_>) -> Decision {
    let mut decision = decide_by(ALL, subject, cx);
    decision.findings.extend(check_keys(subject, cx).findings);
    decision
}

/// The rule `keys` runs by itself: it has a route of its own, and warns in excluded namespaces too.
pub(crate) fn check_keys(subject: Subject<'_>, cx: Context<'_>) -> Decision {
    decide_everywhere(&[keys::RULE, hooks::POD_KEYS_RULE], subject, cx)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::json;

    use super::*;
    use crate::config::{Config, Mode};

    #[test]
    fn each_section_of_the_config_with_a_mode_has_its_rule() {
        let config = json!(Config::default());
        let sections = config.as_object().unwrap().iter().filter(|(_, section)| section["mode"].is_string());
        let rules = || ALL.iter().chain([&keys::RULE]);
        assert_eq!(
            rules().map(|rule| rule.name).collect::<BTreeSet<_>>(),
            sections.map(|(name, _)| name.as_str()).collect()
        );
        for rule in rules() {
            let config = Config::parse(json!({rule.name: {"mode": "audit"}}).to_string().as_bytes()).unwrap();
            assert_eq!((rule.mode)(&config), Mode::Audit, "{}", rule.name);
        }
    }
}
