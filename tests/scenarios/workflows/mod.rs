//! Argo's agents and exit handlers. No Argo controller runs, so the scenarios write what it would.

mod faults;
mod holds;

use holdfast_tests::kind::{WORKFLOW, WORKFLOW_TASK_SET};
use holdfast_tests::{Object, Scenario, User, json};

const HELD_SINCE: &str = "holdfast.dev/held-since";
const AGENT_BUSY: &str = "[AgentBusy]";
const HANDLER_RUNNING: &str = "[ExitHandlerRunning]";

pub(crate) fn start_workflow(s: &Scenario, name: &str) -> Object {
    let running = json!({"spec": {"entrypoint": "main"}, "status": {"phase": "Running"}});
    s.create(&Object::new(WORKFLOW, name).with(running))
}

/// Gives the workflow's agent one task, `call`, which has no result yet.
fn assign_task(s: &Scenario, workflow: &Object) -> Object {
    let tasks = json!({"spec": {"tasks": {"call": {"http": {"url": "https://example.test"}}}}});
    s.create(&Object::new(WORKFLOW_TASK_SET, workflow.name()).with(tasks))
}

fn step(s: &Scenario, workflow: &Object, suffix: &str, node: &Object) -> Object {
    s.pod(&format!("{}-{suffix}", workflow.name()), node)
        .labelled("workflows.argoproj.io/workflow", workflow.name())
        .owned_by(workflow)
}

pub(crate) fn agent(s: &Scenario, workflow: &Object, node: &Object) -> Object {
    step(s, workflow, "agent", node).labelled("workflows.argoproj.io/component", "agent")
}

pub(crate) fn exit_handler(s: &Scenario, workflow: &Object, node: &Object) -> Object {
    step(s, workflow, "exit", node).labelled("workflows.argoproj.io/on-exit", "true")
}

/// The garbage collector leaves such a pod alone when its workflow goes.
pub(crate) fn without_owner(pod: Object) -> Object {
    pod.with(json!({"metadata": {"ownerReferences": null}}))
}

/// A running workflow with a busy agent and a running exit handler, on a node of their own.
struct Busy {
    node: Object,
    workflow: Object,
    tasks: Object,
    agent: Object,
    handler: Object,
}

impl Busy {
    fn start(s: &Scenario, name: &str) -> Self {
        let (node, workflow) = (s.add_node(name, &[]), start_workflow(s, name));
        Self {
            tasks: assign_task(s, &workflow),
            agent: s.run(&agent(s, &workflow, &node)),
            handler: s.run(&exit_handler(s, &workflow, &node)),
            node,
            workflow,
        }
    }

    fn pods(&self) -> [&Object; 2] {
        [&self.agent, &self.handler]
    }

    #[track_caller]
    fn assert_held(&self, user: &User) {
        assert_held(user, &self.agent, AGENT_BUSY);
        assert_held(user, &self.handler, HANDLER_RUNNING);
    }
}

#[track_caller]
fn assert_held(user: &User, pod: &Object, code: &str) {
    for reply in [user.try_delete(pod), user.try_force_delete(pod), user.try_evict(pod)] {
        reply.refused(429).saying(code).saying(pod.name());
    }
}

/// Dry runs, so that the pod is there for each way of removing it.
#[track_caller]
fn assert_free(user: &User, pod: &Object) {
    let user = user.dry_run();
    for reply in [user.try_delete(pod), user.try_force_delete(pod), user.try_evict(pod)] {
        reply.admitted().without_warnings();
    }
}
