//! `holdfast check`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use holdfast_core::decision::Decision;
use holdfast_core::facts::{Feed, complete_manifest, read_manifest};
use holdfast_core::input::{self, Document};
use holdfast_core::object::{Key, Object, Resource};
use holdfast_core::preview::Outcome;
use holdfast_core::rules;
use holdfast_core::subject::Subject;
use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::Exit;
use super::output::{self, BOLD, DIM, GREEN, OutputArgs, PLAIN, RED, Reported, paint};
use super::session::{READS_AT_ONCE, Scope, Session, SessionArgs};
use super::target::{parse_namespace, singular};
use crate::files;

const EXAMPLES: &str = "\
Examples:
  holdfast check -f job.yaml
  helm template ./chart | holdfast check -f - --snapshot nodes.yaml";

/// Show the verdicts and patches that manifests would get
///
/// An object that exists already is judged as an update. Namespaces, nodes and other objects in the input
/// count as applied. Nothing is written. Exits 0 if all are admitted, and 1 if any is refused.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// YAML or JSON files, folders to search for them, or - for standard input
    #[arg(short, long, value_name = "PATH", num_args = 1.., required = true)]
    filename: Vec<PathBuf>,

    /// The namespace of objects that name none [default: the context's]
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    session: SessionArgs,
}

/// An object of a kind that the rules read.
struct Manifest {
    file: String,
    document: Document,
    key: Key,
    object: Object,
}

#[derive(Serialize)]
struct Report {
    verdict: Outcome,
    items: Vec<Item>,
    /// How many objects no rule is about.
    skipped: usize,
}

#[derive(Serialize)]
struct Item {
    file: String,
    line: usize,
    kind: &'static str,
    namespace: Option<String>,
    name: String,
    operation: &'static str,
    verdict: Outcome,
    findings: Vec<Located>,
    patch: Vec<PatchOperation>,
    #[serde(skip)]
    title: String,
    #[serde(skip)]
    manifest: Value,
}

#[derive(Serialize)]
struct Located {
    #[serde(flatten)]
    finding: Reported,
    line: usize,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let inputs = args.filename.iter().chain(&args.session.snapshot).chain(&args.session.config);
    let from_stdin = inputs.filter(|path| *path == Path::new(files::STDIN)).count();
    ensure!(from_stdin <= 1, "standard input can be read only once");
    let documents = read(&args.filename)?;
    let total = documents.len();

    let mut session = args.session.open().await?;
    let namespace = args.namespace.as_deref().unwrap_or(session.default_namespace());
    let mut manifests = Vec::new();
    for (path, document) in documents {
        let found = read_manifest(&document, namespace).map_err(|error| files::located(&path, error))?;
        manifests.extend(found.map(|(resource, object)| Manifest {
            file: files::name(&path),
            document,
            key: object.meta().key(resource),
            object,
        }));
    }

    let items = judge(&mut session, manifests).await?;
    let verdict = items.iter().map(|item| item.verdict).fold(Outcome::Admitted, Outcome::max);
    args.output.print(&Report { verdict, skipped: total - items.len(), items }, render)?;
    Ok(verdict.into())
}

fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<(PathBuf, Document)>> {
    let mut all = Vec::new();
    for path in paths {
        for file in files::manifests(path)? {
            let documents =
                input::documents(&files::read(&file)?).map_err(|error| files::located(&file, error))?;
            all.extend(documents.into_iter().map(|document| (file.clone(), document)));
        }
    }
    // A `helm template` that failed must not pass for a clean check.
    ensure!(!all.is_empty(), "the input has no objects");
    Ok(all)
}

async fn judge(session: &mut Session, mut manifests: Vec<Manifest>) -> anyhow::Result<Vec<Item>> {
    let caller = session.caller().await?;
    let reads = stream::iter(&manifests).map(|manifest| stored(session, &manifest.key));
    let stored: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
    for (Manifest { document, key, object, .. }, old) in manifests.iter_mut().zip(&stored) {
        if let Some(old) = old {
            complete_manifest(object, document, old);
        }
        session.lay_over(key.resource, object.clone());
    }
    if manifests.iter().any(|manifest| Resource::JOBS.contains(&manifest.key.resource)) {
        session.load(Feed::Nodes, &Scope(None)).await?;
    }
    let writes = manifests.iter().zip(&stored).filter_map(|(manifest, old)| {
        Some((manifest, old.is_some(), Subject::of_write(&manifest.object, old.as_deref(), &caller)?))
    });
    let writes: Vec<_> = writes.collect();
    let decisions: Vec<_> =
        session.settle(|cx| writes.iter().map(|(.., subject)| rules::decide(*subject, cx)).collect()).await;
    let items = writes.iter().zip(decisions);
    Ok(items.map(|((manifest, is_update, _), decision)| Item::new(manifest, *is_update, decision)).collect())
}

/// The object that a manifest would update, if a rule could be about that.
async fn stored(session: &Session, key: &Key) -> anyhow::Result<Option<Arc<Object>>> {
    let mut judged =
        [Resource::Pod, Resource::Node].into_iter().chain(Resource::DAEMON_SETS).chain(Resource::JOBS);
    if !judged.any(|resource| resource == key.resource) {
        return Ok(None);
    }
    let name = format!("{} {key}", singular(key.resource));
    match session.stored(key).await {
        // The `view` role leaves out most custom kinds. A new object is judged on more than an update is.
        Err(error) if error.code() == Some(403) && key.resource.is_custom() => {
            output::warn(format_args!("{name} is judged as new: {error}"));
            Ok(None)
        }
        found => found.with_context(|| format!("cannot read {name}")),
    }
}

impl Item {
    fn new(Manifest { file, document, key, .. }: &Manifest, is_update: bool, decision: Decision) -> Self {
        let verdict = Outcome::of(&decision);
        let patch = if decision.refusal().is_none() { decision.edits } else { Vec::new() };
        let findings = decision.findings.into_iter().map(|finding| Located {
            line: document.line_of(finding.field.as_deref().unwrap_or_default()),
            finding: finding.into(),
        });
        Self {
            file: file.clone(),
            line: document.line(),
            kind: key.resource.endpoint().kind,
            namespace: key.resource.is_namespaced().then(|| key.namespace.to_string()),
            name: key.name.to_string(),
            operation: if is_update { "update" } else { "create" },
            verdict,
            findings: findings.collect(),
            title: format!("{} {key}", key.resource.endpoint().kind),
            manifest: if patch.is_empty() { Value::Null } else { document.value.clone() },
            patch,
        }
    }
}

fn render(Report { items, skipped, .. }: &Report) -> String {
    let mut text = String::new();
    for item in items.iter().filter(|item| item.verdict != Outcome::Admitted || !item.findings.is_empty()) {
        let place = paint(BOLD, format_args!("{}:{}", item.file, item.line));
        let verdict = paint(output::style_of(item.verdict), item.verdict);
        text += &format!("{place}: {}: {} {verdict}\n", paint(PLAIN, &item.title), item.operation);
        for Located { finding, line } in &item.findings {
            text += &finding.render(Some(&format!("{}:{line}", item.file)));
        }
        if !item.patch.is_empty() {
            let as_it_is = || paint(GREEN, serde_json::json!(item.patch)) + "\n";
            text += &diff(&item.manifest, &item.patch).unwrap_or_else(as_it_is);
        }
        text.push('\n');
    }
    let verdicts =
        items.iter().map(|item| item.verdict).chain(std::iter::repeat_n(Outcome::Skipped, *skipped));
    text + &format!("{} object(s): {}\n", items.len() + skipped, output::tally(verdicts))
}

/// `None` if the manifest lacks a field that the API server would have filled in.
fn diff(manifest: &Value, patch: &[PatchOperation]) -> Option<String> {
    let mut patched = manifest.clone();
    json_patch::patch(&mut patched, patch).ok()?;
    let (before, after) = (serde_saphyr::to_string(manifest).ok()?, serde_saphyr::to_string(&patched).ok()?);
    let diff = TextDiff::from_lines(&before, &after);
    let hunks = diff.grouped_ops(2).into_iter().map(|hunk| {
        let lines = hunk.iter().flat_map(|operation| diff.iter_changes(operation)).map(|change| {
            let style = match change.tag() {
                ChangeTag::Equal => DIM,
                ChangeTag::Delete => RED,
                ChangeTag::Insert => GREEN,
            };
            paint(style, format_args!("{} {}", change.tag(), change.value().trim_end())) + "\n"
        });
        lines.collect::<String>()
    });
    Some(hunks.collect::<Vec<_>>().join("  ...\n"))
}
