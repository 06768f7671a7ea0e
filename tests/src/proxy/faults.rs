//! Which calls go wrong, and how.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use crate::{eventually, require};

#[derive(Clone, Debug)]
pub enum Fault {
    /// Answers new calls with this status, such as 403, 429 or 500.
    Status(u16),
    /// Keeps new calls from the API server until it is lifted, and then lets them through.
    Hold,
    /// Delays each call, and each event of a watch.
    Delay(Duration),
    /// Keeps back the API server's answers until it is lifted. A watch stays open and silent.
    Stall,
    /// Ends watches, open or new, with 410 Gone.
    Expire,
    /// Drops the connection: of a watch at once, and of any other call halfway through its body.
    Cut,
    /// Merges `fields` into the object of this name, wherever it is listed, watched or read.
    Corrupt { name: String, fields: Value },
}

/// A request that reached the proxy.
#[derive(Clone)]
pub(super) struct Call {
    number: usize,
    at: Instant,
    method: String,
    path: String,
    query: String,
}

impl Call {
    pub(super) fn is_watch(&self) -> bool {
        self.query.split('&').any(|parameter| matches!(parameter, "watch=true" | "watch=1"))
    }
}

/// A choice of calls.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    texts: Vec<String>,
    method: Option<&'static str>,
    watch: Option<bool>,
    begun_before: Option<Instant>,
    limit: Option<usize>,
}

impl Calls {
    pub fn all() -> Self {
        Self::default()
    }

    /// Those with `text` in their path or query, such as `/nodes`.
    pub fn to(text: &str) -> Self {
        Self::all().containing(text)
    }

    #[must_use]
    pub fn containing(mut self, text: &str) -> Self {
        self.texts.push(text.to_owned());
        self
    }

    #[must_use]
    pub fn method(self, method: &'static str) -> Self {
        Self { method: Some(method), ..self }
    }

    #[must_use]
    pub fn watches(self) -> Self {
        Self { watch: Some(true), ..self }
    }

    /// Gets and lists, but not watches.
    #[must_use]
    pub fn reads(self) -> Self {
        Self { watch: Some(false), ..self.method("GET") }
    }

    /// Only those that have begun by now, so that a new watch escapes the fault.
    #[must_use]
    pub fn already_open(self) -> Self {
        Self { begun_before: Some(Instant::now()), ..self }
    }

    /// A fault strikes only this many of them.
    #[must_use]
    pub fn first(self, count: usize) -> Self {
        Self { limit: Some(count), ..self }
    }

    fn include(&self, call: &Call) -> bool {
        let target = format!("{}?{}", call.path, call.query);
        self.texts.iter().all(|text| target.contains(text))
            && self.method.is_none_or(|method| method == call.method)
            && self.watch.is_none_or(|watch| watch == call.is_watch())
            && self.begun_before.is_none_or(|time| call.at <= time)
    }
}

struct Rule {
    calls: Calls,
    fault: Fault,
    struck: Mutex<HashSet<usize>>,
}

/// The faults in force, and the calls seen so far.
#[derive(Default)]
pub(super) struct Faults {
    rules: watch::Sender<Vec<Arc<Rule>>>,
    seen: Mutex<Vec<Call>>,
    pub(super) bytes: std::sync::atomic::AtomicUsize,
}

impl Faults {
    pub(super) fn record(&self, request: &http::request::Parts) -> Call {
        let mut seen = self.seen.lock();
        let call = Call {
            number: seen.len(),
            at: Instant::now(),
            method: request.method.to_string(),
            path: request.uri.path().to_owned(),
            query: request.uri.query().unwrap_or_default().to_owned(),
        };
        seen.push(call.clone());
        call
    }

    pub(super) fn times(&self, calls: &Calls) -> Vec<Instant> {
        self.seen.lock().iter().filter(|call| calls.include(call)).map(|call| call.at).collect()
    }

    pub(super) fn inject(self: &Arc<Self>, calls: Calls, fault: Fault) -> Injected {
        let rule = Arc::new(Rule { calls, fault, struck: Mutex::default() });
        self.rules.send_modify(|rules| rules.push(Arc::clone(&rule)));
        Injected { faults: Arc::clone(self), rule }
    }

    /// What `pick` makes of the first fault that it wants and that strikes this call.
    pub(super) fn strike<T>(&self, call: &Call, pick: impl Fn(&Fault) -> Option<T>) -> Option<T> {
        self.rules.borrow().iter().filter(|rule| rule.calls.include(call)).find_map(|rule| {
            let picked = pick(&rule.fault)?;
            let mut struck = rule.struck.lock();
            if rule.calls.limit.is_none_or(|limit| struck.len() < limit) {
                struck.insert(call.number);
            }
            struck.contains(&call.number).then_some(picked)
        })
    }

    /// Waits until `look` finds something, asking again whenever a fault is injected or lifted.
    pub(super) async fn until<T>(&self, look: impl Fn() -> Option<T>) -> T {
        let mut changes = self.rules.subscribe();
        loop {
            if let Some(found) = look() {
                return found;
            }
            changes.changed().await.expect("the sender is in self");
        }
    }
}

/// A fault, which is in force until this is lifted or dropped.
#[must_use = "dropping it lifts the fault"]
pub struct Injected {
    faults: Arc<Faults>,
    rule: Arc<Rule>,
}

impl Injected {
    /// How many calls it has struck.
    pub fn hits(&self) -> usize {
        self.rule.struck.lock().len()
    }

    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        let what = format!("{:?} has struck {count} of {:?}", self.rule.fault, self.rule.calls);
        eventually(&what, || require(self.hits() >= count, self.hits()));
    }

    pub fn lift(self) {}
}

impl Drop for Injected {
    fn drop(&mut self) {
        self.faults.rules.send_modify(|rules| rules.retain(|rule| !Arc::ptr_eq(rule, &self.rule)));
    }
}
