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

    pub mod watch {}
}
