//! Reading files and standard input, and config from them.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow};
use holdfast_core::config::Config;
use holdfast_core::input;

const CHART_VALUES: &[u8] = include_bytes!("../../charts/holdfast/values.yaml");

/// The path that stands for standard input.
pub(crate) const STDIN: &str = "-";

pub(crate) fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = match path == Path::new(STDIN) {
        true => std::io::stdin().read_to_end(&mut bytes).map(|_| bytes),
        false => fs::read(path),
    };
    read.with_context(|| format!("cannot read {}", name(path)))
}

pub(crate) fn name(path: &Path) -> String {
    if path == Path::new(STDIN) { "<stdin>".into() } else { path.display().to_string() }
}

/// `file:line: cause`, as editors and CI systems link it.
pub(crate) fn located(path: &Path, input::Error { line, cause }: input::Error) -> anyhow::Error {
    anyhow!("{}{}: {cause}", name(path), line.map(|line| format!(":{line}")).unwrap_or_default())
}

pub(crate) fn config(path: &Path) -> anyhow::Result<Config> {
    Config::parse(&read(path)?).map_err(|error| located(path, error))
}

/// A config file, or a values file of the chart.
pub(crate) fn config_or_values(path: &Path) -> anyhow::Result<Config> {
    Config::parse_config_or_values(&read(path)?, CHART_VALUES).map_err(|error| located(path, error))
}
