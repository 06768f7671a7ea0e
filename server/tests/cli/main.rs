//! The command line on files alone. `tests/scenarios/cli` has what takes a cluster.

#![cfg(test)]

mod ci;
mod folders;
mod habits;
mod reference;
mod reports;
mod saving;
mod serving;

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_holdfast");
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures");

#[derive(Debug, PartialEq)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

/// The binary in the folder of fixtures, with none of the developer's clusters.
fn command(program: impl AsRef<Path>, line: &str) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(line.split_whitespace()).current_dir(FIXTURES).env_clear().env("HOME", FIXTURES);
    command
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn holdfast(line: &str) -> Ran {
    run(&mut command(BINARY, line))
}

fn holdfast_on(line: &str, stdin: impl AsRef<[u8]>) -> Ran {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(stdin.as_ref()).unwrap();
    file.rewind().unwrap();
    run(command(BINARY, line).stdin(file))
}

/// Runs in a new folder with these files.
fn holdfast_among(files: &[(&str, &str)], line: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    run(command(BINARY, line).current_dir(folder.path()))
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(Path::new(FIXTURES).join(name)).unwrap()
}

impl Ran {
    #[track_caller]
    fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    fn prints(&self, expected: &str) {
        assert!(self.stdout == expected, "expected:\n{expected}\nfound:\n{}{}", self.stdout, self.stderr);
    }

    /// Exit 2, no report, and one line with this in it.
    #[track_caller]
    fn fails_with(&self, cause: &str) {
        let Self { stdout, stderr, .. } = self.exits(2);
        assert!(stdout.is_empty() && stderr.lines().count() == 1 && stderr.contains(cause), "{self:#?}");
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// The codes of all findings in a JSON report.
    #[track_caller]
    fn codes(&self) -> Vec<String> {
        let list = |value: &Value| value.as_array().unwrap().clone();
        let findings = list(&self.json()["items"]).into_iter().flat_map(|item| list(&item["findings"]));
        findings.map(|finding| finding["code"].as_str().unwrap().into()).collect()
    }
}
