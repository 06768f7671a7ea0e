//! The public paths of release 0.1.0, for code that was written against it. Holdfast itself uses none of them.

pub(crate) mod at_root {
    pub use crate::admission as review;
    pub use crate::k8s::{affinity, caller, labels, names, patch, selector, taint};
    pub use crate::reports::preview;
    pub use crate::text::{duration, time};

    pub mod code {
        pub use crate::engine::Code;
    }

    pub mod context {
        pub use crate::engine::{Context, Identity};
    }

    pub mod decision {
        pub use crate::engine::Decision;
    }

    pub mod effect {
        pub use crate::engine::{Effect, PodEdit, Write};
        pub use crate::k8s::object::Target;
    }

    pub mod finding {
        pub use crate::engine::{Finding, Refusal, Severity};
    }

    pub mod object {
        pub use crate::k8s::object::{NodeJob as Job, *};
    }

    pub mod status {
        pub use crate::reports::status::{Entry, HeldPodList as Roll};
    }

    pub mod subject {
        pub use crate::engine::{Removal, Subject};
    }
}

pub(crate) mod in_rules {
    pub use crate::engine::{Rule, decide_by};
    pub use crate::hooks as pre_delete;
    pub use crate::{ALL, decide};
}
