//! What `release/package` makes is enough to run Holdfast, away from the checkout.

use std::path::{Path, PathBuf};

use holdfast_tests::kind::DAEMON_SET;
use holdfast_tests::{Command, Sandbox, Tool, eventually, require};

use crate::site::{NAME, Site, TIMEOUT, endless, hooked, protected_pod};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn package(name: &str) -> String {
    let folder = PathBuf::from(std::env::var_os("HOLDFAST_TEST_IMAGES").expect("use tests/kubelet/run"));
    folder.join("packages").join(name).to_string_lossy().into()
}

fn assert_guards(s: &Site) {
    s.wait_for_replicas(2);
    s.wait_until_guarded(&s.run(&protected_pod("db")));
    s.try_delete(&s.run_hooked(&hooked(DAEMON_SET, "agent", endless()))).refused(429).saying("[PodHeld]");
}

#[test]
fn the_packaged_chart_guards_a_cluster() {
    let s = Site::new(Tool::Helm4);
    let chart = package(&format!("holdfast-{VERSION}.tgz"));
    s.helm(&format!("install {NAME} {chart} --wait {TIMEOUT}")).run().succeeds();
    assert_guards(&s);
}

#[test]
fn install_yaml_guards_a_cluster() {
    let s = Site::new(Tool::Helm4);
    s.home.kubectl(&format!("apply -f {}", package("install.yaml"))).succeeds();
    assert_guards(&s);

    let sandbox = Sandbox::default();
    Command::of(&sandbox, unpack(&sandbox))
        .words("cleanup --wait 5s --force")
        .env("KUBECONFIG", &s.home.kubeconfig())
        .run()
        .succeeds();
    // Its first document is the namespace, which the other tests need.
    let manifests = std::fs::read_to_string(package("install.yaml")).unwrap();
    let rest = manifests.split_once("---").unwrap().1;
    s.home.command(Tool::Kubectl).words("delete --ignore-not-found -f -").stdin(rest).run().succeeds();
}

fn unpack(sandbox: &Sandbox) -> String {
    let sums = Command::of(sandbox, "sh")
        .args(["-c", &format!("cd {} && sha256sum --check SHA256SUMS", package(""))]);
    sums.run().succeeds().saying("install.yaml: OK");
    let platform = if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-amd64" };
    let archive = package(&format!("holdfast-v{VERSION}-{platform}.tar.gz"));
    Command::of(sandbox, "tar").args(["-xzf", &archive, "-C", &sandbox.path("")]).run().succeeds();
    assert!(Path::new(&sandbox.path("LICENSE")).is_file());
    sandbox.path("holdfast")
}

#[test]
fn the_unpacked_binary_serves_a_review() {
    let sandbox = Sandbox::default();
    let (address, admin) = (sandbox.reserve_port(), sandbox.reserve_port());
    let snapshot = sandbox.write("snapshot.yaml", include_str!("../../examples/snapshot/cluster.yaml"));
    let serve = format!("serve --snapshot {snapshot} --listen {address} --admin-listen {admin}");
    let _server = Command::of(&sandbox, unpack(&sandbox)).words(&serve).start();

    eventually("the mistyped job is refused", || {
        let curl = Command::of(&sandbox, "curl").words(&format!("-sSk https://{address}/validate -d @-"));
        let answer = curl.stdin(include_str!("../../examples/reviews/mistyped-job.json")).run();
        require(answer.stdout.contains("did you mean"), &answer)
    });
}
