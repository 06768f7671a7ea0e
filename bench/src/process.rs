//! What Linux says that a process has used.

use std::fs;

use anyhow::Context;

/// The unit of the times in /proc.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub(crate) struct Process(pub(crate) u32);

impl Process {
    /// User and system time, of all threads.
    pub(crate) fn cpu_seconds(self) -> anyhow::Result<f64> {
        let stat = self.read("stat")?;
        // The program's name comes in brackets, and can hold anything.
        let (_, fields) = stat.rsplit_once(')').context("an unreadable stat file")?;
        let ticks = fields.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    pub(crate) fn resident_mib(self) -> anyhow::Result<f64> {
        self.mib("VmRSS")
    }

    /// The most that has been resident since it started.
    pub(crate) fn peak_mib(self) -> anyhow::Result<f64> {
        self.mib("VmHWM")
    }

    fn mib(self, name: &str) -> anyhow::Result<f64> {
        let status = self.read("status")?;
        let kib = field(&status, name).with_context(|| format!("process {} has no {name}", self.0))?;
        Ok(kib.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
    }

    fn read(self, file: &str) -> anyhow::Result<String> {
        fs::read_to_string(format!("/proc/{}/{file}", self.0))
            .with_context(|| format!("no process {}", self.0))
    }
}

/// The hardware, and how busy it is with other work.
pub(crate) fn machine() -> anyhow::Result<String> {
    let (cpus, load) = (fs::read_to_string("/proc/cpuinfo")?, fs::read_to_string("/proc/loadavg")?);
    let model = field(&cpus, "model name").unwrap_or(std::env::consts::ARCH);
    let (cores, load) = (std::thread::available_parallelism()?, load.split(' ').next().unwrap_or_default());
    Ok(format!("Measured on {cores} cores of {model}, with a load of {load} at the start."))
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim()))
}
