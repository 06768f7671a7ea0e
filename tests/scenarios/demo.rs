//! The commands that `./demo` prints do what it says.

use holdfast_tests::{Command, Sandbox, Tool};

#[test]
fn the_demos_three_things_to_try_work_as_printed() {
    let sandbox = Sandbox::default();
    let mut demo = Command::of(&sandbox, env!("CARGO_BIN_EXE_holdfast-demo"));
    for name in ["HOME", "XDG_CACHE_HOME", "KUBEBUILDER_ASSETS", "HOLDFAST_TEST_KUBERNETES"] {
        if let Ok(value) = std::env::var(name) {
            demo = demo.env(name, &value);
        }
    }
    // Another scenario may be installing them, and the demo's environment has no way to.
    [Tool::Etcd, Tool::ApiServer, Tool::Kubectl, Tool::Helm4].iter().for_each(|tool| _ = tool.path());
    let demo = demo.env("HOLDFAST_TEST_BINARY", &Tool::Holdfast.path().to_string_lossy()).start();
    demo.wait_for_output("Ctrl-C");
    let output = demo.output();
    let commands: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    let [export, job, rollout, drain] = commands[..] else { panic!("{output}") };
    let run = |command| Command::of(&sandbox, "sh").args(["-c", &format!("{export}; {command}")]).run();

    run(job).exits(1).saying("did you mean \"demo-edge-1\"?");
    run(rollout).succeeds().saying("successfully rolled out");
    run(drain).succeeds().saying("[DrainHeld]").saying("demo-node-1 drained");
}
