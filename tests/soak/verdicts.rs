//! Requests whose right answers are known, sent without a break.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use holdfast_tests::kind::IMAGE_PRE_PULL_JOB;
use holdfast_tests::{Object, Reply, Scenario, eventually, require};

pub(crate) struct Prober<'a> {
    s: &'a Scenario,
    node: Object,
    protected: Object,
    plain: Object,
    /// Goes up as a disruption begins and as it ends, so it is odd during one.
    phase: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) right: usize,
    pub(crate) unanswered: usize,
    pub(crate) wrong: Vec<String>,
}

/// A request, with the status and the text that its answer should have.
type Probe = (fn(&Prober) -> Reply, u16, &'static str);

const PROBES: [Probe; 5] = [
    (|prober| prober.try_job(prober.node.name()), 201, ""),
    (|prober| prober.try_job("absent"), 422, "[NodeNotFound]"),
    (|prober| prober.s.dry_run().try_delete(&prober.protected), 403, "[PodProtected]"),
    (|prober| prober.s.dry_run().try_evict(&prober.protected), 429, "[PodProtected]"),
    (|prober| prober.s.dry_run().try_evict(&prober.plain), 201, ""),
];

impl<'a> Prober<'a> {
    /// Its node is another scenario's, so no workload or drain touches it.
    pub(crate) fn new(s: &'a Scenario) -> Self {
        let node = s.sibling().add_edge_node("edge");
        let protected = s.run(&s.pod("protected", &node).labelled("holdfast.dev/protect", "true"));
        Self { s, plain: s.run(&s.pod("plain", &node)), protected, node, phase: AtomicUsize::new(0) }
    }

    /// While `disruption` runs, and until answers are back, a request may go unanswered. None may be misjudged.
    pub(crate) fn excusing_silence(&self, disruption: impl FnOnce()) {
        self.phase.fetch_add(1, Ordering::SeqCst);
        disruption();
        eventually("every request is answered again", || {
            PROBES.iter().cycle().take(20).try_for_each(|(send, code, text)| {
                let reply = send(self);
                require(reply.code == *code && reply.message().contains(text), reply)
            })
        });
        self.phase.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn run_until(&self, is_over: impl Fn() -> bool) -> Tally {
        let mut tally = Tally::default();
        for (send, code, text) in PROBES.iter().cycle().take_while(|_| !is_over()) {
            let phase = self.phase.load(Ordering::SeqCst);
            let reply = send(self);
            let was_disrupted = phase % 2 == 1 || phase != self.phase.load(Ordering::SeqCst);
            if reply.code == *code && reply.message().contains(text) {
                tally.right += 1;
            } else if was_disrupted && !is_verdict(&reply) {
                tally.unanswered += 1;
            } else {
                tally.wrong.push(format!("expected {code} {text}, but {reply}"));
            }
            thread::sleep(Duration::from_millis(50));
        }
        tally
    }

    fn try_job(&self, node: &str) -> Reply {
        self.s.dry_run().try_create(&self.s.job_for(IMAGE_PRE_PULL_JOB, "job", &[node]))
    }
}

fn is_verdict(reply: &Reply) -> bool {
    let message = reply.message();
    reply.is_success() || (message.contains("denied the request") && !message.contains("[LookupFailed]"))
}
