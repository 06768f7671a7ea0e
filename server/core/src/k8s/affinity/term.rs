//! One term of a required node affinity.

use std::fmt;

use compact_str::{CompactString, ToCompactString};
use serde::Deserialize;

use crate::k8s::labels::{self, Labels};
use crate::k8s::selector::{Operator, Requirement};
use crate::text::lenient;

/// A `NodeSelectorTerm`: a node must meet all of its requirements.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map with matchExpressions or matchFields")]
pub(super) struct Term {
    #[serde(deserialize_with = "lenient::items")]
    match_expressions: Box<[Requirement]>,
    #[serde(deserialize_with = "lenient::items")]
    match_fields: Box<[Requirement]>,
}

/// A label to set, or with no value, to remove.
pub(super) type Change<'a> = (&'a str, Option<CompactString>);

impl Term {
    pub(super) fn matches(&self, node_name: &str, labels: &Labels) -> bool {
        self.unmet_expressions(labels).next().is_none() && self.is_possible_on(node_name)
    }

    pub(super) fn is_malformed(&self) -> bool {
        self.malformed().next().is_some()
    }

    /// Changes that each meet one unmet expression, unless no labels could make this node match.
    pub(super) fn changes<'a>(&'a self, node_name: &str, labels: &'a Labels) -> Option<Vec<Change<'a>>> {
        self.is_possible_on(node_name).then(|| self.unmet_expressions(labels).map(change).collect())?
    }

    /// Says why the term does not match.
    pub(super) fn describe(&self, node_name: &str, labels: &Labels) -> String {
        if self.is_empty() {
            return "an empty term".to_owned();
        }
        if let Some(requirement) = self.malformed().next() {
            return format!("{} (invalid)", Shown(requirement));
        }
        let unmet = self.unmet_expressions(labels).chain(self.unmet_fields(node_name));
        unmet.map(|requirement| Shown(requirement).to_string()).collect::<Vec<_>>().join(" and ")
    }

    fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    /// Whether all that does not depend on labels holds.
    fn is_possible_on(&self, node_name: &str) -> bool {
        !self.is_empty() && !self.is_malformed() && self.unmet_fields(node_name).next().is_none()
    }

    fn malformed(&self) -> impl Iterator<Item = &Requirement> {
        let expressions = self.match_expressions.iter().filter(|expression| !is_valid_expression(expression));
        expressions.chain(self.match_fields.iter().filter(|field| !is_valid_field(field)))
    }

    fn unmet_expressions<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a Requirement> {
        self.match_expressions.iter().filter(|expression| !expression.admits(labels))
    }

    fn unmet_fields<'a>(&'a self, node_name: &'a str) -> impl Iterator<Item = &'a Requirement> {
        // The scheduler skips the fields of a node with no name, and reads any field but the name as "".
        self.match_fields.iter().filter(move |field| {
            let actual = if field.key == "metadata.name" { node_name } else { "" };
            let listed = field.values.iter().any(|value| value == actual);
            !node_name.is_empty() && listed != (field.operator == Operator::In)
        })
    }
}

fn is_valid_expression(expression: &Requirement) -> bool {
    match expression.operator {
        // A bound must be a label value too, which rules out a sign.
        Operator::Gt | Operator::Lt => {
            expression.bound().is_some()
                && labels::check_key(&expression.key).is_ok()
                && expression.values.iter().all(|value| labels::check_value(value).is_ok())
        }
        _ => expression.check().is_ok(),
    }
}

fn is_valid_field(field: &Requirement) -> bool {
    matches!(field.operator, Operator::In | Operator::NotIn) && field.values.len() == 1
}

fn change(expression: &Requirement) -> Option<Change<'_>> {
    let value = match expression.operator {
        Operator::In => Some(expression.values.first()?.clone()),
        Operator::Exists => Some(CompactString::default()),
        Operator::NotIn | Operator::DoesNotExist => None,
        Operator::Gt => Some(expression.bound()?.checked_add(1)?.to_compact_string()),
        Operator::Lt => Some(expression.bound()?.checked_sub(1)?.to_compact_string()),
        Operator::Unknown(_) => return None,
    };
    Some((&expression.key, value))
}

/// Not escaped: the whole description is, once.
struct Shown<'a>(&'a Requirement);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Requirement { key, operator, values } = self.0;
        match (operator, values.as_slice()) {
            (Operator::Gt | Operator::Lt, [bound]) => write!(f, "{key} {operator} {bound}"),
            (Operator::Exists | Operator::DoesNotExist, []) => write!(f, "{key} {operator}"),
            _ => write!(f, "{key} {operator} ({})", values.join(", ")),
        }
    }
}
