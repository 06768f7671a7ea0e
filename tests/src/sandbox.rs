//! A folder, ports and processes that cannot outlive the test process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

/// Owns a temporary folder and a process group.
///
/// Destructors run neither for statics nor on SIGKILL. So the clean-up is left to two shells, each of which
/// waits for the end of a pipe that only this process holds.
pub struct Sandbox {
    folder: PathBuf,
    reaper: Child,
    janitor: Child,
    ports: Mutex<Vec<UdpSocket>>,
}

impl Default for Sandbox {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("holdfast-test-").tempdir().expect("a folder").keep();
        // A group with a paused member gets SIGHUP when its parent dies.
        let reaper = at_exit("trap '' HUP; read -r _; kill -s KILL 0", &folder);
        // The second try is for a file that a dying process wrote during the first.
        let tidy = r#"read -r _; [ -n "$HOLDFAST_TEST_KEEP" ] || rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        let janitor = at_exit(tidy, &folder);
        Self { folder, reaper, janitor, ports: Mutex::default() }
    }
}

fn at_exit(script: &str, folder: &Path) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(folder).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh starts")
}

impl Sandbox {
    pub fn path(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    /// Replaces a file in one step, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let (path, draft) = (self.path(name), self.path(&unique("draft")));
        fs::create_dir_all(Path::new(&path).parent().expect("a parent"))
            .and_then(|()| fs::write(&draft, content))
            .and_then(|()| fs::rename(&draft, &path))
            .unwrap_or_else(|error| panic!("cannot write {path}: {error}"));
        path
    }

    /// What a file holds, which is nothing if it is not there yet.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// A loopback TCP port that stays free for this sandbox, also while its server restarts.
    ///
    /// It lies below the range that the kernel hands out, and other sandboxes, in any process, keep off it
    /// because its UDP twin is taken.
    pub fn reserve_port(&self) -> SocketAddr {
        let candidates =
            (0..1000).map(|_| SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(15000..32000))));
        let (address, claim) = candidates
            .filter_map(|address| Some((address, UdpSocket::bind(address).ok()?)))
            .find(|(address, _)| TcpListener::bind(address).is_ok())
            .expect("a free port");
        self.ports.lock().push(claim);
        address
    }

    /// Starts a process that appends its standard output and error to the named files.
    pub(crate) fn spawn(&self, command: &mut Command, stdout: &str, stderr: &str) -> Process {
        let log = |name| File::options().create(true).append(true).open(self.path(name)).expect("a log file");
        command
            .process_group(Pid::from_child(&self.reaper).as_raw_pid())
            .stdout(log(stdout))
            .stderr(log(stderr));
        Process(command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting for a child closes its standard input first.
        let _ = self.reaper.wait();
        let _ = self.janitor.wait();
    }
}

/// A child that is killed when dropped.
pub(crate) struct Process(Child);

impl Process {
    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(crate) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().expect("a child's status")
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        self.0.wait().expect("a child's status")
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        // Once a child is reaped, its id may be someone else's.
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.0), signal).expect("a child takes signals");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A name that is many edits away from any other, so that Holdfast never suggests one for another.
pub(crate) fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", (0..8).map(|_| fastrand::lowercase()).collect::<String>())
}

/// The bytes that a process has in memory, leaving out its program's own pages.
pub fn memory_of(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("a running process");
    let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    size.and_then(|size| size.trim().parse::<u64>().ok()).expect("a running process") * 1024
}

/// The last lines of a log.
pub(crate) fn tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(25)..].join("\n")
}
