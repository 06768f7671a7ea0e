//! What is held or protected now, for `holdfast status`.

use jiff::Timestamp;
use serde::Serialize;
use strum::EnumIter;

use super::budget_index::BudgetIndex;
use super::outage::{ASSUMED, Passage, Prospect};
use super::{awaited, latest_end};
use crate::config::Reason;
use crate::engine::{Code, Context, Finding, Removal, Rule, Subject, decide_by};
use crate::facts::Query;
use crate::hold::{Via, WaitingFor};
use crate::hooks::step_end;
use crate::k8s::caller::Caller;
use crate::k8s::names::{PROTECT, PROTECT_REASON, STATE, argo};
use crate::k8s::object::{Pod, Resource};
use crate::k8s::selector::Selector;
use crate::rules::{protect, workflows};
use crate::text::Quoted;

/// The lists that between them have every pod that is held or protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum HeldPodList {
    Holds,
    Protected,
    Agents,
    ExitHandlers,
}

/// One reason why one pod is kept. Its fields are part of the JSON and YAML reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub namespace: String,
    pub pod: String,
    pub node: Option<String>,
    /// A hold's state, or the code of the finding that keeps the pod.
    pub state: &'static str,
    pub requested_by: Option<String>,
    pub via: Option<Via>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub since: Option<Timestamp>,
    pub waiting_for: String,
    /// When the wait ends at the latest.
    pub until: Option<Timestamp>,
    /// When the present step ends, if that is known and is before `until`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_until: Option<Timestamp>,
    /// How the present step last failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
    /// Only while Holdfast is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<InOutage>,
}

/// What would become of a request to remove the pod. `None` where that cannot be told.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct InOutage {
    deletion: Option<Passage>,
    eviction: Option<Passage>,
    /// No dry run could tell, so this assumes the chart's default failure policies.
    assumed: bool,
}

impl Entry {
    /// The same while Holdfast is down, when no step runs and no deadline has an effect. `user` makes the dry runs.
    pub fn in_outage(self, pod: &Pod, user: &Caller, cx: Context<'_>) -> Self {
        let prospects = [false, true].map(|is_eviction| {
            let removal = Removal { pod, caller: &Caller::default(), is_eviction };
            // An exempt user's dry run says nothing about anyone else's request.
            if cx.exempts(user) { Prospect::assumed(removal, cx) } else { Prospect::of(removal, cx) }.ok()
        });
        let assumed = prospects.iter().flatten().any(|prospect| prospect.is_assumed);
        let [deletion, eviction] = prospects.map(|prospect| prospect.map(|prospect| prospect.passage));
        let words = match (deletion, eviction) {
            (Some(Passage::Passes), Some(Passage::Passes)) => "nothing: a deletion or an eviction would pass",
            (Some(Passage::Passes), _) => "Holdfast to come back, but a deletion would pass",
            (_, Some(Passage::Passes)) => "Holdfast to come back, but an eviction would pass",
            _ => "Holdfast to come back",
        };
        Self {
            waiting_for: format!("{words}{}", if assumed { ASSUMED } else { "" }),
            until: None,
            step_until: None,
            last_error: None,
            outage: Some(InOutage { deletion, eviction, assumed }),
            ..self
        }
    }
}

impl HeldPodList {
    pub fn query(self) -> Query {
        Query::all(Resource::Pod).matching(&match self {
            Self::Holds => Selector::has(STATE),
            Self::Protected => Selector::has(PROTECT),
            Self::Agents => Selector::new([(argo::COMPONENT, "agent")].into_iter().collect(), Vec::new()),
            Self::ExitHandlers => Selector::has(argo::ON_EXIT),
        })
    }

    /// Whether an entry can come or go with no change to its pod.
    pub fn follows_workflows(self) -> bool {
        matches!(self, Self::Agents | Self::ExitHandlers)
    }

    /// What keeps `pod`, which is on this list.
    pub fn entry(self, pod: &Pod, cx: Context<'_>) -> Option<Entry> {
        self.reader(cx)(pod)
    }

    /// [`Self::entry`] for many pods, with the work that they share done once.
    pub fn reader(self, cx: Context<'_>) -> impl FnMut(&Pod) -> Option<Entry> {
        let mut budgets = BudgetIndex::default();
        move |pod| self.read(pod, &mut budgets, cx)
    }

    fn read<'a>(self, pod: &Pod, budgets: &mut BudgetIndex<'a>, cx: Context<'a>) -> Option<Entry> {
        let blank = Entry {
            namespace: pod.meta.namespace.to_string(),
            pod: pod.meta.name.to_string(),
            node: pod.node.as_deref().map(String::from),
            ..Entry::default()
        };
        let finding = match self {
            Self::Holds => return held(pod, blank, budgets, cx),
            Self::Protected => objection(protect::RULE, pod, cx)?,
            Self::ExitHandlers if workflows::is_agent(pod) => return None,
            Self::Agents | Self::ExitHandlers => objection(workflows::RULE, pod, cx)?,
        };
        let waiting_for = match (finding.code, pod.meta.annotation(PROTECT_REASON)) {
            (Code::PodProtected, Some(reason)) => format!("the end of {}", Quoted(reason)),
            (Code::PodProtected, None) => "its protection to end".into(),
            (Code::AgentBusy, _) => "its workflow's tasks to end".into(),
            (Code::ExitHandlerRunning, _) => "the exit handler to end".into(),
            _ => finding.message,
        };
        // An Argo pod's clock starts at the first refusal.
        let since = workflows::held_since(pod, cx).filter(|_| self.follows_workflows());
        let until = finding.until.filter(|_| since.is_some() || !self.follows_workflows());
        Some(Entry { state: finding.code.into(), since, waiting_for, until, ..blank })
    }
}

fn held<'a>(pod: &Pod, blank: Entry, budgets: &mut BudgetIndex<'a>, cx: Context<'a>) -> Option<Entry> {
    let phase = match pod.checked_hold(cx.now) {
        _ if !pod.is_active() => return None,
        Ok(phase) => phase,
        Err(error) => {
            let waiting_for = format!("the leader to drop it, as {error}");
            return Some(Entry { state: Code::HoldUnreadable.into(), waiting_for, ..blank });
        }
    };
    let (request, state, step) = phase.held()?;
    let waiting_for = match (request.via, step) {
        (Via::Drain, WaitingFor::Caller) => "its node to go, or to be uncordoned".into(),
        _ => awaited::names(pod, step, budgets, cx)
            .map_or(step.to_string(), |names| format!("{step}: {names}")),
    };
    Some(Entry {
        state: state.into(),
        requested_by: Some(request.requested_by.clone()),
        via: Some(request.via),
        reason: request.reason,
        since: Some(request.since),
        waiting_for,
        until: latest_end::of_hold(pod, request, step, cx),
        step_until: step_end(pod, cx),
        last_error: phase.progress().last_error,
        ..blank
    })
}

/// Why `rule` would refuse a deletion by someone who is neither exempt nor a controller.
fn objection(rule: Rule, pod: &Pod, cx: Context<'_>) -> Option<Finding> {
    let removal = Removal { pod, caller: &Caller::default(), is_eviction: false };
    let decision = decide_by(&[rule], Subject::Removal(removal), cx);
    decision.findings.into_iter().find(|finding| finding.refuses().is_some())
}
