//! How many values some JSON holds, and how much of it a view keeps. Memory follows those, not the length: two
//! bytes can become a hundred.

use std::fmt::{self, Write};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Object, Resource};

/// What an object of etcd's 1.5 MiB has at eight bytes a value, which is denser than real ones.
const MOST_VALUES: usize = 200_000;
/// Five times the nodes that Kubernetes supports. A status with an entry for each fills etcd's limit sooner.
pub(crate) const MOST_VALUES_IN_A_JOB_SPEC: usize = 25_000;
/// A `serde_json::Value` takes over 600 bytes for each JSON object.
pub(super) const MOST_VALUES_IN_A_TREE: usize = 10_000;

/// What the view of an object that a tenant writes may keep. That of a usual pod has a twentieth of it.
const MOST_KEPT_KIB: usize = 64;
/// The views of shorter JSON are not measured.
const ALWAYS_KEPT: usize = 16 << 10;
/// What a view spends on each name, value or bracket besides its text, roughly.
const BYTES_PER_PIECE: usize = 3;

/// The limit that the view of `json_length` bytes is past, if any. Nodes are not a tenant's, and no job is cached.
pub(crate) fn check_view(resource: Resource, view: &Object, json_length: usize) -> Result<(), String> {
    /// What is left. A view's `Debug` goes through every field that it keeps, so none can be forgotten here.
    struct Room(usize);
    impl Write for Room {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            self.0 = self.0.checked_sub(piece.len() + BYTES_PER_PIECE).ok_or(fmt::Error)?;
            Ok(())
        }
    }
    if json_length <= ALWAYS_KEPT || resource == Resource::Node || Resource::JOBS.contains(&resource) {
        return Ok(());
    }
    write!(Room(MOST_KEPT_KIB << 10), "{view:?}").map_err(|_| {
        format!(
            "its labels, selectors, ports, tolerations and other fields that Holdfast reads take more than the \
             limit of {MOST_KEPT_KIB} KiB"
        )
    })
}

/// The limit that an object is past, if any.
pub(super) fn check(resource: Resource, json: &str) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Job<'a> {
        #[serde(borrow)]
        spec: &'a RawValue,
    }
    if exceeds(json, MOST_VALUES) {
        return Err(format!("it has more than {MOST_VALUES} values"));
    }
    // Long lists take the memory there. Nesting is skipped, so it is not counted.
    let is_too_large = |job: Job<'_>| has_more(job.spec.get(), b",", MOST_VALUES_IN_A_JOB_SPEC - 1);
    if Resource::JOBS.contains(&resource) && serde_json::from_str(json).is_ok_and(is_too_large) {
        return Err(job_too_large());
    }
    Ok(())
}

pub(crate) fn job_too_large() -> String {
    format!(
        "its spec has more than the limit of {MOST_VALUES_IN_A_JOB_SPEC} values: split it, or use a selector"
    )
}

pub(crate) fn exceeds(json: &str, most: usize) -> bool {
    has_more(json, b",[{", most)
}

/// Whether more than `most` of these `marks` stand outside strings.
fn has_more<const N: usize>(json: &str, marks: &[u8; N], most: usize) -> bool {
    if json.len() <= most {
        return false;
    }
    let (mut bytes, mut is_in_string, mut values) = (json.bytes(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            _ if !is_in_string && marks.contains(&byte) => values += 1,
            _ => {}
        }
    }
    values > most
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_and_text_is_not() {
        for (json, values) in [("[1,2,3]", 3), (r#"{"a":[1,2]}"#, 3), (r#"["a,\",[{","\\",1]"#, 3)] {
            assert!(exceeds(json, values - 1) && !exceeds(json, values), "{json}");
        }
    }
}
