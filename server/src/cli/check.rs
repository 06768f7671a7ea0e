//! `holdfast check`.

mod ci;
mod report;
mod table;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use glob::{Pattern, PatternError};
use holdfast_core::engine::{Code, Decision, Severity, Subject};
use holdfast_core::facts::{complete_manifest, read_manifest};
use holdfast_core::input::Document;
use holdfast_core::k8s::object::{Key, Object, Resource};

use self::report::Report;
use super::Exit;
use super::output::{self, OutputArgs};
use super::session::{IgnoreArgs, READS_AT_ONCE, Session, SessionArgs, UseCluster};
use super::target::{parse_namespace, singular};
use crate::{files, manifests};

const EXAMPLES: &str = "\
Examples:
  holdfast check -f job.yaml
  holdfast check -f deploy/ --exclude vendor --offline --strict -o github
  helm template ./chart | holdfast check -f - --snapshot nodes.yaml";

/// Show the verdicts and patches that manifests would get
///
/// An object that exists already is judged as an update. Namespaces, nodes and other objects in the input
/// count as applied. Nothing is written. Exits 0 if all are admitted, 1 if any is refused, and 2 if a file is
/// broken or a verdict is unknown.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// YAML or JSON files, folders to search for them, or - for standard input
    #[arg(short, long, value_name = "PATH", num_args = 1.., required = true)]
    filename: Vec<PathBuf>,

    /// Leave out the files and folders whose paths end in a match (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = parse_glob)]
    exclude: Vec<Pattern>,

    /// The namespace of objects that name none [default: the context's]
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Exit 1 on a warning too
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    ignore: IgnoreArgs,

    /// Use no cluster, and let a verdict that depends on one pass as unknown
    #[arg(long, conflicts_with_all = ["snapshot", "kubeconfig", "context"])]
    offline: bool,

    /// How to print the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
    Sarif,
    Junit,
    Github,
}

fn parse_glob(text: &str) -> Result<Pattern, PatternError> {
    Pattern::new(text.trim_start_matches("./").trim_end_matches('/'))
}

/// An object of a kind that the rules read.
struct Manifest<'a> {
    /// Its place among all documents.
    index: usize,
    document: &'a Document,
    key: Key,
    object: Object,
}

/// What the rules made of a manifest.
struct Judged {
    key: Key,
    is_update: bool,
    decision: Decision,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let inputs = args.filename.iter().chain(&args.session.snapshot).chain(&args.session.config);
    let from_stdin = inputs.filter(|path| *path == Path::new(files::STDIN)).count();
    ensure!(from_stdin <= 1, "standard input can be read only once");

    let (mut report, mut documents) = (Report::default(), Vec::new());
    for manifests::File { path, documents: read } in manifests::read(&args.filename, &args.exclude)? {
        match read {
            Ok(Some(read)) => {
                documents.extend(read.into_iter().map(|document| (files::name(&path), document)))
            }
            Ok(None) => report.skipped_files += 1,
            Err(error) => report.add_error(files::name(&path), error),
        }
    }
    // A `helm template` that failed must not pass for a clean check.
    ensure!(
        !documents.is_empty() || !report.errors.is_empty(),
        "the input has no objects{}",
        table::skipped_files(&report)
    );
    if !documents.is_empty() {
        check(&args, &documents, &mut report).await?;
    }

    print(&report, &args)?;
    report.errors.iter().for_each(output::error);
    Ok(report.exit(args.strict, args.offline))
}

async fn check(args: &Args, documents: &[(String, Document)], report: &mut Report) -> anyhow::Result<()> {
    let use_cluster = if args.offline { UseCluster::Never } else { UseCluster::IfConfigured };
    let mut session = args.session.open_with(use_cluster).await?;
    let namespace = args.namespace.as_deref().unwrap_or(session.default_namespace());
    let (mut manifests, mut readable) = (Vec::new(), Vec::new());
    for (file, document) in documents {
        match read_manifest(document, namespace) {
            Ok(found) => {
                let index = readable.len();
                manifests.extend(found.map(|(resource, object)| Manifest {
                    index,
                    document,
                    key: object.meta().key(resource),
                    object,
                }));
                readable.push((file, document, None));
            }
            Err(error) => report.add_error(file.clone(), error),
        }
    }
    if !session.knows_limits() && manifests.iter().any(|manifest| manifest.object.has_holdfast_keys()) {
        output::note(
            "The administrator's profiles and limits are not checked. `kubectl apply --dry-run=server` does that.",
        );
    }
    for (index, judged) in judge(&mut session, manifests).await? {
        readable[index].2 = Some(judged);
    }
    for (file, document, judged) in readable {
        report.add(file, document, judged, &args.ignore.ignore);
    }
    Ok(())
}

async fn judge(
    session: &mut Session,
    mut manifests: Vec<Manifest<'_>>,
) -> anyhow::Result<Vec<(usize, Judged)>> {
    let caller = session.caller().await?;
    let reads = stream::iter(&manifests).map(|manifest| stored(session, manifest));
    let stored: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
    for (Manifest { document, key, object, .. }, old) in manifests.iter_mut().zip(&stored) {
        if let Some(old) = old {
            complete_manifest(object, document, old);
        }
        session.lay_over(key.resource, object.clone());
    }
    if manifests.iter().any(|manifest| Resource::JOBS.contains(&manifest.key.resource)) {
        session.load_nodes().await?;
    }
    let writes = manifests.iter().zip(&stored).filter_map(|(manifest, old)| {
        Some((manifest, old.is_some(), Subject::of_write(&manifest.object, old.as_deref(), &caller)?))
    });
    let writes: Vec<_> = writes.collect();
    let decisions: Vec<_> = session
        .settle(|cx| writes.iter().map(|(.., subject)| holdfast_core::decide(*subject, cx)).collect())
        .await;
    let judged = writes.into_iter().zip(decisions).map(|((manifest, is_update, _), mut decision)| {
        // With nothing to ask, that is no fault of the manifest, and trying again would not help.
        for finding in decision
            .findings
            .iter_mut()
            .filter(|found| found.code == Code::LookupFailed && session.is_offline())
        {
            (finding.severity, finding.remedy) = (Severity::Progress, None);
        }
        (manifest.index, Judged { key: manifest.key.clone(), is_update, decision })
    });
    Ok(judged.collect())
}

/// The object that a manifest would update, if a rule could be about that.
async fn stored(
    session: &Session,
    Manifest { key, object, .. }: &Manifest<'_>,
) -> anyhow::Result<Option<Arc<Object>>> {
    let mut judged =
        [Resource::Pod, Resource::Node].into_iter().chain(Resource::DAEMON_SETS).chain(Resource::JOBS);
    let is_guarded = judged.any(|resource| resource == key.resource);
    if !is_guarded && !object.has_holdfast_keys() {
        return Ok(None);
    }
    let name = format!("{} {key}", singular(key.resource));
    match session.stored(key).await {
        // The `view` role leaves out most custom kinds. A new object is judged on more than an update is.
        Err(error)
            if error.code() == Some(403)
                && (key.resource.is_custom() || !is_guarded || !key.resource.is_namespaced()) =>
        {
            output::warn(format_args!("{name} is judged as new: {error}"));
            Ok(None)
        }
        found => found.with_context(|| format!("cannot read {name}")),
    }
}

fn print(report: &Report, args: &Args) -> anyhow::Result<()> {
    let common = |format| OutputArgs { format }.print(None, report, table::render);
    let text = match args.output {
        // Where nothing could be read, the errors are all there is to say to a person.
        Format::Table if report.items.len() + report.skipped == 0 => return Ok(()),
        Format::Table => return common(output::Format::Table),
        Format::Json => return common(output::Format::Json),
        Format::Yaml => return common(output::Format::Yaml),
        Format::Sarif => format!("{:#}\n", ci::sarif(report)),
        Format::Junit => ci::junit(report, args.strict, args.offline)?,
        Format::Github => ci::github(report) + &table::summary(report),
    };
    output::print(&text).map(drop)
}
