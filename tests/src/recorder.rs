//! Every state that a namespace's pods went through, from a watch: samples would miss some.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;

use crate::kind::POD;
use crate::wait::{Task, background};
use crate::{Object, User, eventually, require};

/// One change to one pod.
#[derive(Clone, Debug)]
pub struct Moment {
    pub seen_at: Instant,
    pub pod: Arc<Object>,
    /// The change removed `pod`.
    pub deleted: bool,
    /// All pods, after the change.
    pub pods: Vec<Arc<Object>>,
}

pub struct Recorder {
    user: User,
    record: Arc<Mutex<Record>>,
    _watch: Task,
}

struct Record {
    pods: BTreeMap<String, Arc<Object>>,
    moments: Vec<Moment>,
}

impl Recorder {
    pub(crate) fn start(user: &User) -> Self {
        let (api, path) = (user.cluster().admin.clone(), POD.path(user.namespace()));
        let list = user.request("GET", &path, &Value::Null).admitted().object();
        let pods = list.members(POD).into_iter().map(|pod| (pod.name().to_owned(), Arc::new(pod))).collect();
        let record = Arc::new(Mutex::new(Record { pods, moments: Vec::new() }));
        let shared = Arc::clone(&record);
        let watch = background(async move {
            let mut reached = version(&list).to_owned();
            loop {
                let path = format!("{path}?watch=1&resourceVersion={reached}");
                let events = api.watch(&path, |change, pod| {
                    let pod = Object(pod);
                    reached = version(&pod).to_owned();
                    shared.lock().add(pod, change == "DELETED");
                });
                events.await;
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        });
        Self { user: user.clone(), record, _watch: watch }
    }

    /// All changes since the recording began, up to now.
    #[track_caller]
    pub fn moments(&self) -> Vec<Moment> {
        eventually("the recording has caught up", || {
            let stored = self.user.list(POD, "");
            let record = self.record.lock();
            let current = stored.iter().map(version).eq(record.pods.values().map(|pod| version(pod)));
            require(current, format_args!("{} changes", record.moments.len()))
                .map(|()| record.moments.clone())
        })
    }

    /// How many pods the watch has seen go so far. It makes no request.
    pub fn deletions(&self) -> usize {
        self.record.lock().moments.iter().filter(|moment| moment.deleted).count()
    }

    /// The most pods that passed `test` at any one moment.
    #[track_caller]
    pub fn most_at_once(&self, test: impl Fn(&Object) -> bool) -> usize {
        let count = |moment: &Moment| moment.pods.iter().filter(|pod| test(pod)).count();
        self.moments().iter().map(count).max().expect("no pod changed during the recording")
    }
}

impl Record {
    fn add(&mut self, pod: Object, deleted: bool) {
        let pod = Arc::new(pod);
        if deleted {
            self.pods.remove(pod.name());
        } else {
            self.pods.insert(pod.name().to_owned(), Arc::clone(&pod));
        }
        let pods = self.pods.values().cloned().collect();
        self.moments.push(Moment { seen_at: Instant::now(), pod, deleted, pods });
    }
}

fn version(object: &Object) -> &str {
    object.text("/metadata/resourceVersion")
}
