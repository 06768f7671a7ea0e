//! The rules: a request or a stored object in, a decision out. Each is one module, named for what it guards.
//!
//! # Adding a guard
//!
//! A guard is a rule that can refuse. Its `RULE.name`, its config key and its template share one name, in
//! camelCase. For one called `example`:
//!
//! 1. `rules/example.rs` has a `RULE`, whose `judge` reports findings on the subjects that it is about.
//!    `node_release.rs` is the shortest, and `protect/` guards the removal of pods. Add it to `RULES`, and its
//!    codes to `engine/code.rs`. A request that no `Subject` covers needs a new one, in `engine/subject.rs`.
//! 2. `config/mod.rs` gets a struct with a `mode`, its field in `Config`, and its line in `cap_modes`. Its doc
//!    comments become the schema and the reference.
//! 3. `charts/holdfast/templates/rules/_example.tpl` defines `holdfast.rule.example`, with its webhook entries
//!    and RBAC; `_rules.tpl` says how. Its body is empty if other entries already send its requests. An entry
//!    takes its `failurePolicy` and timeout from a section of `webhook` in `values.yaml`.
//! 4. Add cases to `server/core/tests/core/guards.rs`, and a scenario. Disable it in `charts/tests/nothing.yaml`.
//! 5. `UPDATE_GENERATED=1 cargo test -p holdfast` adds the section to `values.yaml`, and rewrites the schema,
//!    `files/default-config.json` and the references.
//!
//! Judge as if enforced: the modes, the exclusions and what always passes are applied for you. The answer is the
//! firmest refusal, and a guard's writes are dropped if another's refusal is firmer than its own.
//!
//! - `explain` runs the guard on removals, `check` on creations and updates, and `audit` on `Subject::Existing`.
//!   `status` lists it only if you add it to `reports/status.rs`.
//! - Workload controllers are refused like anyone else, unless `judge` lets them pass.
//! - Only hooked, protected and marker pods are cached, and an eviction does not carry its pod. To refuse the
//!   eviction of other pods without a live read, add a `WatchKind` in `facts/cache.rs`.

pub mod guarded_namespaces;
pub(crate) mod keys;
pub mod node_labels;
pub(crate) mod node_release;
pub mod orphans;
pub mod prepull;
pub mod protect;
pub mod workflows;

/// Every rule but `keys`. Their order changes no verdict and no write: it is only the order of their findings.
pub(crate) const RULES: &[crate::engine::Rule] =
    &[prepull::RULE, protect::RULE, workflows::RULE, node_labels::RULE, node_release::RULE, orphans::RULE];
