//! `holdfast serve` as the README and the examples start it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::{BINARY, command, holdfast, run};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn response(line: &str) -> Value {
    let ran = run(Command::new("sh").args(["-c", line]).current_dir(ROOT).env("no_proxy", "*"));
    serde_json::from_str::<Value>(&ran.exits(0).stdout).unwrap()["response"].take()
}

#[test]
fn the_printed_curl_line_and_the_example_reviews_work() {
    let scratch = tempfile::tempdir().unwrap();
    let mut serve =
        command(BINARY, "serve --snapshot examples/snapshot --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0");
    serve.current_dir(ROOT).env("TMPDIR", scratch.path()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Server(serve.spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let curl = lines.find(|line| line.starts_with("curl ")).unwrap();
    let send = |route, file| {
        let call = curl.split_once(" -d ").unwrap().0.replace("/validate", route);
        response(&format!("{call} -d @examples/reviews/{file}.json"))
    };

    for refusal in [response(&curl), send("/validate", "mistyped-job")] {
        assert!(
            refusal["status"]["message"].as_str().unwrap().contains(r#"did you mean "edge-1"?"#),
            "{refusal}"
        );
    }
    assert_eq!(send("/mutate", "opted-in-daemonset")["patchType"], "JSONPatch");
    assert_eq!(send("/validate", "protected-pod")["status"]["code"], 403);
}

#[test]
fn a_bad_config_or_snapshot_stops_start_up_with_its_file_and_line() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("bad.yaml");
    for (flag, text, cause) in [
        (
            "--config",
            "protect:\n  maxDuraton: 1h",
            "bad.yaml:2: protect.maxDuraton: unknown field `maxDuraton` (did you mean `maxDuration`?)",
        ),
        ("--config", "orphans: {mode: enfroce}", "bad.yaml:1: orphans.mode: "),
        ("--snapshot", "apiVersion: v1\nkind: Node\nmetadata: {name: a}\nspec: {taints: 3}", "bad.yaml:4: "),
    ] {
        std::fs::write(&file, text).unwrap();
        holdfast(&format!("serve --snapshot cluster.yaml {flag} {}", file.display())).fails_with(cause);
    }
}
