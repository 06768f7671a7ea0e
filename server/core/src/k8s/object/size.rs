//! How many values some JSON holds. Memory follows that, not its length: two bytes can become a hundred.

/// What an object of etcd's 1.5 MiB has at eight bytes a value, which is denser than real ones.
pub(crate) const MOST_VALUES: usize = 200_000;
/// A `serde_json::Value` takes over 600 bytes for each JSON object.
pub(super) const MOST_VALUES_IN_A_TREE: usize = 30_000;

pub(crate) fn exceeds(json: &str, most: usize) -> bool {
    if json.len() <= most {
        return false;
    }
    let (mut bytes, mut is_in_string, mut values) = (json.bytes(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_in_string => values += 1,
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
