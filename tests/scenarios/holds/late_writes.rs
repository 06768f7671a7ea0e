//! A former leader's write that reaches the API server long after it was sent.

use holdfast_tests::{Calls, Fault};

use super::*;

#[test]
fn a_late_write_to_the_gate_takes_no_pod_out_of_service_that_has_opted_out() {
    let s = Scenario::private().fault_proxies().start();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    let leader = s.holdfast().leader();
    let gate = Calls::to(&format!("{}/status", pod.name())).method("PATCH");
    let late = leader.proxy().inject(gate, Fault::Hold);
    ask(&s, &pod);
    late.wait_for_hits(1);
    leader.pause();
    s.wait_until(&pod, "is taken out of service by the next leader", |pod| !pod.is_ready());
    s.label(&set, OPT_IN, None);
    s.wait_until(&pod, "serves with no hook", |pod| is_in_service(pod) && pod.label(HOOKED).is_none());
    let writes = || s.writes_by_holdfast().iter().filter(|write| write.name == pod.name()).count();
    let before = writes();

    late.lift();

    eventually("the write has arrived", || require(writes() > before, "it has not"));
    holds_for(2 * A_WHILE, "the pod serves on", || {
        let now = s.get(&pod);
        require(now.is_ready() && now.condition(GATE) == Some(true), format_args!("{now:?}"))
    });
    leader.resume();
}
