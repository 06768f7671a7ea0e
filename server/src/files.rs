//! Reading manifests, snapshots and config files.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use holdfast_core::config::Config;
use holdfast_core::facts::Snapshot;
use holdfast_core::input;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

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

pub(crate) fn snapshot(paths: &[PathBuf]) -> anyhow::Result<Snapshot> {
    let mut snapshot = Snapshot::default();
    for path in paths {
        for file in manifests(path)? {
            snapshot.add_file(&read(&file)?).map_err(|error| located(&file, error))?;
        }
    }
    Ok(snapshot)
}

/// A file itself, or the YAML and JSON files in and below a folder, in order of name.
pub(crate) fn manifests(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    collect(path, &mut files).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!files.is_empty(), "{} has no .yaml, .yml or .json file", path.display());
    files.sort();
    Ok(files)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        // A mounted ConfigMap has each file a second time under `..data`.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            collect(&path, files)?;
        } else if path
            .extension()
            .is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
        {
            files.push(path);
        }
    }
    Ok(())
}
