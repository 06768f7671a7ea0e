//! The public paths of release 0.1.0, for code that was written against it. Holdfast itself uses none of them.

mod api;
mod url;

pub(crate) mod at_root {
    pub use crate::client::connect;
    pub use crate::leader as lease;

    pub mod api {
        pub use crate::client::{ApiClient as Api, Error, Pages};
        pub use crate::compat::api::{Listed, Verb, Watch, WatchEvent};
        pub use crate::compat::url::Url;
    }

    pub mod reconcile {
        use std::sync::Arc;

        use holdfast_core::config::Config;
        use holdfast_core::engine::Identity;
        use tokio::sync::watch;

        use crate::Cluster;
        use crate::controllers::Controllers;
        use crate::events::Recorder;
        use crate::leader::Term;

        pub async fn run(
            cluster: &Cluster,
            recorder: &Recorder,
            identity: &Identity,
            config: watch::Receiver<Arc<Config>>,
            term: Term,
        ) {
            let controllers = Controllers::new(cluster, recorder, identity, config);
            tokio::join!(controllers.run(), controllers.lead(term));
        }
    }

    pub mod watch {}
}
