//! Finds the programs that the tests run, and installs those that are missing.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::sandbox::Sandbox;

const CHANNEL: &str = "conda-forge";
/// An API server serves consistent reads from its watch cache, as real clusters do, only with etcd 3.4.31 or 3.5.13.
const DEBIANS_ETCD: &str = "etcd==debian-13";
/// The newest that conda-forge has.
const OLD_ETCD: &str = "etcd==3.4.16";
const RATTLER: &str = "py-rattler==0.30.0";
const INSTALL_WITH_RATTLER: &str = "
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main(channel, package, prefix):
    records = await solve([channel], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubelet,
    KubeProxy,
    Kubectl,
    Helm3,
    Helm4,
    /// The binary under test.
    Holdfast,
}

impl Tool {
    /// Where the program is, after installing it if need be.
    pub fn path(self) -> PathBuf {
        let kubernetes = |part| format!("kubernetes-{part}=={}", kubernetes_version());
        let (program, package) = match self {
            Self::Etcd => ("etcd", if is_debian() { DEBIANS_ETCD } else { OLD_ETCD }.to_owned()),
            Self::ApiServer => ("kube-apiserver", kubernetes("server")),
            Self::ControllerManager => ("kube-controller-manager", kubernetes("server")),
            Self::Scheduler => ("kube-scheduler", kubernetes("server")),
            Self::Kubelet => ("kubelet", kubernetes("server")),
            Self::KubeProxy => ("kube-proxy", kubernetes("server")),
            Self::Kubectl => ("kubectl", kubernetes("client")),
            Self::Helm3 => return installed("kubernetes-helm==3.19.0").join("helm"),
            Self::Helm4 => return installed("kubernetes-helm==4.2.0").join("helm"),
            Self::Holdfast => return binary_under_test(),
        };
        let provided = env::var_os("KUBEBUILDER_ASSETS").map(|folder| Path::new(&folder).join(program));
        provided.filter(|path| path.is_file()).unwrap_or_else(|| installed(&package).join(program))
    }
}

pub(crate) fn kubernetes_version() -> String {
    match env::var("HOLDFAST_TEST_KUBERNETES").as_deref() {
        Ok("1.34" | "") | Err(_) => "1.34.3".into(),
        Ok("1.30") => "1.30.3".into(),
        Ok(other) if env::var_os("KUBEBUILDER_ASSETS").is_some() => other.into(),
        Ok(other) => {
            panic!("Kubernetes {other:?} cannot be installed: name its folder in KUBEBUILDER_ASSETS")
        }
    }
}

/// The checkout's root.
pub(crate) fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the workspace")
}

fn binary_under_test() -> PathBuf {
    let named =
        env::var_os("HOLDFAST_TEST_BINARY").or_else(|| env::var_os("CARGO_BIN_EXE_holdfast-under-test"));
    named.map(PathBuf::from).unwrap_or_else(|| {
        // A test binary that is run by hand lies in `deps`, below the binaries.
        let test = env::current_exe().expect("the test's own path");
        test.ancestors().nth(2).expect("a target folder").join("holdfast-under-test")
    })
}

fn cache() -> PathBuf {
    let base =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    base.unwrap_or_else(env::temp_dir).join("holdfast-tests")
}

/// The `bin` folder of a package.
fn installed(package: &str) -> PathBuf {
    let prefix = cache().join(package.replace("==", "-"));
    let complete = prefix.join(".complete");
    if !complete.exists() {
        fs::create_dir_all(cache()).expect("a cache folder");
        let lock = File::create(cache().join(".lock")).expect("a lock file");
        lock.lock().expect("the cache's lock");
        if !complete.exists() {
            // An interrupted install may have left half of it.
            let _ = fs::remove_dir_all(&prefix);
            install(package, &prefix);
            File::create(complete).expect("a marker file");
        }
    }
    prefix.join("bin")
}

fn is_debian() -> bool {
    fs::read_to_string("/etc/os-release").is_ok_and(|text| text.lines().any(|line| line == "ID=debian"))
}

fn install(package: &str, prefix: &Path) {
    if package == DEBIANS_ETCD {
        return run(Command::new(project().join("tests/install-etcd")).arg(prefix));
    }
    let has_micromamba = Command::new("micromamba").arg("--version").output().is_ok();
    if has_micromamba {
        let create = ["create", "--yes", "--quiet", "--override-channels", "--channel", CHANNEL, package];
        return run(Command::new("micromamba").args(create).arg("--prefix").arg(prefix));
    }
    let rattler = cache().join(RATTLER.replace("==", "-"));
    if !rattler.exists() {
        let draft = cache().join("py-rattler.draft");
        run(Command::new("python3")
            .args(["-m", "pip", "install", "--upgrade", RATTLER, "--target"])
            .arg(&draft));
        fs::rename(draft, &rattler).expect("a writable cache");
    }
    let mut python = Command::new("python3");
    run(python.env("PYTHONPATH", rattler).args(["-c", INSTALL_WITH_RATTLER, CHANNEL, package]).arg(prefix));
}

fn run(installer: &mut Command) {
    let sandbox = Sandbox::default();
    let status = sandbox.spawn(installer.stdin(Stdio::null()), "log", "log").wait();
    assert!(status.success(), "cannot install the test tools: {installer:?} said\n{}", sandbox.read("log"));
}
