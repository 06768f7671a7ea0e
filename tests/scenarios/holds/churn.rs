//! A namespace whose hooked pods come and go all the time.

use std::thread;

use holdfast_tests::{Calls, Fault};

use super::*;

/// More than one page of a list.
const PODS: usize = 110;

#[test]
fn a_hook_starts_in_a_large_namespace_whose_other_pods_never_stop_changing() {
    let s = Scenario::private().replicas(1).fault_proxies().start();
    let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
    // Its pods are never scheduled, which spares the machine.
    let batch = hooked(&s, DEPLOYMENT, json!({}))
        .with(json!({"spec": {"replicas": PODS, "template": {"spec": {"schedulerName": "none"}}}}));
    s.wait_until(&s.create(&batch), "has its pods", |batch| batch["status"]["replicas"] == PODS);
    // So the pods of a list's first page are out of date by the time of its last.
    let later_pages = Calls::to("/pods").containing("continue=").reads();
    let _slow = s.holdfast().leader().proxy().inject(later_pages, Fault::Delay(Duration::from_secs(2)));

    thread::scope(|scope| {
        let deletion = scope.spawn(|| {
            ask(&s, &pod);
            wait_for_step(&s, &pod, "handlers");
        });
        eventually("the wait for the hook is over", || {
            s.delete(&s.pods_of(&batch)[0]);
            require(deletion.is_finished(), format_args!("{:?}", s.get(&pod)))
        });
    });
}
