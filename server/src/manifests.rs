//! Finding the manifests among files and folders.

use std::collections::HashSet;
use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::ensure;
use glob::{MatchOptions, Pattern};
use holdfast_core::facts::{Snapshot, read_manifest};
use holdfast_core::input::{self, Document};
use holdfast_core::reports::manifest::warnings;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::files;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub(crate) struct File {
    pub(crate) path: PathBuf,
    /// `None` for a file in a folder that is not a manifest.
    pub(crate) documents: Result<Option<Vec<Document>>, input::Error>,
}

/// Each file in `paths`, and the YAML and JSON files in and below each folder, in order of name.
pub(crate) fn read(paths: &[PathBuf], excluded: &[Pattern]) -> anyhow::Result<Vec<File>> {
    let mut all = Vec::new();
    for path in paths {
        if path.is_dir() {
            let found = read_folder(path, excluded);
            ensure!(
                !found.is_empty() || !excluded.is_empty(),
                "{} has no .yaml, .yml or .json file",
                path.display()
            );
            all.extend(found);
        } else if !is_excluded(path, excluded) {
            all.push(File { path: path.clone(), documents: input::documents(&files::read(path)?).map(Some) });
        }
    }
    Ok(all)
}

/// Unlike `check`, this stops at a broken file: a fact that is left out would change verdicts.
pub(crate) fn snapshot(paths: &[PathBuf], warn: impl Fn(String)) -> anyhow::Result<Snapshot> {
    let mut snapshot = Snapshot::default();
    for path in paths {
        let found = match path.is_dir() {
            true => read(std::slice::from_ref(path), &[])?,
            false => match files::read(path)? {
                bytes if snapshot.add_dump(&bytes) => continue,
                bytes => vec![File { path: path.clone(), documents: input::documents(&bytes).map(Some) }],
            },
        };
        found.into_iter().try_for_each(|file| add(file, &mut snapshot, &warn))?;
    }
    Ok(snapshot)
}

fn add(File { path, documents }: File, snapshot: &mut Snapshot, warn: impl Fn(String)) -> anyhow::Result<()> {
    let located = |error| files::located(&path, error);
    for document in documents.map_err(located)?.unwrap_or_default() {
        if let Some((resource, object)) = read_manifest(&document, "default").map_err(located)? {
            snapshot.insert(resource, object);
        }
        for (line, finding) in warnings(&document) {
            warn(format!("{}:{line}: {finding}", files::name(&path)));
        }
    }
    Ok(())
}

fn read_folder(folder: &Path, excluded: &[Pattern]) -> Vec<File> {
    // A mounted ConfigMap has each file a second time under `..data`.
    let is_hidden = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let (mut paths, mut unreadable) = (Vec::new(), Vec::new());
    for entry in walk.filter_entry(|entry| !is_hidden(entry) && !is_excluded(entry.path(), excluded)) {
        match entry {
            Ok(entry) if has_extension(entry.path()) && !entry.file_type().is_dir() => {
                paths.push(entry.into_path())
            }
            Ok(_) => {}
            Err(error) => unreadable.push(File {
                path: error.path().unwrap_or(folder).into(),
                documents: Err(cannot_read(error)),
            }),
        }
    }
    let patches: HashSet<_> =
        paths.iter().filter(|path| is_kustomization(path)).flat_map(|path| patches_of(path)).collect();
    let files = paths.into_iter().map(|path| {
        let is_patch = path.canonicalize().is_ok_and(|path| patches.contains(&path));
        let documents = match is_patch || is_kustomization(&path) || is_part_of_chart(&path) {
            true => Ok(None),
            false => {
                fs::read(&path).map_err(cannot_read).and_then(|bytes| input::documents_if_manifest(&bytes))
            }
        };
        File { path, documents }
    });
    files.chain(unreadable).collect()
}

fn cannot_read(error: impl std::error::Error) -> input::Error {
    input::Error { line: None, cause: format!("cannot read it: {error}") }
}

/// Whether a pattern matches the end of `path`: its name, or that with some of the folders above it.
fn is_excluded(path: &Path, patterns: &[Pattern]) -> bool {
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut ends = (0..path.iter().count()).map(|start| path.iter().skip(start).collect::<PathBuf>());
    ends.any(|end| patterns.iter().any(|pattern| pattern.matches_path_with(&end, options)))
}

fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

fn is_kustomization(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == "kustomization")
}

/// The files that a kustomization applies as patches. They look like objects, but are only parts of them.
fn patches_of(kustomization: &Path) -> Vec<PathBuf> {
    let documents =
        fs::read(kustomization).ok().and_then(|bytes| input::documents(&bytes).ok()).unwrap_or_default();
    let lists = documents
        .iter()
        .flat_map(|document| ["patches", "patchesStrategicMerge"].map(|key| &document.value[key]));
    let names = lists
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(|patch| patch.as_str().or(patch["path"].as_str()));
    names.filter_map(|name| kustomization.parent()?.join(name).canonicalize().ok()).collect()
}

/// A chart's templates and its `values.yaml`, which may look like objects.
fn is_part_of_chart(path: &Path) -> bool {
    let path = path::absolute(path).unwrap_or_default();
    let mut parts =
        path.ancestors().filter(|part| part.ends_with("templates") || part.ends_with("values.yaml"));
    parts.any(|part| part.with_file_name("Chart.yaml").exists())
}
