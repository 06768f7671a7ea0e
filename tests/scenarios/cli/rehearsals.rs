//! What `holdfast try` declines. Its calls need a real kubelet, so they are in `tests/kubelet`.

use holdfast_tests::Scenario;

use super::{PROTECT, hooked, run_hooked, wait_for_state};

#[test]
fn nothing_is_tried_that_could_leave_a_pod_drained_or_undo_its_hook() {
    let s = Scenario::shared();
    s.add_node("node", &[]);
    let set = hooked(&s, "agent", "{delay: 30m, timeout: 1h, exec: {command: [drain]}, reasons: [delete]}");
    let pod = run_hooked(&s, &set, 1).remove(0);
    s.create(&hooked(&s, "quiet", "{delay: 1s}"));

    s.cli("try daemonset/agent").exits(2).saying("has no cancel").saying("--replace");
    s.cli("try daemonset/agent --replace --reason rollout")
        .exits(2)
        .saying("does not run for the reason rollout");
    s.cli("try daemonset/agent --reason whim").exits(2).saying("a reason is rollout");
    s.cli("try daemonset/quiet").exits(2).saying("no call to try");
    s.cli("try daemonset/absent").exits(2).saying("does not exist");

    s.label(&pod, PROTECT, "true");
    s.cli("try daemonset/agent --replace").exits(2).saying("could not be deleted afterwards");
    s.label(&pod, PROTECT, None);

    s.try_delete(&pod).refused(429);
    wait_for_state(&s, &pod, "PreparingDelete");
    s.cli(&format!("try {pod} --replace")).exits(2).saying("is not held");
}
