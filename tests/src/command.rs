//! Runs kubectl, Helm and Holdfast's command line.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::process::{self, Stdio};

use crate::sandbox::{Process, Sandbox, unique};
use crate::{Tool, eventually, require};

#[must_use = "run it or start it"]
pub struct Command<'a> {
    sandbox: &'a Sandbox,
    command: process::Command,
}

impl<'a> Command<'a> {
    /// The program sees none of the developer's clusters or Helm settings.
    pub fn new(sandbox: &'a Sandbox, tool: Tool) -> Self {
        Self::of(sandbox, tool.path())
    }

    /// The same for any program.
    pub fn of(sandbox: &'a Sandbox, program: impl AsRef<OsStr>) -> Self {
        let mut command = process::Command::new(program);
        command.env_clear().env("HOME", sandbox.path("home")).env("GOGC", "400");
        let of_the_image = include_str!("../../Dockerfile").lines().filter_map(|it| it.strip_prefix("ENV "));
        command.envs(of_the_image.filter_map(|setting| setting.split_once('=')));
        // `kubectl diff` runs diff.
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.current_dir(crate::tools::project()).stdin(Stdio::null());
        Self { sandbox, command }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Adds arguments that are separated by spaces.
    pub fn words(self, line: &str) -> Self {
        self.args(line.split_whitespace())
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.command.stdin(File::open(self.sandbox.write(&unique("stdin"), input)).expect("the input file"));
        self
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.start().finish()
    }

    /// Leaves it running in the background.
    pub fn start(mut self) -> Running<'a> {
        let (stdout, stderr) = (unique("stdout"), unique("stderr"));
        let process = self.sandbox.spawn(&mut self.command, &stdout, &stderr);
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        Running { sandbox: self.sandbox, process, line, stdout, stderr }
    }

    /// Starts a server, with all that it prints in one log.
    pub(crate) fn serve(mut self, log: &str) -> Process {
        self.sandbox.spawn(&mut self.command, log, log)
    }
}

/// A command in the background. Dropping this kills it.
#[must_use = "dropping it kills the command"]
pub struct Running<'a> {
    sandbox: &'a Sandbox,
    process: Process,
    line: String,
    stdout: String,
    stderr: String,
}

impl Running<'_> {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// As Ctrl-C does.
    pub fn interrupt(&mut self) {
        self.process.signal(rustix::process::Signal::INT);
    }

    pub fn is_running(&mut self) -> bool {
        self.process.exit_status().is_none()
    }

    /// What it has printed so far: standard output, then standard error.
    pub fn output(&self) -> String {
        self.sandbox.read(&self.stdout) + &self.sandbox.read(&self.stderr)
    }

    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        eventually(&format!("`{}` prints {text:?}", self.line), || {
            let output = self.output();
            require(output.contains(text), output)
        });
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let what = format!("`{}` ends", self.line);
        let status = eventually(&what, || self.process.exit_status().ok_or_else(|| self.output()));
        let (stdout, stderr) = (self.sandbox.read(&self.stdout), self.sandbox.read(&self.stderr));
        Outcome { line: self.line, code: status.code(), stdout, stderr }
    }
}

#[must_use = "say how the command should end"]
pub struct Outcome {
    line: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert!(self.code == Some(code), "expected exit code {code}, but {self}");
        self
    }

    /// On standard output or standard error.
    #[track_caller]
    pub fn saying(&self, text: &str) -> &Self {
        assert!(self.says(text), "expected output with {text:?}, but {self}");
        self
    }

    #[track_caller]
    pub fn not_saying(&self, text: &str) -> &Self {
        assert!(!self.says(text), "expected output without {text:?}, but {self}");
        self
    }

    fn says(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "`{}` ended with {:?}:\n{}{}", self.line, self.code, self.stdout, self.stderr)
    }
}
