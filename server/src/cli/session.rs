//! What the reports stand on: a cluster or a snapshot, and the config that the webhook would use there.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use holdfast_cluster::client::{self, ApiClient, connect};
use holdfast_cluster::metrics::Metrics;
use holdfast_cluster::{Cluster, MarkerTemplate};
use holdfast_core::config::Config;
use holdfast_core::engine::{Code, Context, Identity};
use holdfast_core::facts::{Answer, Answers, Cache, Need, Query, Snapshot, Unknown, WatchKind, consult};
use holdfast_core::k8s::caller::Caller;
use holdfast_core::k8s::object::{Key, Object, Resource};
use jiff::Timestamp;

use super::installation::{Installation, Installed, PublicPart, USUAL_NAMESPACE};
use super::output;
use super::target::parse_namespace;
use crate::flags::ClusterArgs;
use crate::{files, manifests};

pub(super) const READS_AT_ONCE: usize = 8;
const UNKNOWN_CONFIG: &str = "you may not read Holdfast's config, so its profiles, modes and limits are unknown. \
                              Hooks are read from the workloads. If Holdfast is in another namespace, name that with \
                              --holdfast-namespace";

#[derive(Debug, clap::Args)]
pub(super) struct SessionArgs {
    /// Take facts from these manifest files or folders, and use no cluster
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["kubeconfig", "context"])]
    pub(super) snapshot: Vec<PathBuf>,

    /// Holdfast's config file, or a values file of its chart [default: the installed one, or with --snapshot the built-in defaults]
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,

    /// Where Holdfast is installed [default: wherever its ConfigMap is, or else holdfast]
    #[arg(long, value_name = "NAMESPACE", value_parser = parse_namespace)]
    holdfast_namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Which namespaces a list covers.
#[derive(Debug, clap::Args)]
pub(super) struct ScopeArgs {
    /// The namespace to look in [default: the context's, or with --snapshot all]
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct IgnoreArgs {
    /// Leave out the findings with this code, such as GateMissing (repeatable)
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = parse_code)]
    pub(super) ignore: Vec<Code>,
}

fn parse_code(text: &str) -> Result<Code, &'static str> {
    text.parse().map_err(|_| "no finding has this code: it is the word in brackets, such as GateMissing")
}

/// One namespace, or all.
pub(super) struct Scope(pub(super) Option<String>);

impl ScopeArgs {
    /// All namespaces, unless one is named.
    pub(super) fn or_all(self) -> Scope {
        Scope(self.namespace.filter(|_| !self.all_namespaces))
    }

    pub(super) fn resolve(self, session: &Session) -> Scope {
        let of_context = || session.cluster().map(|_| session.default_namespace().to_owned());
        Scope(self.namespace.or_else(of_context).filter(|_| !self.all_namespaces))
    }
}

impl Scope {
    pub(super) fn narrow(&self, query: Query) -> Query {
        match &self.0 {
            Some(namespace) => query.in_namespace(namespace),
            None => query,
        }
    }

    /// The end of a sentence that says where the command looked.
    pub(super) fn describe(&self) -> String {
        self.0.as_ref().map(|name| format!(" in namespace {name} (-A looks in all)")).unwrap_or_default()
    }
}

enum Source {
    Snapshot(Box<Snapshot>),
    Cluster(Box<Cluster>),
    /// Every fact is unknown.
    Nothing,
}

/// Whether a command that has no snapshot uses a cluster.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UseCluster {
    Always,
    IfConfigured,
    Never,
}

pub(super) struct Session {
    source: Source,
    config: Config,
    identity: Identity,
    installed: Installed,
    cache: Cache,
    /// Objects that count as applied already.
    overlay: Snapshot,
}

impl SessionArgs {
    pub(super) async fn open(&self) -> anyhow::Result<Session> {
        self.open_with(UseCluster::Always).await
    }

    async fn connect(&self, use_cluster: UseCluster) -> anyhow::Result<Option<kube::Client>> {
        if use_cluster == UseCluster::Never || !self.snapshot.is_empty() {
            return Ok(None);
        }
        match self.cluster.connect().await {
            Err(error)
                if use_cluster == UseCluster::IfConfigured
                    && matches!(error.downcast_ref(), Some(connect::Error::Infer(_))) =>
            {
                output::warn(format_args!(
                    "{error}; what depends on a cluster is unknown, which --offline lets pass"
                ));
                Ok(None)
            }
            client => client.map(Some),
        }
    }

    pub(super) async fn open_with(&self, use_cluster: UseCluster) -> anyhow::Result<Session> {
        let given = self.config.as_deref().map(files::config_or_values).transpose()?;
        let namespace = self.holdfast_namespace.as_deref();
        let Some(client) = self.connect(use_cluster).await? else {
            return Ok(Session::new(
                self.source_without_cluster()?,
                given.unwrap_or_default(),
                Installed::No,
                namespace,
            ));
        };
        let api = ApiClient::new(client.clone(), Metrics::default());
        let installed = match Installation::find(&api, namespace).await {
            Ok(found) => Installed::from(found),
            Err(error) if given.is_some() || is_forbidden(&error) => PublicPart::find(&api, namespace)
                .await
                .map(Box::new)
                .map_or(Installed::Unknown, Installed::Public),
            Err(error) => return Err(error),
        };
        let config = match (given, &installed) {
            (Some(config), _) => config,
            (None, Installed::Yes(installation)) => installation.config()?,
            (None, Installed::No) => {
                output::warn("Holdfast is not installed; this is what it would do with its defaults");
                Config::default()
            }
            (None, Installed::Public(public)) => public.config.clone(),
            (None, Installed::Unknown) => {
                output::warn(UNKNOWN_CONFIG);
                Config::unknown()
            }
        };
        Ok(Session::on_cluster(client, config, installed, namespace))
    }

    fn source_without_cluster(&self) -> anyhow::Result<Source> {
        if self.snapshot.is_empty() {
            return Ok(Source::Nothing);
        }
        let snapshot = manifests::snapshot(&self.snapshot, output::warn)?;
        if snapshot.objects().is_empty() {
            output::warn("the snapshot has no nodes, pods or other objects that a rule reads");
        }
        Ok(Source::Snapshot(Box::new(snapshot)))
    }
}

impl Session {
    /// For a command that can do without the installed config, and so says nothing if that cannot be read.
    pub(super) async fn open_quietly(api: &ApiClient) -> Self {
        let installed = Installation::find(api, None).await.map_or(Installed::Unknown, Installed::from);
        let config = installed.found().and_then(|installation| installation.config().ok());
        Self::on_cluster(api.client().clone(), config.unwrap_or_else(Config::unknown), installed, None)
    }

    /// For a command that decides from the objects alone.
    pub(super) fn without_config(api: &ApiClient) -> Self {
        Self::on_cluster(api.client().clone(), Config::unknown(), Installed::Unknown, None)
    }

    fn on_cluster(
        client: kube::Client,
        config: Config,
        installed: Installed,
        namespace: Option<&str>,
    ) -> Self {
        let marker = installed
            .found()
            .map(|found| MarkerTemplate::of_installation(found.namespace(), found.release_name()));
        let cluster = Cluster::new(client, Metrics::default(), marker);
        Self::new(Source::Cluster(Box::new(cluster)), config, installed, namespace)
    }

    /// `namespace` is where the user says that Holdfast is.
    fn new(source: Source, config: Config, installed: Installed, namespace: Option<&str>) -> Self {
        let namespace =
            installed.found().map(Installation::namespace).or(namespace).unwrap_or(USUAL_NAMESPACE);
        let identity = Identity { namespace: Some(namespace.into()), username: None };
        Self { source, config, identity, installed, cache: Cache::default(), overlay: Snapshot::default() }
    }

    pub(super) fn knows_limits(&self) -> bool {
        self.config.pre_delete.is_known()
    }

    pub(super) fn installed(&self) -> &Installed {
        &self.installed
    }

    pub(super) fn cluster(&self) -> Option<&Cluster> {
        if let Source::Cluster(cluster) = &self.source { Some(cluster) } else { None }
    }

    pub(super) fn is_offline(&self) -> bool {
        matches!(self.source, Source::Nothing)
    }

    pub(super) fn default_namespace(&self) -> &str {
        self.cluster().map_or("default", |cluster| cluster.api().client().default_namespace())
    }

    /// Who runs this command. To a snapshot, that is nobody special.
    pub(super) async fn caller(&self) -> anyhow::Result<Caller> {
        match self.cluster() {
            Some(cluster) => cluster.api().whoami().await.context("cannot learn who you are"),
            None => Ok(Caller::default()),
        }
    }

    /// From now on, rules see `object` in place of any stored one of its name.
    pub(super) fn lay_over(&mut self, resource: Resource, object: Object) {
        self.overlay.insert(resource, object);
    }

    /// Fills one index of the cache, for the rules that go through all of it.
    pub(super) async fn load(&mut self, kind: WatchKind, scope: &Scope) -> anyhow::Result<()> {
        let (query, mut objects) = (scope.narrow(kind.query()), Vec::new());
        self.each_page(&query, async |page| objects.extend(page))
            .await
            .with_context(|| cannot_list(&query))?;
        for object in objects.into_iter().chain(self.overlay.list(&query).cloned()) {
            self.cache[kind].apply(object.meta().key(query.resource), object);
        }
        Ok(())
    }

    /// The same for the nodes. False if the caller may not list them, which leaves what depends on one unknown.
    pub(super) async fn load_nodes(&mut self) -> anyhow::Result<bool> {
        match self.load(WatchKind::Nodes, &Scope(None)).await {
            Err(error) if is_forbidden(&error) => Ok(false),
            loaded => loaded.map(|()| true),
        }
    }

    /// One object as it is stored.
    pub(super) async fn stored(&self, key: &Key) -> Result<Option<Arc<Object>>, client::Error> {
        match &self.source {
            _ if !key.is_possible() => Ok(None),
            Source::Nothing => Ok(None),
            Source::Snapshot(snapshot) => Ok(snapshot.objects().get(key).cloned()),
            Source::Cluster(cluster) => match cluster.api().get(key).await {
                Err(error) if is_absent(cluster, key.resource, &error).await => Ok(None),
                found => Ok(found?.map(Arc::new)),
            },
        }
    }

    /// The stored objects that `query` matches, with one page in memory at a time.
    pub(super) async fn each_page(
        &self,
        query: &Query,
        mut visit: impl AsyncFnMut(Vec<Arc<Object>>),
    ) -> Result<(), client::Error> {
        let cluster = match &self.source {
            Source::Cluster(cluster) => cluster,
            Source::Nothing => return Ok(()),
            Source::Snapshot(snapshot) => {
                visit(snapshot.list(query).cloned().collect()).await;
                return Ok(());
            }
        };
        let mut pages = cluster.api().pages(query);
        loop {
            match pages.next().await {
                Ok(Some(page)) => visit(page.into_iter().map(Arc::new).collect()).await,
                Err(error) if !is_absent(cluster, query.resource, &error).await => return Err(error),
                _ => return Ok(()),
            }
        }
    }

    /// Runs `rule` until it has every fact that it asks for. Unlike a review, it has no limit on reads.
    pub(super) async fn settle<T>(&self, rule: impl Fn(Context<'_>) -> T) -> T {
        let (config, identity) = (&self.config, &self.identity);
        let ask = |answers: &Answers| {
            consult(&self.cache, answers, |facts| {
                rule(Context { config, identity, facts, now: Timestamp::now() })
            })
        };
        let fetch = |need: Need| async move {
            let below = match &self.source {
                Source::Snapshot(snapshot) => snapshot.answer(&need),
                Source::Cluster(cluster) => cluster.answer(&need).await,
                Source::Nothing => Answer::Unknown(Unknown::failed("there is no cluster or snapshot to ask")),
            };
            self.overlay.answer_over(&need, below)
        };
        holdfast_cluster::settle(&mut Answers::new(), ask, fetch).await
    }
}

pub(super) fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref::<client::Error>().is_some_and(|error| error.code() == Some(403))
}

pub(super) fn cannot_list(query: &Query) -> String {
    format!("cannot list {}", plural(query.resource))
}

/// As RBAC and kubectl name it: `pods`, or `daemonsets.apps`.
pub(super) fn plural(resource: Resource) -> String {
    let endpoint = resource.endpoint();
    format!("{}.{}", endpoint.plural, endpoint.group).trim_end_matches('.').into()
}

/// RBAC answers 403 even for a kind that is not installed. Discovery, which is open to all, tells.
async fn is_absent(cluster: &Cluster, resource: Resource, error: &client::Error) -> bool {
    if error.code() != Some(403) || !resource.is_custom() {
        return false;
    }
    let groups = cluster.api().kube().list_api_groups().await;
    groups.is_ok_and(|list| list.groups.iter().all(|group| group.name != resource.endpoint().group))
}
