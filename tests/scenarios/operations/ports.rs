//! Both address families, in a network namespace of the test's own.

use std::process::Command;

use holdfast_tests::{Sandbox, Tool, review};

use crate::faults::{edge_node, job_naming};

/// Prints the status of a call to each port of each host. Holdfast ends with the PID namespace.
const SCRIPT: &str = r#"
set -eu
holdfast=$1 snapshot=$2 review=$3 hosts=$4
ip link set lo up
echo "$DISABLE_IPV6" > /proc/sys/net/ipv6/conf/lo/disable_ipv6
"$holdfast" serve --snapshot "$snapshot" --listen :8443 --admin-listen :8080 >&2 &
call() { curl -gksS --noproxy '*' -m 60 --retry 60 --retry-delay 1 --retry-connrefused -o /dev/null -w '%{http_code} ' "$@"; }
set -f
for host in $hosts; do
    call "http://$host:8080/readyz"
    call "https://$host:8443/validate" -d "$review"
done
"#;

/// restate-operator#93
#[test]
fn every_port_answers_on_both_families_and_with_ipv6_off() {
    let sandbox = Sandbox::default();
    let snapshot = sandbox.write("snapshot.json", edge_node("edge").0.to_string());
    let review = review("CREATE", &job_naming(&["edge"]), "someone").0.to_string();

    for (disable_ipv6, hosts, statuses) in
        [("0", "127.0.0.1 [::1]", "200 200 200 200 "), ("1", "127.0.0.1", "200 200 ")]
    {
        let output = Command::new("unshare")
            .args(["--user", "--map-root-user", "--net", "--pid", "--kill-child", "sh", "-c", SCRIPT, "sh"])
            .arg(Tool::Holdfast.path())
            .args([&snapshot, &review, hosts])
            .envs([("DISABLE_IPV6", disable_ipv6), ("TMPDIR", &sandbox.path(""))])
            .output()
            .expect("unshare, from util-linux");
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            statuses,
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}
